"""The scales on which a number may be modelled: as it is, or after a rising transformation.

Noise that multiplies adds on the log scale, and that of a share shrinks towards 0 and 1. On the
wrong scale both pass for variance edges, and the reverse edge may fit better than the true one.
Densities on different scales compare once each has the log slope of its transformation.
"""

import dataclasses
import itertools
from typing import ClassVar, Self

import numpy as np
from scipy import special

from bcd_jax.mechanisms.marginal import Marginal, Units

_LARGEST_LOG = 700  # whose exponential is still finite
_WHOLES = 1, 100  # of a share, and of a percentage
_MOST_RANKED = 1024  # values whose normal score is kept. Those between are interpolated
_SPLINE_KNOTS = 6, 12, 24
_BENDS = 0.1, 0.3, 1.0  # by how much a spline's log slope may typically change at a knot
_SKEWED = 0.75  # as a log-normal column is whose spread is a quarter of its mean
_FAR = 16  # normal scores, up to which the tails are continued


@dataclasses.dataclass(frozen=True, eq=False)
class Scale:
    """The raw one. Each scale ends in standard units, in which all priors are stated."""

    name: ClassVar[str] = "raw"
    # In nats. A column stays as it was recorded unless the evidence is 7 to 1 against that.
    price: ClassVar[float] = 0.0

    units: Units

    def fitted_to(self, marginal: Marginal) -> Self:
        warped = marginal._replace(values=self._warp(marginal.values))
        return dataclasses.replace(self, units=Units.of(warped))

    def standard(self, values: np.ndarray) -> np.ndarray:
        return self.units.standard(self._warp(values))

    def original(self, standard: np.ndarray) -> np.ndarray:
        return self._unwarp(self.units.original(standard))

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """Of `standard`. It takes a log density from standard units to the column's own."""
        return self._log_warp_slope(values) + self.units.log_slope

    @property
    def log_occam(self) -> float:
        """Of a transformation that was itself fitted to the column."""
        return 0.0

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return values

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        return warped

    def _log_warp_slope(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values))


@dataclasses.dataclass(frozen=True, eq=False)
class Log(Scale):
    name = "log"
    price = 2.0

    offset: float  # with which a zero counts as half the least other value
    least: float  # for a value far below all others, such as the 1e-8 that was added to a zero

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values + self.offset, self.least))

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        return np.exp(warped.clip(-_LARGEST_LOG, _LARGEST_LOG)) - self.offset

    def _log_warp_slope(self, values: np.ndarray) -> np.ndarray:
        return -self._warp(values)


@dataclasses.dataclass(frozen=True, eq=False)
class Logit(Scale):
    """The logarithm of a part, less that of the rest."""

    name = "logit"
    price = 2.0

    whole: float
    part: Log
    rest: Log

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return self.part._warp(values) - self.rest._warp(self.whole - values)

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        return special.expit(warped) * self._width - self.part.offset

    def _log_warp_slope(self, values: np.ndarray) -> np.ndarray:
        return np.log(self._width) - self.part._warp(values) - self.rest._warp(self.whole - values)

    @property
    def _width(self) -> float:
        return self.whole + self.part.offset + self.rest.offset


@dataclasses.dataclass(frozen=True, eq=False)
class Spline:
    """A rising, piecewise linear map to the normal distribution: a flexible density of a column."""

    base: Scale
    knots: np.ndarray  # [2, knots]  places on the base scale, and their normal scores
    log_occam: float

    @classmethod
    def best(cls, marginal: Marginal, scores: np.ndarray, bases: list[Scale]) -> Self:
        each = (cls.of(marginal, scores, base, knots) for base in bases for knots in _SPLINE_KNOTS)
        return max(
            each, key=lambda one: one.log_density(marginal.values) @ marginal.counts + one.log_occam
        )

    @classmethod
    def of(cls, marginal: Marginal, scores: np.ndarray, base: Scale, count: int) -> Self:
        """Its log slopes have a random walk as their prior, and are each known to 1 / √rows."""
        places = base.standard(marginal.values)
        at = scores.searchsorted(np.linspace(scores[0], scores[-1], count)).clip(0, len(scores) - 1)
        at = at[np.unique(places[at], return_index=True)[1]]
        knots = np.stack([places[at], scores[at]])
        bends = np.diff(np.log(_slopes(knots)))
        differences = np.diff(np.eye(len(at) - 1), axis=0)
        errors = differences / np.diff(marginal.counts.cumsum()[at]) @ differences.T
        variances, directions = np.linalg.eigh(errors)
        totals = variances + np.square(_BENDS)[:, None]
        occams = np.sum(np.log(variances / totals) - (bends @ directions) ** 2 / totals, axis=1) / 2
        return cls(base, knots, float(occams.max()))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Without the constant of the normal density."""
        score, slope = self.at(values)
        return np.log(slope) + self.base.log_slope(values) - score**2 / 2

    def at(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal scores, and their slopes along the base scale."""
        places = self.base.standard(values)
        piece = self.knots[0, 1:-1].searchsorted(places)
        slope = _slopes(self.knots)[piece]
        score = self.knots[1, piece] + slope * (places - self.knots[0, piece])
        return score.clip(-_FAR, _FAR), slope


