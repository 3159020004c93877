"""Draws of the graph, of its order and of the coefficients, as far as some causes reach.

A column is drawn again if the causes may act on it. Its mechanism then gets two sorts of weak edge:

- From each earlier column that the causes do not lead to. These take out weak confounding, and are
  always there.
- From each cause. One exists at even prior odds, since the graph's own prior guards against testing
  every pair, and here one cause was asked about. Without them, a graph that lacks a path would
  claim an effect of exactly zero.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import jax
import numpy as np

from bcd_jax.effects.grids import Tabulation, padded, power_of_two
from bcd_jax.effects.program import Rows, Step
from bcd_jax.effects.steps import Sample, WideFrequencies, WideRegression
from bcd_jax.effects.weak_edges import WeakTerms, draw_weak, weak_terms
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.basis import BOUNDED_LINE
from bcd_jax.mechanisms.families import as_flags
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.mechanism import Background, FittedModel

_Wide = WideRegression | WideFrequencies


class Paths(NamedTuple):
    """The model's graphs. Matrices [graphs, N, N] have a row for each cause."""

    edges: np.ndarray
    leads: np.ndarray  # by edges
    precedes: np.ndarray  # by edges and the known order

    @classmethod
    def of(cls, model: FittedModel, before: np.ndarray) -> "Paths":
        parents = as_flags((one.family.parents for one in model.mechanisms), len(before))
        edges = parents[model.of_samples].swapaxes(1, 2)
        leads = closure(edges)
        return cls(edges, leads, closure(edges | before) if before.any() else leads)


class Worlds:
    def __init__(self, model: FittedModel, background: Background, pool: Executor) -> None:
        self._model, self._background, self._pool = model, background, pool
        self.tabulation = Tabulation(model.columns, background.causes, model.of_sample(0))
        self.paths = Paths.of(model, background.before)
        self._samples: dict[int, Sample] = {}
        self._wide: dict[tuple[int, bytes], _Wide] = {}

    def sample(self, filling: int) -> Sample:
        if filling not in self._samples:
            rows = self._background.rows
            size = power_of_two(len(rows.values), 1024)
            values = rows.completed(filling)[np.arange(size) % len(rows.values)]
            worth = padded(rows.worth[:, None] * ~rows.intervened, size).T
            whole = self.tabulation.rows(values)
            observed = Rows(*(jax.device_put(part.T) for part in whole))
            functions = np.asarray(whole.basis)
            self._samples[filling] = Sample(values, functions, observed, worth, rows.share)
        return self._samples[filling]

    def steps(
        self,
        random: np.random.Generator,
        graphs: np.ndarray,
        causes: Sequence[int],
        wanted: Sequence[int],
    ) -> list[list[Step]]:
        """For each of these graphs, the columns to draw again on the way to those `wanted`."""
        paths = Paths(*(part[graphs] for part in self.paths))
        is_cause, is_wanted = (
            np.isin(np.arange(paths.edges.shape[1]), c) for c in (causes, wanted)
        )
        ranks = _random_ranks(random, paths.precedes)
        after_a_cause = ranks > ranks[:, causes].min(axis=1, keepdims=True)
        matters = (is_wanted | paths.leads[:, :, wanted].any(axis=2)) & after_a_cause & ~is_cause
        unreached = ~paths.leads[:, causes].any(axis=1)
        alike, places = self._most_alike(causes), self._model.of_samples[graphs]

        def draw(place: int, random: np.random.Generator) -> dict[tuple[int, int], tuple]:
            child = self._model.mechanisms[place].family.child
            draws = np.flatnonzero((places[:, child] == place) & matters[:, child])
            terms, wide = self._widened(place, int(graphs[draws[0]]), alike)
            earlier = ranks[draws] < ranks[draws, child, None]
            # A link that the table shows has its own probability already, doubt included.
            new_link = ~self._background.evident[:, child] | paths.edges[draws, :, child]
            offered = earlier & np.where(is_cause, new_link, unreached[draws])
            groups = (
                np.flatnonzero((terms.column == cause) & (terms.moment == moment))
                for cause, moment in itertools.product(causes, range(2))
            )
            weak = draw_weak(
                random, wide.widening, offered[:, terms.column], [*filter(len, groups)]
            )
            direct = weak[:, is_cause[terms.column]].any(axis=1)
            return {
                (one, child): (wide, *rest) for one, *rest in zip(draws, weak, direct, strict=True)
            }

        needed = np.unique(places[matters]).tolist()
        for filling in np.unique(self._background.filling_of_samples[graphs]).tolist():
            self.sample(filling)  # before the threads would each make it
        parts = self._pool.map(draw, needed, random.spawn(len(needed)))
        drawn = {key: value for part in parts for key, value in part.items()}

        each: list[list[Step]] = [[] for _ in graphs]
        for index, steps in enumerate(each):
            moved = is_cause.copy()
            for child in ranks[index].argsort()[np.sort(ranks[index][matters[index]])].tolist():
                wide, weak, direct = drawn[index, child]
                if direct or (moved & paths.edges[index, :, child]).any():
                    moved[child] = True
                    steps.append(wide.step(random, weak))
        return each

    def _most_alike(self, causes: Sequence[int]) -> list[int]:
        """The causes, and then the columns that go with them most: the likeliest confounders."""
        sample, columns = self.sample(0), self._background.causes
        rows = [
            first + np.array(range(one.shape.contrasts) or [BOUNDED_LINE])
            for first, one in zip(self.tabulation.first_rows, columns, strict=True)
        ]
        units = [sample.basis[some] for some in rows]
        units = [one / np.linalg.norm(one, axis=1, keepdims=True).clip(1e-9) for one in units]
        of_causes = np.vstack([units[cause] for cause in causes])
        likeness = [np.abs(one @ of_causes.T).max() for one in units]
        return list(dict.fromkeys([*causes, *np.argsort(likeness)[::-1].tolist()]))

    def _widened(self, place: int, graph: int, columns: Sequence[int]) -> tuple[WeakTerms, _Wide]:
        """A mechanism of this graph, with weak edges from as many of the columns as fit."""
        mechanism, background = self._model.mechanisms[place], self._background
        child, *masks = mechanism.family
        edges = [
            (column, moment)
            for column in columns
            for moment, mask in enumerate(masks)
            if background.allowed[moment, column, child] and not mask >> column & 1
        ]
        levels = [len(column.levels) for column in self._model.columns]
        classes = mechanism.effect.classes if isinstance(mechanism, Regression) else levels[child]
        shapes, first_rows = [one.shape for one in background.causes], self.tabulation.first_rows
        terms = weak_terms(edges, shapes, first_rows, classes)
        order = np.lexsort(terms)  # so that another cause finds the same widening
        terms = WeakTerms(*(part[order] for part in terms))

        if (key := (place, np.array(terms).tobytes())) not in self._wide:
            sample = self.sample(int(background.filling_of_samples[graph]))
            if isinstance(mechanism, Frequencies):
                self._wide[key] = WideFrequencies(mechanism, terms, sample, levels)
            else:
                assert isinstance(mechanism, Regression)
                self._wide[key] = WideRegression(mechanism, terms, sample, first_rows)
        return terms, self._wide[key]


def _random_ranks(random: np.random.Generator, precedes: np.ndarray) -> np.ndarray:
    """Each column's place [graphs, N] in an order that keeps these transitive relations."""
    luck = random.random(precedes.shape[:2])
    latest = np.maximum(luck, (precedes * luck[:, :, None]).max(axis=1))
    return np.lexsort((precedes.sum(axis=1), latest)).argsort(axis=1)
