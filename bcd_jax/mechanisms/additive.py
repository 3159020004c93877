"""A rough evidence that needs no pass over the rows: additive means, and constant normal noise.

With the parents' main terms X, their prior precision Λ relative to the noise, and the noise's scale
at its best, the evidence of a column y is conjugate:

    log p(y | X) = −n log(yᵀy − yᵀX (XᵀX + Λ)⁻¹ Xᵀy) / 2 − log det(1 + XᵀX Λ⁻¹) / 2

All of that is in one Gram matrix of every column's terms. It takes every column for a number and
every row as it comes, so it only serves to find where a search starts, and which scales it tries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bcd_jax.mechanisms.basis import ZEROS, Cause, first_rows
from bcd_jax.mechanisms.families import members
from bcd_jax.mechanisms.terms import main_terms

_WIDTH = 8  # main terms of a number. Labels with more contrasts keep their first ones
_NOISE = 0.1  # its variance beside the priors', as for a column that its causes mostly explain
_LEAST_LEFT = 1e-4  # of a column's variance, which is what a float32 Gram matrix resolves


class Target(NamedTuple):
    """A column on one of its scales."""

    numbers: np.ndarray  # [rows]  with the variance 1
    log_evidence: float  # without parents, beside that on the column's other scales


class AdditiveEvidence:
    def __init__(
        self,
        causes: Sequence[Cause],
        blocks: np.ndarray,
        weights: np.ndarray,
        targets: Sequence[Sequence[Target]],
    ) -> None:
        """From the basis [blocks, functions, rows] of these causes, and each row's weight."""
        rows = np.full((len(causes), _WIDTH), ZEROS)
        spreads = np.ones(rows.shape)
        for column, (start, cause) in enumerate(zip(first_rows(causes), causes, strict=True)):
            own, _, variances = (field[:_WIDTH] for field in main_terms(cause.shape, 0, 0))
            rows[column, : len(own)], spreads[column, : len(own)] = start + own, variances / _NOISE

        # Terms are centred, and scaled so that Λ is 1.
        values = np.hstack(list(blocks[:, rows.ravel()]))[:, : len(weights)]
        values -= np.average(values, 1, weights, keepdims=True)
        values *= np.float32(np.sqrt(spreads).reshape(-1, 1)) * np.sqrt(weights)
        self._gram, self._rows = values @ values.T, float(weights.sum())
        self._places = terms = np.arange(len(values)).reshape(rows.shape)
        self._own = self._gram[terms[:, :, None], terms[:, None]].astype(float)
        self._own += np.eye(_WIDTH) * (1 + _LEAST_LEFT * self._own)

        numbers = np.array([one.numbers for own in targets for one in own], np.float32)
        numbers *= np.sqrt(weights)
        ends = np.cumsum(list(map(len, targets)))[:-1]
        self._across = np.split(values @ numbers.T, ends, axis=1)  # Xᵀy [terms, scales]
        self._without_parents = [np.array([one.log_evidence for one in own]) for own in targets]

    def by_scale(self, child: int, parents: int) -> np.ndarray:
        """The log evidence [scales]."""
        own, whitening = self._whitening(parents)
        explained = np.sum((whitening @ self._across[child][own]) ** 2, axis=0)
        return np.log(whitening.diagonal()).sum() + self._log_fit(child, explained)

    def with_each_column(self, child: int, parents: int) -> np.ndarray:
        """The log evidence [N] with one parent more, on the best scale."""
        own, whitening = self._whitening(parents)
        across, columns = self._across[child], len(self._places)
        of_values = whitening @ across[own]
        of_terms = (whitening @ self._gram[own]).T.reshape(columns, _WIDTH, -1)

        # With the child's values as further rows, the Cholesky factor ends in the rows L⁻¹ Xᵀy.
        left = np.tile(np.eye(_WIDTH + across.shape[1]) * 1e300, (columns, 1, 1))
        left[:, :_WIDTH, :_WIDTH] = self._own - of_terms @ of_terms.mT
        left[:, _WIDTH:, :_WIDTH] = (across[self._places] - of_terms @ of_values).mT
        lower = np.linalg.cholesky(left)
        explained = np.sum(of_values**2, axis=0) + np.sum(lower[:, _WIDTH:, :_WIDTH] ** 2, axis=2)
        sizes = np.log(lower.diagonal(axis1=1, axis2=2)[:, :_WIDTH]).sum(axis=1)
        log_occam = np.log(whitening.diagonal()).sum() - sizes
        return log_occam + self._log_fit(child, explained).max(axis=1)

    def _whitening(self, parents: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of their terms X, and L⁻¹, where L Lᵀ is XᵀX + Λ."""
        own = self._places[members(parents)].ravel()
        within = self._gram[own[:, None], own].astype(float)
        if not parents:
            return own, within
        within.flat[:: len(own) + 1] += 1 + _LEAST_LEFT * within.diagonal()
        return own, lapack.dtrtri(lapack.dpotrf(within, lower=True)[0], lower=True)[0]

    def _log_fit(self, child: int, explained: np.ndarray) -> np.ndarray:
        left = np.maximum(1 - explained / self._rows, _LEAST_LEFT)
        return self._without_parents[child] - self._rows * np.log(left) / 2
