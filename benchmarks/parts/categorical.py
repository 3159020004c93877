"""Both categorical methods on bnlearn's networks, beside pgmpy's hill climbing and ENCO's paper."""

import gzip
import importlib.resources
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax

METHODS = ("order", "enco", "hill-climbing")
OBSERVATIONAL_ROWS, ROWS_OF_A_TARGET = 50_000, 512
# Lippe, Cohen and Gavves, Table 7 of the preprint. Their script has these sizes of table too.
PUBLISHED = {"cancer": 0, "earthquake": 0, "asia": 0, "sachs": 0, "child": 0, "alarm": 1}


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


def table(methods: list[str]) -> None:
    # Importing is not part of any method's time. Compiling is.
    for module in ("bcd_jax.api.discover", "pgmpy.causal_discovery"):
        importlib.import_module(module)
    print(f"{'table':28}{'method':14}{'SHD':>4}{'F1':>6}{'CPU s':>8}{'wall s':>8}")
    for name in PUBLISHED:
        compare(name, *sample(name, seed=0), methods, kind="categorical")
