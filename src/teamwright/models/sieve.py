"""Keeps thinking and calls that were written as text out of an answer, as it streams and once it is whole."""

import re
from collections.abc import Callable, Collection

from teamwright.models import markup
from teamwright.models.base import Listener, Reply
from teamwright.models.failures import CallFailed
from teamwright.models.markup import CLOSING, TAGS

MARKERS = (CLOSING, *markup.CALL_MARKERS)
MARKER = re.compile("|".join(map(re.escape, MARKERS)))
MARKER_BEGUN = re.compile(r"[<\[][^<\[]{0,30}\Z")
# A call without a marker is the whole reply, and names its tool within this many characters.
BARE_CALL_HEAD = 100
BARE_CALL_OPENINGS = ("{", "[", "```", f"{markup.PHI_OPENING}[")


class CallAsText(CallFailed):
    """The model meant to call a tool, but the call came as text."""

    def __init__(self, written: str) -> None:
        advice = "Check that the server has tool calling switched on, with the parser for this model."
        super().__init__("wrote a tool call as text", "retry", advice=advice, botched=True)
        self.written = written


class Sieve:
    """Stands between one attempt and its listener.

    It passes on what is plainly the answer or plainly thinking, and holds the rest until `settle` has the whole text.
    """

    def __init__(self, listener: Listener | None, tools: Collection[str], *, expect_thinking: bool) -> None:
        """`expect_thinking` says that the model leaves out its opening tag."""
        self.unopened = False
        """The reply had a closing tag without an opening one."""
        self._listener, self._tools = listener, tools
        self._expect_thinking = expect_thinking
        self._reset()

    def _reset(self) -> None:
        self._closing = CLOSING
        # Not a bound method: that cycle would keep the listener, and its whole run, until the next collection.
        self._take: Callable[[Sieve, str], None] = Sieve._begin
        self._held = ""
        self._said: list[str] = []
        self._has_reasoned = False
        self._has_thought = False

    def restart(self) -> None:
        if self._listener and (self._said or self._has_reasoned):
            self._listener.restart()
        self._reset()

    def text(self, delta: str) -> None:
        self._take(self, delta)

    def reasoning(self, delta: str) -> None:
        if self._listener and delta:
            self._has_reasoned = True
            self._listener.reasoning(delta)

    def settle(self, reply: Reply) -> None:
        """Corrects the reply, and gives the listener the rest of it. Raises `CallAsText`."""
        whole = reply.text
        thinking, text = markup.split_thinking(whole, has_calls=bool(reply.calls), has_reasoning=bool(reply.reasoning))
        self.unopened = text != whole and not markup.opening_of(whole.lstrip())
        call = markup.written_call(text, self._tools)
        if call is not None and not reply.calls and reply.finish == "stop":
            raise CallAsText(text)
        reply.text = text[:call]
        reply.reasoning = "\n\n".join(filter(None, (reply.reasoning, thinking)))
        if not self._listener:
            return
        said = "".join(self._said)
        if (reply.text != whole or self._has_thought) and not reply.text.startswith(said):
            # Nothing showed it to be thinking until its closing tag came.
            self.restart()
            self.reasoning(reply.reasoning)
            said = ""
        elif self._take == Sieve._think:
            self.reasoning(self._held)
        elif not self._has_thought:
            self.reasoning(thinking)
        if reply.text.startswith(said):
            self._say(reply.text[len(said) :])

    def _begin(self, delta: str) -> None:
        """Waits until the first characters show what kind of text this is."""
        self._held += delta
        if self._has_thought:
            self._held = self._held.lstrip()
        begun = self._held.lstrip()
        if any(tag.startswith(begun) for tag in TAGS):
            return
        if (opening := markup.opening_of(begun)) and not self._has_thought:
            inside, self._closing = begun.removeprefix(opening), TAGS[opening]
            # A sentence about the tag may begin with it too.
            self._go_on(Sieve._think if inside[0] in "\r\n<[" or inside[0].isalnum() else Sieve._hold, inside.lstrip())
        elif self._expect_thinking and not self._has_reasoned:
            self._go_on(Sieve._await_closing, self._held)
        elif not self._may_be_bare_call(begun):
            self._go_on(Sieve._answer, self._held)
        elif len(begun) >= BARE_CALL_HEAD:
            is_call = markup.names_a_tool(begun[:BARE_CALL_HEAD], self._tools)
            self._go_on(Sieve._hold if is_call else Sieve._answer, self._held)

    def _may_be_bare_call(self, begun: str) -> bool:
        if not self._tools:
            return False
        openings = (*BARE_CALL_OPENINGS, *(f"{name}(" for name in self._tools))
        return begun.startswith(openings) or any(opening.startswith(begun) for opening in openings)

    def _think(self, delta: str) -> None:
        self._has_thought = True
        held, closing = self._held + delta, self._closing
        end = markup.closing_in(held, closing)
        # After a backtick, the next character shows whether the tag is quoted.
        if end >= 0 and not held.endswith(f"`{closing}"):
            self.reasoning(held[:end].rstrip())
            self._go_on(Sieve._begin, held[end + len(closing) :])
            return
        sure = max(0, len(held) - len(closing) - 1)
        if "`" in held[max(0, sure - len(closing)) : sure]:
            sure = held.rindex("`", 0, sure)
        self.reasoning(held[:sure])
        self._held = held[sure:]

    def _await_closing(self, delta: str) -> None:
        """Holds what is likely to be thinking, since some clients cannot take text back."""
        self._held += delta
        if CLOSING not in self._held[-len(delta) - 3 * len(CLOSING) :]:
            return
        thinking, rest = markup.split_thinking(self._held, has_calls=False, has_reasoning=False)
        if rest != self._held and rest:
            self._has_thought = True
            self.reasoning(thinking)
            self._go_on(Sieve._begin, rest)

    def _answer(self, delta: str) -> None:
        if self._held or "<" in delta or "[" in delta:
            self._sift(delta)
        elif self._listener and delta:
            self._said.append(delta)
            self._listener.text(delta)

    def _sift(self, delta: str) -> None:
        """Holds a marker, or the part of one that a chunk ends in."""
        text, self._held = self._held + delta, ""
        marker = MARKER.search(text)
        if marker:
            self._say(text[: marker.start()])
            self._take = Sieve._hold
            return
        begun = MARKER_BEGUN.search(text)
        if begun and any(whole.startswith(begun[0]) for whole in MARKERS):
            text, self._held = text[: begun.start()], begun[0]
        self._say(text)

    def _hold(self, delta: str) -> None:
        """Only the whole text tells markup from a mention of it."""

    def _go_on(self, take: Callable[["Sieve", str], None], text: str) -> None:
        self._take, self._held = take, ""
        take(self, text)

    def _say(self, text: str) -> None:
        if self._listener and text:
            self._said.append(text)
            self._listener.text(text)
