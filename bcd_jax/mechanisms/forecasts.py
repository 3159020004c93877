"""What a regression's evidence would gain with one parent more or less, judged from its own fit.

Around its peak the log-likelihood is nearly quadratic, and then no new fit is needed:

- New terms with the slopes g, the prior precision Λ and the information S that the present terms
  leave them gain  gᵀ(S + Λ)⁻¹g / 2 − log det(1 + S Λ⁻¹) / 2.  That is a score test.
- Without terms whose coefficients are β with the covariance Σ, the gain is Savage and Dickey's
  ratio of posterior to prior at zero:  −βᵀΣ⁻¹β / 2 − log det(Σ Λ) / 2.

A forecast is often some nats off, since a real fit learns its amplitudes and its noise again. It
only decides which families are fitted, and never enters the posterior.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bcd_jax.mechanisms.basis import CONSTANT_ROWS, Cause, Shape, first_rows
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.terms import LOG_SCALE, Terms, newcomer_terms, of_the_variance

# The factors on the newcomer's curves that are tried in place of learning their amplitude, and the
# nats that a fit would pay for each.
_AMPLITUDES, _AMPLITUDE_COSTS = np.array([1, 0.05]), np.array([0, 1.0])
# The share of a loss that is left once the amplitudes and the noise's shape have adapted.
_LASTING = 0.7
_JITTER = 1e-5  # of the diagonal, for the rounding of float32 products


class _Newcomers(NamedTuple):
    """Columns of one shape, which would get the same terms in one role."""

    columns: np.ndarray
    factors: np.ndarray  # [columns, terms, 2]  rows of the basis
    variances: np.ndarray  # [amplitudes, terms]


class Forecaster:
    def __init__(self, causes: Sequence[Cause], basis: np.ndarray) -> None:
        self._basis, self._starts = basis, np.array(first_rows(causes))
        self._shapes: dict[Shape, list[int]] = {}
        for column, cause in enumerate(causes):
            self._shapes.setdefault(cause.shape, []).append(column)
        # The column of each row of the basis, or -1.
        sizes = [len(CONSTANT_ROWS), *(cause.shape.rows for cause in causes)]
        self._owners = np.arange(-1, len(causes)).repeat(sizes)

    def changes(self, family: Family, terms: Terms, fit: Fit, classes: int) -> np.ndarray:
        """[2, N], as `Evidence.forecasts` gives them. `classes` are those of a nominal child."""
        terms = Terms(*(field[: terms.real] for field in terms[:4]), terms.real)
        changes = np.full((2, len(self._starts)), -np.inf)
        for role in range(1 if classes else 2):
            newcomers = list(self._newcomers(family, role, classes))
            predictors = range(classes) if classes else [role]
            gains = [self._gains(newcomers, terms, fit, predictor) for predictor in predictors]
            for group, *each in zip(newcomers, *gains, strict=True):
                # The log-odds of K classes have K − 1 degrees of freedom.
                total = np.sum(each, axis=0) * ((classes - 1) / classes if classes else 1)
                changes[role, group.columns] = np.max(total - _AMPLITUDE_COSTS[:, None], axis=0)
        for role, parent, change in self._losses(family, terms, fit, classes):
            changes[role, parent] = change
        return changes

    def _newcomers(self, family: Family, role: int, classes: int) -> Iterator[_Newcomers]:
        present = family[1 + role] | 1 << family.child
        partners = self._starts[members(family.mean)].tolist() if role == 0 else []
        for shape, alike in self._shapes.items():
            if len(columns := np.array([c for c in alike if not present >> c & 1], int)):
                factors, variance, learnt = newcomer_terms(shape, role, partners, classes)
                offsets = np.outer(self._starts[columns], [1, 0])[:, None]
                variances = variance * np.where(learnt, _AMPLITUDES[:, None], 1)
                yield _Newcomers(columns, factors + offsets, variances)

    def _gains(
        self, newcomers: list[_Newcomers], terms: Terms, fit: Fit, predictor: int
    ) -> Iterator[np.ndarray]:
        """[amplitudes, columns] of each group, from its terms on this predictor alone."""
        own = np.flatnonzero(terms.predictor == predictor)
        blocks = (
            self._products(newcomers, terms.factors[own], fit, predictor, block)
            for block in range(len(self._basis))
        )
        present, *products = (sum(map(np.float64, each)) for each in zip(*blocks, strict=True))
        precision = fit.precision[own] + _JITTER * present.diagonal()[:-1]
        whitening = linalg.lapack.dtrtri(
            np.linalg.cholesky(present[:-1, :-1] + np.diag(precision)), lower=True
        )[0]
        unsettled = whitening @ (present[-1, :-1] - fit.precision[own] * fit.coefficients[own])
        for group, across, within in zip(newcomers, products[::2], products[1::2], strict=True):
            shared = (across[:, :-1] @ whitening.T).reshape(*within.shape[:2], -1)
            slopes = across[:, -1].reshape(within.shape[:2]) - shared @ unsettled
            left = within * (1 + _JITTER * np.eye(within.shape[1])) - shared @ shared.mT
            yield _score_test(slopes, left, group.variances)

    def _products(
        self, newcomers: list[_Newcomers], factors: np.ndarray, fit: Fit, predictor: int, block: int
    ) -> list[np.ndarray]:
        """The present terms' information, and each group's with them and with itself.

        The slopes come as one more present term, so the same products give the gradients.
        """
        basis = self._basis[block]
        rows = slice(block * basis.shape[1], (block + 1) * basis.shape[1])
        roots = np.sqrt(fit.information[predictor, rows])
        working = np.divide(fit.slopes[predictor, rows], roots, out=0 * roots, where=roots > 0)
        first, second, third = factors.T
        present = np.vstack([basis[first] * basis[second] * basis[third] * roots, working])
        products = [present @ present.T]
        for group in newcomers:
            new = basis[group.factors[..., 0]]
            new *= basis[group.factors[0, :, 1]] * roots
            products += [new.reshape(-1, len(roots)) @ present.T, new @ new.mT]
        return products

    def _losses(
        self, family: Family, terms: Terms, fit: Fit, classes: int
    ) -> Iterator[tuple[int, int, float]]:
        """Each role, parent, and the change without it."""
        owners = self._owners[terms.factors]
        within = terms.factors[:, 0] - self._starts[owners[:, 0]]
        roles = of_the_variance(terms, within) if not classes else np.zeros(len(owners), bool)
        root = np.float64(fit.root)
        covariance, rows = root.T @ root, max(np.sum(fit.information[LOG_SCALE]) / 2, 1)
        for role, parents in enumerate(family[1:]):
            for parent in members(parents):
                gone = np.flatnonzero((roles == role) & (owners == parent).any(axis=1))
                lower = np.linalg.cholesky(covariance[np.ix_(gone, gone)])
                z = linalg.lapack.dtrtrs(lower, fit.coefficients[gone], lower=True)[0]
                # The scale of the noise would grow, and take up most of a large loss.
                misfit = z @ z if classes else rows * np.log1p(z @ z / rows)
                occam = np.log(lower.diagonal() ** 2 * fit.precision[gone]).sum()
                yield role, parent, -(_LASTING * misfit + occam) / 2


def _score_test(slopes: np.ndarray, information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """[amplitudes, columns], from [columns, terms] and [columns, terms, terms]."""
    spreads = np.sqrt(variances)[:, None]
    matrices = information * spreads[..., None] * spreads[..., None, :] + np.eye(slopes.shape[1])
    scaled = slopes * spreads
    steps = np.linalg.solve(matrices, scaled[..., None])[..., 0]
    return (np.sum(steps * scaled, axis=-1) - np.linalg.slogdet(matrices)[1]) / 2
