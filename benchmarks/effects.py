"""How near `effect` comes to true effects, and how often its intervals hold them."""

import argparse
import importlib.util
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax
from bcd_jax.graphs.paths import closure
from benchmarks.parts import effect_systems, effect_tables, experiments, known_graphs
from benchmarks.parts.effect_peers import PEERS, aipw, dowhy_backdoor
from benchmarks.parts.effect_tables import Problem, Question
from benchmarks.parts.known_graphs import DATA

SIMULATED = "assorted", "hard", "close", "mixed", "gaps", "confounded", "experiments", "speed"
STORED = "trials", "observational", "whole", "csuite", "real"
_NEAR = 0.1


def measure(problems: Iterable[Problem]) -> pd.DataFrame:
    """A row for each figure of each question, without knowledge and with a true order."""
    rows = []
    for problem in problems:
        for given, knowledge in {"nothing": None, "an order": problem.order}.items():
            posterior = bcd_jax.discover(problem.table, knowledge=knowledge, progress=False)
            for question in problem.questions:
                # An effect takes it that the cause comes first, so it has no truth otherwise.
                if knowledge is None and nx.has_path(
                    problem.graph, question.outcome, question.cause
                ):
                    continue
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
    mean = effect.share_changes[question.level] if question.level else effect.mean_change
    for name, found, truth in [
        ("share" if question.level else "mean", mean, question.mean_change),
        ("sd", effect.sd_ratio, question.sd_ratio),
    ]:
        if found and truth is not None:
            yield {"measure": name, "truth": truth, **found._asdict()}


def coverage(problems: Iterable[Problem]) -> pd.DataFrame:
    totals = {"truth": "count", "held": "mean", "error": "median", "width": "median"}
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


def effect_of(study: effect_systems.Study) -> bcd_jax.Effect:
    posterior = bcd_jax.discover(study.table, progress=False, **study.arguments)
    return posterior.effect(study.cause, study.outcome, study.values)


def holds(figure: Any, truth: float) -> bool:
    return bool(figure and figure.low <= truth <= figure.high)


def assorted(seeds: Iterable[int]) -> pd.DataFrame:
    """The share of intervals that hold the truth, for one effect in each table."""
    rows = []
    for study in map(effect_systems.assorted, seeds):
        effect = effect_of(study)
        held = holds(effect.mean_change, study.mean_change), holds(effect.sd_ratio, study.sd_ratio)
        rows += [(study.kind, 1, *held), ("all", 1, *held)]
    totals = pd.DataFrame(rows, columns=["outcome", "effects", "mean", "sd"]).groupby("outcome")
    return totals.agg({"effects": "sum", "mean": "mean", "sd": "mean"})


def hard(seeds: Sequence[int]) -> pd.DataFrame:
    rows = []
    for study in (make(seed) for make in effect_systems.HARD for seed in seeds):
        change = effect_of(study).mean_change
        rows.append((study.kind, 1, holds(change, study.mean_change), change is None))
    header = ["kind", "tables", "hold the truth", "not identified"]
    return pd.DataFrame(rows, columns=header).groupby("kind").sum()


def close_values(seeds: Sequence[int]) -> pd.DataFrame:
    """The interval's width over that of least squares, from 0 to 0.1 on a straight line."""
    ratios: dict[int, list[float]] = {300: [], 3000: []}
    for rows, seed in itertools.product(ratios, seeds):
        z, a, b = np.random.default_rng(seed).normal(size=(3, rows))
        table = pd.DataFrame({"z": z, "x": (x := 0.7 * z + a), "y": x + z + b})
        order = {"knowledge": bcd_jax.Knowledge(tiers=[[name] for name in table])}
        change = effect_of(effect_systems.Study("", table, order, "x", "y", (0, 0.1), 0.1, 1))
        assert change.mean_change is not None
        _, low, high = change.mean_change
        ratios[rows].append((high - low) / (2 * 1.96 * 0.1 / np.sqrt(a @ a)))
    return pd.DataFrame(ratios).describe().loc[["min", "50%", "max"]]


def trials() -> pd.DataFrame:
    """With the cause as context, beside the difference of means."""
    rows = {}
    for (file, asked), is_last in itertools.product(effect_tables.trials(), (False, True)):
        known = bcd_jax.Knowledge(no_effects=[asked.outcome] * is_last)
        posterior = bcd_jax.discover(file, context=asked.cause, knowledge=known, progress=False)
        found = posterior.effect(asked.cause, asked.outcome, (asked["from"], asked.to)).mean_change
        assert found is not None
        width = asked.high - asked.low
        rows[asked["name"], is_last] = {
            "standard errors off": abs(found.estimate - asked.estimate) / (width / 3.92),
            "width ratio": (found.high - found.low) / width,
            "leaves out 0": found.low * found.high > 0,
            "the reference does": asked.low * asked.high > 0,
        }
    return pd.DataFrame(rows).T.infer_objects().rename_axis(["trial", "outcome has no effects"])


def observational() -> pd.DataFrame:
    """Errors, and whether intervals hold. DoWhy is left out if it is not installed."""
    rows: dict[str, dict[str, float]] = {}
    for problem in effect_tables.observational():
        (asked,), truth = problem.questions, problem.questions[0].mean_change
        posterior = bcd_jax.discover(problem.table, knowledge=problem.order, progress=False)
        ours = posterior.effect(asked.cause, asked.outcome, asked.values).mean_change
        row = rows.setdefault(problem.name, {})
        for name, found in {"ours": ours, "plain AIPW": aipw(problem, asked)}.items():
            assert found is not None
            row |= {name: abs(found.estimate - truth), f"{name}: held": 1 * holds(found, truth)}
            row[f"{name}: width"] = found.high - found.low
        if importlib.util.find_spec("dowhy"):
            row["DoWhy back-door"] = abs(dowhy_backdoor(problem, asked) - truth)
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.groupby(lambda name: f"mean of {name[:4]}").mean()])


def speed(seeds: Sequence[int]) -> pd.DataFrame:
    """CPU seconds on 20 columns and 5000 rows, for the pair with most columns between them."""
    rows = []
    for seed in seeds[:3]:
        table = known_graphs.simulated(seed, variables=20, rows=5000).table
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
            start = time.process_time()
            work()
            seconds[name] = time.process_time() - start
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
        "assorted": lambda: assorted(range(100 * seeds[0], 100 * seeds[0] + 21 * len(seeds))),
        "hard": lambda: hard(seeds),
        "close": lambda: close_values(seeds),
        "trials": trials,
        "observational": observational,
        "mixed": lambda: coverage(map(effect_tables.mixed, seeds)),
        "gaps": lambda: coverage(effect_tables.mixed(seed, gaps=True) for seed in seeds[:4]),
        "confounded": lambda: coverage(map(effect_tables.weakly_confounded, seeds)),
        "experiments": experiments.table,
        "speed": lambda: speed(seeds),
        "whole": lambda: coverage(effect_tables.whole()),
        "csuite": csuite,
        "real": lambda: "\n".join(real()),
    }
    for group in arguments.groups:
        found = groups[group]()
        text = found if isinstance(found, str) else found.round(3).to_string()
        print(f"\n{group}", text, sep="\n", flush=True)


if __name__ == "__main__":
    main()
