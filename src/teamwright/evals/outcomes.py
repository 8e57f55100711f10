"""What came of each case, and what that adds up to. This is also the format of `--save`."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from teamwright.errors import RequestError
from teamwright.events import Usage

SIGNIFICANT = 0.05


class Outcome(BaseModel):
    id: str
    status: Literal["passed", "failed", "skipped"] = "passed"
    failures: list[str] = []
    routes: list[tuple[str, str]] = []
    """Expected and actual, for each turn that expects a route."""
    answer: str = ""
    """Of the last turn that ran."""
    unjudged: int = 0
    seconds: float = 0
    usage: Usage = Usage()
    judge_usage: Usage = Usage()


class Tally(NamedTuple):
    passed: int
    runs: int

    @property
    def share(self) -> float:
        return self.passed / self.runs

    def __str__(self) -> str:
        return f"{self.passed} of {self.runs}"


class Results(BaseModel):
    models: list[str]
    outcomes: list[Outcome]
    """One for each run of each case."""
    repeat: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (ValidationError, UnicodeDecodeError):
            raise RequestError(f"{path} is not a file that `eval --save` wrote.") from None

    def count(self, status: str) -> int:
        return sum(outcome.status == status for outcome in self.outcomes)

    @property
    def scored(self) -> int:
        return len(self.outcomes) - self.count("skipped")

    @property
    def tallies(self) -> dict[str, Tally]:
        """By case, without the runs that were skipped."""
        runs = Counter(outcome.id for outcome in self.outcomes if outcome.status != "skipped")
        passed = Counter(outcome.id for outcome in self.outcomes if outcome.status == "passed")
        return {case_id: Tally(passed[case_id], runs[case_id]) for case_id in runs}

    @property
    def routes(self) -> Counter[tuple[str, str]]:
        return Counter(pair for outcome in self.outcomes for pair in outcome.routes)

    @property
    def usage(self) -> Usage:
        return Usage.total(outcome.usage for outcome in self.outcomes)

    def latency(self, share: float) -> float:
        """The time within which this share of the cases ended."""
        seconds = sorted(outcome.seconds for outcome in self.outcomes)
        return seconds[math.ceil(share * len(seconds)) - 1] if seconds else 0


def chance(cases: Iterable[tuple[Tally, Tally]]) -> float:
    """How often noise alone would move the passes this far, either way, since a model does not always reply alike.

    It is the Cochran-Mantel-Haenszel test, with a continuity correction. Each case is compared only with itself.
    """
    gain = variance = 0.0
    for before, now in cases:
        passed, runs = before.passed + now.passed, before.runs + now.runs
        gain += now.passed - now.runs * passed / runs
        variance += before.runs * now.runs * passed * (runs - passed) / (runs**2 * (runs - 1))
    return math.erfc(max(abs(gain) - 0.5, 0) / math.sqrt(2 * variance)) if variance else 1
