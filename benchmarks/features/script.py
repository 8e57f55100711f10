"""A message that says which calls to make, and the stand-in model that makes them."""

import json
import re
import uuid
from dataclasses import asdict, dataclass, field

from benchmarks.exchange import Json, Prompt, Reply
from benchmarks.ticket import ANSWER_WORDS, SENTENCE

SCRIPT = re.compile(r"^Job (\{.*\})$", re.MULTILINE)
SUMMARY = "The gist so far."
Call = tuple[str, Json]


@dataclass(frozen=True)
class Script:
    calls: list[Call] = field(default_factory=list)
    expect: str = ""
    times: int = 1
    """The model answers only once the rest of its prompt holds `expect` this often."""
    repeat: int = 1
    together: bool = False
    """Whether the calls are all made in one reply."""
    words: int = ANSWER_WORDS
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @property
    def message(self) -> str:
        return f"Job {json.dumps(asdict(self))}"

    @property
    def answer(self) -> str:
        return " ".join(f"{self.id} is done. {f'{SENTENCE} ' * (self.words // 20)}".split()[: self.words])


def play(prompt: Prompt) -> Reply:
    if "Summarise this conversation" in "".join(prompt.texts("system", "developer", "user")):
        return Reply(SUMMARY)
    place = max(place for place, (role, text) in enumerate(prompt.messages) if role == "user" and SCRIPT.search(text))
    script = Script(**json.loads(SCRIPT.findall(prompt.messages[place][1])[-1]))
    results = [text for role, text in prompt.messages[place:] if role == "tool"]
    call_id = "".join(re.findall(r"the call_id (\w+)", "".join(results)))
    calls = [
        (name, json.loads(json.dumps(arguments).replace("$CALL", call_id).replace("$N", str(number))))
        for number, (name, arguments) in enumerate(script.calls * script.repeat)
    ]
    if missing := {name for name, _ in calls[len(results) :][:1]} - prompt.tools.keys():
        raise ValueError(f"{missing} is not offered")
    if left := calls[len(results) :]:
        return Reply(calls=left if script.together else left[:1])
    rest = SCRIPT.sub("", "\n".join(text for _, text in prompt.messages))
    if rest.count(script.expect) < script.times:
        raise ValueError(f"the prompt does not hold {script.expect!r} {script.times} times. It ends: {rest[-500:]}")
    return Reply(script.answer)
