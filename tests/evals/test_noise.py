# ruff: noqa: F811
import random
from xml.etree import ElementTree

import pytest

from teamwright.evals.outcomes import SIGNIFICANT, Tally, chance
from teamwright.testing import say
from tests.evals.test_evals import case, evaluate, figure
from tests.support.command_line import shop  # noqa: F401


def scored(shop, *options, **runs):
    """Each case's runs are spelled as in `yyn`, and a `y` passes."""
    rounds = list(zip(*runs.values(), strict=True))
    script = {"boss": [say(letter) for letters in rounds for letter in letters]}
    cases = [case(name, expect={"contains": "y"}) for name in runs]
    return evaluate(shop, script, *cases, options=("--repeat", len(rounds), *options))


def test_a_comparison_tells_a_change_from_noise(shop, tmp_path):
    saved, xml = tmp_path / "saved.json", tmp_path / "junit.xml"
    first = scored(shop, "--save", saved, "--junit", xml, a="yyyyy", b="ynyny")
    assert (first.code, figure(first, "Passed"), figure(first, "Unsteady cases")) == (1, "8 of 10 (80%)", "1")
    assert first.out.count("FAILED") == 1 and "::b (3 of 5 runs passed)" in first.out
    assert len({test.get("name") for test in ElementTree.parse(xml).iter("testcase")}) == 10

    same = scored(shop, "--compare", saved, a="yyyyy", b="nynyn")
    assert figure(same, "May be noise:").endswith("::b (3 of 5 passed, now 2 of 5)")
    assert "Broke" not in same.out and "may be noise" in figure(same, "Overall")

    worse = scored(shop, "--compare", saved, a="nnnnn", b="nynyn")
    assert figure(worse, "Broke:").endswith("::a (5 of 5 passed, now 0 of 5)") and "fell" in figure(worse, "Overall")


def test_the_chance_agrees_with_a_published_example():
    """Penicillin and rabbits, in Agresti's Categorical Data Analysis: the corrected statistic is 3.9286."""
    cured = [((0, 6), (0, 5)), ((3, 6), (0, 6)), ((6, 6), (2, 6)), ((5, 6), (6, 6)), ((2, 2), (5, 5))]
    assert chance((Tally(*one), Tally(*other)) for one, other in cured) == pytest.approx(0.04747, abs=1e-4)


def test_noise_is_seldom_called_a_change():
    dice = random.Random(1)

    def tally(rate):
        return Tally(sum(dice.random() < rate for _ in range(5)), 5)

    rates = [dice.random() for _ in range(20)]
    alarms = sum(chance((tally(rate), tally(rate)) for rate in rates) < SIGNIFICANT for _ in range(400))
    assert alarms <= 400 * SIGNIFICANT
