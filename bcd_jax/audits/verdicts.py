"""From a method's answers along one axis to a verdict on that bias. grid.py adds the rest."""

from typing import NamedTuple

import numpy as np

# In standard errors. A reversal is sought at every point of an axis, so it needs more.
_REVERSED_AT = 3
CLEAR_AT = 2


class Assessment(NamedTuple):
    """How a method fares along one axis."""

    verdict: str  # robust, susceptible or inconclusive
    reason: str
    effect: float  # accuracy at the axis's high end, less that at its low end
    interval: tuple[float, float]  # 95%, of the effect
    flips_at: float | None  # the ε or λ at which accuracy crosses 50%, if it is reversed
    off_axis: float | None = None  # the other bias's ε or λ, if it is reversed only on the map


def correctness(belief_in_truth: np.ndarray) -> np.ndarray:
    """1 for a right answer, 0 for a wrong one, and a half for exactly 0.5."""
    return (1 + np.sign(belief_in_truth - 0.5)) / 2


def standard_errors(changes: np.ndarray) -> float:
    """How far their sum is from 0, if each one's sign were a fair coin."""
    return float(changes.sum() / np.sqrt(np.sum(changes**2))) if changes.any() else 0.0


def lead_over_guessing(correct: np.ndarray) -> np.ndarray:
    """At each point of [points, runs], in standard errors."""
    return np.array([standard_errors(runs - 0.5) for runs in correct])


def paired_effect(changes: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The mean of the runs' changes in accuracy, and its 95% interval."""
    # One made-up change each way keeps the interval open when all runs agree (Agresti and Min).
    margin = 1.96 * np.append(changes, [-1, 1]).std() / np.sqrt(len(changes) + 2)
    effect = float(changes.mean())
    return effect, (float(max(effect - margin, -1)), float(min(effect + margin, 1)))


def assess(
    correct: np.ndarray,
    axis: np.ndarray,
    logarithmic: bool = False,
    reversed_at: float = _REVERSED_AT,
) -> Assessment:
    """`correct` is [points, runs]. A run has the same key at every point, so changes are paired."""
    accuracy, lead = correct.mean(axis=1), lead_over_guessing(correct)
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
    elif lead[worst] < -CLEAR_AT:
        verdict = "inconclusive"
        reason = f"worse than guessing ({at_worst}), but not clearly because of this bias"
    elif np.mean(lead > CLEAR_AT) > 0.5:
        verdict, reason = "robust", f"never reversed; at worst {accuracy.min():.0%} right"
    else:
        verdict, reason = "inconclusive", "at most points it is not clearly better than guessing"
    return Assessment(verdict, reason, effect, interval, flip)


def _flip(axis: np.ndarray, accuracy: np.ndarray, worst: int, best: int) -> float | None:
    """Where accuracy first reaches a half, on the way from the worst point to the best."""
    step = 1 if best > worst else -1
    for here in range(worst, best, step):
        pair = [here, here + step]
        if accuracy[pair[1]] >= 0.5:
            return float(np.interp(0.5, accuracy[pair], axis[pair]))
    return None
