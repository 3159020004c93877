"""Edges that are too weak for a sparse graph to have, and that still bias an effect.

A mechanism is widened by a few terms for each column that it lacks. They are small, so one Newton
step from its fit finds them. With g and H the gradient and the information, b its own terms, w the
new ones and Σ the covariance of its coefficients, moving the new coefficients by γ moves the old
by −A γ, where A = Σ H_bw. Along that path

    g̃ = g_w − Aᵀ g_b        H̃ = H_ww − Aᵀ H_bw − H_wb A + Aᵀ H_bb A

and γ has the precision H̃ + prior and the mean (H̃ + prior)⁻¹ g̃. Any subset of the new terms takes
its own rows and columns of these, so one widening serves every graph that has the mechanism.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base.compilation import MATRIX_KERNELS, stored_program
from bcd_jax.effects.program import Combinations, State, Step, padded, power_of_two
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.basis import BOUNDED_LINE, FIRST_CURVE, Shape
from bcd_jax.mechanisms.families import members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.likelihood import Likelihood, weighted
from bcd_jax.mechanisms.nominal import Softmax
from bcd_jax.mechanisms.terms import LOG_SCALE, stepped

MOST_TERMS = 256  # for one mechanism. The time to draw them grows with the cube
# An edge that the search leaves out is within about this many standard errors of zero.
_MISSED = 3.0
_LEAST_PRECISION = 4.0  # that of an ordinary slope, for a term of which the data say nothing
_JITTER = 1e-5  # of a term's own information, which is what float32 may lose of it
_TINY = 1e-30


class WeakTerms(NamedTuple):
    """Each is one function of one column."""

    column: np.ndarray
    moment: np.ndarray  # 0 for the mean and 1 for the variance
    row: np.ndarray  # of the basis
    predictor: np.ndarray


class Widening(NamedTuple):
    gradient: np.ndarray  # [weak]
    information: np.ndarray  # [weak, weak]
    shift: np.ndarray  # [weak, own]  Aᵀ
    rows: float

    def prior(self, of_causes: Sequence[np.ndarray]) -> np.ndarray:
        """Each term's precision, given the groups of them that are edges from the causes.

        Its variance is so many squared standard errors. An edge from a cause has in all the size
        that the search would miss. The other terms may together be as large as the noise, since
        what is shrunk away from a confounder stays in the effect as bias.
        """
        errors = np.full(len(self.gradient), self.rows / max(len(self.gradient), 1))
        for edge in of_causes:
            errors[edge] = _MISSED**2 / len(edge)
        return self.information.diagonal() / errors + _LEAST_PRECISION


def weak_terms(
    edges: Iterable[tuple[int, int]],
    shapes: Sequence[Shape],
    first_rows: Sequence[int],
    of_means: Sequence[int],
) -> WeakTerms:
    """For as many of these (column, moment) as fit. A mean parent moves `of_means`."""
    terms: list[tuple[int, ...]] = []
    for column, moment in edges:
        shape = shapes[column]
        bent = [FIRST_CURVE] if shape.curves and not moment else []
        functions = range(shape.contrasts) if shape.contrasts else [BOUNDED_LINE, *bent]
        predictors = [LOG_SCALE] if moment else of_means
        new = [(column, moment, first_rows[column] + f, p) for f in functions for p in predictors]
        terms += new if len(terms) + len(new) <= MOST_TERMS else []
    return WeakTerms(*np.array(terms, int).reshape(-1, 4).T)


def widen(
    likelihood: Likelihood,
    predictors: np.ndarray,
    weights: np.ndarray,
    design: np.ndarray,
    predictor: np.ndarray,
    covariance: np.ndarray,
) -> Widening:
    """`design` [terms, rows] has the mechanism's own terms first.

    `covariance` is that of their coefficients, had they been fitted on rows with these weights.
    """
    size, own = power_of_two(len(design), 128), len(covariance)
    terms = padded(np.float32(design), size), padded(np.int32(predictor), size)  # type: ignore[arg-type]
    arguments = likelihood, np.float32(predictors), np.float32(weights), *terms
    found = stored_program(gradient_and_information, MATRIX_KERNELS, *arguments)(*arguments)
    gradient = np.asarray(found[0], float)[: len(design)]
    information = np.asarray(found[1], float)[: len(design), : len(design)]

    shift = information[own:, :own] @ covariance
    path = np.hstack([-shift, np.eye(len(shift))])
    left = path @ information @ path.T + _JITTER * np.diag(information.diagonal()[own:])
    sizes, directions = np.linalg.eigh(left)
    left = (directions * sizes.clip(0)) @ directions.T
    return Widening(path @ gradient, left, shift, max(float(weights.sum()), 1))


def gradient_and_information(
    likelihood: Likelihood, predictors: Array, weights: Array, design: Array, predictor: Array
) -> tuple[Array, Array]:
    slopes = weighted(likelihood.rows(predictors).slopes, weights)
    curvature = likelihood.curvature(predictors, weights)
    gradient = jnp.sum(slopes[predictor] * design, axis=1)
    return gradient, likelihood.information(curvature, design, predictor)


def draw_weak(
    random: np.random.Generator,
    widening: Widening,
    prior: np.ndarray,
    offered: np.ndarray,
    doubtful: Sequence[np.ndarray],
) -> np.ndarray:
    """Coefficients [draws, weak], which are zero but for the terms `offered` [draws, weak].

    Each `doubtful` group of terms is an edge that exists at even prior odds. Its Bayes factor is
    the prior's density at zero over the posterior's (the Savage-Dickey ratio).
    """
    kept, precision = offered.copy(), widening.information + np.diag(prior)
    for group in doubtful:
        draws = np.flatnonzero(offered[:, group[0]])
        sides = np.column_stack([widening.gradient, np.eye(len(prior))[:, group]])
        solved = _solve(precision, kept[draws], sides)[:, group]
        mean, covariance = solved[..., :1], solved[..., 1:]
        distance = np.sum(mean * np.linalg.solve(covariance, mean), axis=(1, 2))
        narrowing = np.linalg.slogdet(covariance)[1] + np.log(prior[group]).sum()
        exists = random.random(len(draws)) < special.expit((distance + narrowing) / 2)
        kept[np.ix_(draws, group)] = exists[:, None]
    # Noise whose covariance is the precision gives a solution whose covariance is its inverse.
    noise = random.normal(size=kept.shape) @ np.linalg.cholesky(precision).T
    return _solve(precision, kept, (widening.gradient + noise)[..., None])[..., 0]


def _solve(precision: np.ndarray, kept: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For each draw, with only its `kept` rows and columns. The rest of the solution is zero."""
    matrices = np.where(kept[:, :, None] & kept[:, None], precision, np.eye(len(precision)))
    return np.linalg.solve(matrices, sides * kept[..., None])


