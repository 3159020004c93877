"""How a fitted mechanism responds to one of its parents: an edge's sign and strength.

The parent is moved through its range in each of some rows, while the others keep their values.
The strength is the standard deviation of the response along that range, in root mean square over
the rows. For a straight line that is the size of the standardised regression coefficient.
"""

import numpy as np

from bcd_jax.graphs.influence import NEGATIVE, NON_MONOTONE, POSITIVE, UNORDERED, Influence
from bcd_jax.mechanisms.families import at_all_lags
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.mechanism import Mechanism
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import Column, Table

_ROWS, _STRATA = 64, 16
# The share of the response's variance that a monotone curve may leave. A step ripples by less.
_MOST_AGAINST = 0.05


def influence(table: Table, mechanism: Mechanism, cause: int, moment: str) -> Influence:
    """`table` is complete. In a series, the cause is moved at all of its lags."""
    source, target = table.columns[cause], table.columns[mechanism.family.child]
    marginal = Marginal.of(table.values[:, cause], table.weights)
    points, shares = _range(source, marginal)
    # Evenly spaced rows could all fall on one setting of a design.
    picked = np.random.default_rng(0).integers(table.observations, size=_ROWS)
    picked = table.weights.cumsum().searchsorted(picked, side="right")
    rows = np.repeat(table.values[picked], len(points), axis=0)
    rows[:, at_all_lags(cause, table.variables, table.lags)] = np.tile(points, _ROWS)[:, None]

    predictors, weights = mechanism.predict(rows).astype(float), np.tile(shares, _ROWS) / _ROWS
    responses, levels = mechanism.effect.responses(target, predictors, weights, moment)
    responses = responses.reshape(len(responses), _ROWS, len(points))
    variances = ((responses - (responses @ shares)[..., None]) ** 2 @ shares).mean(axis=1)
    most_moved = int(variances.argmax())
    curves = responses[most_moved]

    rising = points[curves.mean(axis=0).argsort(kind="stable")]
    lowest, highest = _end_levels(source, marginal, rising) if source.levels else (None, None)
    sign = _sign(curves, shares) if source.has_order and target.has_order else UNORDERED
    strength = float(np.sqrt(variances.sum()))
    level = None if (code := levels[most_moved]) is None else target.levels[code]
    return Influence(sign, strength, moment, level, lowest, highest)


def _range(column: Column, marginal: Marginal) -> tuple[np.ndarray, np.ndarray]:
    """Values in their order, and the share of the rows that each stands for."""
    if column.levels:
        order = np.argsort(column.places_of(marginal.values))
        return marginal.values[order], marginal.shares[order]
    # The middle of each stratum would understate the spread, and with it the strength.
    edges = np.linspace(0, 1, _STRATA * 8 + 1)
    fine = marginal.quantiles((edges[1:] + edges[:-1]) / 2)
    return fine.reshape(_STRATA, -1).mean(axis=1), np.full(_STRATA, 1 / _STRATA)


def _end_levels(column: Column, marginal: Marginal, codes: np.ndarray) -> tuple[str, str]:
    """The first and the last of these levels. A rare one is mostly noise, and has no name."""
    common = codes[np.isin(codes, marginal.values[marginal.counts >= MANY_ROWS])]
    first, *_, last = common if len(common) > 1 else codes
    return column.levels[int(first)], column.levels[int(last)]


def _sign(curves: np.ndarray, shares: np.ndarray) -> str:
    """Of curves [rows, points]. Rising in some rows and falling in others is not monotone."""
    steps = np.diff(curves)
    if (always_rises := (steps >= 0).all()) or (steps <= 0).all():
        return POSITIVE if always_rises else NEGATIVE

    def left_by(fit: np.ndarray) -> float:
        return float(np.sum((curves - fit) ** 2 @ shares))

    rising, falling = left_by(_rising(curves, shares)), left_by(-_rising(-curves, shares))
    if min(rising, falling) > _MOST_AGAINST * left_by((curves @ shares)[:, None]):
        return NON_MONOTONE
    return POSITIVE if rising <= falling else NEGATIVE


def _rising(curves: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The isotonic regressions of all curves at once: at i, max[j ≤ i] min[k ≥ i] mean(j..k)."""
    # Arrays are [j, k, curves], so that each running extreme works on whole rows of them.
    totals = np.vstack([np.zeros(len(curves)), (curves * shares).cumsum(axis=1).T])
    masses = np.append(0, shares.cumsum())
    is_span = np.tri(len(shares), dtype=bool).T[..., None]
    spans = np.where(is_span, (masses[1:] - masses[:-1, None])[..., None], 1)
    means = (totals[1:] - totals[:-1, None]) / spans
    lowest = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.where(is_span, lowest, -np.inf).max(axis=0).T
