"""A pair audit's verdicts take in the map as well as the axes."""

import numpy as np
import pytest

from bcd_jax.audits.pair_rule import (
    ENTROPY_AXIS,
    MAP_EPSILON,
    MAP_LAM,
    SHIFT_AXIS,
    Grid,
    Point,
    assess_grid,
)

BALANCED_LAM = (0.472, 0.448, 0.388, 0.319, 0.236, 0.136, 0.08)
GRID = Grid(
    list(map(Point, ENTROPY_AXIS, BALANCED_LAM)),
    [Point(1.0, lam) for lam in SHIFT_AXIS],
    [Point(epsilon, lam) for epsilon in MAP_EPSILON for lam in MAP_LAM],
)


def assessments(accuracy):
    accuracies = np.array([accuracy(*point) for point in GRID.points])
    correct = (np.arange(100) < 100 * accuracies[:, None]).astype(float)
    return [assess_grid(correct, GRID, bias) for bias in ("entropy", "shift")]


def test_a_reversal_off_both_axes_is_caught_and_located():
    entropy, shift = assessments(lambda *point: 0.19 if point == (10, 0.4) else 1)
    assert (entropy.verdict, entropy.off_axis) == ("susceptible", 0.4)
    assert (shift.verdict, shift.off_axis) == ("susceptible", 10)
    assert 3 < entropy.flips_at < 10
    assert "λ = 0.4 the answer is reversed: 19% right at 10" in entropy.reason


def test_a_follower_of_shifts_is_neither_accused_nor_cleared_where_epsilon_moves_them():
    def accuracy(epsilon, lam):
        balanced = np.interp(np.log(epsilon), np.log(ENTROPY_AXIS), BALANCED_LAM)
        return 1 if lam < balanced + 0.25 else 0.19

    entropy, shift = assessments(accuracy)
    assert (entropy.verdict, shift.verdict) == ("inconclusive", "susceptible")
    assert "19% right" in entropy.reason
    assert "also reversed at λ = 0.6" in entropy.reason


def test_a_robust_verdict_names_the_worst_point_of_the_grid():
    for found in assessments(lambda *point: 0.6 if point == (10, 0.4) else 1):
        assert found.verdict == "robust"
        assert "60% right at ε = 10, λ = 0.4" in found.reason


@pytest.mark.parametrize("worst", [0, 0.19, 0.38])
def test_no_verdict_is_robust_beside_a_point_that_is_worse_than_guessing(worst):
    for bad in GRID.points:
        found = assessments(lambda *point, bad=bad: worst if point == bad else 1)
        assert "robust" not in [one.verdict for one in found]


def test_guessing_is_rarely_accused():
    coins = np.random.default_rng(0).integers(2, size=(300, len(GRID.points), 100)).astype(float)
    found = [assess_grid(correct, GRID, "entropy").verdict for correct in coins]
    assert found.count("inconclusive") >= 292
