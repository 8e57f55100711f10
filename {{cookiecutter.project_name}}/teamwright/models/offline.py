"""The keyless stand-in: it matches words, runs the real tools and shows their results. It is no language model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from teamwright.events import Call, Usage
from teamwright.models.base import Prompt, Reply, ToolDef
from teamwright.models.failures import CallFailed
from teamwright.models.offline_answer import Form, inline, readable, with_notice
from teamwright.models.offline_arguments import fill, how_to_give, is_search, unheeded
from teamwright.models.offline_facts import Facts
from teamwright.models.offline_words import LISTING, SEQUENCE, Matcher, acts, may_run, spans, stems
from teamwright.models.transcript import Transcript
from teamwright.models.wire import Json, raw_arguments
from teamwright.spec.models import OFFLINE, ModelSpec
from teamwright.text import clean, shorten

MOST_STEPS = 8
MOST_CHARS_MATCHED = 2000
FAILURE = re.compile(r"^(Error: |A person rejected)", re.MULTILINE)
FOLLOW_UP = re.compile(r"\s*(and|what about|how about|same for)\b", re.IGNORECASE)
REFERS_BACK = re.compile(r"\b(it|that|this|them|those|these)\b", re.IGNORECASE)
MOST_TURNS_BACK = 5
REAL_MODEL = "Set OPENAI_API_KEY in .env, and remove OPENAI_MODEL=offline."


class OfflineAdapter:
    def __init__(self, spec: ModelSpec) -> None:
        self._hosted = [str(tool.get("type")) for tool in spec.tools]

    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        # A prompt without a key is a tool's, whose result must not pass for a success.
        if self._hosted and not prompt.key:
            reason = f"cannot use the hosted {' and '.join(self._hosted)} tool, so nothing was done"
            raise CallFailed(reason, advice=REAL_MODEL, in_doubt=False)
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
    on_material: bool = False
    """The step works on what came with the request, as a pipeline's later steps do."""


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


