"""A stored mechanism with its weak edges, drawn as steps of the program."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.effects.grids import padded
from bcd_jax.effects.program import Cells, Rows, Step
from bcd_jax.effects.weak_edges import WeakTerms, Widening, widen
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.families import members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.nominal import Softmax

_TINY = 1e-30


class Sample(NamedTuple):
    """One completed table. Rows of no weight pad it, so that similar tables share programs."""

    values: np.ndarray  # [rows, N]
    basis: np.ndarray  # [functions, rows]
    observed: Rows  # the same for the program
    worth: np.ndarray  # [N, rows]  to each column's mechanism
    share: float  # of the rows that the mechanisms were fitted on


class WideRegression:
    def __init__(
        self, mechanism: Regression, weak: WeakTerms, sample: Sample, first_rows: Sequence[int]
    ) -> None:
        child, parents = mechanism.family.child, members(mechanism.family.parents)
        blocks = zip(parents, mechanism.causes, strict=True)
        own_rows = [first_rows[parent] + np.arange(one.shape.rows) for parent, one in blocks]
        own = np.concatenate([basis.CONSTANT_ROWS, *own_rows])[mechanism.factors]
        self._mechanism, self._root = mechanism, mechanism.root
        self._factors = np.vstack([own, _as_factors(weak)])
        self._predictor = np.append(mechanism.predictor, weak.predictor)
        self._noise = mechanism.noise

        first, second, third = (sample.basis[factor] for factor in self._factors.T)
        design = first * second * third
        likelihood = mechanism.effect.likelihood(sample.values[:, child])
        adds = mechanism.predictor == np.arange(likelihood.predictors)[:, None]
        predictors = (adds * mechanism.coefficients) @ design[: len(own)]
        covariance = self._root.T @ self._root / sample.share
        self.widening: Widening = widen(
            likelihood, predictors, sample.worth[child], design, self._predictor, covariance
        )
        if held := mechanism.effect.held:
            self._root = _holding(self._root, held)

    def step(self, random: np.random.Generator, weak: np.ndarray) -> Step:
        """With these coefficients of the weak terms."""
        own = self._mechanism.coefficients + random.normal(size=len(self._root)) @ self._root
        coefficients = np.append(own - weak @ self.widening.shift, weak)
        terms = _terms(self._factors, self._predictor, coefficients)
        nothing = np.zeros(0, int)
        cells = Cells(nothing, nothing, nothing, np.zeros((0, 0)))
        return Step(self._mechanism.family.child, *terms, self._noise, cells)


class WideFrequencies:
    """The weak terms add to the log shares. Each is centred within the parents' combinations."""

    def __init__(
        self, mechanism: Frequencies, weak: WeakTerms, sample: Sample, levels: Sequence[int]
    ) -> None:
        self._mechanism, self._weak = mechanism, weak
        child, parents = mechanism.family.child, members(mechanism.family.parents)
        self._parents = np.array(parents, int)
        self._strides = np.cumprod([1, *(levels[one] for one in parents)], dtype=np.uint32)[:-1]
        keys = self._key(mechanism.combinations)
        self._keys, self._concentrations = np.sort(keys), mechanism.concentrations[keys.argsort()]

        cell = self._keys.searchsorted(self._key(sample.values[:, parents]))
        worth, functions = sample.worth[child], sample.basis[weak.row]
        totals = np.zeros((len(keys), len(functions)))
        np.add.at(totals, cell, (functions * worth).T)
        self._centres = totals / np.bincount(cell, worth, len(keys)).clip(_TINY)[:, None]
        shares = self._concentrations / self._concentrations.sum(axis=1, keepdims=True)
        exists = np.arange(max(levels)) < levels[child]
        likelihood = Softmax(np.int32(sample.values[:, child]), exists)  # type: ignore[arg-type]
        predictors = padded(np.log(shares)[cell].T, len(exists))
        design = functions - self._centres[cell].T
        self.widening: Widening = widen(
            likelihood, predictors, worth, design, weak.predictor, np.zeros((0, 0))
        )

    def step(self, random: np.random.Generator, weak: np.ndarray) -> Step:
        levels = self._concentrations.shape[1]
        unseen = np.ones((1, levels))  # any shares are as likely as any others
        logs = np.log(random.gamma(np.vstack([unseen, self._concentrations])) + _TINY)
        logs[1:] -= (self._centres * weak) @ np.eye(levels)[self._weak.predictor]
        terms = _terms(_as_factors(self._weak), self._weak.predictor, weak)
        cells = Cells(self._parents, self._strides, self._keys, logs)
        return Step(self._mechanism.family.child, *terms, self._mechanism.noise, cells)

    def _key(self, codes: np.ndarray) -> np.ndarray:
        return (codes.astype(np.uint32) * self._strides).sum(axis=1, dtype=np.uint32)


def _holding(root: np.ndarray, held: list[int]) -> np.ndarray:
    """The root of the coefficients' covariance, given that some keep their best values."""
    return root - root[:, held] @ np.linalg.lstsq(root[:, held], root)[0]


def _as_factors(weak: WeakTerms) -> np.ndarray:
    return np.column_stack([weak.row, np.full((len(weak.row), 2), basis.ONES)])


def _terms(
    factors: np.ndarray, predictor: np.ndarray, coefficients: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    real = coefficients != 0
    return int(real.sum()), factors[real], predictor[real], coefficients[real]
