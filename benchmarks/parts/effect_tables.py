"""Tables with known effects: from a folder that the project does not ship, or simulated."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from bcd_jax import Knowledge
from benchmarks.parts.known_graphs import DATA
from benchmarks.parts.mixed_tables import KINDS, mixed_table, with_gaps

_ROWS, _BLOCK = 1000, 100_000  # a true effect is the difference of two blocks of rows
_QUESTIONS = 5  # for each simulated table. The last has no path


class Question(NamedTuple):
    cause: str
    values: tuple[Any, Any]
    outcome: str
    level: str | None  # whose share stands for the mean
    mean_change: float
    sd_ratio: float | None = None


class Problem(NamedTuple):
    name: str
    table: pd.DataFrame
    graph: nx.DiGraph
    order: Any  # a true one, as `discover` takes knowledge
    questions: list[Question]


def whole() -> Iterator[Problem]:
    for file in sorted(DATA.glob("mixed/whole_*.effects.csv")):
        stem = str(file).removesuffix(".effects.csv")
        rows = pd.read_csv(file, dtype={"from": str, "to": str}).to_numpy()
        questions = [Question(x, (a, b), y, None, mean, sd) for x, a, b, y, mean, sd in rows]
        yield _stored(stem, questions)._replace(order=f"{stem}.order.txt")


def csuite() -> Iterator[Problem]:
    for file in sorted(DATA.glob("outside/csuite/*.effects.csv")):
        questions = []
        for cause, first, second, outcome, effect in pd.read_csv(file).to_numpy():
            outcome, _, level = outcome.partition("=")
            questions.append(Question(cause, (first, second), outcome, level or None, effect))
        yield _stored(str(file).removesuffix(".effects.csv"), questions)


def observational() -> Iterator[Problem]:
    """IHDP and ACIC. Every other column comes before the cause, and may act on both ends."""
    folder = DATA / "studies" / "observational"
    for name, cause, outcome, *values, truth in _questions(folder).iloc[:, :6].to_numpy():
        table = pd.read_csv(folder / f"{name}.csv")
        earlier = [column for column in table if column not in (cause, outcome)]
        graph = nx.DiGraph([(cause, outcome), *itertools.product(earlier, (cause, outcome))])
        order = Knowledge(tiers=[earlier, [cause], [outcome]])
        yield Problem(name, table, graph, order, [Question(cause, values, outcome, None, truth)])


def trials() -> Iterator[tuple[Path, pd.Series]]:
    """Each with its question, and the difference of its means with Welch's interval."""
    folder = DATA / "studies" / "trials"
    for _, question in _questions(folder).iterrows():
        yield folder / f"{question['name']}.csv", question


def _questions(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "questions.csv")


def _stored(stem: str, questions: list[Question]) -> Problem:
    graph = nx.DiGraph(pd.read_csv(f"{stem}.graph.csv").to_numpy().tolist())
    name, table = stem.rsplit("/", 1)[-1], pd.read_csv(f"{stem}.csv")
    graph.add_nodes_from(table)
    return Problem(name, table, graph, _an_order(graph), questions)


def _an_order(graph: nx.DiGraph) -> Knowledge:
    return Knowledge(tiers=[[name] for name in nx.lexicographical_topological_sort(graph)])


def mixed(seed: int, gaps: bool = False) -> Problem:
    """Every kind of column is a cause and an outcome. Numbers are in standard deviations."""
    table, edges = mixed_table(seed)
    graph, random = nx.DiGraph(edges), np.random.default_rng(seed)
    graph.add_nodes_from(table)
    pairs = [(a, b) for a in table for b in table if a != b]
    joined = [pair for pair in pairs if nx.has_path(graph, *pair)]
    apart = [pair for pair in pairs if pair not in joined]
    asked = [joined[one] for one in random.choice(len(joined), _QUESTIONS - 1, replace=False)]
    asked.append(apart[random.integers(len(apart))])

    def intervene(name: str, values: np.ndarray) -> np.ndarray:
        blocks = values.reshape(-1, _BLOCK)
        for index in np.flatnonzero([cause == name for cause, _ in asked]):
            blocks[1 + 2 * index], blocks[2 + 2 * index] = _two_values(blocks[0])
        return values

    rows = _BLOCK * (1 + 2 * _QUESTIONS)
    world, _ = mixed_table(seed, rows, KINDS, free_rows=_BLOCK, intervene=intervene)
    numbers = [name for name in world if name.startswith("number")]
    world[numbers] /= world[numbers].head(_BLOCK).std()
    questions = []
    for index, pair in enumerate(asked):
        a, b = (world.iloc[(1 + 2 * index + side) * _BLOCK :].head(_BLOCK) for side in range(2))
        questions.append(_measured(pair[0], pair[1], a, b, has_path=pair in joined))
    table = with_gaps(world.head(_ROWS), seed) if gaps else world.head(_ROWS)
    return Problem(str(seed), table, graph, _an_order(graph), questions)


def _two_values(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "U":
        return np.quantile(values, [0.15, 0.85], method="nearest")
    levels, counts = np.unique(values, return_counts=True)
    return levels[np.argsort(counts)[-2:]]


def _measured(
    cause: str, outcome: str, a: pd.DataFrame, b: pd.DataFrame, has_path: bool
) -> Question:
    values = a[cause].iloc[0], b[cause].iloc[0]
    first, second = a[outcome], (b if has_path else a)[outcome]
    if pd.api.types.is_numeric_dtype(first):
        change, ratio = second.mean() - first.mean(), second.std() / first.std()
        return Question(cause, values, outcome, None, change, ratio)
    level = first.mode()[0]
    return Question(
        cause, values, outcome, level, (second == level).mean() - (first == level).mean()
    )


def weakly_confounded(
    seed: int, rows: int = 500, confounders: int = 8, pull: float = 0.08
) -> Problem:
    """Each of many columns raises the dose much, and the outcome too little to get an edge."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=(rows, confounders))
    dose = 0.35 * shared.sum(axis=1) + random.normal(size=rows)
    outcome = 0.3 * dose + pull * shared.sum(axis=1) + random.normal(size=rows)
    names = [f"c{index}" for index in range(confounders)]
    table = pd.DataFrame(shared, columns=names).assign(dose=dose, outcome=outcome)
    graph = nx.DiGraph([("dose", "outcome"), *((c, e) for c in names for e in ("dose", "outcome"))])
    order = Knowledge(tiers=[names, ["dose"], ["outcome"]])
    return Problem(
        str(seed), table, graph, order, [Question("dose", (-1, 1), "outcome", None, 0.6, 1)]
    )
