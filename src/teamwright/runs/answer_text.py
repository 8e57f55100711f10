"""The text of a run for a client that cannot take text back. It is the same whether or not it is streamed."""

from contextlib import suppress

from teamwright.config.config import Config
from teamwright.events import Event, Message, Progress, Route, Status, TextDelta
from teamwright.text import parse_object

# Until a model's reply ends, nothing tells an answer from "Let me look that up" before a call. So this many characters
# are held back, and dropped if a call follows. A longer remark has gone out by then, and stays part of the text.
LONGEST_PREAMBLE = 160
PARAGRAPH = "\n\n"


class AnswerText:
    """Feed it a run's events, then `complete` it. The pieces that these return make up the text.

    `live` says that no delta has been missed, so that they may be passed on.
    """

    def __init__(self, config: Config, run_id: str, live: bool) -> None:
        self.garbled = False
        """Text went out that the run did not keep."""
        self._config, self._live = config, live
        self._sent: list[str] = []
        self._held: list[str] = []
        self._heard = 0
        self._direct = {run_id}
        """The scopes whose answer would go to the client unchanged. Stored events do not say, as deltas do."""
        self._last_steps: set[str] = set()

    def feed(self, event: Event) -> list[str]:
        if isinstance(event, TextDelta):
            return self._hear(event) if event.final and self._live else []
        if isinstance(event, Message) and event.via != "middleware":
            return self._end_reply(event)
        if isinstance(event, Status) and event.reason != "started":
            self._held, self._heard = [], 0
            self._live = self._live and not self._sent
        elif isinstance(event, Progress) and event.step == event.steps and self._is_direct(event):
            if isinstance(self._config.nodes[event.agent].steps[-1], str):
                self._last_steps.add(event.scope)
        elif isinstance(event, Route) and event.scope in self._last_steps:
            self._direct.add(event.call_id)
        return []

    def _hear(self, event: TextDelta) -> list[str]:
        self._held.append(event.delta)
        self._heard += len(event.delta)
        if not self._sent and self._heard <= self._longest_preamble(event.agent):
            return []
        released, self._held = self._held, []
        self._sent += released
        return released

    def _end_reply(self, message: Message) -> list[str]:
        if not message.calls:
            return self.complete(message.text) if self._heard else []
        direct = self._is_direct(message)
        if direct and self._forwards(message):
            self._direct.add(message.calls[0].id)
        long = direct and not message.withheld and len(message.text) > self._longest_preamble(message.agent)
        pieces = self.complete(message.text + PARAGRAPH) if long or self._sent else []
        self._sent, self._held, self._heard = [], [], 0
        return pieces

    def complete(self, text: str) -> list[str]:
        """What is still to be sent of `text`."""
        sent, held = "".join(self._sent), "".join(self._held)
        self.garbled = self.garbled or not text.startswith(sent)
        pieces = [*self._held, text[len(sent + held) :]] if text.startswith(sent + held) else [text[len(sent) :]]
        self._sent, self._held, self._heard = [text], [], 0
        self._live = self._live and not self.garbled
        return [] if self.garbled else [piece for piece in pieces if piece]

    def _longest_preamble(self, agent: str) -> int:
        node = self._config.nodes.get(agent)
        return LONGEST_PREAMBLE if not node or node.tools or node.agents or node.middleware or node.graph_path else 0

    def _is_direct(self, event: Event) -> bool:
        node = self._config.nodes.get(event.agent)
        plain = node is not None and not node.review and node.id not in self._config.output_schemas
        return plain and event.scope in self._direct

    def _forwards(self, message: Message) -> bool:
        mode = self._config.nodes[message.agent].answer
        if len(message.calls) == 1 and mode != "compose":
            with suppress(ValueError):
                return mode == "forward" or parse_object(message.calls[0].arguments).get("final") is True
        return False
