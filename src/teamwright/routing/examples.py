"""What routes are learned from: a supervisor's stored choices, or a file of them."""

import json
from pathlib import Path
from typing import NamedTuple

from teamwright.config.nodes import Node
from teamwright.errors import NotFound, RequestError, nearest
from teamwright.events import Checkpoint
from teamwright.journal import keys
from teamwright.journal.state import JournalState
from teamwright.store.store import Store
from teamwright.text import clean, shorten

PAGE = 500
LINE = '{"message": "Where is my order?", "to": "orders"}, with null for "to" if no one worker fits'


class Example(NamedTuple):
    message: str
    to: str | None


def from_file(path: Path, node: Node) -> list[Example]:
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise RequestError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    return [_example(line, node, f"{path}, line {number}") for number, line in lines if line.strip()]


def _example(line: str, node: Node, place: str) -> Example:
    try:
        written = json.loads(line)
    except (ValueError, RecursionError):
        written = None
    match written:
        case {"message": str(message), "to": str() | None as to}:
            if to is not None and to not in node.agents:
                hint = nearest(to, node.agents)
                raise RequestError(f"{place}: '{shorten(to, 80)}' is not one of the agents of '{node.id}'. {hint}")
            return Example(clean(message), to)
    raise RequestError(f"{place}: each line must be a JSON object such as {LINE}.")


async def from_store(store: Store, node: Node, most: int) -> list[Example]:
    """Newest first, from the completed runs in which a learned route could have stood in."""
    examples: list[Example] = []
    before = None
    while len(examples) < most and (page := await store.runs.page(None, PAGE, before, status="completed")):
        for run, _ in page:
            if run.turn > 1 or run.image_count or run.files:
                continue
            try:
                state = JournalState(*await store.runs.read(run.id, None))
            except NotFound:
                continue  # It was deleted meanwhile.
            example = _choice_in(state, node)
            if example and not run.has_past and not (await store.runs.inputs(run, 0))[0].history:
                examples.append(example)
        before = page[-1][0].id
    return examples[:most]


def _choice_in(state: JournalState, node: Node) -> Example | None:
    scope = next((scope for scope in state.scopes.values() if scope.agent == node.id), None)
    replies = [reply for reply in scope.replies if reply.via != "middleware"] if scope else []
    if not (scope and replies) or replies[0].via != "model":
        return None
    calls = [call for reply in replies for call in reply.calls if call.name != "final_answer"]
    ends = [state.get(keys.checkpoint(call.id), Checkpoint) for call in calls]
    if any(end and end.answer and end.answer.handed_back for end in ends):
        return None
    if len(calls) == 1 and ends[0]:
        return Example(scope.task, calls[0].name) if ends[0].answer and calls[0].name in node.agents else None
    return Example(scope.task, None)
