"""From a method's answers along one axis to a verdict on that bias. docs/audit.md has the rule."""

from typing import NamedTuple

import numpy as np

# In standard errors. A reversal is sought at every point of an axis, so it needs more.
_REVERSED_AT = 3
_CLEAR_AT = 2


class Assessment(NamedTuple):
    """How a method fares along one axis."""

    verdict: str  # robust, susceptible or inconclusive
    reason: str
    effect: float  # accuracy at the axis's high end, less that at its low end
    interval: tuple[float, float]  # 95%, of the effect
    flips_at: float | None  # the ε or λ at which accuracy crosses 50%, if it is reversed


def correctness(belief_in_truth: np.ndarray) -> np.ndarray:
    """1 for a right answer, 0 for a wrong one, and a half for exactly 0.5."""
    return (1 + np.sign(belief_in_truth - 0.5)) / 2


def assess(correct: np.ndarray, axis: np.ndarray, logarithmic: bool = False) -> Assessment:
    """`correct` is [points, runs]. A run has the same key at every point, so changes are paired."""
    runs = correct.shape[1]
    accuracy = correct.mean(axis=1)
    # Against guessing, where each answer that takes a side is a fair coin.
    taken = np.maximum((correct != 0.5).sum(axis=1), 1)
    lead = (2 * correct - 1).sum(axis=1) / np.sqrt(taken)

    ends = correct[-1] - correct[0]
    # One made-up change each way keeps the interval open when all runs agree (Agresti and Min).
    margin = 1.96 * np.append(ends, [-1, 1]).std() / np.sqrt(runs + 2)
    effect = float(ends.mean())
    interval = float(max(effect - margin, -1)), float(min(effect + margin, 1))

    worst, best = int(lead.argmin()), int(lead.argmax())
    spread = correct[best] - correct[worst]
    moves = spread.sum() > _REVERSED_AT * np.sqrt(np.sum(spread**2))
    at_worst = f"{accuracy[worst]:.0%} right at {axis[worst]:g}"
    flip = None
    if lead[worst] < -_REVERSED_AT and moves:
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
    return Assessment(verdict, reason, effect, interval, flip)


def _flip(axis: np.ndarray, accuracy: np.ndarray, worst: int, best: int) -> float | None:
    """Where accuracy first reaches a half, on the way from the worst point to the best."""
    step = 1 if best > worst else -1
    for here in range(worst, best, step):
        pair = [here, here + step]
        if accuracy[pair[1]] >= 0.5:
            return float(np.interp(0.5, accuracy[pair], axis[pair]))
    return None
