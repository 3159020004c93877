"""Unordered levels as an effect: multinomial logistic regression."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax.mechanisms.grid import Grid
from bcd_jax.mechanisms.likelihood import (
    Distribution,
    NoiseShape,
    Peak,
    Responses,
    Rows,
    matmul,
    normal_shape,
)
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.terms import free_log_odds
from bcd_jax.tables.table import Column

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


@dataclasses.dataclass(frozen=True, eq=False)
class Nominal(Distribution):
    levels: np.ndarray  # the values that occur, rising
    class_of: np.ndarray  # [levels]
    share_of_class: np.ndarray  # [levels]  1, but for levels that share a class

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        commonest_first = np.argsort(np.argsort(-marginal.counts, kind="stable"))
        class_of = commonest_first.clip(max=MOST_CLASSES - 1)
        class_counts = np.bincount(class_of, marginal.counts)
        return cls(marginal.values, class_of, marginal.counts / class_counts[class_of])

    @classmethod
    def unpooled(cls, levels: int) -> Self:
        """With a class for each level, as in a table of probabilities."""
        return cls(np.arange(levels, dtype=float), np.arange(levels), np.ones(levels))

    @property
    def name(self) -> str:
        return "shares"

    @property
    def mean_predictors(self) -> tuple[int, ...]:
        return tuple(free_log_odds(self.classes))

    @property
    def classes(self) -> int:
        return int(self.class_of.max()) + 1

    def likelihood(self, values: np.ndarray) -> Softmax:
        classes = self.class_of[self.levels.searchsorted(values)].astype(np.int32)
        return Softmax(classes, np.arange(MOST_CLASSES) < self.classes)  # type: ignore[arg-type]

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        return np.log(self.share_of_class)[self.levels.searchsorted(values)]

    @property
    def grid(self) -> Grid:
        return Grid(class_of=self.class_of, log_share=np.log(self.share_of_class))

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        below = _shares(grid, predictors).cumsum(axis=0)
        # Rounding may leave the total just short of the uniform number.
        return (below < uniform * below[-1]).sum(axis=0).astype(predictors.dtype)

    def values(self, places: np.ndarray) -> np.ndarray:
        return self.levels[places.astype(int)]

    @property
    def knots(self) -> np.ndarray:
        return np.arange(len(self.levels), dtype=float)

    def responses(
        self, column: Column, predictors: np.ndarray, weights: np.ndarray, moment: str
    ) -> Responses:
        shares = _shares(self.grid, predictors)
        overall = shares @ weights
        if not column.has_order:
            spread = np.sqrt(overall @ (1 - overall))
            return Responses(shares / max(spread, 1e-9), self.levels.astype(int).tolist())
        places = column.places_of(self.levels)
        spread = np.sqrt(overall @ (places - overall @ places) ** 2)
        upper = int(self.levels[places.argmax()]) if column.has_only_shares else None
        return Responses((places @ shares)[None] / max(spread, 1e-9), [upper])


def _shares(grid: Grid, predictors: np.ndarray) -> np.ndarray:
    """[levels, rows]."""
    log_odds = predictors[grid.class_of] + grid.log_share[:, None]
    odds = np.exp(log_odds - log_odds.max(axis=0))
    return odds / odds.sum(axis=0)
