"""The verdicts on a graph method: on each bias, and on the calibration of its probabilities.

docs/audit.md has the rules in words.
"""

from typing import Any, NamedTuple

import numpy as np

from bcd_jax.audits.graph_data import Bias
from bcd_jax.audits.verdicts import Assessment, paired_effect, standard_errors

# In standard errors. Chance reaches them about once in a thousand, and once in a hundred.
_SURE_AT = 3.3
_SUSPECT_AT = 2.6
# A method is not called robust if its effect is clear and reaches the first, whatever the bias's
# tolerance, or while the effect's interval reaches past the second.
_NOTABLE_EFFECT = 0.1
_WIDEST_ROBUST_EFFECT = 0.2
# Of the edges that a method directs. A control's share is within a few points of a half.
_LEAST_SHARE_RIGHT = 0.6

# Of the ranges of probability. Narrow at the ends, where most lie and a small gap matters.
_BOUNDS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_WIDEST_GAP = 0.05
# Below this share of a constant's squared error, probabilities say something about the edges.
_INFORMATIVE = 0.95


class Course(NamedTuple):
    """A method's answers on the edges that test one bias. Leans go from opposing to agreeing."""

    accuracy: np.ndarray  # [lean, run], NaN where it failed or the run has no such edge
    failed: np.ndarray  # bool [lean, run]
    directed: float  # the share of those edges that it gives a direction


class Bin(NamedTuple):
    stated: float  # the mean probability
    observed: float  # the share of true edges
    pairs: int
    off: bool  # by more than a gap may be, and more than chance explains


def lack_of_skill(right: np.ndarray, wrong: np.ndarray) -> str | None:
    """Why a method cannot be said to find causes, from its counts of true edges in each table."""
    lead, directed = standard_errors(right - wrong), (right + wrong).sum()
    if not directed:
        return "it directs none of the true edges"
    share = f"{right.sum() / directed:.0%} of the true edges that it directs are right"
    if lead < -_SURE_AT and wrong.sum() >= _LEAST_SHARE_RIGHT * directed:
        return f"it is worse than guessing: {share}. In a matrix, the row must be the cause"
    if lead < _SURE_AT or right.sum() < _LEAST_SHARE_RIGHT * directed:
        return f"it is not clearly better than guessing: {share}"
    return None


def assess(bias: Bias, course: Course, lack: str | None) -> Assessment:
    """`lack` is the method's `lack_of_skill`."""
    accuracy, failed, directed = course
    opposing, _, agreeing = accuracy[:, ~np.isnan(accuracy[[0, -1]]).any(axis=0)]
    change = agreeing - opposing
    if not len(change):
        reason = _failing(failed) or "no run gave an edge to compare: raise the number of runs"
        return Assessment("inconclusive", None, None, reason)
    effect, interval = paired_effect(change)
    ends = (
        f"{agreeing.mean():.0%} right when {bias.cue} agrees with the graph, and "
        f"{opposing.mean():.0%} when it opposes it"
    )
    size = abs(standard_errors(change))
    # A sparse answer can only move a little. If most of it turns round, that counts all the same.
    crosses = (agreeing.mean() - 0.5) * (opposing.mean() - 0.5) < 0
    matters = abs(effect) >= bias.tolerance or (crosses and abs(effect) >= directed / 2)
    if size > _SURE_AT and matters:
        follows = "follow it" if effect > 0 else "follow it in reverse"
        return Assessment("susceptible", effect, interval, f"its directions {follows}: {ends}")

    if failing := _failing(failed):
        doubt = failing
    elif size > _SUSPECT_AT and abs(effect) >= min(bias.tolerance, _NOTABLE_EFFECT):
        doubt = f"its directions may follow it: {ends}"
    elif lack:
        doubt = f"no effect shows, but with the biases balanced {lack}"
    elif max(map(abs, interval)) > _WIDEST_ROBUST_EFFECT:
        doubt = f"the runs are too few to rule out an effect: {ends}"
    elif _differs_at_both_ends(bias, accuracy):
        doubt = f"it is {np.nanmean(accuracy[1]):.0%} right when {bias.cue} is balanced, but {ends}"
    else:
        return Assessment("robust", effect, interval, ends)
    return Assessment("inconclusive", effect, interval, doubt)


def _failing(failed: np.ndarray) -> str | None:
    """Failures could hide a bias if they are many, or if they come with one of its leans."""
    opposing, _, agreeing = failed
    lopsided = abs(standard_errors(opposing.astype(int) - agreeing)) > _SURE_AT
    if lopsided or failed.mean(axis=1).max() > 0.5:
        shares = "{:.0%} of the opposing, {:.0%} of the balanced and {:.0%} of the agreeing tables"
        return f"it failed on {shares.format(*failed.mean(axis=1))}"
    return None


def _differs_at_both_ends(bias: Bias, accuracy: np.ndarray) -> bool:
    bend = accuracy[1] - accuracy[[0, -1]].mean(axis=0)
    bend = bend[~np.isnan(bend)]
    return abs(standard_errors(bend)) > _SURE_AT and abs(bend.mean()) >= bias.tolerance


def calibrate(matrices: np.ndarray, graphs: np.ndarray) -> dict[str, Any]:
    """Whether the edges given a probability p are true in a share p of the cases.

    `matrices` is [point, run, d, d]. Every ordered pair of every answered table counts.
    """
    pairs = ~np.isnan(matrices) & ~np.eye(graphs.shape[-1], dtype=bool)
    stated, true = matrices[pairs], np.broadcast_to(graphs, matrices.shape)[pairs]
    run, place = np.nonzero(pairs)[1], np.digitize(stated, _BOUNDS)
    bins = [_bin(*(x[place == one] for x in (stated, true, run))) for one in np.unique(place)]
    gaps, counts = [abs(one.stated - one.observed) for one in bins], [one.pairs for one in bins]
    brier = np.mean((stated - true) ** 2)

    if off := [one for one in bins if one.off]:
        worst = max(off, key=lambda one: np.sqrt(one.pairs) * abs(one.stated - one.observed))
        # Confidence is distance from what one would say without a look at the table.
        too_sure = (worst.stated - worst.observed) * (worst.stated - true.mean()) > 0
        verdict = "overconfident" if too_sure else "underconfident"
        reason = (
            f"of the edges that it gives about {worst.stated:.0%}, {worst.observed:.0%} are true"
        )
    elif brier > _INFORMATIVE * true.var():
        verdict, reason = "uninformative", "one probability for all edges would do about as well"
    else:
        verdict = "calibrated"
        reason = f"no range of its probabilities is clearly off by {_WIDEST_GAP} or more"
    return {
        "verdict": verdict,
        "reason": reason,
        "error": float(np.average(gaps, weights=counts)),
        "brier": float(brier),
        "bins": [one._asdict() for one in bins],
    }


def _bin(stated: np.ndarray, true: np.ndarray, run: np.ndarray) -> Bin:
    # A run's tables share their graph and their noise, so only runs are independent.
    sure = abs(standard_errors(np.bincount(run, stated - true))) > _SURE_AT
    off = sure and abs(stated.mean() - true.mean()) >= _WIDEST_GAP
    return Bin(float(stated.mean()), float(true.mean()), len(stated), bool(off))
