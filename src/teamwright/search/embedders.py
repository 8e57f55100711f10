"""The two sources of embeddings. Each imports its library when it is first asked."""

import os
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teamwright.config.merging import OPENAI_URL
from teamwright.config.models import ModelSpec
from teamwright.errors import ToolError
from teamwright.secrets import Redactor
from teamwright.text import clean, shorten

if TYPE_CHECKING:
    from fastembed import TextEmbedding
    from openai import OpenAI

METER: ContextVar[Callable[[ModelSpec, int | None, list[str], bool], None] | None] = ContextVar("meter", default=None)
"""Is told the model, the tokens and the texts of each call to a server, and whether it was for the index."""
_loading = threading.Lock()


class Server:
    """Any server with OpenAI's `/embeddings`."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def passages(self, texts: list[str]) -> Sequence[Any]:
        return self._embed(texts, seconds=120, retries=4, for_index=True)

    def query(self, texts: list[str]) -> Sequence[Any]:
        """Someone is waiting, and words alone can answer."""
        return self._embed(texts, seconds=10, retries=1, for_index=False)

    def _embed(self, texts: list[str], seconds: float, retries: int, for_index: bool) -> Sequence[Any]:
        from openai import omit

        # The library would take these from the environment, and send them to any server.
        headers: dict[str, Any] = {"OpenAI-Organization": omit, "OpenAI-Project": omit, **self.spec.headers}
        try:
            client = self._client.with_options(timeout=seconds, max_retries=retries)
            # To build the library's objects, it would look at each number of each vector.
            reply = client.embeddings.with_raw_response.create(
                model=self.spec.model, input=list(map(clean, texts)), encoding_format="float", extra_headers=headers
            ).http_response.json()
            if meter := METER.get():
                meter(self.spec, (reply.get("usage") or {}).get("prompt_tokens"), texts, for_index)
            ordered = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            return [list(map(float, item["embedding"])) for item, _ in zip(ordered, texts, strict=True)]
        except Exception as error:  # A reply may have any shape.
            said = Redactor([self.spec.api_key or ""])(str(error))
            raise ToolError(f"The embeddings server failed: {shorten(said, 300)}") from None

    @cached_property
    def _client(self) -> "OpenAI":
        from openai import OpenAI

        return OpenAI(base_url=self.spec.base_url or OPENAI_URL, api_key=self.spec.api_key or "none")


class Local:
    """An ONNX model from Hugging Face, which is downloaded once."""

    def __init__(self, model: str, folder: Path) -> None:
        self._name, self._folder = model, os.environ.get("FASTEMBED_CACHE_PATH") or str(folder)

    def passages(self, texts: list[str]) -> Sequence[Any]:
        return list(self._model().passage_embed(texts))

    def query(self, texts: list[str]) -> Sequence[Any]:
        return list(self._model().query_embed(map(clean, texts)))

    def _model(self) -> "TextEmbedding":
        try:
            with _loading:
                return _load(self._name, self._folder)
        except Exception as error:
            raise ToolError(f"The model '{self._name}' cannot be loaded: {shorten(str(error), 300)}") from None


@cache
def _load(name: str, folder: str) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name.lower() not in {model["model"].lower() for model in TextEmbedding.list_supported_models()}:
        # Nothing here reads `dim`.
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=0)
    return TextEmbedding(name, cache_dir=folder)
