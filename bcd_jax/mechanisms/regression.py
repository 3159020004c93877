"""The evidence of families as regressions on their parents, fitted in batches on every core."""

import copy
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import FITTING_KERNELS, cached_program, on_cpu
from bcd_jax._base.errors import NumericalError
from bcd_jax._base.wording import quoted
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.laplace import Fit, fit_family, size_class
from bcd_jax.mechanisms.likelihood import NOISE_KNOTS
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.screening import Screen
from bcd_jax.mechanisms.terms import (
    MOST_PARENTS,
    MOST_TERMS,
    USUAL_TERMS,
    Parent,
    Terms,
    family_terms,
)
from bcd_jax.tables.table import NOMINAL, Table

T = TypeVar("T")

_BATCH = 16
# Mechanisms, of about 10 kB each. Any others are fitted again if they are needed.
_MOST_KEPT = 10_000
_BASIS_BLOCK = 16 * (basis.FIRST_CURVE + basis.MOST_CURVES)  # so similar tables share a compilation


class RegressionEvidence:
    """`Evidence` for columns of any kinds. One with gaps has to be `completed` before it is used.

    A number is m(mean parents) + v(variance parents) × noise, an ordinal column is cut from such
    a number, and a nominal one has log-odds m(mean parents) for each level.
    """

    most_parents = MOST_PARENTS

    def __init__(self, table: Table, pool: Executor, raw_scales: bool = False) -> None:
        self.models = column_models(table, raw_scales)
        self.has_spread = np.array([model.has_spread for model in self.models])
        self.reversible = np.zeros((len(self.models),) * 2, bool)
        self._names, self._pool, self._weights = table.names, pool, table.weights
        self.causes = [model.cause for model in self.models]
        # A column does not follow its parents in the rows where it was set.
        self.used = (table.weights * ~table.intervened.T).astype(np.float32)
        if table.observed.all():
            self._take(table.values)

    def completed(self, values: np.ndarray) -> Self:
        other = copy.copy(self)
        other._take(values)
        return other

    def on_rows(self, rows: np.ndarray) -> Self:
        """Besides a mask, `rows` may be the share of its weight that each row keeps."""
        other = copy.copy(self)
        other.used, other._hints, other._mechanisms = np.float32(self.used * rows), {}, {}
        return other

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        def keep(family: Family, fit: Fit) -> Array:
            # Keeping these now costs far less than fitting some of the families again.
            classes, used = self.models[family.child].effect.classes, self.used[family.child]
            self._hints[family] = screen.promising(np.asarray(fit.residuals), classes, used)
            if len(self._mechanisms) < _MOST_KEPT:
                self._mechanisms[family] = self._mechanism(family, fit)
            return fit.log_evidence

        screen = self._screen()
        logs = np.array(self.fit(families, keep), float)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def can_fit(self, family: Family) -> bool:
        return bool(self._terms(family, self._parents).real <= MOST_TERMS)

    def promising(self, families: Sequence[Family]) -> list[list[int]]:
        self.log_evidence([family for family in families if family not in self._hints])
        return [self._hints.get(family, []) for family in families]

    def mechanisms(self, families: Sequence[Family]) -> list[Regression]:
        new = [family for family in families if family not in self._mechanisms]
        self._mechanisms.update(zip(new, self.fit(new, self._mechanism), strict=True))
        mechanisms = []
        for family in families:
            if (found := self._mechanisms[family]) is None:
                name = quoted(self._names[family.child])
                raise NumericalError(f"{name} could not be fitted on its parents: `ignore` it")
            mechanisms.append(found)
        return mechanisms

    def fit(
        self, families: Sequence[Family], keep: Callable[[Family, Fit], T], curved: bool = True
    ) -> list[T | None]:
        """What `keep` takes from each family's fit, or None for one with too many terms.

        Whole fits would fill the memory with their residuals. Unless `curved`, means are linear.
        """
        terms = [self._terms(family, self._parents, curved) for family in families]
        alike: dict[Any, list[int]] = {}
        for index, (family, own) in enumerate(zip(families, terms, strict=True)):
            if own.real <= MOST_TERMS:
                program = len(own.group), type(self._likelihoods[family.child]).__name__
                alike.setdefault((*program, size_class(own)), []).append(index)

        def run(batch: list[int]) -> list[T]:
            fits = self._fit_batch([families[i].child for i in batch], [terms[i] for i in batch])
            return [keep(families[i], fit) for i, fit in zip(batch, fits, strict=True)]

        # The slowest go first, so that no core is left waiting at the end.
        batches = [
            indices[start : start + _BATCH]
            for _, indices in sorted(alike.items(), key=lambda pair: pair[0][::2], reverse=True)
            for start in range(0, len(indices), _BATCH)
        ]
        kept: dict[int, T] = {}
        for batch, found in zip(batches, self._pool.map(run, batches), strict=True):
            kept.update(zip(batch, found, strict=True))
        return [kept.get(index) for index in range(len(families))]

    def _take(self, values: np.ndarray) -> None:
        columns = list(zip(self.models, values.T, strict=True))
        self._likelihoods = [model.effect.likelihood(column) for model, column in columns]
        functions = basis.stacked(
            (model.cause.at(column) for model, column in columns), len(values)
        )
        self._hints: dict[Family, list[int]] = {}
        self._mechanisms: dict[Family, Regression | None] = {}
        self._screen = functools.cache(lambda: Screen(self.causes, functions, self._weights))
        padding = (len(basis.CONSTANT_ROWS) - len(functions)) % _BASIS_BLOCK
        self._basis = jax.device_put(np.pad(functions, ((0, padding), (0, 0))))
        self._parents = self._as_parents(range(len(columns)))

    def _as_parents(self, columns: Sequence[int]) -> dict[int, Parent]:
        """Their places in a basis that holds just these columns."""
        causes = [self.causes[column] for column in columns]
        places = zip(columns, basis.first_rows(causes), causes, strict=True)
        return {column: Parent(row, cause.shape) for column, row, cause in places}

    def _terms(self, family: Family, parents: dict[int, Parent], curved: bool = True) -> Terms:
        mean, variance = ([parents[i] for i in members(mask)] for mask in family[1:])
        return family_terms(mean, variance, self.models[family.child].effect.classes, curved)

    def _fit_batch(self, children: list[int], terms: list[Terms]) -> list[Fit]:
        count = len(children)
        children = children + children[:1] * (_BATCH - count)
        terms = terms + terms[:1] * (_BATCH - count)
        likelihoods = _stack([self._likelihoods[child] for child in children])
        batch = likelihoods, self.used[children], _stack(terms)
        arguments = self._basis, np.int32(size_class(terms[0])), np.int32(count), batch
        fits = jax.device_get(cached_program(fit_batch, FITTING_KERNELS, *arguments)(*arguments))
        return list(map(Fit, *fits))[:count]

    def _mechanism(self, family: Family, fit: Fit) -> Regression | None:
        if not np.isfinite(fit.log_evidence):
            return None
        parents = members(family.parents)
        terms = self._terms(family, self._as_parents(parents))
        return Regression(
            family,
            tuple(self.causes[parent] for parent in parents),
            self.models[family.child].effect,
            terms.factors[: terms.real],
            terms.predictor[: terms.real],
            np.array(fit.coefficients[: terms.real]),
            np.asarray(fit.root)[: terms.real, : terms.real][np.tri(int(terms.real), dtype=bool)],
            np.array(fit.noise_ratios),
        )


