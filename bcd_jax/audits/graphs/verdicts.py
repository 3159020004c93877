"""From a graph method's accuracies to a verdict on one bias. docs/audit.md has the rule."""

from typing import NamedTuple

import numpy as np

from bcd_jax.audits.graphs.biases import Bias
from bcd_jax.audits.verdicts import paired_effect, standard_errors

# In standard errors. Chance reaches them about once in a thousand, and once in a hundred.
SURE_AT = 3.3
_SUSPECT_AT = 2.6
# A method is not called robust if its effect is clear and reaches the first, whatever the bias's
# tolerance, or while the effect's interval reaches past the second.
_NOTABLE_EFFECT = 0.1
_WIDEST_ROBUST_EFFECT = 0.2
# Of the edges that a method directs. A control's share is within a few points of a half.
_LEAST_SHARE_RIGHT = 0.6


class Course(NamedTuple):
    """A method's answers on the edges that test one bias. Leans go from opposing to agreeing."""

    accuracy: np.ndarray  # [lean, run], NaN where it failed or the run has no such edge
    failed: np.ndarray  # bool [lean, run]
    directed: float  # the share of those edges that it gives a direction


class Assessment(NamedTuple):
    """How a method fares as one bias turns."""

    verdict: str  # robust, susceptible or inconclusive
    reason: str
    effect: float | None  # accuracy where the bias agrees, less that where it opposes
    interval: tuple[float, float] | None  # 95%, of the effect


def lack_of_skill(right: np.ndarray, wrong: np.ndarray) -> str | None:
    """Why a method cannot be said to find causes, from its counts of true edges in each table."""
    lead, directed = standard_errors(right - wrong), (right + wrong).sum()
    if not directed:
        return "it directs none of the true edges"
    share = f"{right.sum() / directed:.0%} of the true edges that it directs are right"
    if lead < -SURE_AT and wrong.sum() >= _LEAST_SHARE_RIGHT * directed:
        return f"it is worse than guessing: {share}. In a matrix, the row must be the cause"
    if lead < SURE_AT or right.sum() < _LEAST_SHARE_RIGHT * directed:
        return f"it is not clearly better than guessing: {share}"
    return None


def assess(bias: Bias, course: Course, lack: str | None) -> Assessment:
    """`lack` is the method's `lack_of_skill`."""
    accuracy, failed, directed = course
    opposing, _, agreeing = accuracy[:, ~np.isnan(accuracy[[0, -1]]).any(axis=0)]
    change = agreeing - opposing
    if not len(change):
        reason = _failing(failed) or "no run gave an edge to compare: raise the number of runs"
        return Assessment("inconclusive", reason, None, None)
    effect, interval = paired_effect(change)
    ends = (
        f"{agreeing.mean():.0%} right when {bias.cue} agrees with the graph, and "
        f"{opposing.mean():.0%} when it opposes it"
    )
    size = abs(standard_errors(change))
    # A sparse answer can only move a little. If most of it turns round, that counts all the same.
    crosses = (agreeing.mean() - 0.5) * (opposing.mean() - 0.5) < 0
    matters = abs(effect) >= bias.tolerance or (crosses and abs(effect) >= directed / 2)
    if size > SURE_AT and matters:
        follows = "follow it" if effect > 0 else "follow it in reverse"
        return Assessment("susceptible", f"its directions {follows}: {ends}", effect, interval)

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
        return Assessment("robust", ends, effect, interval)
    return Assessment("inconclusive", doubt, effect, interval)


def _failing(failed: np.ndarray) -> str | None:
    """Failures could hide a bias if they are many, or if they come with one of its leans."""
    opposing, _, agreeing = failed
    lopsided = abs(standard_errors(opposing.astype(int) - agreeing)) > SURE_AT
    if lopsided or failed.mean(axis=1).max() > 0.5:
        shares = "{:.0%} of the opposing, {:.0%} of the balanced and {:.0%} of the agreeing tables"
        return f"it failed on {shares.format(*failed.mean(axis=1))}"
    return None


def _differs_at_both_ends(bias: Bias, accuracy: np.ndarray) -> bool:
    bend = accuracy[1] - accuracy[[0, -1]].mean(axis=0)
    bend = bend[~np.isnan(bend)]
    return abs(standard_errors(bend)) > SURE_AT and abs(bend.mean()) >= bias.tolerance
