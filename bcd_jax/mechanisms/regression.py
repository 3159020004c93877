"""The evidence of families as regressions on their parents, fitted in batches on every core."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, Self, TypeVar

import cachetools
import numpy as np

from bcd_jax._base.compilation import on_cpu
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.additive import AdditiveEvidence
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.passes import LEAST_ROOM, block_rows, room_for, size_class
from bcd_jax.mechanisms.score_tests import SAMPLE_ROWS, Fitted, ScoreTests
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

KEPT_BYTES = 200_000_000  # of recent fits
_KEPT_AT_ONCE = 24  # of those, whose score tests share their products


class RegressionEvidence:
    """`Evidence` for columns of any kinds. One with gaps has to be `completed` before it is used.

    A number is m(mean parents) + v(variance parents) × noise, an ordinal column is cut from such
    a number, and a nominal one has log-odds m(mean parents) for each level.

    Results are cached, which only saves time: a family's fit is the same whenever it is made.
    """

    most_parents = MOST_PARENTS

    def __init__(self, table: Table, pool: Executor, raw_scales: bool = False) -> None:
        self.models = column_models(table, raw_scales)
        self.has_spread = np.array([model.has_spread for model in self.models])
        self.reversible = np.zeros((len(self.models),) * 2, bool)
        self.unfitted: set[Family] = set()  # on these rows, however their gaps were filled
        self._pool = pool
        self.causes = [model.cause for model in self.models]
        self._parents = self._as_parents(range(len(self.causes)))
        # A column does not follow its parents in the rows where it was set.
        self.used = table.weights.astype(np.float32) * ~table.intervened.T
        if table.observed.all():
            self._take(table.values)

    def completed(self, values: np.ndarray) -> Self:
        other = copy.copy(self)
        other._take(values)
        return other

    def on_rows(self, rows: np.ndarray) -> Self:
        """Besides a mask, `rows` may be the share of its weight that each row keeps."""
        other = copy.copy(self)
        other.used = self.used * np.float32(rows)
        other._forget()
        other.unfitted = set()
        return other

    def take(self, rows: np.ndarray) -> Self:
        """The same model on the rows with these indices."""
        other = self.completed(self._values[rows])
        other.used, other.unfitted = self.used[:, rows], set()
        return other

    def abridged(self, random: np.random.Generator) -> Self | None:
        if not self._is_long:
            return None
        return self.take(np.sort(random.choice(len(self._values), LEAST_ROOM, replace=False)))

    def additive(self) -> AdditiveEvidence:
        return AdditiveEvidence(self.causes, self._prepared.blocks, self.used.max(axis=0))

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        new = [family for family in families if family not in self._log_evidence]
        if self._is_long:  # whose rows are not kept until a test is asked for
            self.score_tests(new)
        logs = self.fit(new, lambda _, fit: float(fit.log_evidence), by_row=False)
        self._log_evidence.update(zip(new, logs, strict=True))
        found = np.array([self._log_evidence[family] for family in families], float)
        self.unfitted.update(itertools.compress(families, ~np.isfinite(found)))
        return np.where(np.isfinite(found), found, -np.inf)

    def score_tests(self, families: Sequence[Family]) -> list[np.ndarray]:
        """A family that could not be fitted promises no change."""
        tests, new = self._tests(), [one for one in families if one not in self._changes]

        def test(batch: list[Family], fits: list[Fit]) -> np.ndarray:
            terms = (self._terms(family, self._parents).without_padding() for family in batch)
            each = list(map(Fitted, batch, terms, fits))
            found = np.zeros((len(batch), 2, len(self.models)))
            for classes in {self.models[family.child].effect.classes for family in batch}:
                alike = [self.models[one.child].effect.classes == classes for one in batch]
                with np.errstate(all="ignore"):
                    found[alike] = tests.changes(list(itertools.compress(each, alike)), classes)
            return np.where(np.isnan(found), 0, found)

        for family, found in zip(new, self._fit(new, test), strict=True):
            self._changes[family] = np.zeros((2, len(self.models))) if found is None else found
        return [self._changes[family] for family in families]

    def mechanisms(self, families: Sequence[Family]) -> list[Regression | None]:
        return self.fit(families, self._mechanism, by_row=False)

    def fit(
        self,
        families: Sequence[Family],
        keep: Callable[[Family, Fit], T],
        curved: bool = True,
        by_row: bool = True,
    ) -> list[T | None]:
        """What `keep` takes from each family's fit, or None for one with too many terms.

        Args:
            keep: Whole fits would fill the memory with their rows.
            curved: Whether means are more than linear.
            by_row: Whether `keep` needs what a fit has for each row.
        """
        return self._fit(families, functools.partial(map, keep), curved, by_row)

    def _fit(
        self,
        families: Sequence[Family],
        keep: Callable[[list[Family], list[Fit]], Iterable[T]],
        curved: bool = True,
        by_row: bool = True,
    ) -> list[T | None]:
        """As `fit`, with a `keep` that takes a batch."""
        recent = {} if not curved or (by_row and self._is_long) else self._recent
        kept: dict[Family, T] = {}
        cached = [family for family in dict.fromkeys(families) if family in recent]
        for start in range(0, len(cached), _KEPT_AT_ONCE):
            batch = cached[start : start + _KEPT_AT_ONCE]
            kept.update(zip(batch, keep(batch, [recent[one] for one in batch]), strict=True))
        terms = {f: self._terms(f, self._parents, curved) for f in families if f not in kept}

        def run(batch: list[Family]) -> list[tuple[Family, Fit, T]]:
            children, own = [family.child for family in batch], [terms[family] for family in batch]
            fits = self._prepared.fit(self.used, children, own)
            return list(zip(batch, map(self._to_cache, fits), keep(batch, fits), strict=True))

        for found in self._pool.map(run, self._batches(terms)):
            for family, fit, kept[family] in found:
                if curved:
                    self._recent[family] = fit
        return [kept.get(family) for family in families]

    def _to_cache(self, fit: Fit) -> Fit:
        """A long table's rows would crowd out all else."""
        if not self._is_long:
            return fit
        nothing = fit.precision[:0]
        return fit._replace(residuals=nothing, slopes=nothing, information=nothing)

    def _batches(self, terms: dict[Family, Terms]) -> list[list[Family]]:
        """Of families that share a program. The slowest go first, so no core waits at the end."""
        alike: dict[Any, list[Family]] = {}
        for family, own in terms.items():
            if own.real <= MOST_TERMS:
                likelihood = type(self._prepared.likelihoods[family.child]).__name__
                # An accelerator is better off with one full batch than with smaller matrices.
                size = size_class(own) if on_cpu() else 0
                alike.setdefault((len(own.group), size, likelihood), []).append(family)
        batches = []
        for (capacity, *_), families in sorted(alike.items(), reverse=True):
            size = self._prepared.batch_size(capacity)
            batches += [families[start : start + size] for start in range(0, len(families), size)]
        return batches

    @property
    def _is_long(self) -> bool:
        return len(self._values) > 2 * LEAST_ROOM

    def _forget(self) -> None:
        self._log_evidence: dict[Family, float | None] = {}
        self._changes: dict[Family, np.ndarray] = {}
        self._recent = cachetools.LRUCache[Family, Fit](
            KEPT_BYTES, getsizeof=lambda fit: sum(field.nbytes for field in fit)
        )

    def _take(self, values: np.ndarray) -> None:
        self._forget()
        self._values = values
        self._prepared = Prepared.of(self.models, values, self._pool)
        self._tests = functools.cache(
            functools.partial(ScoreTests, self.causes, self._prepared.blocks)
        )

    def _as_parents(self, columns: Sequence[int]) -> dict[int, Parent]:
        """Their places in a basis that holds just these columns."""
        causes = [self.causes[column] for column in columns]
        places = zip(columns, basis.first_rows(causes), causes, strict=True)
        return {column: Parent(row, cause.shape) for column, row, cause in places}

    def _terms(self, family: Family, parents: dict[int, Parent], curved: bool = True) -> Terms:
        mean, variance = ([parents[i] for i in members(mask)] for mask in family[1:])
        return family_terms(mean, variance, self.models[family.child].effect.classes, curved)

    def _mechanism(self, family: Family, fit: Fit) -> Regression | None:
        if not np.isfinite(fit.log_evidence):
            return None
        parents = members(family.parents)
        terms = self._terms(family, self._as_parents(parents)).without_padding()
        return Regression(
            family,
            tuple(self.causes[parent] for parent in parents),
            self.models[family.child].effect,
            terms.factors,
            terms.predictor,
            np.array(fit.coefficients[: terms.real]),
            np.asarray(fit.root),
            np.array(fit.noise_ratios),
        )


def working_bytes(table: Table, threads: int) -> int:
    """An upper estimate: the basis, copies of the table, recent fits, and each thread's fit."""
    levels = sorted(len(column.levels) for column in table.columns if column.kind == NOMINAL)
    classes = min(levels[-1], MOST_CLASSES) if levels else 1
    terms = np.clip(2 * classes * sum(levels[-2:]), USUAL_TERMS, MOST_TERMS)
    # A table with gaps has the bases of several fillings at a time.
    bases = (16 * (len(table.columns) + 16) + sum(levels)) * (1 if table.observed.all() else 4)
    of_a_row = bases + 16 * len(table.columns) + (300 if levels else 100) * threads
    of_a_thread = 8 * terms * (terms + block_rows())
    # Score tests keep some 50 functions of each column on a sample, for each kind of child.
    sampled = np.clip(len(table.values) // 64, *SAMPLE_ROWS)
    of_tests = (2 + len(set(levels))) * (50 * len(table.columns) + sum(levels)) * sampled
    floats = of_a_row * room_for(len(table.values)) + of_a_thread * threads + of_tests
    return int(4 * floats + KEPT_BYTES)
