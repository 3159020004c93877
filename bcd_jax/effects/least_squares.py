"""Plain regressions among a few functions of each column, all from one Gram matrix.

They are quick enough to try every sampled graph, and they give the partial R² of a referee's table.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import linalg

from bcd_jax.effects.rows import Rows

_CURVES = 2  # of a number, beside its line
_ROWS_FOR_CURVES = 20  # for each column. With fewer, there are only lines


class LeastSquares:
    """Of some columns, whose functions are centred and carry the roots of the rows' weights."""

    def __init__(self, rows: Rows, columns: Sequence[int], terms: Sequence[int] = ()) -> None:
        """The `terms` of time and groups are taken out of everything."""
        self.rows, self.count = rows, rows.weights.sum()
        self._curves = _CURVES * (self.count >= _ROWS_FOR_CURVES * len(columns))
        self._terms = np.zeros((len(rows.weights), 0))
        if terms:
            functions = np.vstack([rows.functions(term).first(self._curves) for term in terms])
            self._terms = linalg.orth(self.rooted(functions).T, 1e-6)
        blocks = [self.rooted(rows.functions(column).first(self._curves)) for column in columns]
        ends = np.cumsum([0, *map(len, blocks)])
        self._places = dict(zip(columns, map(range, ends, ends[1:]), strict=True))
        self._functions = np.vstack(blocks)
        self._gram = self._functions @ self._functions.T

    def rooted(self, functions: np.ndarray) -> np.ndarray:
        weights = self.rows.weights
        centred = (functions - (functions @ weights / self.count)[..., None]) * np.sqrt(weights)
        return centred - centred @ self._terms @ self._terms.T

    def functions(self, *columns: int) -> np.ndarray:
        return self._functions[self._among(columns)]

    def residuals(self, rooted: np.ndarray, given: Iterable[int]) -> np.ndarray:
        places = self._among(given)
        functions = self._functions[places]
        return rooted - self._solved(places, functions @ rooted.T).T @ functions

    def slopes(self, cause: int, outcome: int, given: Iterable[int]) -> tuple[np.ndarray, ...]:
        """Of the outcome's functions on the cause's lines, and their usual standard errors."""
        lines = len(self.rows.functions(cause).lines)
        own, places = [*self._places[cause][:lines], *self._places[outcome]], self._among(given)
        shared = self._gram[np.ix_(places, own)]
        left = self._gram[np.ix_(own, own)] - shared.T @ self._solved(places, shared)
        inverse = np.linalg.pinv(left[:lines, :lines], 1e-9)
        slopes = inverse @ left[:lines, lines:]
        noise = (left[lines:, lines:] - left[lines:, :lines] @ slopes).diagonal() / self.count
        return slopes.ravel(), np.sqrt(np.outer(inverse.diagonal(), noise).clip(1e-24)).ravel()

    def share_explained(self, rooted: np.ndarray, column: int, given: Sequence[int]) -> float:
        """The partial R² of a column, less what chance would give it."""
        before, after = (np.sum(self.residuals(rooted, s) ** 2) for s in (given, [*given, column]))
        freedom = max(self.count - len(self._among(given)), 2 * len(self._places[column]))
        chance = len(self._places[column]) / freedom
        return float(np.clip(1 - after / (before or 1) / (1 - chance), 0, 1 - 1e-9))

    def test(self, rooted: np.ndarray, tried: np.ndarray, given: Sequence[int]) -> float:
        """A standard normal score for one `tried` function, whatever the spread of the noise."""
        left, own = self.residuals(np.stack([rooted, tried]), given)
        slope = own @ left / max(own @ own, 1e-12)
        variance = self.rows.covariance(own * (left - slope * own)) * self.inflation(given)
        return float(own @ left / np.sqrt(max(variance, 1e-24)))

    def inflation(self, given: Sequence[int]) -> float:
        """Of a variance from residuals, for the terms that were fitted."""
        return self.count / max(self.count - len(self._among(given)) - 2, 1)

    def _among(self, columns: Iterable[int]) -> list[int]:
        return [place for column in columns for place in self._places[column]]

    def _solved(self, places: list[int], sides: np.ndarray) -> np.ndarray:
        gram = self._gram[np.ix_(places, places)]
        return np.linalg.solve(gram + np.diag(1e-9 * (gram.diagonal() + 1)), sides)
