"""Discovery in a warm process, beside an earlier commit and FLOP: CPU time, F1 and the best score.

Each version has a process of its own, and they take turns. A table is first run with `plain`, which
gives its F1 and compiles the programs, and is then timed with the defaults. The best of each
version's sampled graphs is scored by the present code, so that the two compare.
"""

import argparse
import importlib.util
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcd_jax.discovery.design import make_design, make_evidence
from bcd_jax.files.tables.read import read_table
from bcd_jax.mechanisms.families import Family, families_of
from bcd_jax.orders.score import Prior
from benchmarks.beside import ROOT, checked_out
from benchmarks.known_graphs import DATA
from benchmarks.outside_methods import PEERS
from benchmarks.outside_tables import Problem

GROUPS = {
    "d20": "mean_variance/d20_*",
    "grandag": "outside/grandag*/*",
    "light_tunnel_12": "light_tunnel/table",
    "light_tunnel_20": "outside/chambers/lt20_reference",
    "syntren": "outside/syntren/*",
    "ecoli70": "outside/bnlearn/ecoli70",
    "gaps": "mixed/gaps_*",
}
OTHERS = {  # on which no constant of the search was chosen
    "d50": "mean_variance/d50_*",
    "heavy10": "mean_variance/heavy10_*",
    "messy": "messy/*",
    "hidden": "hidden/*",
}
_GRAPHS_SCORED = 100

# It uses only what the manual shows, so any release can run it.
_WORKER = """
import pickle, sys, time, bcd_jax
while sys.stdin.buffer.peek():
    file, arguments = pickle.load(sys.stdin.buffer)
    plain = bcd_jax.discover(file, plain=True, progress=False, **arguments)
    start = time.process_time()
    bcd_jax.discover(file, progress=False, **arguments)
    seconds = time.process_time() - start
    selected = {kind: plain.selected(kind).to_numpy() for kind in plain.kinds}
    answer = seconds, plain.diagnostics["families"], selected, plain.sample()
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
"""


class Answer(NamedTuple):
    seconds: float
    families: int
    selected: dict[str, np.ndarray]
    samples: dict[str, np.ndarray]


def problems(pattern: str) -> Iterator[Problem]:
    for file in sorted(DATA.glob(f"{pattern}.csv")):
        if len(file.suffixes) == 1:
            yield Problem(file.parent.name, file)


def worker(source: Path) -> Callable[[Problem], Answer]:
    pipe = subprocess.PIPE
    process: Any = subprocess.Popen(
        [sys.executable, "-c", _WORKER], cwd=source, stdin=pipe, stdout=pipe
    )

    def ask(problem: Problem) -> Answer:
        pickle.dump((str(problem.file), problem.arguments()), process.stdin)
        process.stdin.flush()
        return Answer(*pickle.load(process.stdout))

    return ask


def f1(found: np.ndarray, truth: np.ndarray) -> float:
    return 2 * np.sum(found & truth) / max(found.sum() + truth.sum(), 1)


def variance_truth(problem: Problem) -> np.ndarray | None:
    if (matrix := problem.file.with_suffix(".variance.csv")).is_file():
        return pd.read_csv(matrix).to_numpy(bool)
    edges = problem.edges()
    return problem.as_matrix(edges[edges["kind"] == "variance"]) if "kind" in edges else None


def best_scores(problem: Problem, answers: list[Answer]) -> list[float]:
    """Of each answer's graphs. A table with gaps has no one score."""
    design = make_design(read_table(problem.file, **problem.arguments()), plain=True)
    if design.imputations:
        return [np.nan] * len(answers)
    evidence, prior = make_evidence(design, ThreadPoolExecutor()), Prior(design.known)

    def score(family: Family) -> float:
        """In its best form."""
        scales = range(len(evidence.scales(family.child)))
        forms = evidence.with_best_steps([family._replace(scale=scale) for scale in scales])
        return prior.log_scores(forms, evidence.log_evidence(forms)).max()

    best = []
    for answer in answers:
        some = (answer.samples[kind][:_GRAPHS_SCORED] for kind in ("mean", "variance"))
        graphs = list(map(families_of, *some))
        scores = {family: score(family) for family in set().union(*graphs)}
        best.append(max(sum(scores[family] for family in graph) for graph in graphs))
    return best


def flop(problem: Problem) -> dict[str, float]:
    if not importlib.util.find_spec("flopsearch") or np.isnan(numbers := problem.numbers()).any():
        return {}
    start = time.process_time()
    found = PEERS["flop"].find(importlib.import_module("flopsearch"), numbers)
    seconds, truth = time.process_time() - start, problem.truth()
    return {"FLOP s": seconds, "FLOP F1": 2 * np.sum(found * truth) / (found.sum() + truth.sum())}


def compare(problem: Problem, versions: list[Callable[[Problem], Answer]]) -> dict[str, float]:
    answers, variance = [ask(problem) for ask in versions], variance_truth(problem)
    earlier, now = answers
    row = {"ratio": earlier.seconds / now.seconds}
    for name, answer in zip(("earlier", "now"), answers, strict=True):
        row |= {f"{name} s": answer.seconds, f"{name} fits": answer.families}
        row[f"{name} F1"] = f1(answer.selected["any"], problem.truth())
        if variance is not None:
            row[f"{name} variance F1"] = f1(answer.selected["variance"], variance)
    row["variance agreement"] = np.nan
    if earlier.selected["variance"].any():
        row["variance agreement"] = f1(now.selected["variance"], earlier.selected["variance"])
    row["earlier score"], row["now score"] = best_scores(problem, answers)
    return row | flop(problem)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--groups", nargs="+", choices=GROUPS | OTHERS, default=list(GROUPS))
    parser.add_argument("--most", type=int, help="tables of each group")
    arguments = parser.parse_args()
    rows = {}
    with checked_out(arguments.commit) as earlier:
        versions = [worker(source) for source in (earlier, ROOT)]
        for group in arguments.groups:
            for problem in list(problems((GROUPS | OTHERS)[group]))[: arguments.most]:
                row = rows[group, problem.label] = compare(problem, versions)
                print(problem.label, *(f"{name} {x:.2f};" for name, x in row.items()), flush=True)
    tables = pd.DataFrame(rows).T.assign(ratio=lambda frame: np.log(frame["ratio"]))
    groups = tables.groupby(level=0, sort=False).mean()
    groups.loc["all groups"], groups.loc["all tables"] = groups.mean(), tables.mean()
    print(groups.assign(ratio=np.exp(groups["ratio"])).round(2).T.to_string())


if __name__ == "__main__":
    main()
