"""An outcome's mean, spread and shares along a cause: their estimates, errors and intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bcd_jax.tables.limits import FEW_VALUES
from bcd_jax.tables.table import Column

TAIL = 0.025
_DRAWS = 1000
_CLEAR_TURN = 3.0  # standard errors each way, since the place of the turn was picked
_MOST_LOG = 300  # of a ratio, so that the far draws of one that is unknown stay finite


class Estimate(NamedTuple):
    """An estimate, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Self:
        return cls(*map(float, interval(draws)))


def interval(draws: np.ndarray) -> np.ndarray:
    """[3, …]: the median, and the low and the high end, over the first axis."""
    return np.quantile(draws, [0.5, TAIL, 1 - TAIL], axis=0, method="hazen")


class Curve(NamedTuple):
    """One measure at each point of the cause, with an error that follows Student's t."""

    centre: np.ndarray  # [points]
    covariance: np.ndarray  # [points, points]  in units of `size`, so that no square overflows
    freedom: float
    size: float = 1.0

    @classmethod
    def pooled(cls, imputed: Sequence[Self]) -> Self:
        """By Rubin's rules."""
        if (count := len(imputed)) == 1:
            return imputed[0]
        size, centres = imputed[0].size, np.array([one.centre for one in imputed])
        within = np.mean([one.covariance * (one.size / size) ** 2 for one in imputed], axis=0)
        between = (1 + 1 / count) * np.cov(centres.T / size)
        share = between.trace() / ((within + between).trace() or 1)
        own = np.mean([one.freedom for one in imputed])
        freedom = 1 / (share**2 / (count - 1) + (1 - share) ** 2 / own)
        return cls(centres.mean(axis=0), within + between, freedom, size)

    def scaled(self, shift: float, factor: float) -> Self:
        return self._replace(centre=shift + factor * self.centre, size=abs(factor) * self.size)

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """Of these sums [sums, points] of its values."""
        return self.size * np.sqrt(np.sum(contrasts @ self.covariance * contrasts, axis=1).clip(0))

    def draws(self, contrasts: np.ndarray, count: int) -> np.ndarray:
        """[count, sums]: evenly spaced quantiles, which need no random numbers."""
        standard = special.stdtrit(self.freedom, (np.arange(count) + 0.5) / count)
        return contrasts @ self.centre + np.outer(standard, self.errors(contrasts))


class Response(NamedTuple):
    """What an outcome does not have is None, or empty."""

    mean: Curve | None
    log_spread: Curve | None
    shares: Sequence[Curve]  # as the levels are listed

    @classmethod
    def pooled(cls, imputed: Sequence[Self]) -> Self:
        means, spreads, shares = zip(*imputed, strict=True)
        mean, spread = (own[0] and Curve.pooled(own) for own in (means, spreads))
        return cls(mean, spread, list(map(Curve.pooled, zip(*shares, strict=True))))

    def flat(self) -> Self:
        """If the cause did nothing."""

        def flat(curve: Curve) -> Curve:
            level = np.full_like(curve.centre, curve.centre.mean())
            return curve._replace(centre=level, covariance=np.zeros_like(curve.covariance))

        return self.mapped(flat)

    def mapped(self, change: Callable[[Curve], Curve]) -> Self:
        mean, spread = (curve and change(curve) for curve in (self.mean, self.log_spread))
        return type(self)(mean, spread, list(map(change, self.shares)))


Mixture = Sequence[tuple[float, Response]]  # with the probability of each


def as_responses(column: Column, values: np.ndarray) -> list[np.ndarray]:
    """Its numbers, if it has an order, and then the indicators of three or more levels."""
    found = [column.as_numbers(column.places_of(values))] if column.has_order else []
    if len(column.levels) > 2 and (not column.has_order or len(column.levels) <= FEW_VALUES):
        found += [1.0 * (values == code) for code in column.listed_codes]
    return found


