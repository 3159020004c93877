"""How near `effect` comes to true effects, and how often its intervals hold them."""

import argparse
import importlib.util
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax
from bcd_jax.graphs.paths import closure
from benchmarks import effect_tables, known_graphs
from benchmarks.effect_peers import PEERS
from benchmarks.effect_tables import Problem, Question
from benchmarks.known_graphs import DATA

SIMULATED, STORED = ("mixed", "gaps", "confounded", "speed"), ("whole", "csuite", "real", "messy")
_NEAR = 0.1


def measure(problems: Iterable[Problem]) -> pd.DataFrame:
    """A row for each figure of each question, without knowledge and with a true order."""
    rows = []
    for problem in problems:
        for given, knowledge in {"nothing": None, "an order": problem.order}.items():
            posterior = bcd_jax.discover(problem.table, knowledge=knowledge, progress=False)
            for question in problem.questions:
                no_path = not nx.has_path(problem.graph, question.cause, question.outcome)
                about = {"table": problem.name, "given": given, "no path": no_path}
                rows += [about | figure for figure in _figures(posterior, question)]
    table = pd.DataFrame(rows)
    return table.assign(
        error=(table["estimate"] - table["truth"]).abs(),
        held=table["truth"].between(table["low"], table["high"]),
        width=table["high"] - table["low"],
    )


def _figures(posterior: bcd_jax.Posterior, question: Question) -> Iterator[dict[str, Any]]:
    effect = posterior.effect(question.cause, question.outcome, question.values)
    corrected = any(one.code == "corrected_effect" for one in effect.findings)
    mean = effect.share_changes[question.level] if question.level else effect.mean_change
    for name, found, truth in [
        ("share" if question.level else "mean", mean, question.mean_change),
        ("sd", effect.sd_ratio, question.sd_ratio),
    ]:
        if found and truth is not None:
            yield {"measure": name, "truth": truth, "corrected": corrected, **found._asdict()}


def coverage(problems: Iterable[Problem]) -> pd.DataFrame:
    totals = {"truth": "count", "held": "mean", "error": "median", "width": "median"}
    totals["corrected"] = "sum"
    found = measure(problems)
    found.loc[found["no path"], "measure"] = "any, with no true path"
    found = found.groupby(["given", "measure"]).agg(totals)
    return found.rename(columns={"truth": "effects", "error": "median error"})


def csuite() -> pd.DataFrame:
    """Each table's largest error. DoWhy gets the true graph, and is left out if not installed."""
    problems = list(effect_tables.csuite())
    ours = measure(problems)
    errors = ours.pivot_table("error", "table", "given", "max").add_prefix("ours, given ")
    for name, peer in PEERS.items():
        if "DoWhy" not in name or importlib.util.find_spec("dowhy"):
            errors[name] = {
                problem.name: max(
                    abs(peer(problem, one) - one.mean_change) for one in problem.questions
                )
                for problem in problems
            }
    held = ours.groupby(["given", "table"])["held"].all().groupby("given").sum()
    totals = {f"within {_NEAR}": (errors <= _NEAR).sum(), "median": errors.median()}
    totals["held by the interval"] = held.add_prefix("ours, given ")
    return pd.concat([errors, pd.DataFrame(totals).T])


def real() -> Iterator[str]:
    folder = DATA / "ordinary"
    nsw = pd.read_csv(folder / "nsw.csv").drop(columns="data_id")
    nhefs = folder / "nhefs_weight.csv", folder / "nhefs_weight.knowledge.txt"
    trial = bcd_jax.Knowledge(no_causes=["treat"], no_effects=["re78"])
    for title, table, knowledge, cause, outcome in [
        ("NHEFS", *nhefs, "qsmk", "wt82_71"),
        ("NSW, given nothing", nsw, None, "treat", "re78"),
        ("NSW, given that treat has no causes and re78 no effects", nsw, trial, "treat", "re78"),
    ]:
        posterior = bcd_jax.discover(table, knowledge=knowledge, progress=False)
        yield f"{title}\n{posterior.effect(cause, outcome)}\n"


def messy() -> pd.DataFrame:
    """On tables that break an assumption: the selected edges along which there is no true path."""
    rows = []
    for file in sorted(DATA.glob("messy/*.graph.csv")):
        name = file.name.removesuffix(".graph.csv")
        posterior = bcd_jax.discover(file.with_name(f"{name}.csv"), progress=False)
        truth = nx.DiGraph(pd.read_csv(file)[["cause", "effect"]].to_numpy().tolist())
        truth.add_nodes_from(posterior.names)
        for edge in posterior.to_networkx().edges:
            if not nx.has_path(truth, *edge):
                effect = posterior.effect(*edge)
                wrong = effect._answer.change.is_clear
                warned = any(one.code == "unsure_path" for one in effect.findings)
                rows.append((name.rsplit("_", 1)[0], 1, wrong, wrong and not warned))
    header = ["fault", "false edges", "with a clear effect", "and no unsure_path"]
    return pd.DataFrame(rows, columns=header).groupby("fault").sum()


def speed(seeds: Sequence[int]) -> pd.DataFrame:
    """Seconds on 20 columns, once compiled and fitted, for the pair with most between them."""
    rows = []
    for seed in seeds[:3]:
        table = known_graphs.simulated("interacting", seed, variables=20).table
        posterior = bcd_jax.discover(table, progress=False)
        leads = 1.0 * closure(posterior.selected().to_numpy())
        pair = table.columns[list(np.unravel_index((leads @ leads).argmax(), leads.shape))]
        seconds: dict[str, Any] = {}
        jobs: dict[str, Any] = {
            "discover": partial(bcd_jax.discover, table, progress=False),
            "effect": partial(posterior.effect, *pair),
            "suggest": posterior.suggest,
            "drivers": partial(posterior.drivers, pair[1]),
        }
        for name, work in jobs.items():
            if name != "discover":
                work()
            start = time.perf_counter()
            work()
            seconds[name] = time.perf_counter() - start
        rows.append(seconds | {"effect / discover": seconds["effect"] / seconds["discover"]})
    return pd.DataFrame(rows, index=seeds[:3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*SIMULATED, *(STORED if DATA.is_dir() else ())]
    parser.add_argument("--groups", nargs="+", choices=[*SIMULATED, *STORED], default=usual)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 120))
    arguments = parser.parse_args()
    seeds = list(arguments.seeds)
    groups: dict[str, Any] = {
        "mixed": lambda: coverage(map(effect_tables.mixed, seeds)),
        "gaps": lambda: coverage(effect_tables.mixed(seed, gaps=True) for seed in seeds[:4]),
        "confounded": lambda: coverage(map(effect_tables.weakly_confounded, seeds)),
        "speed": lambda: speed(seeds),
        "whole": lambda: coverage(effect_tables.whole()),
        "csuite": csuite,
        "messy": messy,
        "real": lambda: "\n".join(real()),
    }
    for group in arguments.groups:
        found = groups[group]()
        text = found if isinstance(found, str) else found.round(3).to_string()
        print(f"\n{group}", text, sep="\n", flush=True)


if __name__ == "__main__":
    main()
