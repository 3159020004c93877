"""Rows under interventions, for many posterior draws of the graph, its order and its coefficients.

A column is drawn again if the causes may act on it. Its mechanism then gets two sorts of weak edge:

- From each earlier column that the causes do not lead to. These take out weak confounding, and are
  always there.
- From each cause. One exists at even prior odds, since the graph's own prior guards against testing
  every pair, and here one cause was asked about. Without them, a graph that lacks a path would
  claim an effect of exactly zero.
"""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import jax
import numpy as np

from bcd_jax._base.compilation import SMALL_KERNELS, stored_program
from bcd_jax._base.errors import NumericalError
from bcd_jax.effects.model import LazyEvidence, Model
from bcd_jax.effects.program import (
    Combinations,
    Draw,
    State,
    Step,
    Tabulation,
    padded,
    power_of_two,
    rounded_up,
    simulate,
)
from bcd_jax.effects.reach import Reach
from bcd_jax.effects.weak_edges import (
    ImputedRows,
    WeakTerms,
    WideFrequencies,
    WideRegression,
    draw_weak,
    weak_terms,
)
from bcd_jax.mechanisms.basis import BOUNDED_LINE
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.grid import NOISE_SHARES
from bcd_jax.mechanisms.mechanism import Mechanism
from bcd_jax.tables.limits import MIN_ROWS

_FEWEST_ROWS, _MOST_ROWS = 1024, 2048  # of a draw. A longer table has narrower intervals to keep
_USUAL_STEPS = 24  # to which fewer are padded, so that questions share a compilation
_DRAWS_AT_ONCE, _SETTINGS_AT_ONCE = 16, 2
_ROW_BLOCK = 1024
_MOST_KEPT = 500  # widened mechanisms, of up to 1 MB each

_Wide = WideRegression | WideFrequencies