def of_two_levels(column: Column, mean: Curve, least_share: float) -> Response:
    """Their shares and their spread follow from their mean."""
    low, high = column.as_numbers(np.arange(2.0))
    second = mean.scaled(-low / (high - low), 1 / (high - low))
    share = second.centre.clip(least_share, 1 - least_share)
    slopes = second.size * (1 - 2 * share) / (2 * share * (1 - share))
    logs = np.log(high - low) + np.log(share * (1 - share)) / 2
    spread = Curve(logs, second.covariance * np.outer(slopes, slopes), mean.freedom)
    return Response(mean, spread, [second.scaled(1, -1), second])


def turn(curve: Curve) -> tuple[int, bool] | None:
    """The place of a clear trough or peak inside the points, and whether it is a trough."""
    points = np.eye(len(curve.centre))
    for place, sign in (curve.centre.argmin(), 1), (curve.centre.argmax(), -1):
        contrasts = sign * (points - points[place])
        is_clear = contrasts @ curve.centre > _CLEAR_TURN * curve.errors(contrasts)
        if is_clear[:place].any() and is_clear[place:].any():
            return int(place), sign > 0
    return None


class Measure(NamedTuple):
    name: str  # "mean", "sd" or "share"
    level: str | None
    draws: np.ndarray


class Measures(NamedTuple):
    """Draws of an outcome's measures, or of their changes. Those that it lacks are None."""

    mean: np.ndarray | None  # [draws, …]
    spread: np.ndarray | None  # [draws, …]  the standard deviation, or a ratio of two
    shares: np.ndarray | None  # [draws, …, levels]

    @classmethod
    def along(cls, mixture: Mixture, points: int) -> Self:
        found = cls._of(mixture, lambda curve, count: curve.draws(np.eye(points), count))
        return found._replace(shares=None if found.shares is None else found.shares.clip(0, 1))

    @classmethod
    def changes(cls, mixture: Mixture, first: int, second: int) -> Self:
        def draws(curve: Curve, count: int) -> np.ndarray:
            points = np.eye(len(curve.centre))
            return curve.draws(points[[second]] - points[first], count)[:, 0]

        found = cls._of(mixture, draws)
        return found._replace(shares=None if found.shares is None else found.shares.clip(-1, 1))

    @classmethod
    def _of(cls, mixture: Mixture, draws: Callable[[Curve, int], np.ndarray]) -> Self:
        weights, responses = zip(*mixture, strict=True)
        counts = [max(round(_DRAWS * weight / sum(weights)), 1) for weight in weights]

        def mixed(curves: Sequence[Curve]) -> np.ndarray:
            return np.concatenate(list(map(draws, curves, counts)))

        means, spreads, shares = zip(*responses, strict=True)
        return cls(
            mixed(means) if means[0] else None,
            np.exp(mixed(spreads).clip(-_MOST_LOG, 2 * _MOST_LOG)) if spreads[0] else None,
            np.stack(list(map(mixed, zip(*shares, strict=True))), -1) if shares[0] else None,
        )

    def each(self, column: Column) -> list[Measure]:
        moments = [("mean", self.mean), ("sd", self.spread)]
        found = [Measure(name, None, draws) for name, draws in moments if draws is not None]
        if self.shares is not None:
            for place, code in enumerate(column.listed_codes):
                found.append(Measure("share", column.levels[code], self.shares[..., place]))
        return found

    def matrix(self) -> np.ndarray:
        """Changes side by side [draws, measures], all of which are 0 if nothing changes."""
        spread = None if self.spread is None else np.log(self.spread)
        return np.column_stack([one for one in (self.mean, spread, self.shares) if one is not None])


class Change(NamedTuple):
    mean_change: Estimate | None
    sd_ratio: Estimate | None
    share_changes: dict[str, Estimate]

    @classmethod
    def of(cls, column: Column, changes: Measures) -> Self:
        mean, spread = (None if part is None else Estimate.of(part) for part in changes[:2])
        levels = (column.levels[code] for code in column.listed_codes)
        shares = () if changes.shares is None else map(Estimate.of, changes.shares.T)
        return cls(mean, spread, dict(zip(levels, shares, strict=False)))

    @property
    def is_clear(self) -> bool:
        """Whether some interval leaves out that nothing changes."""
        nulls = [(self.mean_change, 0), (self.sd_ratio, 1)]
        nulls += [(share, 0) for share in self.share_changes.values()]
        return any(one and not one.low <= null <= one.high for one, null in nulls)