class ImputedRows(NamedTuple):
    """One completed table. Rows of no weight pad it, so that similar tables share programs."""

    values: np.ndarray  # [rows, N]
    basis: np.ndarray  # [functions, rows]
    observed: State  # the same for the program
    weights: np.ndarray  # [N, rows]  the effective ones, in each column's mechanism
    share: float  # of the rows that the mechanisms were fitted on


class WideRegression:
    def __init__(
        self, mechanism: Regression, weak: WeakTerms, sample: ImputedRows, first_rows: Sequence[int]
    ) -> None:
        child, parents = mechanism.family.child, members(mechanism.family.parents)
        blocks = zip(parents, mechanism.causes, strict=True)
        own_rows = [first_rows[parent] + np.arange(one.shape.rows) for parent, one in blocks]
        own = np.concatenate([basis.CONSTANT_ROWS, *own_rows])[mechanism.factors]
        self._mechanism, self._root = mechanism, mechanism.root.astype(float)
        self._factors = np.vstack([own, _as_factors(weak)])
        self._predictor = np.append(mechanism.predictor, weak.predictor)
        self._cuts = np.append(mechanism.cuts, np.full(len(weak.row), np.inf, np.float32))
        self._noise = mechanism.noise

        first, second, third = (sample.basis[factor] for factor in self._factors.T)
        design = stepped(first * second * third, self._cuts[:, None])
        likelihood = mechanism.effect.likelihood(sample.values[:, child])
        adds = mechanism.predictor == np.arange(likelihood.predictors)[:, None]
        predictors = (adds * mechanism.coefficients) @ design[: len(own)]
        covariance = self._root.T @ self._root / sample.share
        self.widening: Widening = widen(
            likelihood, predictors, sample.weights[child], design, self._predictor, covariance
        )
        if held := mechanism.effect.held:
            self._root = _holding(self._root, held)

    def step(self, random: np.random.Generator, weak: np.ndarray) -> Step:
        """With these coefficients of the weak terms."""
        own = self._mechanism.coefficients + random.normal(size=len(self._root)) @ self._root
        coefficients = np.append(own - weak @ self.widening.shift, weak)
        terms = _terms(self._factors, self._predictor, self._cuts, coefficients)
        nothing = np.zeros(0, int)
        combinations = Combinations(nothing, nothing, nothing, np.zeros((0, 0)))
        return Step(self._mechanism.family.child, *terms, self._noise, combinations)


