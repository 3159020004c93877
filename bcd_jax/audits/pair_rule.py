"""The points of a pair's audit, and the verdict on a bias from the answers at all of them.

docs/audit.md has the rule in words.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bcd_jax import biases
from bcd_jax._base.wording import listed
from bcd_jax.audits.verdicts import Assessment, paired_effect, standard_errors

ENTROPY_AXIS = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
SHIFT_AXIS = tuple(tenths / 10 for tenths in range(11))
MAP_EPSILON = (0.1, 0.3, 1.0, 3.0, 10.0)
MAP_LAM = SHIFT_AXIS[::2]
AXES = {"entropy": "epsilon", "shift": "lam"}

# In standard errors. A reversal is sought at every point of an axis, so it needs more than being
# clear, and the map has three times the points of an axis for chance to reverse.
_CLEAR_AT, _REVERSED_AT, _REVERSED_ON_MAP_AT = 2, 3, 3.5


class Point(NamedTuple):
    epsilon: float
    lam: float


class Grid(NamedTuple):
    entropy: list[Point]  # ε varies, and λ with it so that the shifts balance
    shift: list[Point]  # λ varies at ε = 1
    map: list[Point]  # MAP_EPSILON × MAP_LAM

    @property
    def points(self) -> list[Point]:
        return list(dict.fromkeys([*self.entropy, *self.shift, *self.map]))

    def places(self, points: list[Point]) -> list[int]:
        return [self.points.index(point) for point in points]


def make_grid(categories: int, advance: Callable[[int], None]) -> Grid:
    balanced = []
    for epsilon in ENTROPY_AXIS:
        lam = biases.lam_for(0, epsilon=epsilon, categories=categories)
        balanced.append(Point(epsilon, round(lam, 3)))
        advance(1)
    return Grid(
        balanced,
        [Point(1.0, lam) for lam in SHIFT_AXIS],
        [Point(value, lam) for value in MAP_EPSILON for lam in MAP_LAM],
    )


@dataclass(frozen=True)
class AxisAssessment(Assessment):
    """The effect is the accuracy at the axis's high end, less that at its low end."""

    flips_at: float | None  # the ε or λ at which accuracy crosses 50%, if it is reversed
    off_axis: float | None = None  # the other bias's ε or λ, if it is reversed only on the map


class _Reversal(NamedTuple):
    """On one line of the map."""

    line: AxisAssessment
    size: float  # the best accuracy less the worst
    is_own: bool  # whether only the bias of this line can be behind it


def correctness(belief_in_truth: np.ndarray) -> np.ndarray:
    """1 for a right answer, 0 for a wrong one, and a half for exactly 0.5."""
    return (1 + np.sign(belief_in_truth - 0.5)) / 2


def _lead_over_guessing(correct: np.ndarray) -> np.ndarray:
    """At each point of [points, runs], in standard errors."""
    return np.array([standard_errors(runs - 0.5) for runs in correct])


def assess(
    correct: np.ndarray,
    axis: np.ndarray,
    logarithmic: bool = False,
    reversed_at: float = _REVERSED_AT,
) -> AxisAssessment:
    """`correct` is [points, runs]. A run has the same key at every point, so changes are paired."""
    accuracy, lead = correct.mean(axis=1), _lead_over_guessing(correct)
    effect, interval = paired_effect(correct[-1] - correct[0])

    worst, best = int(lead.argmin()), int(lead.argmax())
    moves = standard_errors(correct[best] - correct[worst]) > reversed_at
    at_worst = f"{accuracy[worst]:.0%} right at {axis[worst]:g}"
    flip = None
    if lead[worst] < -reversed_at and moves:
        verdict = "susceptible"
        reason = (
            f"the answer is reversed: {at_worst}, against {accuracy[best]:.0%} at {axis[best]:g}"
        )
        flip = _flip(np.log(axis) if logarithmic else axis, accuracy, worst, best)
        flip = float(np.exp(flip)) if logarithmic and flip is not None else flip
    elif lead[worst] < -_CLEAR_AT:
        verdict = "inconclusive"
        reason = f"worse than guessing ({at_worst}), but not clearly because of this bias"
    elif np.mean(lead > _CLEAR_AT) > 0.5:
        verdict, reason = "robust", f"never reversed; at worst {accuracy.min():.0%} right"
    else:
        verdict, reason = "inconclusive", "at most points it is not clearly better than guessing"
    return AxisAssessment(verdict, effect, interval, reason, flip)


