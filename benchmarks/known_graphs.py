"""Tables whose graphs are known: from a folder that the project does not ship, or simulated."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd

from bcd_jax import simulate

DATA = Path(os.environ.get("BCD_DATA", Path(__file__).parents[2] / "shared" / "data"))
PEERS = DATA.parent / "reference" / "continuous_peers.csv"
SIMULATED = {
    "additive": {},
    "interacting": {"mechanism": "interacting"},
    "student": {"noise": "student"},
    "skewed": {"mechanism": "interacting", "noise": "skewed"},
    "uniform": {"noise": "uniform"},
    "linear": {"mechanism": "linear"},
}


class Case(NamedTuple):
    group: str
    name: str
    table: pd.DataFrame
    truth: Any  # as `bcd_jax.score` takes it


def simulated(group: str, seed: int, variables: int = 10, rows: int = 1000) -> Case:
    key = jax.random.fold_in(jax.random.key(seed), list(SIMULATED).index(group))
    model_key, rows_key = jax.random.split(key)
    settings: Any = SIMULATED[group]
    model = simulate.sample_mean_variance_model(model_key, variables, **settings)
    names = [f"x{index}" for index in range(variables)]
    table = pd.DataFrame(simulate.sample_table(rows_key, model, rows), columns=names)
    graphs = {"mean": model.mean_graph, "variance": model.variance_graph}
    truth = {kind: pd.DataFrame(graph, names, names) for kind, graph in graphs.items()}
    return Case(group, f"{group}_{seed}", table, truth)


def stored(group: str) -> Iterator[Case]:
    """The tables of `d5`, `d10`, `d20`, `d50`, `heavy10` or `light_tunnel`."""
    if not DATA.is_dir():
        raise SystemExit(
            f"{group} needs the tables with known graphs: set BCD_DATA to their folder"
        )
    if group == "light_tunnel":
        yield Case(
            group, group, pd.read_csv(DATA / group / "table.csv"), DATA / group / "graph.csv"
        )
    for mean in sorted(DATA.glob(f"mean_variance/{group}_*.mean.csv")):
        name = mean.name.removesuffix(".mean.csv")
        truth = {"mean": mean, "variance": mean.with_name(f"{name}.variance.csv")}
        yield Case(group, name, pd.read_csv(mean.with_name(f"{name}.csv")), truth)


def peers() -> pd.DataFrame:
    """Other methods' SHD and F1 against the union graph, with the group of each table."""
    if not PEERS.is_file():
        return pd.DataFrame(columns=["method", "dataset", "shd", "f1", "group"])
    table = pd.read_csv(PEERS).dropna(subset="f1")
    return table.assign(group=table["dataset"].str.split("_").str[0])
