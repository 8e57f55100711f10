"""The keyless stand-in."""

from teamwright.models.base import Prompt, Reply
from teamwright.models.failures import CallFailed
from teamwright.models.transcript import Transcript
from teamwright.spec.models import ModelSpec


class OfflineAdapter:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        raise CallFailed("is not built yet")
