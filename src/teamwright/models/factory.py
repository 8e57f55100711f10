"""Makes the models of one project, which share a pool of connections."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from teamwright.config.models import ModelSpec
from teamwright.errors import ModelError
from teamwright.models.adapter import Adapter
from teamwright.models.base import Model
from teamwright.models.checks import moderation_problem, moderation_server, own_problems
from teamwright.models.failures import CallFailed
from teamwright.models.health import probe, probe_target
from teamwright.models.offline import OfflineAdapter
from teamwright.models.openai.choosing import openai_adapter
from teamwright.models.openai.moderation import MODERATION_MODEL, flagged
from teamwright.models.providers import key_advice
from teamwright.models.retrying import RetryingModel
from teamwright.models.transport import Endpoint, Transport
from teamwright.secrets import Redactor, secrets_in
from teamwright.settings import Settings
from teamwright.text import clean, shorten

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transport = Transport(settings.env)
        self._chat_models: list[BaseChatModel] = []
        self._behind: dict[int, Model] = {}

    def model(self, spec: ModelSpec) -> Model:
        """The model with its retries and fallbacks. Make it once and keep it."""
        chain = [spec, *spec.fallbacks]
        return RetryingModel([(link, self._adapter(link)) for link in chain], partial(self._explain, chain))

    def chat_model(self, spec: ModelSpec) -> "BaseChatModel":
        """The model as LangChain middleware expects to find it."""
        chat_model = self._make_chat_model(spec)
        self._behind[id(chat_model)] = self.model(spec)
        return chat_model

    def wrap(self, chat_model: "BaseChatModel") -> Model:
        """Any LangChain model as one of ours. One from `chat_model` gets its retries and fallbacks back."""
        if model := self._behind.get(id(chat_model)):
            return model
        from teamwright.models.langchain.clients import describe
        from teamwright.models.langchain.model import LangChainAdapter

        spec = describe(chat_model)
        return RetryingModel([(spec, LangChainAdapter(spec, lambda: chat_model))], partial(self._explain, []))

    async def moderate(self, text: str, spec: ModelSpec) -> str | None:
        """Why OpenAI's moderation flags `text`, or None. Raises `ModelError` if it cannot tell."""
        if problem := moderation_problem(spec, self._settings.env):
            raise ModelError(f"The guardrail cannot run: {problem}")
        spec = moderation_server(spec, self._settings.env)
        try:
            return await flagged(text, spec, self._transport)
        except CallFailed as failure:
            raise ModelError(
                self._explain([spec], spec.model_copy(update={"model": MODERATION_MODEL}), failure)
            ) from None

    async def health(self, specs: Iterable[ModelSpec]) -> dict[str, str | None]:
        """What is wrong with each model, fallbacks included, or None. Each server is asked once."""
        links = [link for spec in specs for link in (spec, *spec.fallbacks)]
        env, probes = self._settings.env, dict[str, asyncio.Task[CallFailed | None]]()

        async def problem_of(link: ModelSpec) -> str | None:
            problem, target = " ".join(own_problems(link, env)), probe_target(link, env)
            if problem or not target:
                return problem or None
            if repr(target) not in probes:
                probes[repr(target)] = asyncio.create_task(probe(Endpoint(self._transport, *target)))
            failure = await probes[repr(target)]
            return self._explain([link], link, failure) if failure else None

        report: dict[str, str | None] = {}
        for link, problem in zip(links, await asyncio.gather(*map(problem_of, links)), strict=True):
            report[link.model] = report.get(link.model) or problem
        return report

    async def aclose(self) -> None:
        await self._transport.aclose()
        for chat_model in self._chat_models:
            if close := getattr(chat_model, "aclose", None):
                await close()

    def _adapter(self, spec: ModelSpec) -> Adapter:
        if spec.offline:
            return OfflineAdapter(spec)
        if spec.speaks_openai:
            return openai_adapter(spec, self._transport, self._settings.env)
        from teamwright.models.langchain.model import LangChainAdapter

        return LangChainAdapter(spec, lambda: self._make_chat_model(spec))

    def _make_chat_model(self, spec: ModelSpec) -> "BaseChatModel":
        from teamwright.models.langchain.clients import make_chat_model

        self._chat_models.append(chat_model := make_chat_model(spec, self._settings.env))
        return chat_model

    def _explain(self, chain: Iterable[ModelSpec], spec: ModelSpec, failure: CallFailed) -> str:
        if failure.status == 401:
            failure.advice = key_advice(spec, self._settings.env)
        fields = {"api_key", "base_url", "headers", "options", "tools"}
        redact = Redactor(self._settings.secrets | secrets_in([link.model_dump(include=fields) for link in chain]))
        detail = shorten(" ".join(redact(clean(failure.detail)).split()), 400).rstrip(".")
        cause = f"{failure.reason}: {detail}" if detail else failure.reason
        return redact(f"The model '{spec.model}' {cause}. {failure.advice}".strip())
