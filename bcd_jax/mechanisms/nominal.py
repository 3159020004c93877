"""Unordered levels as an effect: multinomial logistic regression."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax.mechanisms.likelihood import NoiseShape, Peak, Rows, matmul, normal_shape
from bcd_jax.mechanisms.marginal import Marginal

# Each class multiplies a family's terms, and the time grows with their square. The rarest levels
# of a column with more share the last class.
MOST_CLASSES = 12


class Softmax(NamedTuple):
    """P(class k) ∝ exp(predictor k)."""

    classes: Array  # [rows]
    exists: Array  # [MOST_CLASSES] bool. All columns are padded, and so share a compilation

    @property
    def predictors(self) -> int:
        return self.exists.shape[-1]

    @property
    def has_scale(self) -> bool:
        return False

    def rows(self, predictors: Array) -> Rows:
        log_shares = self._log_shares(predictors)
        observed = self.classes == jnp.arange(self.predictors)[:, None]
        residuals = observed - jnp.exp(log_shares)
        return Rows(jnp.where(observed, log_shares, 0).sum(axis=0), residuals, residuals)

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """A row's information is p (1 − p) within a class and −p p' between two: their roots."""
        log_shares = self._log_shares(predictors)
        shares = jnp.exp(log_shares)
        return jnp.sqrt(weights * shares * -jnp.expm1(log_shares)), jnp.sqrt(weights) * shares

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        within, between = (design * roots[predictor] for roots in curvature)
        same = predictor[:, None] == predictor
        return jnp.where(same, matmul(within, within.T), -matmul(between, between.T))

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return curvature[0] ** 2

    def first_spreads(self, predictors: Array) -> Array:
        return jnp.ones(predictors.shape[1])

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        return normal_shape()

    def _log_shares(self, predictors: Array) -> Array:
        return jax.nn.log_softmax(jnp.where(self.exists[:, None], predictors, -jnp.inf), axis=0)


class Nominal(NamedTuple):
    levels: np.ndarray  # the values that occur, rising
    class_of: np.ndarray  # [levels]
    share_of_class: np.ndarray  # [levels]  1, but for levels that share a class

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        commonest_first = np.argsort(np.argsort(-marginal.counts, kind="stable"))
        class_of = commonest_first.clip(max=MOST_CLASSES - 1)
        class_counts = np.bincount(class_of, marginal.counts)
        return cls(marginal.values, class_of, marginal.counts / class_counts[class_of])

    @property
    def classes(self) -> int:
        return int(self.class_of.max()) + 1

    def likelihood(self, values: np.ndarray) -> Softmax:
        classes = self.class_of[self.levels.searchsorted(values)].astype(np.int32)
        return Softmax(classes, np.arange(MOST_CLASSES) < self.classes)  # type: ignore[arg-type]

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        return np.log(self.share_of_class)[self.levels.searchsorted(values)]

    def sample(
        self, random: np.random.Generator, predictors: np.ndarray, ratios: np.ndarray
    ) -> np.ndarray:
        log_odds = self.log_odds(predictors)
        return self.levels[np.argmax(log_odds + random.gumbel(size=log_odds.shape), axis=0)]

    def log_odds(self, predictors: np.ndarray) -> np.ndarray:
        """[levels, rows]."""
        return predictors[self.class_of] + np.log(self.share_of_class)[:, None]
