"""Rows under interventions, for many draws from a posterior at once."""

from collections.abc import Sequence
from concurrent.futures import Executor

import jax
import numpy as np

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program
from bcd_jax._base.errors import NumericalError
from bcd_jax.effects.grids import padded, power_of_two, rounded_up
from bcd_jax.effects.program import Cells, Step, World, simulate
from bcd_jax.effects.worlds import Worlds
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.grid import NOISE_SHARES
from bcd_jax.mechanisms.mechanism import FittedModel
from bcd_jax.tables.limits import MIN_ROWS

_FEWEST_ROWS, _MOST_ROWS = 1024, 2048  # of a world. A longer table has narrower intervals to keep
_USUAL_STEPS = 24  # to which fewer are padded, so that questions share a compilation
_WORLDS_AT_ONCE, _SETTINGS_AT_ONCE = 16, 2


class Simulator:
    def __init__(self, model: FittedModel, pool: Executor) -> None:
        assert model.background is not None
        self.model, self.background, self._pool = model, model.background, pool
        self._worlds = Worlds(model, model.background, pool)
        self.paths, self.graphs = self._worlds.paths, len(model.of_samples)
        self.left_out = self._worlds.left_out
        rows = self.background.rows
        # Effects are about the system left to itself, if enough rows show it.
        untouched = rows.weights * ~rows.intervened.any(axis=1)
        self.population = untouched if untouched.sum() >= MIN_ROWS else rows.weights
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
            graphs: Indices of the model's graphs. Each gives a world with its own coefficients.
            values: [settings, causes].
        """
        rows = rows or self._usual_rows
        steps = self._worlds.steps(random, graphs, causes, wanted)
        picked = np.array([self._resample(random, rows) for _ in graphs])
        return self._simulate(random, graphs, steps, picked, causes, values, wanted)

    def replicate(
        self, random: np.random.Generator, graphs: np.ndarray, cause: int, outcome: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some real rows [rows, N], and up to `count` draws [draws, rows] of their outcome.

        Nothing is set. All that lies between the cause and the outcome is drawn again.
        """
        fillings = self.background.filling_of_samples[graphs]
        filling = int(np.bincount(fillings).argmax())
        graphs = np.resize(random.permutation(graphs[fillings == filling]), count)
        total = int(self.population.sum())
        chosen = random.choice(total, min(total, self._usual_rows), replace=False)
        rows = self.population.cumsum().searchsorted(chosen, side="right")
        picked = np.tile(np.resize(rows, self._usual_rows), (count, 1))
        steps = self._worlds.steps(random, graphs, [cause], [outcome], only_moved=False)
        found = self._simulate(random, graphs, steps, picked, [], np.zeros((1, 0)), [outcome])
        drawn = [any(step.child == outcome for step in some) for some in steps]
        return self._worlds.sample(filling).values[rows], found[drawn, 0, 0, : len(rows)]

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
        tabulation, fillings = self._worlds.tabulation, self.background.filling_of_samples[graphs]
        usual = min(rounded_up(len(self.model.columns), 8), _USUAL_STEPS)
        most_steps, blank = max(usual, rounded_up(max(map(len, steps)), 8)), self._blank_step(steps)
        shifts = random.integers(2**32, size=(len(graphs), most_steps), dtype=np.uint32)
        count, columns = len(values), np.array(wanted, np.int32)
        batches = np.arange(rounded_up(count, _SETTINGS_AT_ONCE)).reshape(-1, _SETTINGS_AT_ONCE)
        any_row = self._worlds.sample(0).values[0]
        settings = [tabulation.settings(causes, values[some % count], any_row) for some in batches]
        found = np.empty((len(graphs), count, len(wanted), picked.shape[1]))

        def run_some(some: np.ndarray) -> None:
            sample = self._worlds.sample(int(fillings[some[0]]))
            found[some] = sample.values[:, wanted][picked[some]].swapaxes(1, 2)[:, None]
            if not any(steps[one] for one in some):
                return
            worlds = self._as_worlds(
                shifts[some], picked[some], [steps[one] for one in some], blank
            )
            places = []
            for setting in settings:
                arguments = tabulation.grids, sample.observed, setting, columns, worlds
                places.append(cached_program(simulate, SMALL_KERNELS, *arguments)(*arguments))
            for one, own in zip(some, np.concatenate(places, axis=1), strict=False):
                drawn = {int(step.child) for step in steps[one]}
                for index, column in enumerate(wanted):
                    if column in drawn:
                        found[one, :, index] = tabulation.effects[column].values(own[:count, index])

        # Worlds of like length go together, so that those without steps need no program.
        by_length = np.argsort(list(map(len, steps)), kind="stable")[::-1]
        alike = (by_length[fillings[by_length] == one] for one in np.unique(fillings))
        cuts = range(_WORLDS_AT_ONCE, len(graphs), _WORLDS_AT_ONCE)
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
        tables = [one for one in self.model.mechanisms if isinstance(one, Frequencies)]
        keys = power_of_two(max(len(one.combinations) for one in tables), 64) if tables else 0
        parents = CountEvidence.most_parents[0]
        cells = Cells(
            np.zeros(parents, np.int32),
            np.zeros(parents, np.uint32),
            np.full(keys, np.iinfo(np.uint32).max, np.uint32),
            np.zeros((keys + 1, self._worlds.tabulation.predictors), np.float32),
        )
        zero, factors = np.int32(0), np.zeros((terms, 3), np.int32)
        return Step(
            zero, zero, factors, factors[:, 0], np.float32(factors[:, 0]), NOISE_SHARES, cells
        )

    def _as_worlds(
        self, shifts: np.ndarray, rows: np.ndarray, steps: Sequence[Sequence[Step]], blank: Step
    ) -> World:
        shape = _WORLDS_AT_ONCE, shifts.shape[1]
        stacked = jax.tree.map(lambda part: np.tile(part, shape + (1,) * part.ndim), blank)
        leaves = jax.tree.leaves(stacked)
        for world, some in enumerate(steps):
            for index, step in enumerate(some):
                for whole, part in zip(leaves, jax.tree.leaves(step), strict=True):
                    whole[world, index, *map(slice, np.shape(part))] = part
        parts = shifts, rows.astype(np.int32), np.array(list(map(len, steps)), np.int32)
        shifts, rows, lengths = (padded(part, _WORLDS_AT_ONCE) for part in parts)
        return World(shifts, rows, lengths, stacked)
