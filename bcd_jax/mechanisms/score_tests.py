"""What a regression's evidence would gain with one parent more or less, judged from its own fit.

Around its peak the log-likelihood is nearly quadratic, and then no new fit is needed:

- New terms with the slopes g, the prior precision Λ and the information S that the present terms
  leave them gain  gᵀ(S + Λ)⁻¹g / 2 − log det(1 + S Λ⁻¹) / 2.  That is a score test.
- Without terms whose coefficients are β with the covariance Σ, the gain is Savage and Dickey's
  ratio of posterior to prior at zero:  −βᵀΣ⁻¹β / 2 − log det(Σ Λ) / 2.

The information has to be that under the fit's own weights. One Gram matrix for all families, only
rescaled, was 20 nats off wherever the noise varies much from row to row.

An estimate is often some nats off, since a real fit learns its amplitudes and its noise again. It
only decides which families are fitted, and never enters the posterior.
"""

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from bcd_jax.mechanisms.basis import (
    CONSTANT_ROWS,
    FIRST_CURVE,
    LINE,
    ONES,
    ZEROS,
    Cause,
    first_rows,
)
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.laplace import AMPLITUDE_PRIOR, Fit
from bcd_jax.mechanisms.terms import (
    GROUPS,
    INTERACTIONS,
    LOG_SCALE,
    MEAN,
    Terms,
    free_log_odds,
    main_terms,
    of_the_variance,
    product_variance,
)

_JITTER = 1e-5  # of the diagonal, for the rounding of float32 products
# A sample of the rows gives the information, and all of them the slopes. It has one row in 64,
# within these bounds: the least is about nine rows for each term of a large family.
_SAMPLE_ROWS = 1024, 4096
_USUAL_WIDTH = 8  # main terms of a number. Columns with fewer are padded, and tested alongside
_USUALLY_DETERMINED = 1.5  # of those, by the data, if the column hardly acts
_MOST_WITH_CURVED_PRODUCTS = 4  # mean parents. With two more, a family has no room for those
_UNCOUPLED = 0.3  # the share of the information on the scale that a free mean would leave
_MOST_EXPLAINED = 0.99  # of the residuals' variance, by an estimate


class _Candidates(NamedTuple):
    """Columns with equally many main terms in one role. Each field has them as its first axis."""

    columns: np.ndarray
    rows: np.ndarray  # [columns, terms]  of the basis
    groups: np.ndarray
    variances: np.ndarray
    values: np.ndarray  # [columns, terms, sampled rows]


class _Amplitudes(NamedTuple):
    """Two guesses [2, groups] at where a fit would take them: for large new terms, and for null."""

    values: np.ndarray
    costs: np.ndarray  # nats that the present terms and the amplitude's prior would lose

    @classmethod
    def after(cls, terms: Terms, fit: Fit) -> Self:
        """With c determined coefficients, r times the amplitude costs c (1/r + log r − 1) / 2."""
        now = np.ones(len(GROUPS))
        precision = fit.precision[: terms.real]
        now[terms.group] = 1 / (precision * terms.variance)
        determined = (1 - np.sum(fit.root**2, axis=0) * precision).clip(0)
        counts = np.bincount(terms.group, determined, len(GROUPS))
        diluted = np.maximum(now * counts / (counts + _USUAL_WIDTH), AMPLITUDE_PRIOR)
        values = np.stack([np.maximum(now, 1), diluted])
        ratios = values / now
        costs = counts * (1 / ratios + np.log(ratios) - 1)
        costs += AMPLITUDE_PRIOR * (values + 1 / values - now - 1 / now)
        costs += np.log1p(2 * _USUALLY_DETERMINED / (1 + 2 * counts))  # its peak gets narrower
        values[:, 0], costs[:, 0] = 1, 0  # the first group has none to learn
        return cls(values, costs / 2)


