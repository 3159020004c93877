"""A fitted regression, which predicts and gives densities at new values."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, stored_program
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.continuous import noise_quantiles
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.likelihood import Distribution, Likelihood, NoiseShape
from bcd_jax.mechanisms.mechanism import Known
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.terms import HURDLE, stepped

_BLOCK = 1024  # rows in one call, so that any number of them needs one compilation


class Regression(NamedTuple):
    """A `Mechanism`. It lists its own terms, in a basis that holds just its parents."""

    family: Family
    causes: tuple[basis.Cause, ...]  # of its parents, by rising place in the table
    effect: Distribution
    factors: np.ndarray  # [terms, 3]  rows of the causes' basis
    predictor: np.ndarray  # [terms]
    cuts: np.ndarray  # [terms, 2]
    coefficients: np.ndarray  # [terms]
    root: np.ndarray  # [terms, terms]  the coefficients' covariance is rootᵀ root
    noise_ratios: np.ndarray  # [knots]

    def predict(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        """A number's predictors in standard units, or each class's log-odds."""
        own = [
            functions(parent) if functions else cause.at(values[:, parent])
            for parent, cause in zip(members(self.family.parents), self.causes, strict=True)
        ]
        stacked = basis.stacked(own, len(values))
        # The classes of a nominal effect share their terms, and most terms have one factor.
        is_step = np.isfinite(self.cuts[:, 0])
        keys = np.where(is_step, -is_step.cumsum(), self.factors @ len(stacked) ** np.arange(3))
        _, first, term = np.unique(keys, return_index=True, return_inverse=True)
        factors, steps = self.factors[first], is_step.sum()
        design = stacked[factors[:, 0]]
        for further in factors.T[1:]:
            design[further != basis.ONES] *= stacked[further[further != basis.ONES]]
        each = (stepped(stacked[factors[:steps, i]], self.cuts[first[:steps], i]) for i in (0, 1))
        design[:steps] = np.multiply(*each)
        weights = np.zeros((MOST_CLASSES if self.effect.classes else HURDLE + 1, len(design)))
        np.add.at(weights, (self.predictor, term), self.coefficients)
        return weights.astype(np.float32) @ design

    def log_density(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        child, predictors = values[:, self.family.child], self.predict(values, functions)
        blocks, program = [], None
        for start in range(0, len(values), _BLOCK):
            rows = np.arange(start, start + _BLOCK)
            likelihood = self.effect.likelihood(child.take(rows, mode="clip"))
            some = predictors[: likelihood.predictors].take(rows, axis=1, mode="clip")
            arguments = likelihood, some, np.float32(self.noise_ratios)
            program = program or stored_program(log_density, SMALL_KERNELS, *arguments)
            blocks.append(program(*arguments))
        return np.concatenate(blocks)[: len(values)] + self.effect.log_constant(child)

    @property
    def noise(self) -> np.ndarray:
        return noise_quantiles(self.noise_ratios)

    def drawn(self, random: np.random.Generator) -> Self:
        root = self.root.astype(float)
        if held := self.effect.held:
            root -= root[:, held] @ np.linalg.lstsq(root[:, held], root)[0]
        shift = random.normal(size=len(self.coefficients)) @ root
        return self._replace(coefficients=np.float32(self.coefficients + shift))  # type: ignore[arg-type]


def log_density(likelihood: Likelihood, predictors: Array, noise_ratios: Array) -> Array:
    rows = likelihood.rows(predictors)
    return rows.log_likelihood + NoiseShape(jnp.zeros(()), noise_ratios).log_ratios(rows.residuals)
