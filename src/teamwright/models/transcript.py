"""The text and reasoning of a reply, gathered and passed on to a listener."""

from collections.abc import Callable

from teamwright.models.sieve import Sieve
from teamwright.text import clean


class Channel:
    """Append to `parts`. Each flush passes on all that is new as one delta."""

    def __init__(self, hear: Callable[[str], None] | None) -> None:
        self.parts: list[str] = []
        self.passed: list[str] = []
        self._hear = hear

    def flush(self, *, last: bool = False) -> None:
        if not self.parts:
            return
        delta = "".join(self.parts)
        self.parts.clear()
        if not delta.isascii():
            if not last and "\ud800" <= delta[-1] <= "\udbff":  # The other half of the pair comes next.
                self.parts.append(delta[-1])
                delta = delta[:-1]
            delta = clean(delta)
        if delta:
            self.passed.append(delta)
            if self._hear:
                self._hear(delta)

    def close(self) -> str:
        self.flush(last=True)
        return "".join(self.passed)


class Transcript:
    def __init__(self, listener: Sieve | None) -> None:
        self.live = listener is not None
        self.text = Channel(listener.text if listener else None)
        self.reasoning = Channel(listener.reasoning if listener else None)

    def flush(self) -> None:
        if self.reasoning.parts:
            self.reasoning.flush()
        self.text.flush()

    def so_far(self) -> str:
        return "".join([*self.reasoning.passed, *self.reasoning.parts, *self.text.passed, *self.text.parts])
