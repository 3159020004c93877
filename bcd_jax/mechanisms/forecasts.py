"""What a regression's evidence would gain with one parent more or less, judged from its own fit.

Around its peak the log-likelihood is nearly quadratic, and then no new fit is needed:

- New terms with the slopes g, the prior precision Λ and the information S that the present terms
  leave them gain  gᵀ(S + Λ)⁻¹g / 2 − log det(1 + S Λ⁻¹) / 2.  That is a score test.
- Without terms whose coefficients are β with the covariance Σ, the gain is Savage and Dickey's
  ratio of posterior to prior at zero:  −βᵀΣ⁻¹β / 2 − log det(Σ Λ) / 2.

A forecast is often some nats off, since a real fit learns its amplitudes and its noise again. It
only decides which families are fitted, and never enters the posterior.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bcd_jax.mechanisms.basis import (
    CONSTANT_ROWS,
    FIRST_CURVE,
    LINE,
    ONES,
    Cause,
    Shape,
    first_rows,
)
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.terms import LOG_SCALE, MEAN, Terms, newcomer_terms, of_the_variance

# The factors on the newcomer's curves that are tried in place of learning their amplitude, and the
# nats that a fit would pay for each.
_AMPLITUDES, _AMPLITUDE_COSTS = np.array([1, 0.05]), np.array([0, 1.0])
# The share of a loss that is left once the amplitudes and the noise's shape have adapted.
_LASTING = 0.7
_JITTER = 1e-5  # of the diagonal, for the rounding of float32 products
# So many columns get a close look. The others are taken to be unrelated to the present parents.
_SHORTLIST = 24
# A sample of the rows gives the information, and all of them the slopes. It has one row in 64,
# within these bounds: the least is about nine rows for each term of a large family.
_SAMPLE_ROWS = 1024, 4096
_OCCAM = 6  # nats, about what a newcomer's terms cost. With them added back, its gain is its signal
_MOST_WITH_CURVED_PRODUCTS = 4  # mean parents. With two more, a family has no room for those
_UNCOUPLED = 0.3  # the share of the information on the scale that a free mean would leave
_MOST_SHARED = 0.98  # of a column's variance with a parent, as far as it raises the column's rank


class _Newcomers(NamedTuple):
    """Columns of one shape, which would get the same terms in one role."""

    columns: np.ndarray
    rows: np.ndarray  # [columns, terms]  of the basis
    partners: np.ndarray  # [terms]  the place, among the multipliers, of what multiplies each
    variances: np.ndarray  # [amplitudes, terms]

    def among(self, chosen: np.ndarray) -> "_Newcomers":
        kept = np.isin(self.columns, chosen)
        return self._replace(columns=self.columns[kept], rows=self.rows[kept])


class Forecaster:
    def __init__(self, causes: Sequence[Cause], blocks: np.ndarray) -> None:
        """`blocks` [blocks, functions, rows] are the basis of these causes."""
        self._blocks, self._starts = blocks, np.array(first_rows(causes))
        self._has_curves = [cause.shape.curves > 0 for cause in causes]
        self._shapes: dict[Shape, list[int]] = {}
        for column, cause in enumerate(causes):
            self._shapes.setdefault(cause.shape, []).append(column)
        # The column of each row of the basis, or -1.
        sizes = [len(CONSTANT_ROWS), *(cause.shape.rows for cause in causes)]
        self._owners = np.arange(-1, len(causes)).repeat(sizes)

        rows = np.flatnonzero(blocks[:, ONES])
        count = np.clip(len(rows) // 64, *_SAMPLE_ROWS)
        self._rows = np.sort(np.random.default_rng(0).permutation(rows)[:count])
        block, within = np.divmod(self._rows, blocks.shape[-1])
        self._sample = np.ascontiguousarray(blocks[block, :, within].T)  # [functions, rows]
        self._squares = np.mean(self._sample**2, axis=1)
        lines = self._sample[self._starts]
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-12
        self._shared = ((lines @ lines.T) ** 2).clip(max=_MOST_SHARED)

    def changes(self, family: Family, terms: Terms, fit: Fit, classes: int) -> np.ndarray:
        """[2, N], as `Evidence.forecasts` gives them. `classes` are those of a nominal child."""
        terms = terms.without_padding()
        changes = self._gains(family, terms, fit, classes, roles=[0] if classes else [0, 1])
        if not classes and (stretching := _with_the_mean_following(fit)):
            changes = np.maximum(changes, self._gains(family, terms, stretching, 0, roles=[1]))
        for role, parent, change in self._losses(family, terms, fit, classes):
            changes[role, parent] = change
        return changes

    def _gains(
        self, family: Family, terms: Terms, fit: Fit, classes: int, roles: list[int]
    ) -> np.ndarray:
        """[2, N], of each column that is not yet a parent in that role."""
        predictors = {role: range(classes) or [(MEAN, LOG_SCALE)[role]] for role in roles}
        partners = self._partners(family)
        multipliers = np.array([ONES, *partners])
        slopes = self._slopes(fit, multipliers, max(classes, LOG_SCALE + 1))
        groups = {role: list(self._newcomers(family, role, partners, classes)) for role in roles}
        gains = np.full((2, len(self._starts)), -np.inf)

        def enter(role: int, group: _Newcomers, of_predictors: Iterable[np.ndarray]) -> None:
            # The log-odds of K classes have K − 1 degrees of freedom.
            total = sum(of_predictors) * ((classes - 1) / classes if classes else 1)
            gains[role, group.columns] = np.max(total - _AMPLITUDE_COSTS[:, None], axis=0)

        if len(self._starts) > _SHORTLIST:
            for role, own in predictors.items():
                for group in groups[role]:
                    rough = (
                        self._rough(group, slopes[p], np.asarray(fit.information[p])) for p in own
                    )
                    enter(role, group, rough)
            # What a parent shares with a column hides that much of the column's gain.
            hidden = self._shared[members(family.parents)].max(axis=0, initial=0)
            ranks = (gains.max(axis=0) + _OCCAM).clip(1) / (1 - hidden)
            chosen = np.argsort(-ranks)[:_SHORTLIST]
            groups = {role: [group.among(chosen) for group in groups[role]] for role in roles}

        for role, own in predictors.items():
            some = [group for group in groups[role] if len(group.columns)]
            left = [self._information_left(some, multipliers, terms, fit, p) for p in own]
            for group, *each in zip(some, *left, strict=True):
                tests = (
                    _score_test(slopes[p, group.rows, group.partners], information, group.variances)
                    for p, information in zip(own, each, strict=True)
                )
                enter(role, group, tests)
        return gains

    def _partners(self, family: Family) -> dict[int, int]:
        """The rows that may multiply a newcomer's, with 0 for a line and 1 for a curve."""
        parents = members(family.mean)
        partners = {self._starts[parent] + LINE: 0 for parent in parents}
        if len(parents) <= _MOST_WITH_CURVED_PRODUCTS:
            partners |= {self._starts[p] + FIRST_CURVE: 1 for p in parents if self._has_curves[p]}
        return partners

    def _newcomers(
        self, family: Family, role: int, partners: dict[int, int], classes: int
    ) -> Iterator[_Newcomers]:
        present = family[1 + role] | 1 << family.child
        degrees = () if role else tuple(partners.values())
        for shape, alike in self._shapes.items():
            if len(columns := np.array([c for c in alike if not present >> c & 1], int)):
                rows, places, variance, learnt = newcomer_terms(shape, role, degrees, classes)
                variances = variance * np.where(learnt, _AMPLITUDES[:, None], 1)
                yield _Newcomers(columns, self._starts[columns, None] + rows, places, variances)

    def _slopes(self, fit: Fit, multipliers: np.ndarray, predictors: int) -> np.ndarray:
        """[predictors, functions, multipliers]: of the log-likelihood, by each such product."""
        by_block = fit.slopes[:predictors].reshape(predictors, len(self._blocks), 1, -1)
        total = np.zeros((self._blocks.shape[1], predictors * len(multipliers)))
        for basis, slopes in zip(self._blocks, by_block.swapaxes(0, 1), strict=True):
            total += basis @ (slopes * basis[multipliers]).reshape(-1, basis.shape[1]).T
        return total.reshape(len(total), predictors, -1).swapaxes(0, 1)

    def _rough(self, group: _Newcomers, slopes: np.ndarray, information: np.ndarray) -> np.ndarray:
        """The score test [amplitudes, columns], were all terms unrelated and all rows alike."""
        variances = group.variances[:, None]
        sharpening = 1 + variances * information.sum() * self._squares[group.rows]
        explained = slopes[group.rows, group.partners] ** 2 * variances / sharpening
        return np.sum(explained - np.log(sharpening), axis=-1) / 2

    def _information_left(
        self,
        groups: list[_Newcomers],
        multipliers: np.ndarray,
        terms: Terms,
        fit: Fit,
        predictor: int,
    ) -> list[np.ndarray]:
        """S [columns, terms, terms] of each group, beside the present terms of one predictor."""
        own = np.flatnonzero(terms.predictor == predictor)
        first, second, third = terms.factors[own].T
        basis, information = self._sample, fit.information[predictor]
        sampled = information[self._rows]
        roots = np.sqrt(sampled * ((information.sum() + 1e-9) / (sampled.sum() + 1e-9)))

        present = basis[first] * basis[second] * basis[third] * roots
        gram = np.asarray(present @ present.T, float)
        prior = fit.precision[own] + _JITTER * gram.diagonal()
        whitening, _ = linalg.lapack.dtrtri(np.linalg.cholesky(gram + np.diag(prior)), lower=True)
        left = []
        for group in groups:
            new = basis[group.rows]
            new *= basis[multipliers[group.partners]] * roots
            across, within = new.reshape(-1, len(roots)) @ present.T, (new @ new.mT).astype(float)
            shared = (across @ whitening.T).reshape(*within.shape[:2], -1)
            left.append(within * (1 + _JITTER * np.eye(within.shape[1])) - shared @ shared.mT)
        return left

    def _losses(
        self, family: Family, terms: Terms, fit: Fit, classes: int
    ) -> Iterator[tuple[int, int, float]]:
        """Each role, parent, and the change without it."""
        owners = self._owners[terms.factors]
        within = terms.factors[:, 0] - self._starts[owners[:, 0]]
        roles = of_the_variance(terms, within) if not classes else np.zeros(len(owners), bool)
        root = np.asarray(fit.root, float)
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