class WideFrequencies:
    """The weak terms add to the log shares. Each is centred within the parents' combinations."""

    def __init__(
        self, mechanism: Frequencies, weak: WeakTerms, sample: ImputedRows, levels: Sequence[int]
    ) -> None:
        self._mechanism, self._weak = mechanism, weak
        child, parents = mechanism.family.child, members(mechanism.family.parents)
        self._parents = np.array(parents, int)
        self._strides = np.cumprod([1, *(levels[one] for one in parents)], dtype=np.uint32)[:-1]
        keys = self._key(mechanism.combinations)
        self._keys, self._concentrations = np.sort(keys), mechanism.concentrations[keys.argsort()]

        cell = self._keys.searchsorted(self._key(sample.values[:, parents]))
        weights, functions = sample.weights[child], sample.basis[weak.row]
        totals = np.zeros((len(keys), len(functions)))
        np.add.at(totals, cell, (functions * weights).T)
        self._centres = totals / np.bincount(cell, weights, len(keys)).clip(_TINY)[:, None]
        shares = self._concentrations / self._concentrations.sum(axis=1, keepdims=True)
        exists = np.arange(max(levels)) < levels[child]
        likelihood = Softmax(np.int32(sample.values[:, child]), exists)  # type: ignore[arg-type]
        predictors = padded(np.log(shares)[cell].T, len(exists))
        design = functions - self._centres[cell].T
        self.widening: Widening = widen(
            likelihood, predictors, weights, design, weak.predictor, np.zeros((0, 0))
        )

    def step(self, random: np.random.Generator, weak: np.ndarray) -> Step:
        levels = self._concentrations.shape[1]
        unseen = np.ones((1, levels))  # any shares are as likely as any others
        logs = np.log(random.gamma(np.vstack([unseen, self._concentrations])) + _TINY)
        logs[1:] -= (self._centres * weak) @ np.eye(levels)[self._weak.predictor]
        terms = _terms(
            _as_factors(self._weak), self._weak.predictor, np.full(len(weak), np.inf), weak
        )
        combinations = Combinations(self._parents, self._strides, self._keys, logs)
        return Step(self._mechanism.family.child, *terms, self._mechanism.noise, combinations)

    def _key(self, codes: np.ndarray) -> np.ndarray:
        return (codes.astype(np.uint32) * self._strides).sum(axis=1, dtype=np.uint32)


def _holding(root: np.ndarray, held: list[int]) -> np.ndarray:
    """The root of the coefficients' covariance, given that some keep their best values."""
    return root - root[:, held] @ np.linalg.lstsq(root[:, held], root)[0]


def _as_factors(weak: WeakTerms) -> np.ndarray:
    return np.column_stack([weak.row, np.full((len(weak.row), 2), basis.ONES)])


def _terms(
    factors: np.ndarray, predictor: np.ndarray, cuts: np.ndarray, coefficients: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    real = coefficients != 0
    return int(real.sum()), factors[real], predictor[real], cuts[real], coefficients[real]
