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
from bcd_jax.mechanisms import basis, rivals
from bcd_jax.mechanisms.additive import AdditiveEvidence
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.hurdle import Hurdle
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.passes import LEAST_ROOM, block_rows, room_for, size_class
from bcd_jax.mechanisms.score_tests import SAMPLE_ROWS, Fitted, ScoreTests
from bcd_jax.mechanisms.steps import StepTests
from bcd_jax.mechanisms.terms import (
    MOST_PARENTS,
    MOST_TERMS,
    USUAL_TERMS,
    Child,
    Parent,
    Terms,
    family_terms,
)
from bcd_jax.tables.table import NOMINAL, Table

T = TypeVar("T")

KEPT_BYTES = 200_000_000  # of recent fits
_KEPT_AT_ONCE = 24  # of those, whose score tests share their products


class RegressionEvidence(Evidence):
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
        self._parents = self._as_parents(range(len(self.causes)))
        self._scales: Sequence[int] = [0] * len(self.models)
        # A column does not follow its parents in the rows where it was set.
        self.used = table.weights.astype(np.float32) * ~table.intervened.T
        if table.observed.all():
            self._take(table.values)

    @property
    def causes(self) -> list[basis.Cause]:
        return [model.cause for model in self.models]

    @property
    def effects(self) -> list[Distribution]:
        return [model.effects[i] for model, i in zip(self.models, self._scales, strict=True)]

    def scales(self, child: int) -> list[str]:
        return [effect.name for effect in self.models[child].effects]

    def on_scales(self, scales: Sequence[int]) -> Self:
        other = copy.copy(self)
        other._scales = scales
        return other

    def completed(self, values: np.ndarray) -> Self:
        other = copy.copy(self)
        other._take(values)
        return other

    def on_rows(self, rows: np.ndarray) -> Self:
        other = copy.copy(self)
        other.used = self.used * np.float32(rows)
        other._forget()
        other.unfitted = set()
        return other

    def take(self, rows: np.ndarray) -> Self:
        other = self.completed(self._values[rows])
        other.used, other.unfitted = self.used[:, rows], set()
        return other

    def abridged(self, random: np.random.Generator) -> Self | None:
        if not self._is_long:
            return None
        return self.take(np.sort(random.choice(len(self._values), LEAST_ROOM, replace=False)))

    def additive(self) -> AdditiveEvidence:
        if self._additive is None:
            blocks, weights, targets = self._prepared.blocks, self.used.max(axis=0), []
            for column, (start, shape) in self._parents.items():
                scores = blocks[:, start + basis.NORMAL_LINE * (not shape.contrasts)].ravel()
                own = self.models[column].effects, self._values[:, column], scores[: len(weights)]
                targets.append(rivals.targets(*own, weights))
            self._additive = AdditiveEvidence(self.causes, blocks, weights, targets)
        return self._additive

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        found = self._of_fits(families)
        self.unfitted.update(itertools.compress(families, ~np.isfinite(found)))
        self._weigh_scales({family.child for family in families})
        forms = [self._offsets[f.child][0][f.scale] + self._steps().log_prior(f) for f in families]
        return found + forms

    def score_tests(self, families: Sequence[Family]) -> list[np.ndarray]:
        """A family that could not be fitted promises no change."""
        tests, new = self._tests(), [one for one in families if one not in self._changes]

        def test(batch: list[Family], fits: list[Fit]) -> np.ndarray:
            each = list(map(self._fitted, batch, fits))
            found = np.zeros((len(batch), 2, len(self.models)))
            kinds = [(one.classes, one.mean_predictors) for one in map(self._effect, batch)]
            with np.errstate(all="ignore"):
                for kind in set(kinds):
                    alike = [own == kind for own in kinds]
                    found[alike] = tests.changes(list(itertools.compress(each, alike)), *kind)
            list(map(self._test_steps, batch, fits))
            return np.where(np.isnan(found), 0, found)

        for family, found in zip(new, self._fit(new, test), strict=True):
            self._changes[family] = np.zeros((2, len(self.models))) if found is None else found
        return [self._changes[family] for family in families]

    def other_forms(self, family: Family) -> list[tuple[Family, float]]:
        """A long table keeps the scales that a sample of its rows chose."""
        effects, found = self.models[family.child].effects, list(self._with_steps.get(family, ()))
        if family.parents and len(effects) > 1 and not self._is_long:
            rough = self.additive().by_scale(family.child, family.mean)
            found += rivals.on_other_scales(family, effects, rough)
        return found

    def in_form(self, families: Sequence[Family]) -> list[Family]:
        return self.with_best_steps([f._replace(scale=self._scales[f.child]) for f in families])

    def with_best_steps(self, families: Sequence[Family]) -> list[Family]:
        smooth = [family._replace(step=()) for family in families]
        self.fit(
            [one for one in smooth if one.mean and one not in self._with_steps], self._test_steps
        )
        pairs = [(one, rival) for one in smooth for rival, _ in self._with_steps.get(one, ())]
        logs = self.log_evidence(list(itertools.chain(*pairs))).reshape(-1, 2)
        better = dict(itertools.compress(pairs, logs[:, 1] > logs[:, 0]))
        return [better.get(family, family) for family in smooth]

    def row_log_densities(self, families: Sequence[Family]) -> list[np.ndarray]:
        self._weigh_scales({family.child for family in families})
        empty = [Family(family.child, scale=family.scale) for family in families]
        best = [one._replace(scale=self._offsets[one.child][1]) for one in empty]
        ranked = list(
            itertools.compress(zip(empty, best, strict=True), map(self._is_lifted, empty))
        )
        wanted = list({*families, *itertools.chain(*ranked)})
        rows = dict(zip(wanted, self.fit(wanted, lambda _, fit: fit.densities), strict=True))

        def density(family: Family) -> np.ndarray:
            constant = self._effect(family).log_constant(self._values[:, family.child])
            return np.nan_to_num(constant + (0 if rows[family] is None else rows[family]))

        return [
            density(family) + (density(of_best) - density(own) if self._is_lifted(own) else 0)
            for family, own, of_best in zip(families, empty, best, strict=True)
        ]

    def residuals(self, families: Sequence[Family]) -> list[np.ndarray | None]:
        def keep(family: Family, fit: Fit) -> np.ndarray | None:
            # The residuals of a column's classes add up to zero, so the last says nothing.
            signals = max(self.models[family.child].classes - 1, 1)
            return np.asarray(fit.residuals[:signals]) if np.isfinite(fit.log_evidence) else None

        return self.fit(families, keep)

    def mechanisms(self, families: Sequence[Family]) -> list[Regression | None]:
        return self.fit(self.in_form(families), self._mechanism, by_row=False)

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
            fits = self._prepared.fit(self.used, batch, [terms[family] for family in batch])
            return list(zip(batch, map(self._to_cache, fits), keep(batch, fits), strict=True))

        for found in self._pool.map(run, self._batches(terms)):
            for family, fit, kept[family] in found:
                if curved:
                    self._recent[family] = fit
        return [kept.get(family) for family in families]

    def _of_fits(self, families: Sequence[Family]) -> np.ndarray:
        """The log evidence in each family's own standard units, and given its form."""
        new = [family for family in families if family not in self._log_evidence]
        if self._is_long:  # whose rows are not kept until a test is asked for
            self.score_tests(new)
        logs = self.fit(new, lambda _, fit: float(fit.log_evidence), by_row=False)
        self._log_evidence.update(zip(new, logs, strict=True))
        found = np.array([self._log_evidence[family] for family in families], float)
        return np.where(np.isfinite(found), found, -np.inf)

    def _weigh_scales(self, children: set[int]) -> None:
        new = sorted(children - set(self._offsets))
        empty = {i: [Family(i, scale=s) for s in range(len(self.scales(i)))] for i in new}
        self._of_fits([one for own in empty.values() if own[1:] for one in own])  # in one batch
        for child, own in empty.items():
            about = self._values[:, child], self.used[child].astype(float)
            self._offsets[child] = (
                rivals.offsets(self.models[child].effects, self._of_fits(own), *about)
                if own[1:]
                else (np.zeros(1), 0)
            )

    def _is_lifted(self, family: Family) -> bool:
        """Whether its scale takes the marginal of another."""
        best = self._offsets[family.child][1]
        return family.scale != best and rivals.is_ranked(self._effect(family))

    def _test_steps(self, family: Family, fit: Fit) -> None:
        with np.errstate(all="ignore"):
            found = self._steps().best(self._fitted(family, fit), self.models[family.child].classes)
        self._with_steps[family] = [found] if found else []

    def _effect(self, family: Family) -> Distribution:
        return self.models[family.child].effects[family.scale]

    def _fitted(self, family: Family, fit: Fit) -> Fitted:
        return Fitted(family, self._terms(family, self._parents).without_padding(), fit)

    def _to_cache(self, fit: Fit) -> Fit:
        """A long table's rows would crowd out all else."""
        if not self._is_long:
            return fit
        nothing = fit.precision[:0]
        return fit._replace(
            densities=nothing, residuals=nothing, slopes=nothing, information=nothing
        )

    def _batches(self, terms: dict[Family, Terms]) -> list[list[Family]]:
        """Of families that share a program. The slowest go first, so no core waits at the end."""
        alike: dict[Any, list[Family]] = {}
        for family, own in terms.items():
            if own.real <= MOST_TERMS:
                likelihood = type(self._effect(family)).__name__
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
        self._with_steps: dict[Family, list[tuple[Family, float]]] = {}
        self._offsets: dict[int, tuple[np.ndarray, int]] = {}
        self._additive: AdditiveEvidence | None = None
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
        self._steps = functools.cache(
            functools.partial(StepTests, self.causes, self._prepared.blocks, len(values))
        )

    def _as_parents(self, columns: Sequence[int]) -> dict[int, Parent]:
        """Their places in a basis that holds just these columns."""
        causes = [self.models[column].cause for column in columns]
        places = zip(columns, basis.first_rows(causes), causes, strict=True)
        return {column: Parent(row, cause.shape) for column, row, cause in places}

    def _terms(self, family: Family, parents: dict[int, Parent], curved: bool = True) -> Terms:
        mean, variance = ([parents[i] for i in members(mask)] for mask in family.roles)
        effect = self._effect(family)
        is_scored = isinstance(effect, Continuous) and rivals.is_ranked(effect)
        child = Child(effect.classes, isinstance(effect, Hurdle), is_scored)
        step = (parents[family.step[0]], family.step[1]) if family.step else None
        return family_terms(mean, variance, child, step, curved)

    def _mechanism(self, family: Family, fit: Fit) -> Regression | None:
        if not np.isfinite(fit.log_evidence):
            return None
        parents = members(family.parents)
        terms = self._terms(family, self._as_parents(parents)).without_padding()
        return Regression(
            Family(family.child, *family.roles),
            tuple(self.models[parent].cause for parent in parents),
            self._effect(family),
            terms.factors,
            terms.predictor,
            terms.cuts,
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
    bases = (18 * (len(table.columns) + 16) + sum(levels)) * (1 if table.observed.all() else 4)
    of_a_row = bases + 24 * len(table.columns) + (300 if levels else 100) * threads
    of_a_thread = 8 * terms * (terms + block_rows())
    # Score tests keep some 50 functions of each column on a sample, for each kind of child.
    sampled = np.clip(len(table.values) // 64, *SAMPLE_ROWS)
    of_tests = (2 + len(set(levels))) * (50 * len(table.columns) + sum(levels)) * sampled
    floats = of_a_row * room_for(len(table.values)) + of_a_thread * threads + of_tests
    return int(4 * floats + KEPT_BYTES)