def _with_the_mean_following(fit: Fit) -> Fit | None:
    """With the log-scale's slopes and information for a mean that moves along, if that matters.

    Noise with a sharp end pins the mean to the scale. A parent that stretches it then gains nothing
    in either role alone.
    """
    roots = np.sqrt(fit.information)
    of_mean, of_scale = np.divide(fit.slopes, roots, out=0 * roots, where=roots > 0)
    left = of_scale - of_mean * (of_mean @ of_scale) / (of_mean @ of_mean)
    if not left @ left < _UNCOUPLED * (of_scale @ of_scale):
        return None
    slopes, information = np.array([fit.slopes, fit.information])
    slopes[LOG_SCALE] = left * roots[LOG_SCALE]
    information[LOG_SCALE] *= left @ left / np.count_nonzero(roots[LOG_SCALE])
    return fit._replace(slopes=slopes, information=information)


def _score_test(slopes: np.ndarray, information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """[amplitudes, columns], from [columns, terms] and [columns, terms, terms]."""
    spreads = np.sqrt(variances)[:, None]
    matrices = information * spreads[..., None] * spreads[..., None, :] + np.eye(slopes.shape[1])
    scaled = slopes * spreads
    steps = np.linalg.solve(matrices, scaled[..., None])[..., 0]
    return (np.sum(steps * scaled, axis=-1) - np.linalg.slogdet(matrices)[1]) / 2
