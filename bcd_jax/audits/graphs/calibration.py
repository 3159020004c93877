"""Whether the edges that a method gives a probability p are true in a share p of the cases."""

from typing import NamedTuple

import numpy as np

from bcd_jax.audits.graphs.verdicts import SURE_AT
from bcd_jax.audits.verdicts import standard_errors

# Narrow at the ends, where most probabilities lie and where a small gap is a large error.
_BOUNDS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_TOLERANCE = 0.05
# Below this share of a constant's squared error, probabilities say something about the edges.
_INFORMATIVE = 0.95


class Bin(NamedTuple):
    stated: float  # the mean probability
    observed: float  # the share of true edges
    pairs: int
    off: bool  # by more than the tolerance, and more than chance explains


class Calibration(NamedTuple):
    verdict: str  # calibrated, overconfident, underconfident or uninformative
    reason: str
    error: float  # the mean gap between stated and observed, over all ordered pairs
    brier: float  # the mean squared error
    bins: list[Bin]


def calibrate(matrices: np.ndarray, graphs: np.ndarray) -> Calibration:
    """Of probabilities [point, run, d, d], over every ordered pair of every answered table."""
    pairs = ~np.isnan(matrices) & ~np.eye(graphs.shape[-1], dtype=bool)
    stated, true = matrices[pairs], np.broadcast_to(graphs, matrices.shape)[pairs]
    run, place = np.nonzero(pairs)[1], np.digitize(stated, _BOUNDS)
    bins = [_bin(*(x[place == one] for x in (stated, true, run))) for one in np.unique(place)]
    gaps, counts = [abs(one.stated - one.observed) for one in bins], [one.pairs for one in bins]
    error, brier = np.average(gaps, weights=counts), np.mean((stated - true) ** 2)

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
        reason = f"no range of its probabilities is clearly off by {_TOLERANCE} or more"
    return Calibration(verdict, reason, float(error), float(brier), bins)


def _bin(stated: np.ndarray, true: np.ndarray, run: np.ndarray) -> Bin:
    # A run's tables share their graph and their noise, so only runs are independent.
    sure = abs(standard_errors(np.bincount(run, stated - true))) > SURE_AT
    off = sure and abs(stated.mean() - true.mean()) >= _TOLERANCE
    return Bin(float(stated.mean()), float(true.mean()), len(stated), bool(off))
