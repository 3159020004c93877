"""Tables whose graphs are known: from a folder that the project does not ship, or simulated."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd

from bcd_jax import simulate

DATA = Path(os.environ.get("BCD_DATA", Path(__file__).parents[3] / "shared" / "data"))


class Case(NamedTuple):
    table: pd.DataFrame
    truth: Any  # as `bcd_jax.score` takes it


def simulated(seed: int, variables: int, rows: int) -> Case:
    model_key, rows_key = jax.random.split(jax.random.key(seed))
    model = simulate.sample_mean_variance_model(model_key, variables, mechanism="interacting")
    names = [f"x{index}" for index in range(variables)]
    table = pd.DataFrame(simulate.sample_table(rows_key, model, rows), columns=names)
    graphs = {"mean": model.mean_graph, "variance": model.variance_graph}
    return Case(table, {kind: pd.DataFrame(graph, names, names) for kind, graph in graphs.items()})
