"""A run's events and its answer, as a person reads them."""

import json
import sys
from pathlib import Path

from teamwright.cli.exits import next_command
from teamwright.cli.terminal import brief, counted, local_time, note, out, out_json
from teamwright.runs.replies import answer_fields, source_names
from teamwright.text import Json

WITHHELD = "(withheld by a guardrail)"


def describe(event: Json) -> str | None:
    """One line, for the events that are worth one."""
    agent = event["agent"]
    match event["type"]:
        case "route":
            via = "" if event["via"] == "model" else f" ({event['via']})"
            return f"{agent} -> {event['to']}{via}: {brief(event.get('task', WITHHELD))}"
        case "tool_call":
            return f"{agent} calls {event['tool']} {brief(event.get('arguments', WITHHELD))}"
        case "tool_result":
            status = "" if event["status"] == "ok" else f" ({event['status']})"
            return f"  {brief(event['tool'])}{status}: {brief(event.get('result', WITHHELD))}"
        case "approval":
            return f"{agent} asks for approval of {event['tool']}"
        case "decision":
            reason = f": {brief(event['reason'])}" if event["reason"] else ""
            return f"{brief(event['by'])} chose to {event['decision']}{reason}"
        case "question":
            return f"{agent} asks: {brief(event['text'])}"
        case "user_answer":
            return f"The user answers: {brief(event['text'])}"
        case "timer":
            return f"{agent} sleeps until {local_time(event['wakes_at'])}"
        case "wake":
            return f"{agent} wakes"
        case "review":
            verdict = "accepts" if event["accepted"] else "sends back"
            return f"{event['by']} {verdict} the answer of {agent}: {brief(event.get('feedback', WITHHELD))}"
        case "progress":
            return f"{agent}: step {event['step']} of {event['steps']}"
        case "status" if event["wait_seconds"] is not None:
            cause = brief(event.get("cause", WITHHELD))
            return f"{agent}: the model call is tried again in {event['wait_seconds']:.1f} s: {cause}"
        case "status" if event["reason"] in ("retry", "recovered"):
            return f"{agent}: {'the reply starts again' if event['reason'] == 'retry' else 'recovered'}"
    return None


def question(approval: Json) -> str:
    """With the arguments in full, since they are what is approved."""
    agent, tool = approval["agent"], approval["tool"]
    earlier = " or ".join(json.dumps(call["arguments"], ensure_ascii=False) for call in approval.get("in_doubt", ()))
    doubt = f"An earlier call to {tool}{earlier and ' with '}{earlier} may or may not have had its effect."
    wish = {
        "tool": f"{agent} wants to call {tool}",
        "delegation": f"{agent} wants to delegate to {tool}",
        "unknown_outcome": f"{doubt} {agent} would now call it",
    }
    expiry = f"\nThis expires at {local_time(approval['expires_at'])}." if approval.get("expires_at") else ""
    return f"{wish[approval['kind']]} with {json.dumps(approval['arguments'], indent=2, ensure_ascii=False)}{expiry}"


def how_to_go_on(root: Path, run: Json) -> str:
    if run.get("question"):
        command = next_command(root, "runs", "answer", run["id"], "ANSWER")
        return f"The run waits for an answer. To go on, run:\n  {command}"
    if run["status"] == "sleeping":
        command = next_command(root, "runs", "wait", run["id"])
        return f"The run sleeps until {local_time(run['wakes_at'])}. A server wakes it then, and so does:\n  {command}"
    lines = ["The run is paused. To go on, run this, or `reject` or `edit` in place of `approve`:"]
    for approval in run["approvals"]:
        command = next_command(root, "runs", "approve", run["id"], approval["id"])
        lines.append(f"  {command}")
    return "\n".join(lines)


def answer_text(reply: Json) -> str:
    """The run's answer, or its question with the choices."""
    if asked := reply["run"].get("question"):
        return "\n  - ".join([asked["text"], *asked["choices"]])
    fields = answer_fields(reply)
    if not isinstance(fields.get("output"), str):
        return json.dumps(fields, indent=2, ensure_ascii=False)
    output = fields.pop("output")
    rest = [f"{name}: {v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)}" for name, v in fields.items()]
    return "\n\n".join([output, *rest])


class Narrator:
    """Shows progress on stderr and the answer on stdout.

    A model may take back what it has begun to write, so only a terminal gets the text as it comes. A pipe gets the
    answer alone.
    """

    def __init__(self, as_json: bool = False) -> None:
        self._stdout, self._as_json = sys.stdout, as_json
        self._live = self._stdout.isatty() and not as_json
        self._streamed = ""

    def event(self, event: Json) -> None:
        if event["type"] == "text" and event["final"] and self._live:
            self._streamed += event["delta"]
            out(event["delta"], end="", stream=self._stdout)
        # The person sees a question whole, and has typed the answer.
        elif event["type"] not in ("question", "user_answer") and (line := describe(event)):
            self._end_line()
            note(line)

    def outcome(self, reply: Json) -> None:
        run = reply["run"]
        if self._as_json:
            out_json(reply, self._stdout)
        elif run["status"] in ("completed", "awaiting_input"):
            if not (answer := answer_text(reply)).startswith(self._streamed):
                self._end_line()
            out(answer[len(self._streamed) :], stream=self._stdout)
            self._streamed = ""
        self._end_line()
        for name in source_names(reply):
            note(f"Source: {name}")
        for artifact in run["artifacts"]:
            note(f"File: {artifact['url']}")
        for warning in run["warnings"]:
            note(f"Warning: {warning}")
        if error := reply.get("error"):
            note(f"{error['code']}: {error['message']}")
        note(f"[run {run['id']}, thread {run['thread_id']}, {usage_text(run['usage'])}]")

    def _end_line(self) -> None:
        if self._streamed:
            out(stream=self._stdout)
            self._streamed = ""


def usage_text(usage: Json) -> str:
    parts = [counted(usage["model_calls"], "model call")]
    if usage["input_tokens"] is not None and usage["output_tokens"] is not None:
        parts.append(f"{usage['input_tokens'] + usage['output_tokens']:,} tokens")
    if usage.get("cached_tokens"):
        parts.append(f"{usage['cached_tokens']:,} of them cached")
    return ", ".join([*parts, "cost unknown" if usage["cost_usd"] is None else f"${usage['cost_usd']:.4f}"])
