"""Draws of the graph, of its order and of the coefficients, as far as some causes reach.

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

from bcd_jax.effects.grids import Tabulation, padded, rounded_up
from bcd_jax.effects.program import Rows, Step
from bcd_jax.effects.reach import Paths, Reach
from bcd_jax.effects.steps import Sample, WideFrequencies, WideRegression
from bcd_jax.effects.weak_edges import WeakTerms, draw_weak, weak_terms
from bcd_jax.mechanisms.basis import BOUNDED_LINE
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.mechanism import Background, FittedModel

_ROW_BLOCK = 1024
_MOST_KEPT = 500  # widened mechanisms, of up to 1 MB each

_Wide = WideRegression | WideFrequencies


class _Weak(NamedTuple):
    """One draw of a mechanism's weak edges."""

    mechanism: _Wide
    coefficients: np.ndarray
    from_a_cause: bool


class Worlds:
    def __init__(self, model: FittedModel, background: Background, pool: Executor) -> None:
        self._model, self._background, self._pool = model, background, pool
        self.tabulation = Tabulation(background.causes, [one.effect for one in model.of_sample(0)])
        self.paths = Paths.of(model, background)
        self._samples: dict[int, Sample] = {}
        self._wide: dict[tuple[int, int, bytes], _Wide] = {}
        self.left_out: set[tuple[int, int]] = set()  # weak edges that had too many terms

    def sample(self, filling: int) -> Sample:
        if filling not in self._samples:
            rows = self._background.rows
            size = rounded_up(len(rows.values), _ROW_BLOCK)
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
        only_moved: bool = True,
    ) -> list[list[Step]]:
        """For each of these graphs, the columns to draw again on the way to those `wanted`.

        Unless `only_moved`, that is all of them, whether or not the causes act on them.
        """
        reach = Reach.of(random, self.paths, graphs, causes, wanted)
        fillings = self._background.filling_of_samples[graphs]
        for filling in np.unique(fillings).tolist():
            self.sample(filling)  # before the threads would each make it
        if len(self._wide) > _MOST_KEPT:
            self._wide.clear()
        draws, children = np.nonzero(reach.between)
        places = self._model.of_samples[graphs[draws], children]
        needed = np.unique([places, fillings[draws]], axis=1)
        draw = functools.partial(self._draw_weak, graphs, reach, self._by_relevance(reach))
        parts = self._pool.map(draw, *needed.tolist(), random.spawn(needed.shape[1]))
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
        place: int,
        filling: int,
        random: np.random.Generator,
    ) -> dict[tuple[int, int], _Weak]:
        """For all draws that need this mechanism on this completed table, by draw and child."""
        child = self._model.mechanisms[place].family.child
        has_it = self._model.of_samples[graphs, child] == place
        has_it &= self._background.filling_of_samples[graphs] == filling
        draws = np.flatnonzero(has_it & reach.between[:, child])
        terms, mechanism = self._widened(place, filling, columns)

        earlier = reach.ranks[draws] < reach.ranks[draws, child, None]
        # A link that the table shows is not weak. Where a graph lacks it, that is the doubt's work.
        may_act = ~self._background.evident[:, child] | reach.edges[draws, :, child]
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
        sample, columns = self.sample(0), self._background.causes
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

    def _widened(self, place: int, filling: int, columns: Sequence[int]) -> tuple[WeakTerms, _Wide]:
        """A mechanism with weak edges from as many of the columns as fit."""
        mechanism, background = self._model.mechanisms[place], self._background
        child, *masks = mechanism.family
        edges = [
            (column, moment)
            for column in columns
            for moment, mask in enumerate(masks)
            if background.allowed[moment, column, child] and not mask >> column & 1
        ]
        levels = [len(column.levels) for column in self._model.columns]
        classes = mechanism.effect.classes
        shapes, first_rows = [one.shape for one in background.causes], self.tabulation.first_rows
        terms = weak_terms(edges, shapes, first_rows, classes)
        lacking = {column for column, moment in edges if not moment} - set(terms.column.tolist())
        self.left_out.update([(column, child) for column in lacking])
        order = np.lexsort(terms)  # so that another cause finds the same widening
        terms = WeakTerms(*(part[order] for part in terms))

        if (key := (place, filling, np.array(terms).tobytes())) not in self._wide:
            sample = self.sample(filling)
            if isinstance(mechanism, Frequencies):
                self._wide[key] = WideFrequencies(mechanism, terms, sample, levels)
            else:
                assert isinstance(mechanism, Regression)
                self._wide[key] = WideRegression(mechanism, terms, sample, first_rows)
        return terms, self._wide[key]