def follow(requests: Sequence[str], matcher: Matcher) -> list[Step]:
    """The steps of the last request. One such as "And in May?" keeps the tool of the request before it."""
    steps: list[Step] = []
    for request in requests:
        last = steps[-1].tools[:1] if steps and FOLLOW_UP.match(request) and stems(request) else []
        keeps = last and not acts(last[0]) and may_run(last[0], request) and not matcher.leaves(last[0], request)
        steps = [Step(request, last)] if keeps else plan(request, matcher)
    return steps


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
        asked = [m.text for m in takewhile(lambda m: m.role == "user", prompt.messages)] or [prompt.system]
        # Between the user's message and the task stands, at most, an answer that was sent back. It holds no facts.
        self._asked = [asked[0], asked[-1]]
        self._request = self._asked[-1].removeprefix("Your task: ").strip()
        self._head, self._attached = _split(self._request)
        results = {message.call_id: message.text for message in prompt.messages if message.role == "tool"}
        closing = {tool.name for tool in prompt.tools if tool not in self._tools}
        calls = [call for message in prompt.messages for call in message.calls if call.name not in closing]
        self._made = [(call, results.get(call.id, "")) for call in calls]
        self._notes: list[str] = []
        self._cautions: list[str] = []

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
                self._caution(step)
            elif self._made and FAILURE.search(self._made[-1][1][:MOST_CHARS_MATCHED]):
                self._notes.append(f"Not done, because the step before it failed: {inline(step.text)}")
            elif call := self._begin(step, alone=len(doable) == 1):
                return call
        return self._answer(with_material=any(step.on_material for step in steps))

    def _caution(self, step: Step) -> None:
        """A result for half of a question must not pass for its answer."""
        tool = step.tools[0]
        if tool.kind != "tool" or step.on_material:
            return
        given = [_parsed(call) for call, _ in self._made if call.name == tool.name]
        if words := min((unheeded(tool, step.text, arguments) for arguments in given), key=len):
            listed = inline(shorten(", ".join(words), 200))
            self._cautions.append(f"This may not be what you asked for. These words were not understood: {listed}.")

    def _tool(self, kind: str) -> ToolDef | None:
        return next((tool for tool in self._prompt.tools if tool.kind == kind), None)

    def _steps(self, *, guess: bool) -> list[Step]:
        matcher = Matcher(self._tools)
        earlier = [_split(m.text)[0] for m in self._prompt.history if m.role == "user"][-MOST_TURNS_BACK:]
        if steps := follow([*(earlier if FOLLOW_UP.match(self._head) else ()), self._head], matcher):
            return steps
        if self._attached:
            sole = self._tools if guess and len(self._tools) == 1 and self._asked[0] != self._request else []
            if ranked := matcher.ranked(self._request[:MOST_CHARS_MATCHED]) or sole:
                return [Step(self._head, ranked, on_material=ranked[0].kind == "tool")]
        message = _split(self._asked[0])[0]
        if ranked := matcher.ranked(message):
            return [Step(message, ranked)]
        only_agent = len(self._tools) == 1 and self._tools[0].kind == "agent"
        general = (
            self._tools if only_agent else [tool for tool in self._tools if tool.kind == "tool" and is_search(tool)]
        )
        general = [tool for tool in general if may_run(tool, self._head)]
        return [Step(self._head, general)] if guess and general and stems(self._head) else []

    def _facts(self, text: str) -> Facts:
        results = [result for _, result in self._made]
        last_answer = [m.text for m in self._prompt.history[-1:] if REFERS_BACK.search(text) and ":" not in text]
        material = "\n\n".join(map(readable, results or ([self._attached] if self._attached else last_answer)))
        return Facts(text, [*last_answer, *self._asked, *results], material)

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
                advice = f"Put it in the message, as in `{how_to_give(tool, missing[0])}`."
                advice = "Nothing above gives that, so it was not called." if step.on_material else advice
                self._notes.append(f"`{tool.name}` needs {names}. {advice}")
            elif used:
                break
        return None

    def _arguments(self, tool: ToolDef, step: Step, *, alone: bool) -> tuple[Json, list[str]]:
        facts = self._facts(step.text)
        if tool.kind == "tool":
            return fill(tool, facts)
        material = facts.material if self._made or self._attached else ""
        task = self._request if alone else f"{step.text}\n\n{material}".strip()
        has_final = "final" in tool.parameters.get("properties", {})
        return {"task": task, **({"final": alone} if has_final else {})}, []

    def _answer(self, *, with_material: bool) -> Call | str:
        sections = [_section(call, result, self._tools) for call, result in self._made]
        material = [readable(self._attached)] if with_material else []
        text = "\n\n".join([*self._cautions, *material, *sections, *self._notes]) or self._nothing_to_run()
        if not (form := self._tool("answer")):
            return with_notice(text)
        names = ", ".join(dict.fromkeys(call.name for call, _ in self._made))
        remark = f"Called {names}." if names else "No tool was called."
        results = [result for _, result in self._made]
        return _call(form, Form(text, remark, self._facts(self._head), results).fill(form))

    def _nothing_to_run(self) -> str:
        if self._hosted:
            needs = f"`{self._prompt.agent}` needs a real model for its hosted {' and '.join(self._hosted)} tool."
            return f"Nothing was done: {needs} {REAL_MODEL}"
        if not self._tools and self._attached:
            return f"{readable(self._request)}\n\nThis is the material as found: writing it up needs a real model."
        if not self._tools:
            return f"`{self._prompt.agent}` has no tools for this message, and needs a real model to answer it."
        lines = [f"- `{tool.name}`: {inline(shorten(tool.description, 200))}" for tool in self._tools]
        return "\n".join(["No agent or tool matches this message. This is what I can do:", "", *lines])


def _split(request: str) -> tuple[str, str]:
    """What follows the first paragraph is mostly material, such as an earlier agent's answer."""
    head, _, attached = request.replace("\r\n", "\n").partition("\n\n")
    return head[:MOST_CHARS_MATCHED], attached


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