@dataclasses.dataclass(frozen=True, eq=False)
class NormalScores(Scale):
    """The normal quantiles of a column's ranks, which no rising transformation changes."""

    name = "normal scores"
    price = 5.0  # They fit any column, and say least about it.

    spline: Spline
    ranked: np.ndarray  # [2, points]  places on the spline's base scale, and their scores

    @classmethod
    def of(cls, marginal: Marginal, ranks: np.ndarray, bases: list[Scale]) -> Self:
        scores = special.ndtri(ranks)
        kept = thinned(scores)
        merged = marginal._replace(
            values=marginal.values[kept], counts=np.diff(marginal.counts.cumsum()[kept], prepend=0)
        )
        spline = Spline.best(merged, scores[kept], bases)
        ranked = np.stack([spline.base.standard(merged.values), scores[kept]])
        # The tails go on at the slopes that they have over the outer third of the scores.
        thirds = np.linspace(scores[0], scores[-1], 4)
        slopes = _slopes(np.stack([np.interp(thirds, *ranked[::-1]), thirds]))[[0, -1]]
        far = np.array([-_FAR, _FAR])
        ends = np.stack([ranked[0, [0, -1]] + (far - thirds[[0, -1]]) / slopes, far])
        return cls(Units(), spline, np.hstack([ends[:, :1], ranked, ends[:, 1:]]))

    @property
    def log_occam(self) -> float:
        return self.spline.log_occam

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return np.interp(self.spline.base.standard(values), *self.ranked)

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        return self.spline.base.original(np.interp(warped, *self.ranked[::-1]))

    def _log_warp_slope(self, values: np.ndarray) -> np.ndarray:
        """Ranks have no slope. This one makes normal scores as likely as the spline says."""
        return self.spline.log_density(values) + self._warp(values) ** 2 / 2


def log_marginal_of_counts(marginal: Marginal) -> float:
    """The evidence of a spline under which each has the probability of all that rounds to it."""
    values, counts = marginal
    tops = Marginal(values[:-1] + 0.5, counts[:-1])
    scores, found = special.ndtri(tops.counts.cumsum() / counts.sum()), []
    for base, knots in itertools.product(simple_scales(tops)[:2], _SPLINE_KNOTS):
        spline = Spline.of(tops, scores, base, knots)
        low, high = (special.ndtr(-spline.at(values + half)[0]) for half in (-0.5, 0.5))
        shares = np.where(values > 0, low, 1) - high
        found.append(np.log(shares.clip(1e-300)) @ counts + spline.log_occam)
    return max(found) - np.log(counts.sum())  # the Occam factor of a mean and a spread


def raw_scale(marginal: Marginal) -> Scale:
    return Scale(Units.of(marginal))


def simple_scales(marginal: Marginal) -> list[Scale]:
    """The raw one, and those others that the column's values allow."""
    values, found = marginal.values, [Scale(Units())]
    if values[0] >= 0:
        found.append(part := _log_of(values))
        for whole in _WHOLES:
            # In the lower half, a logit is nearly a logarithm.
            if whole / 2 < values[-1] <= whole:
                found.append(Logit(Units(), whole, part, _log_of(whole - values[::-1])))
    return [scale.fitted_to(marginal) for scale in found]


def scales_of_a_cause(marginal: Marginal) -> list[Scale]:
    """Its own, and another if it has one, since an effect may be straight in either.

    One is the raw scale, and the other that on which the column is most nearly normal. That is its
    own if it is skewed, and is more nearly normal there than as it is.
    """
    (raw, *others), some = simple_scales(marginal), marginal.grouped(_MOST_RANKED)

    def log_likelihood(scale: Scale) -> float:
        _, spread = some.moments(scale.standard(some.values).clip(-_FAR, _FAR))
        return (scale.log_slope(some.values) - np.log(spread)) @ some.counts

    if not others:
        return [raw]
    best = max(others, key=log_likelihood)
    is_skewed = abs(marginal.skewness()) > _SKEWED
    return [best, raw] if is_skewed and log_likelihood(best) > log_likelihood(raw) else [raw, best]


def thinned(scores: np.ndarray) -> np.ndarray:
    """The places of enough of these rising normal scores to interpolate the others."""
    if len(scores) <= _MOST_RANKED:
        return np.arange(len(scores))
    return np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], _MOST_RANKED)))


def _log_of(values: np.ndarray) -> Log:
    """For rising values, none of which is negative."""
    offset = values[1] / 2 if values[0] == 0 else 0.0
    return Log(Units(), offset, max(values[1] / 10, np.finfo(float).tiny))


def _slopes(knots: np.ndarray) -> np.ndarray:
    return np.diff(knots[1]) / np.diff(knots[0]).clip(1e-100)
