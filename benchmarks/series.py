"""Graphs and effects over time and within groups, beside PCMCI+, VARLiNGAM and Granger's tests."""

import argparse
import functools
import multiprocessing
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bcd_jax
from bcd_jax.graphs.metrics import SURE
from benchmarks.parts import simulated_groups, simulated_series
from benchmarks.parts.known_graphs import DATA

# The longest lag of each suite, which every method is told.
LAGS = {"runge": 3, "lorenz96": 2, "fmri": 1, "danube": 2, "finance": 3, "pairs": 3, "it": 3}
_ALPHA = 0.01
_PEER_SECONDS = 90

discover = functools.partial(bcd_jax.discover, progress=False)


def pcmci_plus(series: list[np.ndarray], lags: int) -> np.ndarray:
    """A link without a direction counts half each way."""
    from tigramite import data_processing, pcmci
    from tigramite.independence_tests.parcorr import ParCorr

    frame = data_processing.DataFrame(dict(enumerate(series)), analysis_mode="multiple")
    marks = pcmci.PCMCI(frame, ParCorr()).run_pcmciplus(tau_max=lags, pc_alpha=_ALPHA)["graph"]
    return np.max((marks == "-->") + np.isin(marks, ["o-o", "x-x"]) / 2, axis=2)


def var_lingam(series: list[np.ndarray], lags: int) -> np.ndarray:
    from lingam import VARLiNGAM

    found = VARLiNGAM(lags, criterion=None, prune=True).fit(np.vstack(series))
    return np.max(found.adjacency_matrices_ != 0, axis=0).T * 1.0


def granger(series: list[np.ndarray], lags: int) -> np.ndarray:
    """Each pair, given all other columns, by statsmodels."""
    from statsmodels.tsa.api import VAR

    fit, columns = VAR(np.vstack(series)).fit(lags), range(series[0].shape[1])
    return np.array([[fit.test_causality(b, a).pvalue < _ALPHA for b in columns] for a in columns])


PEERS = {"PCMCI+": pcmci_plus, "VARLiNGAM": var_lingam, "Granger": granger}


def _tables(suite: str) -> Iterator[tuple[pd.DataFrame, Path]]:
    for truth in sorted((DATA / "series" / suite).glob("*.graph.csv")):
        yield pd.read_csv(str(truth).replace(".graph", "")), truth


def _truth(file: Path, names: list[str]) -> np.ndarray:
    edges = set(pd.read_csv(file)[["cause", "effect"]].itertuples(index=False))
    return np.array([[(a, b) in edges for b in names] for a in names])


def ours(suites: list[str], lags_given: bool) -> pd.DataFrame:
    """F1 is averaged over the tables that have edges."""
    rows = []
    for suite in suites:
        for table, file in _tables(suite):
            arguments: dict[str, Any] = {"group": "series"} if "series" in table else {}
            if suite in LAGS and lags_given:
                arguments["lags"] = LAGS[suite]
            elif suite in LAGS:
                table["step"], arguments["time"] = range(len(table)), "step"
            found = discover(table, **arguments)
            truth, scores = _truth(file, list(found.names)), bcd_jax.score(found, file)
            sure = found.probabilities().to_numpy() > SURE
            has_edges = 1 if truth.any() else np.nan
            of_variance = scores["variance"].f1 if "variance" in scores else None
            row = has_edges * (scores["any"].f1 or 0), has_edges * (of_variance or 0)
            idle = 0 if truth.any() else scores["any"].selected_edges
            rows.append((suite, *row, sure.sum(), truth[sure].sum(), idle))
    means, sums = ["F1", "variance F1"], ["sure", "sure and true", "edges where there are none"]
    totals = dict.fromkeys(means, "mean") | dict.fromkeys(sums, "sum")
    return pd.DataFrame(rows, columns=["suite", *totals]).groupby("suite", sort=False).agg(totals)


def peers(suites: list[str]) -> pd.DataFrame:
    """Their F1. A run that fails or takes too long is left out, and counted."""
    rows, context = [], multiprocessing.get_context("spawn")
    for name, peer in PEERS.items():
        pool = context.Pool(1)
        for suite in (one for one in suites if one in LAGS):
            for table, file in _tables(suite):
                parts = table.groupby(table.pop("series") if "series" in table else lambda _: 0)
                series = [((own - own.mean()) / own.std()).to_numpy() for _, own in parts]
                truth, others = _truth(file, list(table)), 1 - np.eye(table.shape[1])
                try:
                    graph = others * pool.apply_async(peer, (series, LAGS[suite])).get(
                        _PEER_SECONDS
                    )
                    rows.append((suite, name, 2 * graph[truth].sum() / (graph.sum() + truth.sum())))
                except (multiprocessing.TimeoutError, ValueError):
                    rows.append((suite, name, np.nan))
                    pool.terminate()
                    pool = context.Pool(1)
        pool.terminate()
    found = pd.DataFrame(rows, columns=["suite", "peer", "F1"]).groupby(["suite", "peer"])["F1"]
    return found.agg(F1="mean", left_out=lambda own: own.isna().sum()).unstack()


