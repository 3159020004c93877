"""Ridge regression in which the evidence chooses a penalty for each group of terms.

A group's coefficients share a prior variance. Groups of one kind, such as all straight lines, draw
theirs from one Cauchy-like prior whose scale is fitted too. So a few strong groups stay free, while
many faint ones are pooled. The updates are MacKay's (1992), with that prior's pull added:

    variance = (|coefficients|² + scale) / (degrees of freedom used + 1)

The only group of a kind has the scale 0, and so is dropped unless it stands out by itself.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

FREE = 0  # the kind of the terms that have no penalty
_NO_PENALTY = 1e-6  # in rows, which keeps a column that is constant in a subgroup harmless
_FIRST_VARIANCE = 0.01  # of a coefficient, where terms and response have a spread of about 1
_ROUNDS = 20  # after which no prediction moves by much
_LEAST_NOISE = 1e-8  # as a share of the response's variance


class Ridge(NamedTuple):
    """For fixed terms and weights. The responses come later, as [responses, rows]."""

    terms: np.ndarray  # [terms, rows]
    weights: np.ndarray  # [rows]  which add up to the effective number of observations
    gram: np.ndarray
    groups: np.ndarray  # [terms]  numbered from 0
    kinds: np.ndarray  # [groups]
    variances: np.ndarray  # [groups]
    noise: float  # its variance
    inverse: np.ndarray  # of the Gram matrix with the penalties

    @classmethod
    def of(
        cls, terms: np.ndarray, weights: np.ndarray, groups: np.ndarray, kinds: np.ndarray
    ) -> Self:
        rooted = terms * np.sqrt(weights)
        gram = rooted @ rooted.T
        return cls(terms, weights, gram, groups, kinds, np.zeros(0), 0, gram).afresh()

    def afresh(self) -> Self:
        variances = np.full(len(self.kinds), _FIRST_VARIANCE)
        return self._replace(variances=variances, noise=1.0)._inverted()

    @property
    def penalties(self) -> np.ndarray:
        return np.where(self.kinds == FREE, 0, self.noise / self.variances)[self.groups]

    def coefficients(self, responses: np.ndarray) -> np.ndarray:
        return responses * self.weights @ self.terms.T @ self.inverse

    def leverages(self, observations: np.ndarray) -> np.ndarray:
        """Of one of the `observations` that each row stands for."""
        each = self.weights / observations.clip(1)
        return each * np.einsum("tr,tr->r", self.inverse @ self.terms, self.terms)

    def tuned(self, responses: np.ndarray, rounds: int = _ROUNDS) -> Self:
        """With the penalties that suit these responses, which share them."""
        weighted, rows = responses * self.weights, self.weights.sum()
        cross, squares = weighted @ self.terms.T, np.sum(weighted * responses, axis=1)
        ridge, sizes = self, np.bincount(self.kinds).clip(1)
        for _ in range(rounds):
            coefficients = cross @ ridge.inverse
            used = np.bincount(self.groups, 1 - ridge.penalties * ridge.inverse.diagonal())
            left = squares - np.sum(coefficients * (2 * cross - coefficients @ self.gram), axis=1)
            norms = np.bincount(self.groups, np.mean(coefficients**2, axis=0))
            scales = sizes / np.bincount(self.kinds, 1 / ridge.variances).clip(1e-300)
            variances = (norms + (scales * (sizes > 1))[self.kinds]) / (used.clip(0) + 1)
            noise = max(left.mean() / max(rows - used.sum(), rows / 10), _LEAST_NOISE)
            ridge = ridge._replace(variances=variances.clip(noise * 1e-12), noise=noise)._inverted()
        return ridge

    def loosened(self, least_variances: np.ndarray) -> Self:
        """With at least these [groups], in units of the variance of a mean of all rows."""
        least = least_variances * self.noise / self.weights.sum()
        return self._replace(variances=np.maximum(self.variances, least))._inverted()

    def _inverted(self) -> Self:
        jitter = _NO_PENALTY + 1e-12 * self.gram.diagonal()
        factor = linalg.cholesky(self.gram + np.diag(self.penalties + jitter), check_finite=False)
        upper = linalg.lapack.dpotri(factor)[0]
        return self._replace(inverse=upper + np.triu(upper, 1).T)