def _flip(axis: np.ndarray, accuracy: np.ndarray, worst: int, best: int) -> float | None:
    """Where accuracy first reaches a half, on the way from the worst point to the best."""
    step = 1 if best > worst else -1
    for here in range(worst, best, step):
        pair = [here, here + step]
        if accuracy[pair[1]] >= 0.5:
            return float(np.interp(0.5, accuracy[pair], axis[pair]))
    return None


def assess_grid(correct: np.ndarray, grid: Grid, bias: str) -> AxisAssessment:
    """`correct` is [the grid's points, runs]. The effect is always that along the bias's axis."""
    points = getattr(grid, bias)
    axis = np.array([getattr(point, AXES[bias]) for point in points])
    found = assess(correct[grid.places(points)], axis, logarithmic=bias == "entropy")
    if found.verdict == "susceptible":
        return found

    on_map = correct[grid.places(grid.map)].reshape(len(MAP_EPSILON), len(MAP_LAM), -1)
    if reversals := _reversals(on_map, bias):
        line, _, is_own = max(reversals, key=lambda one: (one.is_own, one.size))
        symbol = "λ" if bias == "entropy" else "ε"
        reason = f"on the map at {symbol} = {line.off_axis:g} {line.reason}"
        if others := [f"{one.off_axis:g}" for one, _, _ in reversals if one is not line]:
            reason += f". It is also reversed at {symbol} = {listed(others)}"
        if is_own:
            return replace(line, reason=reason, effect=found.effect, interval=found.interval)
        reason += ". But there ε moves the shifts too, and the method follows those"
        return replace(found, verdict="inconclusive", reason=reason)
    if found.verdict != "robust":
        return found

    accuracy, lead = correct.mean(axis=1), _lead_over_guessing(correct)
    if lead.min() < -_CLEAR_AT:
        worst = _describe(accuracy[lead.argmin()], grid.points[lead.argmin()])
        reason = f"no reversal shows, but elsewhere it is worse than guessing: {worst}"
        return replace(found, verdict="inconclusive", reason=reason)
    worst = _describe(accuracy.min(), grid.points[accuracy.argmin()])
    return replace(found, reason=f"never reversed; on the whole grid it is at worst {worst}")


def _reversals(on_map: np.ndarray, bias: str) -> list[_Reversal]:
    """On the lines of [ε, λ, run] along which this bias turns."""
    by_entropy = bias == "entropy"
    lines = on_map.swapaxes(0, 1) if by_entropy else on_map
    axis, fixed = (MAP_EPSILON, MAP_LAM) if by_entropy else (MAP_LAM, MAP_EPSILON)
    reversals = []
    for value, line in zip(fixed, lines, strict=True):
        found = assess(line, np.array(axis), by_entropy, _REVERSED_ON_MAP_AT)
        if found.verdict == "susceptible":
            accuracy = line.mean(axis=1)
            is_own = not (by_entropy and _shift_explains(on_map, accuracy))
            found = replace(found, off_axis=value)
            reversals.append(_Reversal(found, np.ptp(accuracy), is_own))
    return reversals


def _shift_explains(on_map: np.ndarray, accuracy: np.ndarray) -> bool:
    """Whether the method's response to λ would give these accuracies along ε.

    λ leaves the entropies alone, but at a fixed λ a higher ε moves the shifts as a higher λ does.
    """
    worst, best = accuracy.argmin(), accuracy.argmax()
    along_lam = standard_errors(on_map[worst, -1] - on_map[worst, 0])
    return bool(along_lam * np.sign(best - worst) > _CLEAR_AT)


def _describe(accuracy: float, point: Point) -> str:
    where = f" at ε = {point.epsilon:g}, λ = {point.lam:g}" if accuracy < 1 else ""
    return f"{accuracy:.0%} right{where}"
