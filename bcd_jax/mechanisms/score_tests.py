"""What a regression's evidence would gain with one parent more or less, judged from its own fit.

Around its peak the log-likelihood is nearly quadratic, and then no new fit is needed:

- New terms with the slopes g, the prior precision Λ and the information S that the present terms
  leave them gain  gᵀ(S + Λ)⁻¹g / 2 − log det(1 + S Λ⁻¹) / 2.  That is a score test.
- Without terms whose coefficients are β with the covariance Σ, the gain is Savage and Dickey's
  ratio of posterior to prior at zero:  −βᵀΣ⁻¹β / 2 − log det(Σ Λ) / 2.

The information has to be that under the fit's own weights. One Gram matrix for all families, only
rescaled, was 20 nats off wherever the noise varies much from row to row.

Families are tested many at a time, since their small matrices then share each call of NumPy.
An estimate is often some nats off, since a real fit learns its amplitudes and its noise again. It
only decides which families are fitted, and never enters the posterior.
"""

import collections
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
from bcd_jax.mechanisms.likelihood import evenly_spread
from bcd_jax.mechanisms.terms import (
    GROUPS,
    INTERACTIONS,
    LOG_SCALE,
    Terms,
    main_terms,
    of_the_variance,
    product_variance,
)

_JITTER = 1e-5  # of the diagonal, for the rounding of float32 products
# A sample of the rows gives the information, and all of them the slopes. It has one row in 64,
# within these bounds: the least is about nine rows for each term of a large family.
SAMPLE_ROWS = 1024, 4096
_BLOCKS_AT_ONCE = 64  # which bounds the memory on a long table
_USUAL_WIDTH = 8  # main terms of a number. Columns with fewer are padded, and tested alongside
_USUALLY_DETERMINED = 1.5  # of those, by the data, if the column hardly acts
_MOST_WITH_CURVED_PRODUCTS = 4  # mean parents. With two more, a family has no room for those
_UNCOUPLED = 0.3  # the share of the information on the scale that a free mean would leave
_MOST_EXPLAINED = 0.99  # of the residuals' variance, by an estimate


class Fitted(NamedTuple):
    family: Family
    terms: Terms  # without padding
    fit: Fit


class _Candidates(NamedTuple):
    """Columns with equally many main terms in one role. Each field has them as its first axis."""

    columns: np.ndarray
    rows: np.ndarray  # [columns, terms]  of the basis
    groups: np.ndarray
    variances: np.ndarray
    values: np.ndarray  # [columns × terms, sampled rows]
    # [columns × pairs of terms, sampled rows]  their products, unless the terms are many
    pairs: np.ndarray | None

    def grams(self, weights: np.ndarray) -> np.ndarray:
        """The lower triangles of [fits, columns, terms, terms], for weights [fits, rows]."""
        columns, width = self.rows.shape
        if self.pairs is None:
            values = self.values.reshape(columns, width, -1)
            return np.array([(values * own) @ values.mT for own in weights], float)
        found = np.zeros((len(weights), columns, width, width))
        sums = weights @ self.pairs.T
        found[..., *np.tril_indices(width)] = sums.reshape(len(weights), columns, -1)
        return found


class _Amplitudes(NamedTuple):
    """Two guesses [2, fits, groups] at where they would go: for large new terms, and for null."""

    values: np.ndarray
    costs: np.ndarray  # nats that the present terms and the amplitude's prior would lose

    @classmethod
    def after(cls, each: Sequence[Fitted]) -> Self:
        """With c determined coefficients, r times the amplitude costs c (1/r + log r − 1) / 2."""
        now, counts = np.ones((2, len(each), len(GROUPS)))
        for index, (_, terms, fit) in enumerate(each):
            precision = fit.precision[: terms.real]
            now[index, terms.group] = 1 / (precision * terms.variance)
            determined = 1 - np.einsum("ij,ij->j", fit.root, fit.root) * precision
            counts[index] = np.bincount(terms.group, determined, len(GROUPS))
        counts = counts.clip(0)
        diluted = np.maximum(now * counts / (counts + _USUAL_WIDTH), AMPLITUDE_PRIOR)
        values = np.stack([np.maximum(now, 1), diluted])
        ratios = values / now
        costs = counts * (1 / ratios + np.log(ratios) - 1)
        costs += AMPLITUDE_PRIOR * (values + 1 / values - now - 1 / now)
        costs += np.log1p(2 * _USUALLY_DETERMINED / (1 + 2 * counts))  # its peak gets narrower
        values[..., 0], costs[..., 0] = 1, 0  # the first group has none to learn
        return cls(values, costs / 2)


