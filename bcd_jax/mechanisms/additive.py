"""A rough evidence that needs no pass over the rows: additive means, and constant normal noise.

With the parents' main terms X, their prior precision Λ relative to the noise, and the noise's scale
at its best, the evidence of a column y is conjugate:

    log p(y | X) = −n log(yᵀy − yᵀX (XᵀX + Λ)⁻¹ Xᵀy) / 2 − log det(1 + XᵀX Λ⁻¹) / 2

All of that is in one Gram matrix of every column's terms. It takes every column for a number and
every row as it comes, so it only serves to find where a search starts.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from bcd_jax.mechanisms.basis import BOUNDED_LINE, ZEROS, Cause, first_rows
from bcd_jax.mechanisms.families import members
from bcd_jax.mechanisms.terms import main_terms

_WIDTH = 8  # main terms of a number. Labels with more contrasts keep their first ones
_NOISE = 0.1  # its variance beside the priors', as for a column that its causes mostly explain
_LEAST_LEFT = 1e-4  # of a column's variance, which is what a float32 Gram matrix resolves


class AdditiveEvidence:
    def __init__(self, causes: Sequence[Cause], blocks: np.ndarray, weights: np.ndarray) -> None:
        """From the basis [blocks, functions, rows] of these causes, and each row's weight."""
        rows = np.full((len(causes), _WIDTH + 1), ZEROS)
        spreads = np.ones(rows.shape)
        for column, (start, cause) in enumerate(zip(first_rows(causes), causes, strict=True)):
            own, _, variances = (field[:_WIDTH] for field in main_terms(cause.shape, 0, 0))
            rows[column, : len(own)], spreads[column, : len(own)] = start + own, variances / _NOISE
            rows[column, -1] = start + (0 if cause.shape.contrasts else BOUNDED_LINE)

        # Terms are centred, and scaled so that Λ is 1. Each column's last row is its own value.
        values = np.hstack(list(blocks[:, rows.ravel()]))[:, : len(weights)]
        values -= np.average(values, 1, weights, keepdims=True)
        values *= np.float32(np.sqrt(spreads).reshape(-1, 1)) * np.sqrt(weights)
        self._gram, self._rows = values @ values.T, float(weights.sum())
        self._places = np.arange(len(values)).reshape(rows.shape)
        terms = self._places[:, :-1]
        self._own = self._gram[terms[:, :, None], terms[:, None]].astype(float)
        self._own += np.eye(_WIDTH) * (1 + _LEAST_LEFT * self._own)

    def log_evidence(self, child: int, parents: int) -> float:
        whitened, log_occam = self._whitened(parents, self._places[child, -1:])
        return log_occam + self._log_fit(child, np.sum(whitened**2))

    def with_each_column(self, child: int, parents: int) -> np.ndarray:
        """The log evidence [N] with one parent more."""
        value, columns = self._places[child, -1], len(self._places)
        whitened, log_occam = self._whitened(parents, slice(None))
        of_value, of_terms = whitened[:, value], whitened.T.reshape(columns, _WIDTH + 1, -1)[:, :-1]

        # With the child's value as a further row, the Cholesky factor's last row is L⁻¹ Xᵀy.
        left = np.full((columns, _WIDTH + 1, _WIDTH + 1), 1e300)
        left[:, :-1, :-1] = self._own - of_terms @ of_terms.mT
        left[:, -1, :-1] = self._gram[value, self._places[:, :-1]] - of_terms @ of_value
        lower = np.linalg.cholesky(left)
        explained = of_value @ of_value + np.sum(lower[:, -1, :-1] ** 2, axis=1)
        log_occam -= np.log(lower.diagonal(axis1=1, axis2=2)[:, :-1]).sum(axis=1)
        return log_occam + self._log_fit(child, explained)

    def _whitened(self, parents: int, others: np.ndarray | slice) -> tuple[np.ndarray, float]:
        """L⁻¹ XᵀZ for some other rows Z of the Gram matrix, and −log det L. L Lᵀ is XᵀX + Λ."""
        own = self._places[members(parents), :-1].ravel()
        across = self._gram[own]
        if not parents:
            return across[:, others].astype(float), 0.0
        within = across[:, own].astype(float)
        within.flat[:: len(own) + 1] += 1 + _LEAST_LEFT * within.diagonal()
        lower = lapack.dpotrf(within, lower=True)[0]
        whitened = lapack.dtrtri(lower, lower=True)[0] @ across[:, others]
        return whitened, -np.log(lower.diagonal()).sum()

    def _log_fit(self, child: int, explained: np.ndarray) -> np.ndarray:
        total = self._gram[self._places[child, -1], self._places[child, -1]] + 1e-9
        return -self._rows * np.log(np.maximum(1 - explained / total, _LEAST_LEFT)) / 2
