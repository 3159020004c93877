"""A fitted regression, which predicts and samples at new values."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.likelihood import NOISE_KNOTS, Distribution, Likelihood
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.terms import TAIL

_BLOCK = 1024  # rows in one call, so that any number of them needs one compilation


class Regression(NamedTuple):
    """A `Mechanism`. It lists its own terms, so a stored one outlives a change to terms.py."""

    family: Family
    causes: tuple[basis.Cause, ...]  # of its parents, by rising place in the table
    effect: Distribution
    factors: np.ndarray  # [terms, 3]  rows of the causes' basis
    predictor: np.ndarray  # [terms]
    coefficients: np.ndarray  # [terms]
    packed_root: np.ndarray  # the lower triangle of `root`, row by row
    noise_ratios: np.ndarray  # [knots]

    @property
    def root(self) -> np.ndarray:
        """The coefficients' covariance is rootᵀ root."""
        root = np.zeros((len(self.coefficients),) * 2)
        root[np.tril_indices(len(root))] = self.packed_root
        return root

    def predict(self, values: np.ndarray) -> np.ndarray:
        """The mean, log-scale, skew and tail in standard units, or each class's log-odds."""
        parents = values[:, members(self.family.parents)].T
        functions = [cause.at(column) for cause, column in zip(self.causes, parents, strict=True)]
        design = basis.stacked(functions, len(values))[self.factors.T].prod(axis=0)
        count = MOST_CLASSES if self.effect.classes else TAIL + 1
        return ((self.predictor == np.arange(count)[:, None]) * self.coefficients) @ design

    def log_density(self, values: np.ndarray) -> np.ndarray:
        child, predictors = values[:, self.family.child], self.predict(values)
        blocks = []
        for start in range(0, len(values), _BLOCK):
            rows = np.arange(start, start + _BLOCK).clip(max=len(values) - 1)
            likelihood = self.effect.likelihood(child[rows])
            arguments = likelihood, np.float32(predictors[:, rows]), np.float32(self.noise_ratios)
            blocks.append(cached_program(log_density, SMALL_KERNELS, *arguments)(*arguments))
        return np.concatenate(blocks)[: len(values)] + self.effect.log_constant(child)

    def sample(self, random: np.random.Generator, values: np.ndarray) -> np.ndarray:
        return self.effect.sample(random, self.predict(values).astype(float), self.noise_ratios)

    def drawn(self, random: np.random.Generator) -> Self:
        shift = random.normal(size=len(self.coefficients)) @ self.root
        return self._replace(coefficients=np.float32(self.coefficients + shift))  # type: ignore[arg-type]


def log_density(likelihood: Likelihood, predictors: Array, noise_ratios: Array) -> Array:
    rows = likelihood.rows(predictors)
    ratios = jax.numpy.interp(rows.residuals[0], NOISE_KNOTS, noise_ratios)
    return rows.log_likelihood + jax.numpy.log(ratios)
