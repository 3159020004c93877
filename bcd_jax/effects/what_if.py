"""A table as it would be under interventions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bcd_jax.effects.program import power_of_two
from bcd_jax.effects.simulator import Simulator
from bcd_jax.tables.table import ORDINAL, Column


def what_if(
    simulator: Simulator, random: np.random.Generator, settings: Mapping[int, float], count: int
) -> pd.DataFrame:
    """The rows come from many draws, so they hold the doubt about the graph too."""
    columns, causes, values = simulator.model.columns, list(settings), [*settings.values()]
    graphs = random.permutation(simulator.graphs)[:count]
    each = power_of_two(-(-count // len(graphs)), 16)
    found = simulator.run(random, graphs, causes, np.array([values]), range(len(columns)), each)
    rows = found[:, 0].swapaxes(1, 2).reshape(-1, len(columns))
    rows = rows[random.choice(len(rows), count, replace=False)]
    rows[:, causes] = values
    return pd.DataFrame(
        {one.name: _cells(one, own) for one, own in zip(columns, rows.T, strict=True)}
    )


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
