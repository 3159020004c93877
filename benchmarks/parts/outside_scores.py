"""The figures of `benchmarks.outside`, for each table and for each suite."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcd_jax.graphs.metrics import SURE, expected_shd, skill
from bcd_jax.graphs.selection import TIE_DECIMALS
from benchmarks.parts.known_graphs import DATA
from benchmarks.parts.outside_methods import Answer
from benchmarks.parts.outside_tables import POOLED, Problem

RECORDED_FILE = DATA.parent / "reference" / "outside_peers.csv"
RECORDED = ("tetrad_boss_bf", "tetrad_boss_dg")
PAIRS = "tuebingen"
LEGEND = f"""\
F1, SHD, skill, average precision (AP) and CPU seconds are means over the tables, and "empty" is the
empty graph's SHD on them.
Sure edges, with a probability above {SURE}, are added up: "right" is the share of them that
is true, and "found" their share of the true edges. A peer gives no probabilities, so its directed
edges count as sure, and an undirected one as a half each way. Peers are not told the targets.
* Recorded elsewhere, on another machine, and not run here."""


class Run(NamedTuple):
    method: str
    problem: Problem
    answer: Answer


def measured(answer: Answer, truth: np.ndarray) -> dict[str, float]:
    """With halves in the graph, SHD and the true edges found are means over the two directions."""
    graph, probability, seconds = answer
    pairs, sure = ~np.eye(len(truth), dtype=bool), probability > SURE
    return {
        "f1": 2 * graph[truth].sum() / (graph.sum() + truth.sum()),
        "shd": expected_shd(graph, truth),
        "skill": skill(probability[pairs], truth[pairs]),
        "ap": average_precision(probability[pairs], truth[pairs]),
        "sure": sure.sum(),
        "sure_true": sure[truth].sum(),
        "cpu_s": seconds,
    }


def average_precision(chances: np.ndarray, truth: np.ndarray) -> float:
    """Over the true edges, the mean share that is true of all edges that are rated as high."""
    as_high = chances >= chances[truth, None]
    return float(np.mean((as_high & truth).sum(axis=1) / as_high.sum(axis=1)))


def by_table(runs: Sequence[Run], problems: Sequence[Problem], methods: Sequence[str]) -> Any:
    """A row for each run, and for each recorded result of these methods on these tables."""
    truths = {problem: problem.truth() for problem in problems}
    figures = [(run.method, run.problem, measured(run.answer, truths[run.problem])) for run in runs]
    figures += _recorded(problems, methods)
    return pd.DataFrame(
        {"line": problem.line, "method": method, "edges": truths[problem].sum(), **own}
        for method, problem, own in figures
    )


def by_line(tables: pd.DataFrame, problems: Sequence[Problem]) -> pd.DataFrame:
    """For each suite and method, and then for each method over the lines of POOLED."""
    groups = {problem.line: [problem.line] for problem in problems if problem.suite != PAIRS}
    rows = {}
    for title, lines in (groups | {"pooled": list(POOLED)}).items():
        total = sum(problem.line in lines for problem in problems)
        for method, own in tables[tables["line"].isin(lines)].groupby("method", sort=False):
            sure, right = own[["sure", "sure_true"]].sum(min_count=1)
            rows[title, method] = {
                "tables": f"{len(own)}/{total}",
                "F1": _spelled(own["f1"].mean(), ".2f"),
                "SHD": _spelled(own["shd"].mean(), ".1f"),
                "empty": _spelled(own["edges"].mean(), ".1f"),
                "skill": _spelled(own["skill"].mean(), ".2f"),
                "AP": _spelled(own["ap"].mean() if "ap" in own else np.nan, ".2f"),
                "sure": _spelled(sure, ".0f"),
                "right": _spelled(right / sure if sure else np.nan, ".0%"),
                "found": _spelled(right / own["edges"].sum(), ".0%"),
                "CPU s": _spelled(own["cpu_s"].mean(), ".2f"),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def of_pairs(runs: Sequence[Run]) -> dict[str, float]:
    """One method's weighted figures on tables of two columns, from P(true direction | link)."""
    weights = np.array([run.problem.weight for run in runs])
    chances = np.array([_true_direction(run) for run in runs])
    right, sure = (np.sign(chances - 0.5) + 1) / 2, np.maximum(chances, 1 - chances) > SURE
    return {
        "pairs": len(runs),
        "accuracy": np.average(right, weights=weights),
        "Brier": np.average((1 - chances) ** 2, weights=weights),
        "sure": np.average(sure, weights=weights),
        "sure right": np.average(right[sure], weights=weights[sure]) if sure.any() else np.nan,
        "CPU s": float(np.mean([run.answer.cpu_seconds for run in runs])),
    }


def _true_direction(run: Run) -> float:
    """A half if the method sees no link at all."""
    probability = run.answer.probability
    if not probability.any():
        return 0.5
    return round(probability[run.problem.truth()].sum() / probability.sum(), TIE_DECIMALS)


def _recorded(
    problems: Sequence[Problem], methods: Sequence[str]
) -> Iterator[tuple[str, Problem, dict[str, float]]]:
    wanted = [method for method in methods if method in RECORDED]
    if not (wanted and RECORDED_FILE.is_file()):
        return
    by_name = {(problem.suite, problem.name): problem for problem in problems}
    table = pd.read_csv(RECORDED_FILE).dropna(subset="f1")
    for row in table[table["method"].isin(wanted)].to_dict("records"):
        if problem := by_name.get((row["suite"], row["table"])):
            figures = {
                key: row[key] for key in ("f1", "shd", "skill", "sure", "sure_true", "cpu_s")
            }
            yield f"{row['method']}*", problem, figures


def _spelled(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)
