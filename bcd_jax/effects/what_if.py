"""A table as it would be under interventions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bcd_jax._base.errors import NumericalError
from bcd_jax.effects.model import Model
from bcd_jax.effects.rows import Rows
from bcd_jax.graphs.paths import causal_order, closure
from bcd_jax.mechanisms.families import families_of
from bcd_jax.mechanisms.mechanism import Evidence, fit_or_reduce, sample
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
    for rows, own in zip(completed, np.array_split(sizes, len(completed)), strict=True):
        graphs = random.choice(len(model.edges), len(own))
        parts += _drawn(model, rows, model.fitting(evidence, rows), random, settings, graphs, own)
    values = random.permutation(np.concatenate(parts))
    if not np.isfinite(values).all():
        raise NumericalError("the simulation overflowed: use values nearer to the data")
    columns = zip(model.columns, values.T, strict=True)
    return pd.DataFrame({column.name: _cells(column, own) for column, own in columns})


def _drawn(
    model: Model,
    rows: Rows,
    evidence: Evidence,
    random: np.random.Generator,
    settings: Mapping[int, float],
    graphs: np.ndarray,
    sizes: np.ndarray,
) -> list[np.ndarray]:
    """For each graph, so many rows in which all that the settings act on is drawn again."""
    causes, steps = list(settings), []
    for graph in graphs:
        edges, families = model.edges[graph], families_of(*model.roles[:, graph])
        moved = closure(edges)[causes].max(axis=0)
        steps.append([families[i] for i in causal_order(edges) if moved[i] and i not in settings])
    needed = sorted(set().union(*steps))
    mechanisms = dict(zip(needed, fit_or_reduce(evidence, needed), strict=True))

    found, shares = [], rows.population / rows.population.sum()
    for families, size in zip(steps, sizes, strict=True):
        values = rows.values[random.choice(len(shares), size, p=shares)]
        values[:, causes] = list(settings.values())
        for family in families:
            mechanism = mechanisms[family].drawn(random)
            values[:, family.child] = sample(random, mechanism, mechanism.predict(values))
        found.append(values)
    return found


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
