"""Both categorical methods on bnlearn's networks, beside pgmpy's hill climbing and ENCO's paper."""

import argparse
import gzip
import importlib.resources
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax

METHODS = ("order", "enco", "hill-climbing")
OBSERVATIONAL_ROWS, ROWS_OF_A_TARGET = 50_000, 512
# Lippe, Cohen and Gavves, Table 7 of the preprint. Their script has these sizes of table too.
PUBLISHED = {"cancer": 0, "earthquake": 0, "asia": 0, "sachs": 0, "child": 0, "alarm": 1}
# The methods that can take each file, and its columns that are not variables.
SACHS_FILES = {
    "discrete_interventional.csv": (METHODS, []),
    "all_conditions.csv": (("order",), ["condition"]),
}


class Result(NamedTuple):
    shd: int
    f1: float
    cpu: float
    wall: float


def networks() -> dict[str, Any]:
    """The files in pgmpy's wheel, by name. Its own loader would go to the internet."""
    files = importlib.resources.files("pgmpy").joinpath("utils", "example_models").iterdir()
    return {f.name.removesuffix(".bif.gz"): f for f in files if f.name.endswith(".bif.gz")}


def sample(name: str, seed: int) -> tuple[pd.DataFrame, nx.DiGraph]:
    """A table with shuffled columns and a column of targets, which are drawn uniformly."""
    from pgmpy.readwrite import BIFReader

    model = BIFReader(string=gzip.decompress(networks()[name].read_bytes()).decode()).get_model()
    random, names = np.random.default_rng(seed), sorted(model)
    targets = np.repeat(["", *names], [OBSERVATIONAL_ROWS] + [ROWS_OF_A_TARGET] * len(names))
    columns: dict[str, np.ndarray] = {}
    for child in nx.lexicographical_topological_sort(model):
        table = model.get_cpds(child)
        given = tuple(columns[parent] for parent in table.variables[1:])
        chances = np.moveaxis(table.values, 0, -1)[given]
        chances = np.where(targets[:, None] == child, 1 / table.variable_card, chances)
        below = chances.cumsum(axis=1)[:, :-1] < random.random((len(targets), 1))
        columns[child] = below.sum(axis=1)
    frame = pd.DataFrame(columns)[random.permutation(names)].assign(target=targets)
    return frame, nx.DiGraph(model)


def hill_climbing(frame: pd.DataFrame) -> nx.DiGraph:
    """With its default score, BIC. It takes no targets, so it gets the observational rows."""
    from pgmpy.causal_discovery import HillClimbSearch

    observed = frame[frame["target"] == ""].drop(columns="target").astype("category")
    search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
    return nx.DiGraph(search.fit(observed).causal_graph_)


def timed(find: Callable[[], Any], truth: Any) -> Result:
    cpu, wall = time.process_time(), time.perf_counter()
    found = find()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    metrics = bcd_jax.score(found, truth)["any"]
    return Result(metrics.shd, metrics.f1 or 0.0, cpu, wall)


def compare(
    title: str, frame: pd.DataFrame, truth: Any, methods: list[str], **arguments: Any
) -> None:
    discover = partial(bcd_jax.discover, target_column="target", progress=False, **arguments)
    results = {}
    for method in methods:
        find = hill_climbing if method == "hill-climbing" else partial(discover, method=method)
        shd, f1, cpu, wall = results[method] = timed(partial(find, frame), truth)
        remark = ""
        if method == "enco" and title in PUBLISHED:
            remark += f"  published SHD {PUBLISHED[title]}"
        if method == "enco" and "order" in results:
            remark += f"  {cpu / results['order'].cpu:.0f} × the CPU time of order"
        print(f"{title:28}{method:14}{shd:4}{f1:6.2f}{cpu:8.1f}{wall:8.1f}{remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    if importlib.util.find_spec("pgmpy") is None:
        parser.error("this needs pgmpy, which `make bench` installs")
    add = parser.add_argument
    usual = ["cancer", "earthquake", "survey", "asia", "sachs", "child", "alarm"]
    add("--networks", nargs="*", choices=sorted(networks()), default=usual, metavar="NAME")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--seed", type=int, default=0, help="of the tables and of the methods")
    add("--data", type=Path, help="a folder whose sachs/ has graph.csv and the measured tables")
    arguments = parser.parse_args()
    if arguments.data and not (arguments.data / "sachs" / "graph.csv").is_file():
        parser.error(f"{arguments.data} has no sachs/graph.csv")
    methods = [method for method in METHODS if method in arguments.methods]
    # Importing is not part of any method's time. Compiling is.
    for module in ("bcd_jax.api.discover", "pgmpy.causal_discovery"):
        importlib.import_module(module)
    print(f"{'table':28}{'method':14}{'SHD':>4}{'F1':>6}{'CPU s':>8}{'wall s':>8}")
    for name in arguments.networks:
        frame, truth = sample(name, arguments.seed)
        compare(name, frame, truth, methods, seed=arguments.seed, kind="categorical")
    for name, (able, ignore) in SACHS_FILES.items() if arguments.data else ():
        folder = arguments.data / "sachs"
        frame = pd.read_csv(folder / name, keep_default_na=False)
        chosen = [method for method in methods if method in able]
        compare(name, frame, folder / "graph.csv", chosen, seed=arguments.seed, ignore=ignore)


if __name__ == "__main__":
    main()
