"""Which of the user's files an agent is told of, and which its tools get."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile

from teamwright.agents import file_marks
from teamwright.agents.base import Invocation, Run
from teamwright.agents.screening import as_input, input_gate
from teamwright.context import File
from teamwright.errors import NotFound, RunError
from teamwright.events import Question, UserAnswer
from teamwright.journal import keys
from teamwright.journal.writer import patiently
from teamwright.models.base import ChatMessage
from teamwright.store.files import listing
from teamwright.store.records import FILES_FOLLOW, Part
from teamwright.text import as_text

ALSO_IN_REACH = f"\n[{file_marks.READ_FILE} reaches these files of the user's: "


def of_request(run: Run) -> list[Part]:
    return [part for part in run.given.files if not (part.answer or part.resent)]


def of_answer(run: Run, question_id: str) -> list[Part]:
    answered = [said.question_id for said in run.play.writer.state.all(UserAnswer)]
    return [part for part in run.given.files if part.answer == answered.index(question_id) + 1]


async def arrived_with(run: Run, question_id: str) -> list[Part]:
    """The files of an answer. One that came while the run was at work is not yet among those that it was given."""
    known = max((part.number for part in run.given.files), default=0)
    new = await patiently(partial(run.store.files.after, run.record.id, known))
    run.given.files += [part for part in new if all(part.number != one.number for one in run.given.files)]
    run.record.files = listing(run.given.files)
    return of_answer(run, question_id)


def texts(parts: Sequence[Part]) -> list[str]:
    """What input guardrails check."""
    return [text for part in parts if not part.is_image for text in (part.name, part.text)]


async def passes(invocation: Invocation, part: Part) -> bool:
    """An earlier file may have gone to an agent with other guardrails, or been blocked and then sent again."""
    run, gate, key = invocation.run, input_gate(invocation), (invocation.scope, part.run_id, part.number)
    if not gate or part.is_image or part in of_request(run):
        return True
    if key not in run.cleared_files:
        run.cleared_files[key] = await gate.objection(texts([part])) is None
    return run.cleared_files[key]


async def names_as_input(invocation: Invocation, parts: Sequence[Part]) -> dict[str, str]:
    """What the middleware here and above makes of each name. If it blocks one, or mixes them up, they get numbers."""
    names = list(dict.fromkeys(part.name for part in parts if not part.is_image))
    try:
        left = (await as_input(invocation, "\n".join(names))).split("\n") if names else []
    except RunError:
        left = []
    if len(left) != len(names):
        left = [f"file {number}" for number, _ in enumerate(names, 1)]
    return dict(zip(names, left, strict=True))


def by_name(parts: Sequence[Part], shown: Mapping[str, str]) -> dict[str, Part]:
    """Those that hold text, under the names that are `shown` for them. Of several with one name, the latest has it."""
    named: dict[str, Part] = {}
    for part in reversed(parts):
        name = plain = shown.get(part.name, part.name)
        older = 0
        while name in named and named[name].digest != part.digest:
            older += 1
            name = f"{plain} (older {older})"
        if not part.is_image:
            named.setdefault(name, part)
    return named


def in_reach(run: Run) -> list[Part]:
    """Oldest first."""
    return [*run.given.earlier_files, *run.given.files]


def at_start(invocation: Invocation) -> list[Part]:
    """The run's own that were there when the agent began, so that its first message stays the same after a pause."""
    run, records = invocation.run, invocation.journal.state.records
    answers = 0
    if invocation.parent and any(part.answer for part in run.given.files):
        earlier = takewhile(lambda key: key != keys.route(invocation.scope), records)
        answers = sum(isinstance(records[key], UserAnswer) for key in earlier)
    return [part for part in run.given.files if part.answer <= answers]


def told(invocation: Invocation) -> str:
    """What follows the agent's first message: the request's files if it sees that, and the names of all others."""
    run = invocation.run
    if not in_reach(run):
        return ""
    shown = invocation.attached if invocation.sees_conversation else ""
    named = by_name([*run.given.earlier_files, *at_start(invocation)], invocation.file_names)
    named = {name: part for name, part in named.items() if may_name(invocation, part)}
    others = [name for name, part in named.items() if not (shown and part in of_request(run))]
    if not others:
        return shown
    return f"{shown or FILES_FOLLOW}{ALSO_IN_REACH}{as_text(others)}]"


def may_name(invocation: Invocation, part: Part) -> bool:
    """Not if guardrails have left its turn out. A summary that they let through stands for turns that they passed."""
    if (part.run_id == invocation.run.record.id and not part.resent) or not input_gate(invocation):
        return True
    return any(turn.fold or turn.was_summary or part.shown in turn.message for turn in invocation.history)


def images_of_answers(invocation: Invocation) -> list[str]:
    return [part.as_image for part in at_start(invocation) if part.answer and part.is_image]


def with_images_of_answers(invocation: Invocation, messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Each goes with the result of the call that asked for it."""
    run, state = invocation.run, invocation.journal.state
    if not any(part.answer and part.is_image for part in run.given.files):
        return messages
    answered = [question for question in state.all(Question) if keys.response(question.id) in state.records]

    def shown_with(message: ChatMessage) -> ChatMessage:
        asked = [question for question in answered if message.call_id and message.call_id in question.key]
        images = [part.as_image for question in asked for part in of_answer(run, question.id) if part.is_image]
        return replace(message, images=[*message.images, *images]) if images else message

    return [*map(shown_with, messages)]


async def for_tools(invocation: Invocation) -> list[File]:
    """The run's own or, failing that, those of the latest turn that had any."""
    stored = [part for part in in_reach(invocation.run) if not part.is_link]
    latest = [part for part in stored if part.run_id == stored[-1].run_id]
    parts = [part for part in latest if not part.resent] or latest
    for part in (part for part in parts if not part.data):
        # A replay has no content, and runs no tool.
        with suppress(NotFound):
            whole = await patiently(partial(invocation.run.store.files.get, part.run_id, part.number))
            part.text, part.data = whole.text, whole.data
    return [File(part.name, part.media_type, part.data, part.text) for part in parts if await passes(invocation, part)]