class ScoreTests:
    def __init__(self, causes: Sequence[Cause], blocks: np.ndarray) -> None:
        """`blocks` [blocks, functions, rows] are the basis of these causes."""
        self._causes, self._blocks, self._starts = causes, blocks, np.array(first_rows(causes))
        self._has_curves = np.array([cause.shape.curves > 0 for cause in causes])
        # The column of each row of the basis, or -1.
        sizes = [len(CONSTANT_ROWS), *(cause.shape.rows for cause in causes)]
        self._owners = np.arange(-1, len(causes)).repeat(sizes)

        # Multiples of the golden ratio spread over the rows, and keep in step with no design.
        rows = np.flatnonzero(blocks[:, ONES])
        count = np.clip(len(rows) // 64, *_SAMPLE_ROWS)
        self._rows = np.sort(rows[np.argsort(rows * (1 + 5**0.5) / 2 % 1)[:count]])
        block, within = np.divmod(self._rows, blocks.shape[-1])
        self._sample = np.ascontiguousarray(blocks[block, :, within].T)  # [functions, rows]

        # A column enters products by its line and its first curve.
        curves = np.where(self._has_curves, self._starts + FIRST_CURVE, ZEROS)
        self._factors = np.stack([self._starts + LINE, curves])
        self._factor_squares = self._sample[self._factors] ** 2
        self._candidates = functools.cache(self._group_candidates)

    def changes(self, family: Family, terms: Terms, fit: Fit, classes: int) -> np.ndarray:
        """[2, N], as `Evidence.score_tests` gives them. `classes` are those of a nominal child."""
        terms = terms.without_padding()
        gains = functools.partial(
            self._gains, family, terms, _Amplitudes.after(terms, fit), classes
        )
        changes = np.full((2, len(self._starts)), -np.inf)
        changes[0] = gains(fit, role=0)
        if not classes:
            changes[1] = gains(fit, role=1)
            if stretching := _with_the_mean_following(fit):
                changes[1] = np.maximum(changes[1], gains(stretching, role=1))
        changes[:, family.child] = -np.inf
        for role, parent, change in self._losses(family, terms, fit, classes):
            changes[role, parent] = change
        return changes

    def _group_candidates(self, role: int, classes: int) -> list[_Candidates]:
        mains = [main_terms(cause.shape, role, classes) for cause in self._causes]
        usual = min(_USUAL_WIDTH, max(len(own.rows) for own in mains))
        by_width = collections.defaultdict(list)
        for column, own in enumerate(mains):
            by_width[max(len(own.rows), usual)].append(column)
        found = []
        for width, columns in by_width.items():
            rows = np.full((len(columns), width), ZEROS)
            groups, variances = np.zeros(rows.shape, int), np.zeros(rows.shape)
            for index, column in enumerate(columns):
                own, real = mains[column], (index, slice(len(mains[column].rows)))
                rows[real] = self._starts[column] + own.rows
                groups[real], variances[real] = own.groups, own.variances
            found.append(
                _Candidates(np.array(columns), rows, groups, variances, self._sample[rows])
            )
        return found

    def _gains(
        self,
        family: Family,
        terms: Terms,
        amplitudes: _Amplitudes,
        classes: int,
        fit: Fit,
        role: int,
    ) -> np.ndarray:
        """[N], of each column as a new parent in this role."""
        partners = self._partners(family) if role == 0 else {}
        multipliers = np.array([ONES, *partners])
        predictors = free_log_odds(classes) if classes else [(MEAN, LOG_SCALE)[role]]
        # Each is gᵀ(S + Λ)⁻¹g and log det(1 + S Λ⁻¹), for both guesses at the amplitudes.
        mains, products = np.zeros((2, 2, 2, len(self._starts)))
        for predictor in predictors:
            slopes, weights = (
                self._slopes(fit, predictor, multipliers),
                self._weights(fit, predictor),
            )
            present = self._whitened_terms(terms, fit, predictor, weights)
            unshared = np.ones(len(self._starts))
            for some in self._candidates(role, classes):
                information, unshared[some.columns] = _information_left(some, present, weights)
                spreads = np.sqrt(some.variances * amplitudes.values[:, some.groups])
                scaled = information * spreads[..., None] * spreads[..., None, :]
                mains[..., some.columns] += _solved(scaled, spreads * slopes[some.rows, 0])
            if partners:
                squares = self._sample[multipliers[1:]] ** 2 * weights
                information = self._factor_squares @ squares.T * unshared[:, None]
                degrees = partners.values()
                variances = [[[product_variance((a, b), classes) for b in degrees]] for a in (0, 1)]
                prior = np.multiply.outer(amplitudes.values[:, INTERACTIONS], variances)
                products += _one_by_one(information, slopes[self._factors, 1:], prior)

        def gain(test: np.ndarray, costs: np.ndarray) -> np.ndarray:
            # The log-odds of K classes have K − 1 degrees of freedom.
            squares, occam = test * (classes - 1) / len(predictors) if classes else test
            if role == 0 and not classes:  # The noise's scale would shrink with what is explained.
                rows = _rows_worth(fit)
                squares = -rows * np.log1p(-(squares / rows).clip(max=_MOST_EXPLAINED))
            return np.max((squares - occam) / 2 - costs, axis=0)

        costs = np.zeros(mains.shape[1:])
        for some in self._candidates(role, classes):
            costs[:, some.columns] = amplitudes.costs[:, some.groups].max(axis=-1)
        found = gain(mains, costs)
        return found + gain(products, amplitudes.costs[:, [INTERACTIONS]]) if partners else found

    def _partners(self, family: Family) -> dict[int, int]:
        """The rows that may multiply a new parent's, with 0 for a line and 1 for a curve."""
        parents = members(family.mean)
        partners = {self._starts[parent] + LINE: 0 for parent in parents}
        if len(parents) <= _MOST_WITH_CURVED_PRODUCTS:
            partners |= {self._starts[p] + FIRST_CURVE: 1 for p in parents if self._has_curves[p]}
        return partners

    def _slopes(self, fit: Fit, predictor: int, multipliers: np.ndarray) -> np.ndarray:
        """[functions, multipliers]: of the log-likelihood, by each such product."""
        by_row = fit.slopes[predictor].reshape(len(self._blocks), 1, -1)
        by_block = self._blocks @ (by_row * self._blocks[:, multipliers]).mT
        return by_block.sum(axis=0, dtype=float)

    def _weights(self, fit: Fit, predictor: int) -> np.ndarray:
        """The information of the sampled rows, scaled up to that of all."""
        sampled = fit.information[predictor, self._rows]
        return sampled * (fit.information[predictor].sum() / (sampled.sum() + 1e-9))

    def _whitened_terms(
        self, terms: Terms, fit: Fit, predictor: int, weights: np.ndarray
    ) -> np.ndarray:
        """L⁻¹ X W [terms, rows], where L Lᵀ = X W Xᵀ + Λ for the present terms X of a predictor."""
        own = np.flatnonzero((terms.predictor == predictor) & (terms.factors[:, 1] == ONES))
        values = self._sample[terms.factors[own, 0]]
        weighted = values * weights
        gram = np.asarray(weighted @ values.T, float)
        prior = fit.precision[own] + _JITTER * gram.diagonal()
        return np.float32(_inverse_root(gram + np.diag(prior))) @ weighted

    def _losses(
        self, family: Family, terms: Terms, fit: Fit, classes: int
    ) -> Iterator[tuple[int, int, float]]:
        """Each role, parent, and the change without it."""
        owners = self._owners[terms.factors]
        within = terms.factors[:, 0] - self._starts[owners[:, 0]]
        roles = of_the_variance(terms, within) if not classes else np.zeros(len(owners), bool)
        root = np.asarray(fit.root, float)
        for role, parents in enumerate(family[1:]):
            for parent in members(parents):
                gone = np.flatnonzero((roles == role) & (owners == parent).any(axis=1))
                whitening = _inverse_root(root[:, gone].T @ root[:, gone])
                misfit = np.sum((whitening @ fit.coefficients[gone]) ** 2)
                if not classes:  # The scale of the noise would grow, and take up most of a loss.
                    misfit = _rows_worth(fit) * np.log1p(misfit / _rows_worth(fit))
                occam = np.log(fit.precision[gone] / whitening.diagonal() ** 2).sum()
                yield role, parent, -(misfit + occam) / 2


def _information_left(
    some: _Candidates, present: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """S [columns, terms, terms], and the share of each column's first term that it keeps."""
    whole = np.asarray((some.values * weights) @ some.values.mT, float)
    shared = (some.values.reshape(-1, len(weights)) @ present.T).reshape(*whole.shape[:2], -1)
    left = whole * (1 + 10 * _JITTER * np.eye(whole.shape[1])) - np.float64(shared) @ shared.mT
    return left, (left[:, 0, 0] / (whole[:, 0, 0] + 1e-9)).clip(0)


def _one_by_one(information: np.ndarray, slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """As `_solved`, for products [degrees, N, partners] that are taken to be unrelated."""
    sharpening = 1 + variances * information
    return np.sum([variances * slopes**2 / sharpening, np.log(sharpening)], axis=(2, 4))


def _rows_worth(fit: Fit) -> float:
    """The rows of normal noise that would say as much about the log-scale."""
    return max(float(fit.information[LOG_SCALE].sum()) / 2, 1)


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹, where L Lᵀ is the matrix."""
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


def _solved(information: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """gᵀ(1 + S)⁻¹g and log det(1 + S), for stacks of S and g.

    Both come from one Cholesky factor L: with g as a further row of the matrix, that row of the
    factor is L⁻¹g.
    """
    size = slopes.shape[-1]
    bordered = np.zeros((*slopes.shape[:-1], size + 1, size + 1))
    bordered[..., :size, :size] = information + np.eye(size)
    bordered[..., size, :size], bordered[..., size, size] = slopes, 1e300
    lower = np.linalg.cholesky(bordered)
    diagonal = lower.diagonal(axis1=-2, axis2=-1)[..., :size]
    return np.sum([lower[..., size, :size] ** 2, 2 * np.log(diagonal)], axis=-1)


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
