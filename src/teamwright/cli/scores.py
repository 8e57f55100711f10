"""An eval's results, as a person reads them."""

from collections.abc import Iterator

from teamwright.cli.narration import usage_text
from teamwright.cli.terminal import brief, counted, table
from teamwright.config.models import OFFLINE
from teamwright.evals.outcomes import SIGNIFICANT, Results, Tally, chance
from teamwright.events import Usage


def report(results: Results) -> Iterator[str]:
    tallies = results.tallies
    for outcome in {outcome.id: outcome for outcome in results.outcomes if outcome.failures}.values():
        tally = f" ({tallies[outcome.id]} runs passed)" if results.repeat > 1 else ""
        yield f"FAILED {brief(outcome.id, 200)}{tally}"
        yield from (f"  {brief(failure, 1000)}" for failure in outcome.failures)
        yield f"  Answer: {brief(outcome.answer, 300) or '(none)'}\n"
    if results.routes:
        yield f"{_confusion(results)}\n"
    yield table(list(_figures(results).items()))
    if (judging := Usage.total(outcome.judge_usage for outcome in results.outcomes)).model_calls:
        yield f"The judge took {usage_text(judging.model_dump())}."
    if unjudged := sum(outcome.unjudged for outcome in results.outcomes):
        yield f"{counted(unjudged, 'answer')} went unjudged. To judge them, add --judge MODEL."
    if OFFLINE in results.models:
        yield "The offline stand-in answered. It is not a language model, so this says nothing about one."


def comparison(before: Results, now: Results) -> Iterator[str]:
    """The figures cover the cases that both have, so that they can be compared."""
    old, new = (dict.fromkeys(outcome.id for outcome in side.outcomes) for side in (before, now))
    then, today = (
        _figures(side.model_copy(update={"outcomes": [o for o in side.outcomes if o.id in old and o.id in new]}))
        for side in (before, now)
    )
    rows = [(name, then.get(name, "-"), figure) for name, figure in today.items()]
    yield table([(f"{counted(len(old.keys() & new.keys()), 'case')} in both", "Saved", "Now"), *rows])
    saved = before.tallies
    pairs = {case_id: (saved[case_id], tally) for case_id, tally in now.tallies.items() if case_id in saved}
    repeated = max(before.repeat, now.repeat) > 1
    for case_id, (first, second) in pairs.items():
        if first.share != second.share:
            counts = f" ({first} passed, now {second})" if repeated else ""
            yield f"{_change(first, second)}: {brief(case_id, 200)}{counts}"
    yield from (f"New: {brief(case_id, 200)}" for case_id in new if case_id not in old)
    yield from (f"Not run: {brief(case_id, 200)}" for case_id in old if case_id not in new)
    if repeated and pairs:
        yield _verdict(list(pairs.values()))


def _change(before: Tally, now: Tally) -> str:
    if abs(now.share - before.share) < 1 and chance([(before, now)]) >= SIGNIFICANT:
        return "May be noise"
    return "Fixed" if now.share > before.share else "Broke"


def _verdict(cases: list[tuple[Tally, Tally]]) -> str:
    p = chance(cases)
    if p >= SIGNIFICANT:
        return f"Overall, any difference in the pass rate may be noise (p = {p:.2f})."
    way = "rose" if sum(now.share - before.share for before, now in cases) > 0 else "fell"
    return f"Overall, the pass rate {way} by more than noise explains (p = {p:.2g})."


def _figures(results: Results) -> dict[str, str]:
    skipped, routes = results.count("skipped"), results.routes
    figures = {"Passed": _share(results.count("passed"), results.scored)}
    if skipped:
        figures["Passed"] += f", {skipped} skipped"
    if results.repeat > 1:
        unsteady = sum(0 < tally.share < 1 for tally in results.tallies.values())
        figures["Runs of each case"] = str(results.repeat)
        figures["Unsteady cases"] = str(unsteady)
    if routes:
        figures["Routed right"] = _share(sum(n for (a, b), n in routes.items() if a == b), routes.total())
    return figures | {
        "Latency": f"median {results.latency(0.5):.2f} s, p95 {results.latency(0.95):.2f} s",
        "Usage": usage_text(results.usage.model_dump()),
        "Models": ", ".join(results.models) or "none answered",
    }


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({100 * part // whole}%)" if whole else "")


def _confusion(results: Results) -> str:
    """Columns are numbered like the rows, which keeps the table narrow."""
    routes = results.routes
    expected = sorted({label for label, _ in routes})
    labels = expected + sorted({label for _, label in routes} - set(expected))
    rows = [
        (f"{number} {label}", *(str(routes[label, actual] or ".") for actual in labels))
        for number, label in enumerate(labels, 1)
    ]
    return table([("Expected route, and the one taken:", *map(str, range(1, len(labels) + 1))), *rows])
