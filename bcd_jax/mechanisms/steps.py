"""Whether a mean jumps at a further threshold of one of its parents, judged from a fit without it.

No sum of smooth curves follows a jump. What they leave around it passes for a variance edge, and
the reverse edge may fit better. A step at a cut c is one more term, with the score test

    log Bayes factor = g² / (2 (S + λ)) − log(1 + S / λ) / 2

where g is the sum of the log-likelihood's slopes above c, S the information there that the parent's
other terms leave, and λ the prior's precision. Cumulative sums give both for all cuts at once.
"""

import functools
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.basis import LINE, ONES, Cause, first_rows
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.score_tests import Fitted
from bcd_jax.mechanisms.terms import MEAN, ODDS_STEP, STEP, stepped

_LOG_ODDS = np.log(0.1)  # that a family has one more step
_MOST_STEPS = 6  # as in a tariff. With more, each is small beside the curve through them all
_BINS = 128  # of a parent. The smooth terms resolve about a dozen, and so hardly vary within one
_LEAST_LOG_FACTOR = 1.0  # averaged over the cuts. Most smooth families stay below it
_FEWEST_CURVES = 2  # of a parent. With under four values, any curve is a step


class _Binned(NamedTuple):
    """A parent's rows, in bins of neighbouring values."""

    line: np.ndarray  # [rows]
    bins: np.ndarray  # [rows]
    functions: np.ndarray  # [functions, bins]  their means
    prior: np.ndarray  # [bins − 1]  of a cut above each bin


class StepTests:
    def __init__(self, causes: list[Cause], blocks: np.ndarray, rows: int) -> None:
        """`blocks` [blocks, functions, rows of a block] are the basis of these causes."""
        self._causes, self._blocks, self._rows = causes, blocks, rows
        self._starts = first_rows(causes)
        self._binned = functools.cache(self._bin)

    def best(self, fitted: Fitted, classes: int) -> tuple[Family, float] | None:
        """The family with its likeliest next step, and the gain to expect, if worth a fit."""
        family, parents = fitted.family, self._parents(fitted.family)
        if len(family.steps) == _MOST_STEPS or classes > 2 or not parents:
            return None
        predictor, size = (1, ODDS_STEP) if classes else (MEAN, STEP)
        each = [self._log_factors(fitted, parent, predictor, size) for parent in parents]
        means = [
            np.logaddexp.reduce(logs + np.log(self._binned(parent).prior))
            for parent, logs in zip(parents, each, strict=True)
        ]
        best = int(np.argmax(means))
        if not means[best] > _LEAST_LOG_FACTOR:
            return None
        slopes = np.asarray(fitted.fit.slopes[predictor, : self._rows])
        cut = _sharpest_cut(self._binned(parents[best]), int(each[best].argmax()), slopes)
        if (step := (parents[best], cut)) in family.steps:
            return None
        return family._replace(steps=tuple(sorted([*family.steps, step]))), means[best] + _LOG_ODDS

    def log_prior(self, family: Family) -> float:
        """Of its steps: each parent is as likely as another, and a cut as the rows beside it."""
        found = 0.0
        for count, (parent, cut) in enumerate(family.steps, 1):  # They can come in any order.
            line = self._binned(parent).line
            beside = line[line < cut].max(initial=-np.inf), line[line > cut].min(initial=np.inf)
            share = max(np.isin(line, beside).sum(), 1) / (2 * len(line))
            found += _LOG_ODDS + np.log(count * share / len(self._parents(family)))
        return found

    def _parents(self, family: Family) -> list[int]:
        return [i for i in members(family.mean) if self._causes[i].shape.curves >= _FEWEST_CURVES]

    def _bin(self, column: int) -> _Binned:
        start, count = self._starts[column], self._causes[column].shape.rows
        functions = np.hstack(list(self._blocks[:, start : start + count]))[:, : self._rows]
        ordered = np.sort(line := functions[LINE].copy())
        tops = np.unique(ordered[np.arange(1, _BINS + 1) * len(line) // _BINS - 1])
        bins = tops.searchsorted(line).astype(np.uint8)
        counts = np.bincount(bins)
        means = np.array([np.bincount(bins, function) for function in functions]) / counts
        return _Binned(line, bins, means, (counts[1:] + counts[:-1]) / (2 * len(line)))

    def _log_factors(self, fitted: Fitted, parent: int, predictor: int, size: float) -> np.ndarray:
        """Of a cut above each bin but the last."""
        (_, terms, fit), binned = fitted, self._binned(parent)
        slopes, weights = (
            np.bincount(binned.bins, by_row[predictor, : self._rows])
            for by_row in (fit.slopes, fit.information)
        )
        within = terms.factors[:, 0] - self._starts[parent]
        own = (terms.predictor == predictor) & (terms.factors[:, 1] == ONES)
        own = np.flatnonzero(own & (within >= 0) & (within < len(binned.functions)))
        others = stepped(binned.functions[within[own]], terms.cuts[own, None])
        smooth = np.vstack([np.ones(len(slopes)), others])
        gram = smooth * weights @ smooth.T
        gram.flat[:: len(gram) + 1] += np.append(1, fit.precision[own]) + 1e-6 * gram.diagonal()
        shared = (smooth * weights).cumsum(axis=1)[:, :-1]
        left = (shared[0] - np.sum(shared * np.linalg.solve(gram, shared), axis=0)).clip(0)
        return (slopes.cumsum()[:-1] ** 2 / (left + 1 / size) - np.log1p(left * size)) / 2


def _sharpest_cut(binned: _Binned, below: int, slopes: np.ndarray) -> float:
    """Within two bins of the top of this one: where the sum of the slopes below is largest."""
    is_near = np.abs(binned.bins.astype(int) - below - 0.5) < 2
    values, places = np.unique(binned.line[is_near], return_inverse=True)
    sums = slopes[binned.bins < below - 1].sum() + np.bincount(places, slopes[is_near]).cumsum()
    place = np.abs(sums[:-1]).argmax()
    return float(values[place : place + 2].mean())