class Simulator:
    """For one question. `population` has the weight of each of the model's rows in an average."""

    def __init__(self, model: Model, evidence: LazyEvidence, pool: Executor) -> None:
        self.model, self._evidence, self._pool = model, evidence, pool
        self._sampler = _StepSampler(model, evidence, pool)
        self.paths, self.graphs = model.paths, len(model.of_graphs)
        self.left_out, self.reduced = self._sampler.left_out, self._sampler.reduced
        rows = model.population
        # Effects are about the system left to itself, if enough rows show it.
        untouched = rows.counts * ~rows.intervened.any(axis=1)
        self.population = untouched if untouched.sum() >= MIN_ROWS else rows.counts
        self._usual_rows = min(power_of_two(int(self.population.sum()), _FEWEST_ROWS), _MOST_ROWS)

    def run(
        self,
        random: np.random.Generator,
        graphs: np.ndarray,
        causes: Sequence[int],
        values: np.ndarray,
        wanted: Sequence[int],
        rows: int | None = None,
    ) -> np.ndarray:
        """The `wanted` columns [graphs, settings, wanted, rows], as a table holds them.

        Args:
            graphs: Indices of the model's graphs. Each gives a draw with its own coefficients.
            values: [settings, causes].
        """
        rows = rows or self._usual_rows
        steps = self._sampler.steps(random, graphs, causes, wanted)
        picked = np.array([self._resample(random, rows) for _ in graphs])
        return self._simulate(random, graphs, steps, picked, causes, values, wanted)

    def replicate(
        self, random: np.random.Generator, graphs: np.ndarray, cause: int, outcome: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some real rows [rows, N], and up to `count` draws [draws, rows] of their outcome.

        Nothing is set. All that lies between the cause and the outcome is drawn again.
        """
        imputations = self.model.imputation_of[graphs]
        imputation = int(np.bincount(imputations).argmax())
        graphs = np.resize(random.permutation(graphs[imputations == imputation]), count)
        total = int(self.population.sum())
        chosen = random.choice(total, min(total, self._usual_rows), replace=False)
        rows = self.population.cumsum().searchsorted(chosen, side="right")
        picked = np.tile(np.resize(rows, self._usual_rows), (count, 1))
        steps = self._sampler.steps(random, graphs, [cause], [outcome], only_moved=False)
        found = self._simulate(random, graphs, steps, picked, [], np.zeros((1, 0)), [outcome])
        drawn = [any(step.child == outcome for step in some) for some in steps]
        return self._sampler.rows(imputation).values[rows], found[drawn, 0, 0, : len(rows)]

    def mechanism_and_rows(self, place: int) -> tuple[Mechanism, np.ndarray]:
        """Of the family at this place, and a copy of the population's rows, on one imputation."""
        (mechanism,) = self.model.mechanisms(self._evidence, [place], [0])
        return mechanism, self._sampler.rows(0).values[: len(self.population)].copy()

    def _simulate(
        self,
        random: np.random.Generator,
        graphs: np.ndarray,
        steps: Sequence[Sequence[Step]],
        picked: np.ndarray,
        causes: Sequence[int],
        values: np.ndarray,
        wanted: Sequence[int],
    ) -> np.ndarray:
        """Each graph has its `steps`, and the rows that are `picked` [graphs, rows] for it."""
        tabulation, imputations = self._sampler.tabulation, self.model.imputation_of[graphs]
        usual = min(rounded_up(len(self.model.columns), 8), _USUAL_STEPS)
        most_steps, blank = max(usual, rounded_up(max(map(len, steps)), 8)), self._blank_step(steps)
        shifts = random.integers(2**32, size=(len(graphs), most_steps), dtype=np.uint32)
        count, columns = len(values), np.array(wanted, np.int32)
        batches = np.arange(rounded_up(count, _SETTINGS_AT_ONCE)).reshape(-1, _SETTINGS_AT_ONCE)
        any_row = self._sampler.rows(0).values[0]
        settings = [tabulation.settings(causes, values[some % count], any_row) for some in batches]
        found = np.empty((len(graphs), count, len(wanted), picked.shape[1]))

        def run_some(some: np.ndarray) -> None:
            sample = self._sampler.rows(int(imputations[some[0]]))
            found[some] = sample.values[:, wanted][picked[some]].swapaxes(1, 2)[:, None]
            if not any(steps[one] for one in some):
                return
            draws = self._as_draws(shifts[some], picked[some], [steps[one] for one in some], blank)
            places = []
            for setting in settings:
                arguments = tabulation.grids, sample.observed, setting, columns, draws
                places.append(stored_program(simulate, SMALL_KERNELS, *arguments)(*arguments))
            for one, own in zip(some, np.concatenate(places, axis=1), strict=False):
                drawn = {int(step.child) for step in steps[one]}
                for index, column in enumerate(wanted):
                    if column in drawn:
                        found[one, :, index] = tabulation.effects[column].values(own[:count, index])

        # Draws of like length go together, so that those without steps need no program.
        by_length = np.argsort(list(map(len, steps)), kind="stable")[::-1]
        alike = (by_length[imputations[by_length] == one] for one in np.unique(imputations))
        cuts = range(_DRAWS_AT_ONCE, len(graphs), _DRAWS_AT_ONCE)
        list(self._pool.map(run_some, [s for a in alike for s in np.split(a, cuts) if len(s)]))
        if not np.isfinite(found).all():
            raise NumericalError("the simulation overflowed: use values nearer to the data")
        return found

    def _resample(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Rubin's Bayesian bootstrap, since the rows are only a sample of their population."""
        reached = random.gamma(self.population).cumsum()
        evenly = (np.arange(count) + random.random()) * reached[-1] / count
        return random.permutation(reached.searchsorted(evenly))

    def _blank_step(self, steps: Sequence[Sequence[Step]]) -> Step:
        """One that does nothing, in the shapes to which the others are padded."""
        terms = power_of_two(
            max((int(one.terms) for some in steps for one in some), default=1), 256
        )
        most_keys = max((len(one.combinations.keys) for some in steps for one in some), default=0)
        keys = power_of_two(most_keys, 64) if most_keys else 0
        parents = CountEvidence.most_parents[0]
        combinations = Combinations(
            np.zeros(parents, np.int32),
            np.zeros(parents, np.uint32),
            np.full(keys, np.iinfo(np.uint32).max, np.uint32),
            np.zeros((keys + 1, self._sampler.tabulation.predictors), np.float32),
        )
        zero, factors = np.int32(0), np.zeros((terms, 3), np.int32)
        predictor, coefficients = factors[:, 0], np.zeros(terms, np.float32)
        cuts = np.full(terms, np.inf, np.float32)
        return Step(zero, zero, factors, predictor, cuts, coefficients, NOISE_SHARES, combinations)

    def _as_draws(
        self, shifts: np.ndarray, rows: np.ndarray, steps: Sequence[Sequence[Step]], blank: Step
    ) -> Draw:
        shape = _DRAWS_AT_ONCE, shifts.shape[1]
        stacked = jax.tree.map(lambda part: np.tile(part, shape + (1,) * part.ndim), blank)
        leaves = jax.tree.leaves(stacked)
        for draw, some in enumerate(steps):
            for index, step in enumerate(some):
                for whole, part in zip(leaves, jax.tree.leaves(step), strict=True):
                    whole[draw, index, *map(slice, np.shape(part))] = part
        parts = shifts, rows.astype(np.int32), np.array(list(map(len, steps)), np.int32)
        shifts, rows, lengths = (padded(part, _DRAWS_AT_ONCE) for part in parts)
        return Draw(shifts, rows, lengths, stacked)


class _Weak(NamedTuple):
    """One draw of a mechanism's weak edges."""

    mechanism: _Wide
    coefficients: np.ndarray
    from_a_cause: bool


class _StepSampler:
    """Chooses the columns to simulate in each posterior draw, and their coefficients."""

    def __init__(self, model: Model, evidence: LazyEvidence, pool: Executor) -> None:
        self._model, self._evidence, self._pool = model, evidence, pool
        self.tabulation = Tabulation(model.causes, model.effects)
        self._rows: dict[int, ImputedRows] = {}
        self._wide: dict[tuple[int, int, bytes], _Wide] = {}
        self.left_out: set[tuple[int, int]] = set()  # weak edges that had too many terms
        self.reduced: set[int] = set()  # the places of families that had to lose parents

    def rows(self, imputation: int) -> ImputedRows:
        if imputation not in self._rows:
            rows, _, effective_weights, intervened, share = self._model.population
            size = rounded_up(len(rows), _ROW_BLOCK)
            values = self._model.completed(self._evidence, imputation)[np.resize(rows, size)]
            weights = padded(effective_weights[:, None] * ~intervened, size).T
            whole = self.tabulation.rows(values)
            observed = State(*(jax.device_put(part.T) for part in whole))
            functions = np.asarray(whole.basis)
            self._rows[imputation] = ImputedRows(values, functions, observed, weights, share)
        return self._rows[imputation]

    def steps(
        self,
        random: np.random.Generator,
        graphs: np.ndarray,
        causes: Sequence[int],
        wanted: Sequence[int],
        only_moved: bool = True,
    ) -> list[list[Step]]:
        """For each of these graphs, the columns to draw again on the way to those `wanted`.

        Unless `only_moved`, that is all of them, whether or not the causes act on them.
        """
        reach = Reach.of(random, self._model.paths, graphs, causes, wanted)
        imputations = self._model.imputation_of[graphs]
        for imputation in np.unique(imputations).tolist():
            self.rows(imputation)  # before the threads would each make it
        if len(self._wide) > _MOST_KEPT:
            self._wide.clear()
        draws, children = np.nonzero(reach.between)
        places = self._model.of_graphs[graphs[draws], children]
        needed = np.unique([places, imputations[draws]], axis=1).tolist()
        mechanisms = self._model.mechanisms(self._evidence, *needed)
        draw = functools.partial(self._draw_weak, graphs, reach, self._by_relevance(reach))
        parts = self._pool.map(draw, mechanisms, *needed, random.spawn(len(mechanisms)))
        weak = {key: one for part in parts for key, one in part.items()}

        each: list[list[Step]] = [[] for _ in graphs]
        for index, steps in enumerate(each):
            moved = reach.is_cause.copy()
            for child in reach.in_order(index):
                mechanism, coefficients, from_a_cause = weak[index, child]
                moved[child] = from_a_cause or (moved & reach.edges[index, :, child]).any()
                if moved[child] or not only_moved:
                    steps.append(mechanism.step(random, coefficients))
        return each

    def _draw_weak(
        self,
        graphs: np.ndarray,
        reach: Reach,
        columns: Sequence[int],
        fitted: Mechanism,
        place: int,
        imputation: int,
        random: np.random.Generator,
    ) -> dict[tuple[int, int], _Weak]:
        """For all draws that need this mechanism on this completed table, by draw and child."""
        child = fitted.family.child
        if fitted.family != self._model.families[place]:
            self.reduced.add(place)
        has_it = self._model.of_graphs[graphs, child] == place
        has_it &= self._model.imputation_of[graphs] == imputation
        draws = np.flatnonzero(has_it & reach.between[:, child])
        terms, mechanism = self._widened(fitted, place, imputation, columns)

        earlier = reach.ranks[draws] < reach.ranks[draws, child, None]
        # A link that the table shows is not weak. A graph lacks it only by the recalibration.
        may_act = ~self._model.evident[:, child] | reach.edges[draws, :, child]
        offered = earlier & np.where(reach.is_cause, may_act, ~reach.led_to[draws])
        of_causes = (
            np.flatnonzero((terms.column == cause) & (terms.moment == moment))
            for cause, moment in itertools.product(np.flatnonzero(reach.is_cause), range(2))
        )
        doubtful = [edge for edge in of_causes if len(edge)]
        direct, widening = reach.is_cause[terms.column], mechanism.widening
        prior = widening.prior(doubtful)
        drawn = draw_weak(random, widening, prior, offered[:, terms.column], doubtful)
        return {
            (index, child): _Weak(mechanism, one, one[direct].any())
            for index, one in zip(draws.tolist(), drawn, strict=True)
        }

    def _by_relevance(self, reach: Reach) -> list[int]:
        """The causes, and then the likeliest confounders: what goes with them, and is no effect."""
        causes = np.flatnonzero(reach.is_cause).tolist()
        sample, columns = self.rows(0), self._model.causes
        rows = [
            first + np.array(range(one.shape.contrasts) or [BOUNDED_LINE])
            for first, one in zip(self.tabulation.first_rows, columns, strict=True)
        ]
        units = [sample.basis[some] for some in rows]
        units = [one / np.linalg.norm(one, axis=1, keepdims=True).clip(1e-9) for one in units]
        of_causes = np.vstack([units[cause] for cause in causes])
        likeness = [np.abs(one @ of_causes.T).max() for one in units] * (
            1 - reach.led_to.mean(axis=0)
        )
        return list(dict.fromkeys([*causes, *np.argsort(likeness)[::-1].tolist()]))

    def _widened(
        self, mechanism: Mechanism, place: int, imputation: int, columns: Sequence[int]
    ) -> tuple[WeakTerms, _Wide]:
        """A mechanism with weak edges from as many of the columns as fit."""
        child, masks = mechanism.family.child, mechanism.family.roles
        edges = [
            (column, moment)
            for column in columns
            for moment, mask in enumerate(masks)
            if self._model.allowed[moment, column, child] and not mask >> column & 1
        ]
        levels = [len(column.levels) for column in self._model.columns]
        shapes, first_rows = [one.shape for one in self._model.causes], self.tabulation.first_rows
        terms = weak_terms(edges, shapes, first_rows, mechanism.effect.mean_predictors)
        lacking = {column for column, moment in edges if not moment} - set(terms.column.tolist())
        self.left_out.update([(column, child) for column in lacking])
        order = np.lexsort(terms)  # so that another cause finds the same widening
        terms = WeakTerms(*(part[order] for part in terms))

        if (key := (place, imputation, np.array(terms).tobytes())) not in self._wide:
            sample = self.rows(imputation)
            if isinstance(mechanism, Frequencies):
                self._wide[key] = WideFrequencies(mechanism, terms, sample, levels)
            else:
                assert isinstance(mechanism, Regression)
                self._wide[key] = WideRegression(mechanism, terms, sample, first_rows)
        return terms, self._wide[key]
