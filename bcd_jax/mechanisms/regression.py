"""The evidence of families as regressions on their parents, on each scale and with a step."""

import copy
import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Self

import numpy as np

from bcd_jax.mechanisms import basis, between_scales
from bcd_jax.mechanisms.additive import AdditiveEvidence
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.columns import ColumnModel, column_models
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fits import KEPT_BYTES, Fits
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.passes import LEAST_ROOM, block_rows, room_for
from bcd_jax.mechanisms.score_tests import SAMPLE_ROWS, ScoreTests
from bcd_jax.mechanisms.steps import StepTests
from bcd_jax.mechanisms.terms import (
    MOST_PARENTS,
    MOST_TERMS,
    USUAL_TERMS,
)
from bcd_jax.tables.table import NOMINAL, Table


class RegressionEvidence(Evidence):
    """`Evidence` for columns of any kinds. One with gaps has to be `completed` before it is used.

    A number is m(mean parents) + v(variance parents) × noise, an ordinal column is cut from such
    a number, and a nominal one has log-odds m(mean parents) for each level.
    """

    most_parents = MOST_PARENTS

    def __init__(self, table: Table, pool: Executor, raw_scales: bool = False) -> None:
        self.models = column_models(table, raw_scales)
        self.has_spread = np.array([model.has_spread for model in self.models])
        self.reversible = np.zeros((len(self.models),) * 2, bool)
        self.unfitted: set[Family] = set()  # on these rows, however their gaps were filled
        self._pool = pool
        self._additive: AdditiveEvidence | None = None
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
        other._scales = [*scales, *self._scales[len(scales) :]]  # Terms have none to choose.
        return other

    def completed(self, values: np.ndarray) -> Self:
        other = copy.copy(self)
        other._take(values)
        return other

    def on_rows(self, rows: np.ndarray) -> Self:
        other = copy.copy(self)
        other.used = self.used * np.float32(rows)
        other.unfitted = set()
        if hasattr(self, "_values"):
            other._start_afresh()
        return other

    def take(self, rows: np.ndarray) -> Self:
        other = copy.copy(self)
        other.used, other.unfitted = self.used[:, rows], set()
        other._take(self._values[rows])
        return other

    def abridged(self, random: np.random.Generator) -> Self | None:
        if not self.fits.is_long:
            return None
        return self.take(np.sort(random.choice(len(self._values), LEAST_ROOM, replace=False)))

    def additive(self) -> AdditiveEvidence:
        if self._additive is None:
            blocks, weights, targets = self._prepared.blocks, self.used.max(axis=0), []
            for column, (start, shape) in self.fits.parents.items():
                scores = blocks[:, start + basis.NORMAL_LINE * (not shape.contrasts)].ravel()
                own = self.models[column].effects, self._values[:, column], scores[: len(weights)]
                targets.append(between_scales.targets(*own, weights))
            self._additive = AdditiveEvidence(self.causes, self._net(), weights, targets)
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
            each = list(map(self.fits.with_terms, batch, fits))
            found = np.zeros((len(batch), 2, len(self.models)))
            kinds = [(one.classes, one.mean_predictors) for one in map(self.fits.effect, batch)]
            with np.errstate(all="ignore"):
                for kind in set(kinds):
                    alike = [own == kind for own in kinds]
                    found[alike] = tests.changes(list(itertools.compress(each, alike)), *kind)
            list(map(self._test_steps, batch, fits))
            return np.where(np.isnan(found), 0, found)

        for family, found in zip(new, self.fits.in_batches(new, test), strict=True):
            self._changes[family] = np.zeros((2, len(self.models))) if found is None else found
        return [self._changes[family] for family in families]

    def other_forms(self, family: Family) -> list[tuple[Family, float]]:
        """A long table keeps the scales that a sample of its rows chose."""
        effects, found = self.models[family.child].effects, list(self._with_steps.get(family, ()))
        if found and found[0][1] > 0 and not self.fits.is_long:
            # Until the last of several steps is in, the noise is wide, and each promises little.
            (best,) = self._with_further_steps([family])
            if best != family:
                found = [(best, np.subtract(*self.log_evidence([best, family])))]
        if family.parents and len(effects) > 1 and not self.fits.is_long:
            rough = self.additive().by_scale(family.child, family.mean)
            found += between_scales.on_other_scales(family, effects, rough)
        return found

    def in_form(self, families: Sequence[Family]) -> list[Family]:
        return self.with_best_steps([f._replace(scale=self._scales[f.child]) for f in families])

    def with_best_steps(self, families: Sequence[Family]) -> list[Family]:
        return self._with_further_steps([family._replace(steps=()) for family in families])

    def _with_further_steps(self, found: list[Family]) -> list[Family]:
        while True:
            untested = [one for one in found if one.mean and one not in self._with_steps]
            self.fits.each(untested, self._test_steps)
            pairs = [(one, rival) for one in found for rival, _ in self._with_steps.get(one, ())]
            logs = self.log_evidence(list(itertools.chain(*pairs))).reshape(-1, 2)
            if not (better := dict(itertools.compress(pairs, logs[:, 1] > logs[:, 0]))):
                return found
            found = [better.get(family, family) for family in found]

    def row_log_densities(self, families: Sequence[Family]) -> list[np.ndarray]:
        self._weigh_scales({family.child for family in families})
        empty = [Family(family.child, scale=family.scale) for family in families]
        best = [one._replace(scale=self._offsets[one.child][1]) for one in empty]
        ranked = list(
            itertools.compress(zip(empty, best, strict=True), map(self._is_lifted, empty))
        )
        wanted = list({*families, *itertools.chain(*ranked)})
        rows = dict(zip(wanted, self.fits.each(wanted, lambda _, fit: fit.densities), strict=True))

        def density(family: Family) -> np.ndarray:
            constant = self.fits.effect(family).log_constant(self._values[:, family.child])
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

        return self.fits.each(families, keep)

    def mechanisms(self, families: Sequence[Family]) -> list[Regression | None]:
        return self.fits.each(self.in_form(families), self.fits.mechanism, by_row=False)

    def _of_fits(self, families: Sequence[Family]) -> np.ndarray:
        """The log evidence in each family's own standard units, and given its form."""
        new = [family for family in families if family not in self._log_evidence]
        if self.fits.is_long:  # whose rows are not kept until a test is asked for
            self.score_tests(new)
        logs = self.fits.each(new, lambda _, fit: float(fit.log_evidence), by_row=False)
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
                between_scales.offsets(self.models[child].effects, self._of_fits(own), *about)
                if own[1:]
                else (np.zeros(1), 0)
            )

    def _is_lifted(self, family: Family) -> bool:
        """Whether its scale takes the marginal of another."""
        best = self._offsets[family.child][1]
        return family.scale != best and between_scales.is_ranked(self.fits.effect(family))

    def _test_steps(self, family: Family, fit: Fit) -> None:
        with np.errstate(all="ignore"):
            found = self._steps().best(
                self.fits.with_terms(family, fit), self.models[family.child].classes
            )
        self._with_steps[family] = [found] if found else []

    def _take(self, values: np.ndarray) -> None:
        self._values, self._prepared = values, Prepared.of(self.models, values, self._pool)
        basis_of = self.causes, self._prepared.blocks
        net = self._net = functools.cache(functools.partial(_net, self.models, basis_of[1]))
        self._tests = functools.cache(lambda: ScoreTests(basis_of[0], net()))
        self._steps = functools.cache(functools.partial(StepTests, *basis_of, len(values)))
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.fits = Fits(self.models, self._prepared, self.used, self._pool)
        self._log_evidence: dict[Family, float | None] = {}
        self._changes: dict[Family, np.ndarray] = {}
        self._with_steps: dict[Family, list[tuple[Family, float]]] = {}
        self._offsets: dict[int, tuple[np.ndarray, int]] = {}
        self._additive = None


def _net(models: Sequence[ColumnModel], blocks: np.ndarray) -> np.ndarray:
    """The basis less what each column's companions explain, since a fit would take those too."""
    if not any(model.companions for model in models):
        return blocks
    starts, net = basis.first_rows(model.cause for model in models), blocks.copy()
    rows = [range(at, at + one.cause.shape.rows) for at, one in zip(starts, models, strict=True)]
    for model, own in zip(models, rows, strict=True):
        if companions := members(model.companions):
            places = [
                basis.ONES,
                *(row for i in companions for row in rows[i][basis.BOUNDED_LINE :]),
            ]
            given = blocks[:, places]
            gram, across = (np.sum(given @ x.mT, 0, float) for x in (given, blocks[:, own]))
            net[:, own] -= np.float32(np.linalg.lstsq(gram, across, 1e-6)[0]).T @ given
    return net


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
