"""A pair audit's verdict on one bias, from all of its points. docs/audit.md has the rule."""

from typing import NamedTuple

import numpy as np

from bcd_jax._base.wording import listed
from bcd_jax.audits.design import MAP_EPSILON, MAP_LAM, Design, Point
from bcd_jax.audits.verdicts import (
    CLEAR_AT,
    Assessment,
    assess,
    lead_over_guessing,
    standard_errors,
)

AXES = {"entropy": "epsilon", "shift": "lam"}
SYMBOLS = {"entropy": "ε", "shift": "λ"}

# In standard errors. The map has three times the points of an axis for chance to reverse.
_REVERSED_ON_MAP_AT = 3.5


class _Reversal(NamedTuple):
    """On one line of the map."""

    assessment: Assessment
    size: float  # the best accuracy less the worst
    is_own: bool  # whether only the bias of this line can be behind it


def assess_grid(correct: np.ndarray, design: Design, bias: str) -> Assessment:
    """`correct` is [the design's points, runs]. The effect is always that along the bias's axis."""
    points = getattr(design, bias)
    axis = np.array([getattr(point, AXES[bias]) for point in points])
    found = assess(correct[design.places(points)], axis, logarithmic=bias == "entropy")
    if found.verdict == "susceptible":
        return found

    grid = correct[design.places(design.map)].reshape(len(MAP_EPSILON), len(MAP_LAM), -1)
    if reversals := _reversals(grid, bias):
        line, _, is_own = max(reversals, key=lambda one: (one.is_own, one.size))
        symbol = "λ" if bias == "entropy" else "ε"
        reason = f"on the map at {symbol} = {line.off_axis:g} {line.reason}"
        if others := [f"{one.off_axis:g}" for one, _, _ in reversals if one is not line]:
            reason += f". It is also reversed at {symbol} = {listed(others)}"
        if is_own:
            return line._replace(reason=reason, effect=found.effect, interval=found.interval)
        reason += ". But there ε moves the shifts too, and the method follows those"
        return found._replace(verdict="inconclusive", reason=reason)
    if found.verdict != "robust":
        return found

    accuracy, lead = correct.mean(axis=1), lead_over_guessing(correct)
    if lead.min() < -CLEAR_AT:
        worst = _describe(accuracy[lead.argmin()], design.points[lead.argmin()])
        reason = f"no reversal shows, but elsewhere it is worse than guessing: {worst}"
        return found._replace(verdict="inconclusive", reason=reason)
    worst = _describe(accuracy.min(), design.points[accuracy.argmin()])
    return found._replace(reason=f"never reversed; on the whole grid it is at worst {worst}")


def _reversals(grid: np.ndarray, bias: str) -> list[_Reversal]:
    """On the lines of [ε, λ, run] along which this bias turns."""
    by_entropy = bias == "entropy"
    lines = grid.swapaxes(0, 1) if by_entropy else grid
    axis, fixed = (MAP_EPSILON, MAP_LAM) if by_entropy else (MAP_LAM, MAP_EPSILON)
    reversals = []
    for value, line in zip(fixed, lines, strict=True):
        found = assess(line, np.array(axis), by_entropy, _REVERSED_ON_MAP_AT)
        if found.verdict == "susceptible":
            accuracy = line.mean(axis=1)
            is_own = not (by_entropy and _shift_explains(grid, accuracy))
            reversals.append(_Reversal(found._replace(off_axis=value), np.ptp(accuracy), is_own))
    return reversals


def _shift_explains(grid: np.ndarray, accuracy: np.ndarray) -> bool:
    """Whether the method's response to λ would give these accuracies along ε.

    λ leaves the entropies alone, but at a fixed λ a higher ε moves the shifts as a higher λ does.
    """
    worst, best = accuracy.argmin(), accuracy.argmax()
    along_lam = standard_errors(grid[worst, -1] - grid[worst, 0])
    return bool(along_lam * np.sign(best - worst) > CLEAR_AT)


def _describe(accuracy: float, point: Point) -> str:
    where = f" at ε = {point.epsilon:g}, λ = {point.lam:g}" if accuracy < 1 else ""
    return f"{accuracy:.0%} right{where}"
