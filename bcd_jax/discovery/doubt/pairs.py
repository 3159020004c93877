"""How two columns go together, by measures that assume none of the product's mechanisms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.marginal import quantile_ranks, standardise
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.tables.table import NOMINAL, Table

_DEGREE = 4  # of polynomials in the ranks: a trend, a bend, and two finer shapes
_REGRESSION_DEGREE = 6
_MOST_CORRELATION = 0.9999


class Pairs(NamedTuple):
    """A number for each edge. A dependence is a sum of squared correlations, beyond chance."""

    strength: np.ndarray  # nats a row, from the largest correlation of any function of each
    trend: np.ndarray  # the size of the rank correlation, or 0 if a column's levels have no order
    misfit: np.ndarray  # the dependence of the effect's residuals on the cause
    # The same after a plain regression of the effect on the cause, and of the cause on the effect.
    # Noise that adds to a curve is independent of the cause, and seldom of the effect.
    forwards: np.ndarray
    backwards: np.ndarray


def measure_pairs(
    table: Table, graph: np.ndarray, used: np.ndarray, residuals: Sequence[np.ndarray | None]
) -> Pairs:
    """Each on the rows that its effect's mechanism `used`, and with that one's `residuals`."""
    each = [
        _measure(table, (a, b), used[b] if used[b].any() else table.weights, residuals[b])
        for a, b in np.argwhere(graph).tolist()
    ]
    return Pairs(*np.transpose(each))


def _measure(
    table: Table, edge: tuple[int, int], weights: np.ndarray, residuals: np.ndarray | None
) -> list[float]:
    used = weights > 0
    rows = _Rows(weights[used].astype(float))
    cause, effect = (table.values[used, column] for column in edge)
    unordered = [
        table.columns[column].kind == NOMINAL and len(table.columns[column].levels) > 2
        for column in edge
    ]
    of_cause, of_effect = (
        rows.indicators(values) if is_unordered else rows.polynomials(values, _DEGREE)
        for values, is_unordered in zip((cause, effect), unordered, strict=True)
    )
    if not (len(of_cause) and len(of_effect)):
        return [0] * len(Pairs._fields)
    correlations = of_cause @ of_effect.T
    largest = min(float(np.linalg.norm(correlations, 2)), _MOST_CORRELATION)
    trend = 0 if any(unordered) else min(abs(correlations[0, 0]), _MOST_CORRELATION)

    fine = [len(np.unique(values)) > MOST_CLASSES for values in (cause, effect)]
    if residuals is None:
        signals = of_effect[:0]
    elif fine[1] and len(residuals) == 1:
        signals = rows.polynomials(residuals[0, used], _DEGREE)
    else:  # of levels, only the mean residual is free of the causes
        signals = rows.orthonormal(residuals[:, used])
    leftovers = 0.0, 0.0
    if all(fine) and not any(unordered):
        leftovers = rows.leftover(cause, effect), rows.leftover(effect, cause)
    return [-np.log1p(-(largest**2)) / 2, trend, rows.dependence(signals, of_cause), *leftovers]


class _Rows:
    """Functions of weighted rows. They hold the weights' roots, so a product is a correlation."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights, self._roots = weights, np.sqrt(weights / weights.sum())

    def orthonormal(self, functions: np.ndarray) -> np.ndarray:
        """With mean 0. Those that add nothing to the earlier ones are left out."""
        columns = np.vstack([self._roots, functions * self._roots]).T
        orthonormal, triangle = np.linalg.qr(columns)
        return orthonormal.T[np.abs(triangle.diagonal()) > 1e-5][1:]

    def polynomials(self, values: np.ndarray, degree: int) -> np.ndarray:
        places = 2 * quantile_ranks(values, self._weights) - 1
        return self.orthonormal(np.polynomial.legendre.legvander(places, degree).T[1:])

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        commonest = np.argsort(-np.bincount(codes.astype(int), self._weights), kind="stable")
        return self.orthonormal(codes == commonest[:MOST_CLASSES, None])

    def dependence(self, first: np.ndarray, second: np.ndarray) -> float:
        chance = len(first) * len(second) / self._weights.sum()
        return max(float(np.sum((first @ second.T) ** 2) - chance), 0)

    def leftover(self, cause: np.ndarray, effect: np.ndarray) -> float:
        curves = self.polynomials(cause, _REGRESSION_DEGREE)
        scaled = standardise(effect).clip(-6, 6) * self._roots
        residuals = (scaled - curves @ scaled @ curves) / self._roots
        return self.dependence(self.polynomials(residuals, _DEGREE), curves[:_DEGREE])