def working_bytes(table: Table, threads: int) -> int:
    """An upper estimate: the basis and its copies, and each thread's terms and residuals."""
    levels = sorted(len(column.levels) for column in table.columns if column.kind == NOMINAL)
    classes = min(levels[-1], MOST_CLASSES) if levels else 1
    terms = np.clip(2 * classes * sum(levels[-2:]), USUAL_TERMS, MOST_TERMS)
    floats = 80 * (len(table.columns) + 8) + 5 * sum(levels) + (8 * terms + 400) * threads
    return int(4 * len(table.values) * floats)


def fit_batch(functions: Array, size: Array, count: Array, batch: Any) -> Fit:
    """Of the first `count` families in a batch. The rest is padding."""
    if on_cpu():
        return fit_in_turn(functions, size, count, batch)
    return fit_at_once(functions, size, batch)


def fit_at_once(functions: Array, size: Array, batch: Any) -> Fit:
    return jax.vmap(functools.partial(fit_family, functions, size))(*batch)


def fit_in_turn(functions: Array, size: Array, count: Array, batch: Any) -> Fit:
    """On a CPU, one family stays in the cache, and takes only the steps that it needs."""

    def fit_one(index: Array, found: Fit) -> Fit:
        one = fit_family(functions, size, *jax.tree.map(lambda x: x[index], batch))
        return jax.tree.map(lambda each, new: each.at[index].set(new), found, one)

    likelihood, weights, terms = batch
    (families, rows), capacity = weights.shape, terms.group.shape[1]
    residuals = 1 if likelihood.has_scale else likelihood.predictors
    shapes = (), (capacity,), (capacity, capacity), (residuals, rows), NOISE_KNOTS.shape
    empty = Fit(*(jnp.zeros((families, *shape)) for shape in shapes))
    return jax.lax.fori_loop(0, count, fit_one, empty)


def _stack(trees: list[Any]) -> Any:
    return type(trees[0])(*map(np.array, zip(*trees, strict=True)))
