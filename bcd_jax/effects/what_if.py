"""A table as it would be under interventions. For a series, some steps after they began."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from bcd_jax._base.errors import NumericalError
from bcd_jax.effects.model import Model
from bcd_jax.effects.rows import Rows
from bcd_jax.graphs.paths import causal_order, closure
from bcd_jax.mechanisms.families import Family, edges_at, graph_of
from bcd_jax.mechanisms.imputation import tabulated
from bcd_jax.mechanisms.mechanism import Evidence, Mechanism, sample
from bcd_jax.tables.table import ORDINAL, Column

_DRAWS = 48  # of a graph and its coefficients
_BLOCK = 20_000  # rows of one draw at most, which keeps its terms small


def what_if(
    model: Model,
    completed: Sequence[Rows],
    evidence: Evidence,
    random: np.random.Generator,
    settings: Mapping[int, float],
    count: int,
) -> pd.DataFrame:
    """The rows come from many draws, so they hold the doubt about the graph too."""
    draws = min(max(_DRAWS, count // _BLOCK), count)
    sizes, parts = np.bincount(np.arange(count) % draws), []
    points = {cause: np.array([value]) for cause, value in settings.items()}
    for rows, own in zip(completed, np.array_split(sizes, len(completed)), strict=True):
        graphs = (
            model.families(model.roles[:, i], asked=settings)
            for i in random.choice(len(model.edges), len(own))
        )
        each = [moved_by(settings, families, model.table.lags) for families in graphs]
        needed, run = sorted(set().union(*each)), Run(model, rows, evidence)
        fits = dict(zip(needed, model.mechanisms(evidence, rows, needed, settings), strict=True))
        for families, size in zip(each, own, strict=True):
            mechanisms = [fits[family].drawn(random) for family in families]
            *_, last = run.steps(random, mechanisms, points, size, model.usual_horizon)
            parts.append(last[:, : model.table.variables])
    values = random.permutation(np.concatenate(parts))
    if not np.isfinite(values).all():
        raise NumericalError("the simulation overflowed: use values nearer to the data")
    columns = zip(model.columns, values.T, strict=False)
    return pd.DataFrame({column.name: _cells(column, own) for column, own in columns})


def moved_by(
    causes: Collection[int], families: Sequence[Family], lags: int, outcome: int | None = None
) -> list[Family]:
    """Those that the causes act on, perhaps only on the way to an outcome, in a causal order."""
    edges = edges_at(range(lags + 1), [family.parents for family in families])
    edges[:, list(causes)] = False
    leads = closure(edges)
    moved = leads[list(causes)].max(axis=0)
    if outcome is not None:
        moved &= leads[:, outcome] | (np.arange(len(moved)) == outcome)
    return [families[i] for i in causal_order(graph_of(families) & edges) if moved[i]]


class Run:
    """Rows of the table in which some columns are set, and those that follow are drawn again."""

    def __init__(self, model: Model, rows: Rows, evidence: Evidence) -> None:
        self._table, self._rows, self._following = model.table, rows, model.following
        causes, effects = evidence.causes, evidence.effects
        self._functions = functools.cache(
            lambda i: tabulated(causes[i], effects[i], rows.values[:, i])
        )

    def steps(
        self,
        random: np.random.Generator,
        mechanisms: Sequence[Mechanism],
        settings: Mapping[int, np.ndarray],
        count: int,
        horizon: int,
    ) -> Iterator[np.ndarray]:
        """The values [points × count, columns] at each step. The points share rows and noise."""
        table, points = self._table, len(next(iter(settings.values())))
        at = np.tile(random.choice(len(self._following), count, p=self._starts(horizon)), points)
        moved = [*settings, *(one.family.child for one in mechanisms)]
        past: list[tuple[np.ndarray, np.ndarray]] = []
        for _ in range(horizon + 1):
            seen, values = self._rows.values[at], self._rows.values[at]
            for lag, (was_seen, was_drawn) in enumerate(past, 1):
                for column in moved:
                    place = column + lag * table.variables
                    is_anomaly = table.terms[place - table.variables].is_anomaly
                    usual = was_seen[:, column] - seen[:, place] if is_anomaly else 0
                    values[:, place] = was_drawn[:, column] - usual
            for cause, own in settings.items():
                values[:, cause] = own.repeat(count)
            for one in mechanisms:
                predictors = one.predict(values, functools.partial(self._at, values))
                values[:, one.family.child] = sample(random, one, predictors, points)
            yield values
            past, at = [(seen, values), *past][: table.lags], self._following[at]

    def _at(self, values: np.ndarray, column: int) -> np.ndarray:
        return self._functions(column)(values[:, column])

    def _starts(self, horizon: int) -> np.ndarray:
        """The chance of each row. If enough have that many steps after them, only those count."""
        before_the_last = np.arange(len(self._following))
        for _ in range(horizon - 1):
            before_the_last = self._following[before_the_last]
        is_long = self._following[before_the_last] != before_the_last
        chances = self._rows.population * (is_long | (is_long.mean() < 0.5))
        return chances / chances.sum()


def _cells(column: Column, values: np.ndarray) -> np.ndarray | pd.Categorical:
    if not column.levels:
        return values
    if column.amounts:
        amounts = np.array(column.amounts)
        whole = (amounts == amounts.round()).all() and np.abs(amounts).max() < 2**53
        kind = bool if column.levels == ("false", "true") else int if whole else float
        return amounts.astype(kind)[values.astype(int)]
    levels = [column.levels[code] for code in column.listed_codes]
    places = column.places_of(values).astype(int)
    return pd.Categorical.from_codes(places, levels, ordered=column.kind == ORDINAL)
