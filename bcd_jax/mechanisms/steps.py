"""Whether a mean jumps at a further threshold of one of its parents, judged from a fit without it.

No sum of smooth curves follows a jump. What they leave around it passes for a variance edge, and
the reverse edge may fit better. A step at a cut c is one more term, with the score test

    log Bayes factor = g² / (2 (S + λ)) − log(1 + S / λ) / 2

where g is the sum of the log-likelihood's slopes above c, S the information there that the parent's
other terms leave, and λ the prior's precision. Cumulative sums give both for all cuts at once.

A jump may also depend on another parent: a pension starts at an age that differs by sex, grows with
the salary, or needs a low income too. So each step that a family has is tried with every partner.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bcd_jax.mechanisms.basis import FIRST_CURVE, LINE, ONES, Cause, first_rows
from bcd_jax.mechanisms.families import Family, Step, members
from bcd_jax.mechanisms.score_tests import Fitted
from bcd_jax.mechanisms.terms import MEAN, ODDS_STEP, STEP, stepped

_LOG_ODDS = np.log(0.1)  # that a family has one more step
_MOST_STEPS = 6  # as in a tariff. With more, each is small beside the curve through them all
_MOST_PARTNERED = 6  # further ones, so that each can have a partner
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
        family = fitted.family
        if classes > 2 or not self._parents(family):
            return None
        prior = (1, ODDS_STEP) if classes else (MEAN, STEP)
        found = [*self._alone(fitted, *prior), *self._with_partners(fitted, *prior)]
        gain, step = max(found, default=(-np.inf, Step(0, 0)))
        if not gain > _LEAST_LOG_FACTOR or step in family.steps:
            return None
        return family._replace(steps=tuple(sorted([*family.steps, step]))), gain + _LOG_ODDS

    def log_prior(self, family: Family) -> float:
        """Of its steps: each parent is as likely as another, and a cut as the rows beside it."""
        alone = _without_partners(family)
        partnered = len(family.steps) - len(alone)
        found = partnered * (_LOG_ODDS - np.log(len(_partnerships(family)))) if partnered else 0.0
        for count, (parent, cut, *_) in enumerate(alone, 1):  # They can come in any order.
            line = self._binned(parent).line
            beside = line[line < cut].max(initial=-np.inf), line[line > cut].min(initial=np.inf)
            share = max(np.isin(line, beside).sum(), 1) / (2 * len(line))
            found += _LOG_ODDS + np.log(count * share / len(self._parents(family)))
        return found

    def _alone(self, fitted: Fitted, predictor: int, size: float) -> Iterator[tuple[float, Step]]:
        if len(_without_partners(fitted.family)) == _MOST_STEPS:
            return
        for parent in self._parents(fitted.family):
            logs, binned = self._log_factors(fitted, parent, predictor, size), self._binned(parent)
            if (mean := np.logaddexp.reduce(logs + np.log(binned.prior))) > _LEAST_LOG_FACTOR:
                slopes = np.asarray(fitted.fit.slopes[predictor, : self._rows])
                yield mean, Step(parent, _sharpest_cut(binned, int(logs.argmax()), slopes))

    def _with_partners(
        self, fitted: Fitted, predictor: int, size: float
    ) -> Iterator[tuple[float, Step]]:
        """Beyond the smooth products of the two, which the family has or could do without."""
        family, _, fit = fitted
        if len(family.steps) - len(_without_partners(family)) == _MOST_PARTNERED:
            return
        possible = _partnerships(family)
        for step in set(possible).difference(family.steps):
            slopes, weights = (x[predictor, : self._rows] for x in (fit.slopes, fit.information))
            own = self._functions(step.parent, [LINE, FIRST_CURVE, FIRST_CURVE + 1])
            partners = self._functions(step.partner, self._causes[step.partner].shape.straight)
            jump, gain = (
                stepped(own[:1], np.array([step.cut], own.dtype))[0],
                -np.log(len(possible)),
            )
            for partner in stepped(partners, np.full(len(partners), step.partner_cut)):
                smooth = np.vstack([np.ones(self._rows), jump, partner, own * partner])
                gram = smooth * weights @ smooth.T + np.eye(len(smooth))
                rest = jump * partner
                rest = rest - np.linalg.solve(gram, smooth * weights @ rest) @ smooth
                gain += _log_factor(rest @ slopes, rest**2 @ weights, size)
            if np.isfinite(gain):
                yield gain, step

    def _functions(self, column: int, which: Iterable[int]) -> np.ndarray:
        """[functions, rows]."""
        blocks = self._blocks[:, np.add(self._starts[column], list(which))]
        return np.hstack(list(blocks))[:, : self._rows]

    def _parents(self, family: Family) -> list[int]:
        return [i for i in members(family.mean) if self._causes[i].shape.curves >= _FEWEST_CURVES]

    def _bin(self, column: int) -> _Binned:
        functions = self._functions(column, range(self._causes[column].shape.rows))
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
        others = stepped(binned.functions[within[own]], terms.cuts[own, 0])
        smooth = np.vstack([np.ones(len(slopes)), others])
        gram = smooth * weights @ smooth.T
        gram.flat[:: len(gram) + 1] += np.append(1, fit.precision[own]) + 1e-6 * gram.diagonal()
        shared = (smooth * weights).cumsum(axis=1)[:, :-1]
        left = (shared[0] - np.sum(shared * np.linalg.solve(gram, shared), axis=0)).clip(0)
        return _log_factor(slopes.cumsum()[:-1], left, size)


def _log_factor(slope: Any, information: Any, size: float) -> Any:
    return (slope**2 / (information + 1 / size) - np.log1p(information * size)) / 2


def _without_partners(family: Family) -> list[Step]:
    return [step for step in family.steps if step.partner < 0]


def _partnerships(family: Family) -> list[Step]:
    """Each step with each other mean parent, and with each step of a later one."""
    alone = _without_partners(family)
    pairs = [
        Step(*a[:2], *b[:2]) for a, b in itertools.combinations(alone, 2) if a.parent != b.parent
    ]
    others = ((step, members(family.mean & ~step.parents)) for step in alone)
    return pairs + [step._replace(partner=one) for step, own in others for one in own]


def _sharpest_cut(binned: _Binned, below: int, slopes: np.ndarray) -> float:
    """Within two bins of the top of this one: where the sum of the slopes below is largest."""
    is_near = np.abs(binned.bins.astype(int) - below - 0.5) < 2
    values, places = np.unique(binned.line[is_near], return_inverse=True)
    sums = slopes[binned.bins < below - 1].sum() + np.bincount(places, slopes[is_near]).cumsum()
    place = np.abs(sums[:-1]).argmax()
    return float(values[place : place + 2].mean())
