"""Hands an agent's conversation and task to its middleware, and takes back what that has left of them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from teamwright.agents import file_marks, files, history, prompt
from teamwright.agents.added.skills import remembered
from teamwright.agents.base import Invocation
from teamwright.models.base import ChatMessage
from teamwright.models.langchain.messages import to_langchain

EARLIER, OPENING, TASK = "earlier-turn-", "opening", "task"


def conversation(invocation: Invocation, tools: Collection[str]) -> list[BaseMessage]:
    """With ids by which the messages are found again, whatever middleware has done to them."""
    convert = _without_starts if invocation.id in invocation.team.input_filters else to_langchain
    earlier = []
    for turn, calls in history.shown(invocation, remembered(invocation, tools)):
        said = [*map(convert, history.messages_of(turn, calls))]
        for message, part in zip(said, ["asked", *range(len(said) - 2), "answer"], strict=True):
            message.id = f"{EARLIER}{turn.place}:{part}"
        earlier += said
    opening = [*map(convert, prompt.opening(invocation))]
    # If there are several, the last names the task.
    opening[-1].id = TASK
    opening[0].id = OPENING
    return [*earlier, *opening]


def _without_starts(message: ChatMessage) -> BaseMessage:
    return to_langchain(replace(message, text=file_marks.without_starts(message.text)))


def with_rewrites(invocation: Invocation, messages: Sequence[BaseMessage]) -> Invocation:
    """What middleware took out must not reach this agent's prompt, workers or reviewer either."""
    texts = {message.id: str(message.text) for message in messages}
    given = invocation.message if invocation.sees_conversation else invocation.task
    told = files.told(invocation)
    opening = texts.get(OPENING, given + told)
    words = file_marks.own_words(opening) if told else opening
    task = words if invocation.task == given else invocation.task
    if TASK in texts:
        task = texts[TASK].removeprefix(prompt.YOUR_TASK)
    if not invocation.sees_conversation:
        return replace(invocation, task=task)
    attached = invocation.attached and opening[len(words) :].split(files.ALSO_IN_REACH)[0]
    turns = []
    for turn in invocation.history:
        asked, answer = f"{EARLIER}{turn.place}:asked", f"{EARLIER}{turn.place}:answer"
        if asked in texts:
            turns.append(replace(turn, message=texts[asked], answer=texts.get(answer, turn.answer)))
    return replace(invocation, task=task, message=words, attached=attached, history=turns)
