"""The search for the best ridge."""

import math

import pytest

from lsqcore._core.search import minimize_on_log_scale


@pytest.mark.parametrize("best", [1.3e-8, 1e-3, 0.77, 4e5, 9e7])
def test_one_valley_takes_few_evaluations(best):
    calls = []

    def score(value):
        calls.append(value)
        return math.log(value / best + 2 * math.sqrt(best / value))

    assert minimize_on_log_scale(score, 1e-8, 1e8) == pytest.approx(best, rel=3e-4)
    assert len(calls) < 32


def test_the_deepest_valley_wins_though_the_grid_misses_its_floor():
    def score(value):
        log = math.log10(value)
        return min((log + 3) ** 2, (log - 2.5) ** 2 - 0.1)

    assert minimize_on_log_scale(score, 1e-6, 1e6) == pytest.approx(10**2.5, rel=3e-4)


def test_the_grid_is_scored_in_one_call():
    batches = []

    def score(value):
        return (math.log10(value) - 2.5) ** 2

    def scores(values):
        batches.append(values)
        return list(map(score, values))

    alone = minimize_on_log_scale(score, 1e-6, 1e6)
    assert minimize_on_log_scale(score, 1e-6, 1e6, scores) == alone
    assert [(values[0], values[-1]) for values in batches] == [(1e-6, 1e6)]


def test_ends_plateaus_and_missing_scores():
    assert minimize_on_log_scale(lambda value: value, 3e-5, 70.0) == 3e-5
    assert minimize_on_log_scale(lambda value: -value, 3e-5, 70.0) == 70.0
    assert minimize_on_log_scale(lambda value: 0.0, 3e-5, 70.0) == 70.0
    assert minimize_on_log_scale(lambda value: math.nan, 2.0, 2.0) == 2.0
    found = minimize_on_log_scale(lambda value: value if value > 0.5 else math.nan, 1e-3, 1e3)
    assert found == pytest.approx(0.5, rel=1e-3)
    with pytest.raises(ValueError, match="0 < low"):
        minimize_on_log_scale(abs, 0.0, 1.0)