def known() -> pd.DataFrame:
    """Probabilities on real series that have no graph."""

    def run(name: str) -> bcd_jax.Posterior:
        table = pd.read_csv(DATA / f"{name}.csv")
        return discover(table.assign(step=range(len(table))), time="step")

    stocks, belts = run("series/known/sp500_vix"), run("applied/seatbelts")
    own = run("series/known/fx_returns").lags().query("cause == effect and kind == 'variance'")
    figures = {
        f"VIX → the return's {kind}": stocks.edge_probability("vix", "sp500_return", kind)
        for kind in ("variance", "mean")
    }
    figures["least own volatility of a currency"] = own.groupby("cause").probability.max().min()
    figures["law → price of petrol"] = belts.edge_probability("law", "PetrolPrice")
    return pd.Series(figures).to_frame("probability")


def grouped() -> pd.DataFrame:
    """Real studies, with the cause as `context`, beside a cluster-robust regression."""
    rows = {}
    for one in pd.read_csv(DATA / "studies/grouped/questions.csv").to_dict("records"):
        file = DATA / f"studies/grouped/{one['name']}.csv"
        found = discover(file, group=one["group"], context=one["cause"])
        change = found.effect(one["cause"], one["outcome"], [one["from"], one["to"]]).mean_change
        assert change
        width = one["high"] - one["low"]
        off = abs(change.estimate - one["estimate"]) / (width / 3.92)
        rows[one["name"]] = off, (change.high - change.low) / width
    return pd.DataFrame(rows, index=["standard errors off", "width ratio"]).T


def fresh(seeds: range = range(100, 140)) -> pd.DataFrame:
    """With no flags. An effect is given that `x` comes first, unless the two feed back."""
    kinds: dict[str, Callable[[int], simulated_groups.Study]] = {
        "80 labels": simulated_groups.stores,
        "120 labels": functools.partial(simulated_groups.stores, count=120),
        "40 codes": functools.partial(simulated_groups.stores, count=40, as_numbers=True),
        "cluster trial": simulated_groups.cluster_trial,
        "idle dates": simulated_groups.idle_dates,
        "a series": simulated_groups.feedback,
        "100 series of 8": functools.partial(simulated_groups.feedback, steps=8, count=100),
    }
    rows = []
    for kind, make in kinds.items():
        for study in map(make, seeds):
            found = discover(study.table)
            feeds_back = "z" in found.names
            wrong = found.probabilities() > SURE
            wrong.loc["x", "y"], wrong.loc["y", "x"] = False, wrong.loc["y", "x"] and not feeds_back
            is_right = found.link_probability("x", "y") > 0.5 and not wrong.any(axis=None)
            if not feeds_back:
                found = discover(study.table, knowledge=bcd_jax.Knowledge(before=[("x", "y")]))
            change = found.effect("x", "y", study.values).mean_change
            assert change
            rows.append((kind, is_right, change.low <= study.mean_change <= change.high))
    table = pd.DataFrame(rows, columns=["kind", "linked, with no sure wrong edge", "held"])
    return table.groupby("kind", sort=False).mean()


def speed() -> pd.DataFrame:
    """Once compiled. Memory is the peak of NumPy's arrays."""
    tables = {
        f"12 columns, {steps} steps": simulated_series.simulate(100, 12, steps, 3).table
        for steps in (2000, 20_000)
    }
    for count in 1000, 10_000:
        tables[f"{count} groups"] = simulated_groups.stores(100, count, 5 * count).table
        tables[f"{count} series of 6"] = simulated_groups.feedback(100, 6, count).table
    rows = {}
    for name, table in tables.items():
        run = functools.partial(discover, table, lags=3 if "steps" in name else None)
        tracemalloc.start()
        run()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        start = time.process_time()
        run()
        rows[name] = time.process_time() - start, peak / 1e6
    return pd.DataFrame(rows, index=["CPU seconds", "MB"]).T


def main() -> None:
    suites = [*LAGS, "simulated"]
    parts: dict[str, Callable[[], pd.DataFrame]] = {
        "given": lambda: ours(arguments.suites, lags_given=True),
        "chosen": lambda: ours(arguments.suites, lags_given=False),
        "peers": lambda: peers(arguments.suites),
        **{part.__name__: part for part in (known, grouped, fresh, speed)},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(part, parts[part]().round(2).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
