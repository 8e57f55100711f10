"""The keyless stand-in: it matches words, runs the real tools and shows their results. It is no language model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from teamwright.events import Call, Usage
from teamwright.models.base import Prompt, Reply, ToolDef
from teamwright.models.offline_answer import Form, inline, readable, with_notice
from teamwright.models.offline_arguments import fill, is_search
from teamwright.models.offline_facts import Facts
from teamwright.models.offline_words import LISTING, SEQUENCE, Matcher, spans, stems
from teamwright.models.transcript import Transcript
from teamwright.models.wire import Json, raw_arguments
from teamwright.spec.models import OFFLINE, ModelSpec
from teamwright.text import clean, shorten

MOST_STEPS = 8
MOST_CHARS_MATCHED = 2000
FAILURE = re.compile(r"^(Error: |A person rejected)", re.MULTILINE)


class OfflineAdapter:
    def __init__(self, spec: ModelSpec) -> None:
        self._hosted = [str(tool.get("type")) for tool in spec.tools]

    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        reply = offline_reply(prompt, self._hosted)
        for line in reply.text.splitlines(keepends=True):
            transcript.text.parts.append(line)
            transcript.flush()
        return reply


def offline_reply(prompt: Prompt, hosted: Sequence[str] = ()) -> Reply:
    move = _Turn(prompt, hosted).next_move()
    text, calls = ("", [move]) if isinstance(move, Call) else (clean(move), [])
    return Reply(text=text, calls=calls, model=OFFLINE, usage=Usage(model_calls=1))


@dataclass
class Step:
    text: str
    tools: list[ToolDef]
    """Best match first."""


def plan(request: str, matcher: Matcher) -> list[Step]:
    """One step for each part of the request. Parts joined by "and" are one step if one tool suits them both."""
    steps: list[Step] = []
    for start, end in spans(request, SEQUENCE):
        clause = request[start:end]
        groups: list[tuple[int, int]] = []
        for first, last in spans(clause, LISTING):
            if groups and _belongs(clause[groups[-1][0] : groups[-1][1]], clause[first:last], matcher):
                first = groups.pop()[0]
            groups.append((first, last))
        steps += [Step(text := clause[first:last].strip(), matcher.ranked(text)) for first, last in groups]
    return steps if any(step.tools for step in steps) else []


def _belongs(earlier: str, part: str, matcher: Matcher) -> bool:
    before, after = matcher.ranked(earlier), matcher.ranked(part)
    if not before or not after:
        return True
    asked_again = before[0].kind == "tool" and stems(earlier)[:1] == stems(part)[:1]
    return before[0] in after and not asked_again


class _Turn:
    """Works the turn out from its messages each time, so that nothing is kept between calls."""

    def __init__(self, prompt: Prompt, hosted: Sequence[str]) -> None:
        self._prompt, self._hosted = prompt, hosted
        self._tools = [tool for tool in prompt.tools if tool.kind in ("tool", "agent")]
        self._asked = [m.text for m in takewhile(lambda m: m.role == "user", prompt.messages)] or [prompt.system]
        self._request = self._asked[-1].removeprefix("Your task: ").strip()
        # What follows the first paragraph is mostly material, such as an earlier agent's answer.
        head, _, self._attached = self._request.replace("\r\n", "\n").partition("\n\n")
        self._head = head[:MOST_CHARS_MATCHED]
        results = {message.call_id: message.text for message in prompt.messages if message.role == "tool"}
        closing = {tool.name for tool in prompt.tools if tool not in self._tools}
        calls = [call for message in prompt.messages for call in message.calls if call.name not in closing]
        self._made = [(call, results.get(call.id, "")) for call in calls]
        self._notes: list[str] = []

    def next_move(self) -> Call | str:
        hand_back = self._tool("hand_back")
        steps = self._steps(guess=not hand_back)
        if hand_back and not steps and not self._made:
            return _call(hand_back, fill(hand_back, self._facts(self._head))[0])
        unclaimed = [call.name for call, _ in self._made]
        doable = [step for step in steps if step.tools][:MOST_STEPS]
        for step in steps:
            if step not in doable:
                self._notes.append(f"Not done: {inline(step.text)}")
            elif step.tools[0].name in unclaimed:
                unclaimed.remove(step.tools[0].name)
            elif self._made and FAILURE.search(self._made[-1][1][:MOST_CHARS_MATCHED]):
                self._notes.append(f"Not done, because the step before it failed: {inline(step.text)}")
            elif call := self._begin(step, alone=len(doable) == 1):
                return call
        return self._answer()

    def _tool(self, kind: str) -> ToolDef | None:
        return next((tool for tool in self._prompt.tools if tool.kind == kind), None)

    def _steps(self, *, guess: bool) -> list[Step]:
        matcher = Matcher(self._tools)
        if steps := plan(self._head, matcher):
            return steps
        for text in (self._request, self._asked[0]):
            if ranked := matcher.ranked(text[:MOST_CHARS_MATCHED]):
                return [Step(text[:MOST_CHARS_MATCHED], ranked)]
        only_agent = len(self._tools) == 1 and self._tools[0].kind == "agent"
        general = (
            self._tools if only_agent else [tool for tool in self._tools if tool.kind == "tool" and is_search(tool)]
        )
        return [Step(self._head, general)] if guess and general and stems(self._head) else []

    def _facts(self, text: str) -> Facts:
        results = [result for _, result in self._made]
        material = "\n\n".join(map(readable, results)) or readable(self._attached)
        return Facts(text, [*self._asked, *results], material)

    def _begin(self, step: Step, *, alone: bool) -> Call | None:
        """The step's call. If a value is missing, a tool that matches nearly as well may bring it."""
        best, used = step.tools[0], {call.name for call, _ in self._made}
        for tool in (best, *(other for other in step.tools[1:] if other.name not in used and len(used) < MOST_STEPS)):
            arguments, missing = self._arguments(tool, step, alone=alone)
            if not missing:
                repeated = any(call.name == tool.name and _parsed(call) == arguments for call, _ in self._made)
                return None if repeated else _call(tool, arguments)
            if tool is best:
                names = " and ".join(f"`{name}`" for name in missing)
                self._notes.append(f'`{tool.name}` needs {names}. Put it in the message, as in `{missing[0]}: "…"`.')
            elif used:
                break
        return None

    def _arguments(self, tool: ToolDef, step: Step, *, alone: bool) -> tuple[Json, list[str]]:
        facts = self._facts(step.text)
        if tool.kind == "tool":
            return fill(tool, facts)
        task = self._request if alone else f"{step.text}\n\n{facts.material}".strip()
        has_final = "final" in tool.parameters.get("properties", {})
        return {"task": task, **({"final": alone} if has_final else {})}, []

    def _answer(self) -> Call | str:
        sections = [_section(call, result, self._tools) for call, result in self._made]
        text = "\n\n".join([*sections, *self._notes]) or self._nothing_to_run()
        if not (form := self._tool("answer")):
            return with_notice(text)
        names = ", ".join(dict.fromkeys(call.name for call, _ in self._made))
        remark = f"Called {names}." if names else "No tool was called."
        results = [result for _, result in self._made]
        return _call(form, Form(text, remark, self._facts(self._head), results).fill(form))

    def _nothing_to_run(self) -> str:
        if self._hosted:
            needs = f"`{self._prompt.agent}` needs a real model for its hosted {' and '.join(self._hosted)} tool."
            return f"Nothing was done: {needs} Set OPENAI_API_KEY and OPENAI_MODEL in .env."
        if not self._tools:
            given = readable(self._request)
            return f"`{self._prompt.agent}` has no tools, and needs a real model to write. It was given:\n\n{given}"
        lines = [f"- `{tool.name}`: {inline(shorten(tool.description, 200))}" for tool in self._tools]
        return "\n".join(["No words of the message match an agent or a tool. This is what I can do:", "", *lines])


def _call(tool: ToolDef, arguments: Json) -> Call:
    return Call(name=tool.name, arguments=raw_arguments(arguments))


def _parsed(call: Call) -> Json:
    arguments: Json = json.loads(call.arguments or "{}")
    return arguments


def _section(call: Call, result: str, tools: Sequence[ToolDef]) -> str:
    """A result under the call that gave it, so that a reader sees what was understood."""
    if any(tool.name == call.name and tool.kind == "agent" for tool in tools):
        return readable(result)
    given = ", ".join(f"{inline(name)}: {shorten(inline(value), 80)}" for name, value in _parsed(call).items())
    return f"### {inline(call.name)}{f' ({given})' if given else ''}\n\n{readable(result)}"
