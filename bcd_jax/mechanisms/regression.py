"""The evidence of families as regressions on their parents, fitted in batches on every core."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Self, TypeVar

import numpy as np

from bcd_jax._base.compilation import on_cpu
from bcd_jax._base.errors import NumericalError
from bcd_jax._base.wording import quoted
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.forecasts import Forecaster
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.passes import LEAST_ROOM, block_rows, room_for, size_class
from bcd_jax.mechanisms.recent_fits import KEPT_BYTES, RecentFits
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

MOST_ROWS = 20_000  # for the checks of a fit


class RegressionEvidence:
    """`Evidence` for columns of any kinds. One with gaps has to be `completed` before it is used.

    A number is m(mean parents) + v(variance parents) × noise, an ordinal column is cut from such
    a number, and a nominal one has log-odds m(mean parents) for each level.
    """

    most_parents = MOST_PARENTS
    _for_checks: tuple[np.ndarray, Self] | None

    def __init__(self, table: Table, pool: Executor, raw_scales: bool = False) -> None:
        self.models = column_models(table, raw_scales)
        self.has_spread = np.array([model.has_spread for model in self.models])
        self.reversible = np.zeros((len(self.models),) * 2, bool)
        self._names, self._pool = table.names, pool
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
        return other

    def take(self, rows: np.ndarray) -> Self:
        """The same model on the rows with these indices."""
        other = self.completed(self._values[rows])
        other.used = self.used[:, rows]
        return other

    def abridged(self) -> Self | None:
        return self._on_sample(LEAST_ROOM)[1] if self._is_long else None

    def for_checks(self) -> tuple[np.ndarray, Self]:
        """As many rows as it takes to judge a fit, and the evidence of those."""
        if len(self._values) <= MOST_ROWS:
            return np.arange(len(self._values)), self
        if self._for_checks is None:
            self._for_checks = self._on_sample(MOST_ROWS)
        return self._for_checks

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        if self._is_long:  # whose fits are too large to keep until they are forecast from
            self.forecasts([one for one in families if not self._recent.get(one, by_row=False)])
        logs = np.array(self.fit(families, lambda _, fit: fit.log_evidence, by_row=False), float)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def can_fit(self, family: Family) -> bool:
        return bool(self._terms(family, self._parents).real <= MOST_TERMS)

    def forecasts(self, families: Sequence[Family]) -> list[np.ndarray]:
        forecaster = self._forecaster()

        def forecast(family: Family, fit: Fit) -> np.ndarray | None:
            terms, effect = self._terms(family, self._parents), self.models[family.child].effect
            # A fit that has failed, or rounding in nearly equal columns, allows no forecast.
            with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                if np.isfinite(fit.log_evidence):
                    changes = forecaster.changes(family, terms, fit, effect.classes)
                    return np.where(np.isnan(changes), 0, changes)
            return None

        known, unknown = self._recent.forecasts, np.zeros((2, len(self.models)))
        new = [family for family in families if family not in known]
        for family, found in zip(new, self.fit(new, forecast), strict=True):
            known[family] = unknown if found is None else found
        return [known[family] for family in families]

    def mechanisms(self, families: Sequence[Family]) -> list[Regression]:
        """A long table's unweighed families, which are unlikely ones, get the rows for checks."""
        weighed = [family for family in families if self._recent.get(family, by_row=False)]
        others = sorted(set(families).difference(weighed))
        fitted: dict[Family, Regression | None] = {}
        for some, evidence in (weighed, self), (others, self.for_checks()[1]):
            fitted.update(zip(some, evidence.fit(some, self._mechanism, by_row=False), strict=True))
        mechanisms = []
        for family in families:
            if (found := fitted[family]) is None:
                name = quoted(self._names[family.child])
                raise NumericalError(f"{name} could not be fitted on its parents: `ignore` it")
            mechanisms.append(found)
        return mechanisms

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
        recent = self._recent if curved else RecentFits()
        known = {family: fit for family in families if (fit := recent.get(family, by_row))}
        terms = {f: self._terms(f, self._parents, curved) for f in families if f not in known}

        def run(batch: list[Family]) -> list[T]:
            children, own = [family.child for family in batch], [terms[family] for family in batch]
            fits = self._prepared.fit(self.used, children, own)
            for family, fit in zip(batch, fits, strict=True):
                recent.put(family, fit)
            return list(map(keep, batch, fits))

        kept = dict(zip(known, self._pool.map(keep, known, known.values()), strict=True))
        batches = self._batches(terms)
        for batch, found in zip(batches, self._pool.map(run, batches), strict=True):
            kept.update(zip(batch, found, strict=True))
        return [kept.get(family) for family in families]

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

    def _on_sample(self, count: int) -> tuple[np.ndarray, Self]:
        rows = np.sort(np.random.default_rng(0).choice(len(self._values), count, replace=False))
        return rows, self.take(rows)

    def _forget(self) -> None:
        self._recent = RecentFits()
        self._for_checks = None

    def _take(self, values: np.ndarray) -> None:
        self._forget()
        self._values = values
        self._prepared = Prepared.of(self.models, values, self._pool)
        self._forecaster = functools.cache(
            functools.partial(Forecaster, self.causes, self._prepared.blocks)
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
            np.asarray(fit.root)[np.tri(int(terms.real), dtype=bool)],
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
    return int(4 * (of_a_row * room_for(len(table.values)) + of_a_thread * threads) + KEPT_BYTES)