class ScoreTests:
    def __init__(self, causes: Sequence[Cause], blocks: np.ndarray) -> None:
        """`blocks` [blocks, functions, rows] are the basis of these causes."""
        self._causes, self._blocks, self._starts = causes, blocks, np.array(first_rows(causes))
        self._has_curves = np.array([cause.shape.curves > 0 for cause in causes])
        # The column of each row of the basis, or -1.
        sizes = [len(CONSTANT_ROWS), *(cause.shape.rows for cause in causes)]
        self._owners = np.arange(-1, len(causes)).repeat(sizes)

        rows = np.flatnonzero(blocks[:, ONES])
        count = np.clip(len(rows) // 64, *SAMPLE_ROWS)
        self._rows = np.sort(rows[np.argsort(evenly_spread(len(rows)))[:count]])
        block, within = np.divmod(self._rows, blocks.shape[-1])
        self._sample = np.ascontiguousarray(blocks[block, :, within].T)  # [functions, rows]

        # A column enters products by its line and its first curve.
        curves = np.where(self._has_curves, self._starts + FIRST_CURVE, ZEROS)
        self._factors = np.concatenate([self._starts + LINE, curves])
        self._grouped: dict[tuple[int, int], list[_Candidates]] = {}

    def changes(self, each: Sequence[Fitted], classes: int, of_means: Sequence[int]) -> np.ndarray:
        """[fits, 2, N], as `Evidence.score_tests` gives them.

        All children have these `classes`, and these predictors that a mean parent moves.
        """
        changes = np.full((len(each), 2, len(self._starts)), -np.inf)
        amplitudes = _Amplitudes.after(each)
        changes[:, 0] = self._gains(each, amplitudes, classes, 0, of_means)
        if not classes:
            changes[:, 1] = self._gains(each, amplitudes, classes, 1, [LOG_SCALE])
        for own, one in zip(changes, each, strict=True):
            if not classes and (stretching := _with_the_mean_following(one.fit)):
                other = [one._replace(fit=stretching)]
                gains = self._gains(other, _Amplitudes.after(other), 0, 1, [LOG_SCALE])
                own[1] = np.maximum(own[1], gains)
            own[:, one.family.child] = -np.inf
            for role, parent, change in self._losses(one, classes):
                own[role, parent] = change
        return changes

    def _candidates(self, role: int, classes: int) -> list[_Candidates]:
        if (role, classes) not in self._grouped:
            self._grouped[role, classes] = self._group_candidates(role, classes)
        return self._grouped[role, classes]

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
            values, pairs = self._sample[rows.ravel()], None
            if width <= _USUAL_WIDTH:
                first, second = (rows[:, one].ravel() for one in np.tril_indices(width))
                pairs = self._sample[first] * self._sample[second]
            found.append(_Candidates(np.array(columns), rows, groups, variances, values, pairs))
        return found

    def _gains(
        self,
        each: Sequence[Fitted],
        amplitudes: _Amplitudes,
        classes: int,
        role: int,
        predictors: Sequence[int],
    ) -> np.ndarray:
        """[fits, N], of each column as a new parent in this role."""
        partners, degrees = self._partners([one.family for one in each])
        # Each is gᵀ(S + Λ)⁻¹g and log det(1 + S Λ⁻¹), for both guesses at the amplitudes.
        mains, products = np.zeros((2, 2, 2, len(each), len(self._starts)))
        for predictor in predictors:
            slopes = np.array([one.fit.slopes[predictor] for one in each])
            information = np.array([one.fit.information[predictor] for one in each])
            weights = information[:, self._rows]
            weights *= (information.sum(axis=1) / (weights.sum(axis=1) + 1e-9))[:, None]
            present = self._whitened_terms(each, predictor, weights)
            of_functions = self._slopes(slice(None), slopes, np.full((len(each), 1), ONES))[..., 0]
            unshared = np.ones(mains.shape[2:])
            for some in self._candidates(role, classes):
                left, unshared[:, some.columns] = _information_left(some, present, weights)
                prior = some.variances * amplitudes.values[..., some.groups]
                mains[..., some.columns] += _together(left, of_functions[:, some.rows], prior)
            if role == 0:
                squares = self._sample[partners] ** 2 * weights[:, None]
                diagonal = (
                    self._sample[self._factors] ** 2 @ squares.mT * np.tile(unshared, 2)[..., None]
                )
                variances = [[product_variance((a, b), classes) for b in (0, 1)] for a in (0, 1)]
                prior = np.repeat(variances, len(self._starts), axis=0)[:, degrees].swapaxes(0, 1)
                prior = prior * amplitudes.values[..., INTERACTIONS, None, None]
                products += _one_by_one(
                    diagonal, self._slopes(self._factors, slopes, partners), prior
                )

        def gain(test: np.ndarray, costs: np.ndarray) -> np.ndarray:
            # The log-odds of K classes have K − 1 degrees of freedom.
            squares, occam = test * (classes - 1) / len(predictors) if classes else test
            if role == 0 and not classes:  # The noise's scale would shrink with what is explained.
                rows = np.array([[_rows_worth(one.fit)] for one in each])
                squares = -rows * np.log1p(-(squares / rows).clip(max=_MOST_EXPLAINED))
            return np.max((squares - occam) / 2 - costs, axis=0)

        costs = np.zeros(mains.shape[1:])
        for some in self._candidates(role, classes):
            costs[..., some.columns] = amplitudes.costs[..., some.groups].max(axis=-1)
        has_products = (partners[:, :1] != ZEROS) & (role == 0)
        of_products = gain(products, amplitudes.costs[..., INTERACTIONS, None])
        return gain(mains, costs) + has_products * of_products

    def _partners(self, families: Sequence[Family]) -> np.ndarray:
        """[2, fits, partners]: the rows that multiply a new one's, and 1 for a curve."""
        each = []
        for parents in (members(family.mean) for family in families):
            own = [(self._starts[parent] + LINE, 0) for parent in parents]
            if len(parents) <= _MOST_WITH_CURVED_PRODUCTS:
                own += [(self._starts[p] + FIRST_CURVE, 1) for p in parents if self._has_curves[p]]
            each.append(own)
        most = max(1, *map(len, each))
        return np.array([own + [(ZEROS, 0)] * (most - len(own)) for own in each]).transpose(2, 0, 1)

    def _slopes(
        self, functions: np.ndarray | slice, by_row: np.ndarray, multipliers: np.ndarray
    ) -> np.ndarray:
        """[fits, functions, multipliers]: of the log-likelihood, by each such product."""
        by_block = by_row.reshape(len(by_row), len(self._blocks), 1, -1).swapaxes(0, 1)
        total = 0
        for start in range(0, len(self._blocks), _BLOCKS_AT_ONCE):
            blocks, slopes = (x[start : start + _BLOCKS_AT_ONCE] for x in (self._blocks, by_block))
            weighted = (blocks[:, multipliers] * slopes).reshape(len(blocks), multipliers.size, -1)
            total += np.sum(weighted @ blocks[:, functions].mT, axis=0, dtype=float)
        return np.reshape(total, (*multipliers.shape, -1)).mT

    def _whitened_terms(
        self, each: Sequence[Fitted], predictor: int, weights: np.ndarray
    ) -> list[np.ndarray]:
        """L⁻¹ X W [terms, rows] of each, where L Lᵀ = X W Xᵀ + Λ for its present main terms X."""
        found = []
        for (_, terms, fit), own_weights in zip(each, weights, strict=True):
            own = np.flatnonzero((terms.predictor == predictor) & terms.are_main)
            values = self._sample[terms.factors[own, 0]]
            weighted = values * own_weights
            gram = np.asarray(weighted @ values.T, float)
            gram.flat[:: len(own) + 1] += fit.precision[own] + _JITTER * gram.diagonal()
            found.append(np.float32(_inverse_root(gram)) @ weighted)
        return found

    def _losses(self, one: Fitted, classes: int) -> Iterator[tuple[int, int, float]]:
        """Each role, parent, and the change without it."""
        family, terms, fit = one
        owners = self._owners[terms.factors]
        within = terms.factors[:, 0] - self._starts[owners[:, 0]]
        roles = of_the_variance(terms, within) if not classes else np.zeros(len(owners), bool)
        root, rows = np.asarray(fit.root.T, float), 0 if classes else _rows_worth(fit)
        for role, parents in enumerate(family.roles):
            for parent in members(parents):
                gone = np.flatnonzero((roles == role) & (owners == parent).any(axis=1))
                if not len(gone):  # as for a variance parent that the knowledge gives a yes or no
                    continue
                whitening = _inverse_root(root[gone] @ root[gone].T)
                z = whitening @ fit.coefficients[gone]
                # The scale of the noise would grow, and take up most of a large loss.
                misfit = z @ z if classes else rows * np.log1p(z @ z / rows)
                occam = np.log(fit.precision[gone] / whitening.diagonal() ** 2).sum()
                yield role, parent, -(misfit + occam) / 2


def _information_left(
    some: _Candidates, present: Sequence[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lower triangles of S [fits, columns, terms, terms], and the first terms' shares in it."""
    columns, width = some.rows.shape
    whole = some.grams(weights)
    left = whole * (1 + _JITTER * np.eye(width))
    ends = np.cumsum([len(own) for own in present])
    across = np.float64(some.values @ np.vstack(present).T).reshape(columns, width, -1)
    for own, shared in zip(left, np.split(across, ends[:-1], axis=-1), strict=True):
        own -= shared @ shared.mT
    return left, (left[..., 0, 0] / (whole[..., 0, 0] + 1e-9)).clip(0)


def _together(information: np.ndarray, slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """gᵀ(S + Λ)⁻¹g and log det(1 + S Λ⁻¹), for stacks of S, g and the diagonal of Λ⁻¹.

    Both come from Gaussian elimination, which here runs on all of the small matrices at once.
    """
    prior = 1 / np.moveaxis(variances, -1, 0).clip(1e-12)
    matrices = np.moveaxis(information, (-2, -1), (0, 1))[:, :, None].repeat(len(variances), 2)
    slopes = np.moveaxis(slopes, -1, 0)[:, None].repeat(len(variances), 1)
    found = np.zeros((2, *prior.shape[1:]))
    for term in range(len(prior)):
        pivot, below = matrices[term, term].clip(0) + prior[term], matrices[term + 1 :, term]
        found += slopes[term] ** 2 / pivot, np.log(pivot / prior[term])
        matrices[term + 1 :, term + 1 :] -= below[:, None] * (below / pivot)
        slopes[term + 1 :] -= below * (slopes[term] / pivot)
    return found


def _one_by_one(information: np.ndarray, slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The same for products [fits, 2 N, partners], which are taken to be unrelated."""
    sharpening = 1 + variances * information
    found = np.sum([variances * slopes**2 / sharpening, np.log(sharpening)], axis=-1)
    return np.add(*np.split(found, 2, axis=-1))


def _rows_worth(fit: Fit) -> float:
    """The rows of normal noise that would say as much about the log-scale."""
    return max(float(fit.information[LOG_SCALE].sum()) / 2, 1)


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹, where L Lᵀ is the matrix. It is NaN if rounding has left that indefinite."""
    lower, failed = lapack.dpotrf(matrix, lower=True)
    return matrix * np.nan if failed else lapack.dtrtri(lower, lower=True)[0]


def _with_the_mean_following(fit: Fit) -> Fit | None:
    """With the log-scale's slopes and information for a mean that moves along, if that matters.

    Noise with a sharp end pins the mean to the scale. A parent that stretches it then gains nothing
    in either role alone.
    """
    roots = np.sqrt(fit.information)
    of_mean, of_scale = np.divide(fit.slopes, roots, out=0 * roots, where=roots > 0)[:2]
    left = of_scale - of_mean * (of_mean @ of_scale) / (of_mean @ of_mean)
    if not left @ left < _UNCOUPLED * (of_scale @ of_scale):
        return None
    slopes, information = np.array([fit.slopes, fit.information])
    slopes[LOG_SCALE] = left * roots[LOG_SCALE]
    information[LOG_SCALE] *= left @ left / np.count_nonzero(roots[LOG_SCALE])
    return fit._replace(slopes=slopes, information=information)
