"""Which columns may be worth adding to a family: those that explain some of its residuals."""

from collections.abc import Sequence

import numpy as np

from bcd_jax.mechanisms.basis import BOUNDED_LINE, Cause, first_rows

_PROBES = 7  # a number's line and its smoothest curves
_PROMISING = 14  # a χ² on 7 degrees of freedom that one in twenty unrelated columns reaches
# With more rows, faint links would draw the search into large families far from the posterior.
# Those that matter are found among the neighbours of the likely families.
_EXPLORING_ROWS = 1000
_BOUND = 4  # standard deviations, so that one mistaken value cannot make a column look promising


class Screen:
    """A Lagrange multiplier test of a family's residuals against each column's functions."""

    def __init__(self, causes: Sequence[Cause], basis: np.ndarray, weights: np.ndarray) -> None:
        self._weights = weights.astype(np.float32)
        probes = []
        for cause, start in zip(causes, first_rows(causes), strict=True):
            functions = basis[start : start + cause.shape.rows]
            smooth = functions if cause.shape.contrasts else functions[BOUNDED_LINE:][:_PROBES]
            probes.append(self._orthonormal(smooth))
        counts = np.array([len(own) for own in probes])
        self._probes, self._starts = np.concatenate(probes), counts.cumsum() - counts
        self._freedom = counts.clip(_PROBES)

    def promising(self, residuals: np.ndarray, classes: int, used: np.ndarray) -> list[int]:
        """The best first. `used` [rows] are the weights of the rows that count for the child."""
        bounded = np.nan_to_num(residuals).clip(-_BOUND, _BOUND)
        signals = bounded[:classes] if classes else np.vstack([bounded, np.abs(bounded)])
        surprise = self._chi_squares(signals, used).max(axis=0)
        surprise *= min(_EXPLORING_ROWS / self._weights.sum(), 1)
        return np.argsort(-surprise)[: np.sum(surprise > _PROMISING)].tolist()

    def _chi_squares(self, signals: np.ndarray, used: np.ndarray) -> np.ndarray:
        """[signals, N]. Those of columns with many levels are brought to 7 degrees of freedom."""
        centred = signals - (signals @ used / max(used.sum(), 1))[:, None]
        sizes = np.sqrt(centred**2 @ used / self._weights.sum())[:, None]
        explained = ((centred * used / (sizes + 1e-12)) @ self._probes.T) ** 2
        totals = np.add.reduceat(explained, self._starts, axis=1)
        return _PROBES + (totals - self._freedom) * np.sqrt(_PROBES / self._freedom)

    def _orthonormal(self, functions: np.ndarray) -> np.ndarray:
        sizes, directions = np.linalg.eigh(np.float64(functions * self._weights) @ functions.T)
        # A column with few common values has fewer functions. The rest are rounding errors.
        real = sizes > 1e-8 * sizes.max()
        return np.float32((directions[:, real] / np.sqrt(sizes[real])).T) @ functions
