"""F1 and calibration of `bcd discover` on continuous tables, at its defaults."""

import argparse
import time
from typing import Any

import pandas as pd

import bcd_jax
from bcd_jax.graphs.metrics import SURE, Metrics
from benchmarks.known_graphs import DATA, SIMULATED, Case, peers, simulated, stored

STORED = ("d5", "d10", "heavy10", "d20", "d50", "light_tunnel")
METHODS: dict[str, dict[str, Any]] = {
    "order": {},
    "variational": {"method": "variational"},
    "poster": {"method": "variational", "poster": True},
}


def sure_edges(metrics: Metrics) -> dict[str, int]:
    """How many edges have a probability above 0.9, and how many of those are true."""
    sure = [one for one in metrics.calibration if one.low >= SURE]
    true = sum(one.edges * one.share_true for one in sure)
    return {"sure": sum(one.edges for one in sure), "sure and true": round(true)}


def measure(case: Case, method: str) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores, and the calibration table of the union graph."""
    start = time.process_time()
    posterior = bcd_jax.discover(case.table, **METHODS[method], progress=False)
    seconds = time.process_time() - start
    score = bcd_jax.score(posterior, case.truth)
    scores = {f"F1 {kind}": metrics.f1 for kind, metrics in score.items()}
    scores |= {"SHD": score["any"].shd, "warnings": len(posterior.warnings), "CPU s": seconds}
    scores |= sure_edges(score["any"])
    print(method, case.name, *(f"{key} {value:.3g}" for key, value in scores.items()), flush=True)
    if case.group == "light_tunnel":
        for kind in ("mean", "variance"):
            chance = posterior.edge_probability("osr_c", "current", kind)
            print(f"  osr_c → current in the {kind} graph: {chance:.3f}")
    bins = pd.DataFrame(score["any"].calibration).assign(method=method)
    return {"method": method, "group": case.group, **scores}, bins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    usual = [*SIMULATED, *(STORED if DATA.is_dir() else ())]
    add("--groups", nargs="+", choices=[*SIMULATED, *STORED], default=usual)
    add("--methods", nargs="+", choices=METHODS, default=["order", "variational"])
    add("--seeds", nargs="+", type=int, default=range(100, 104), help="a simulated table for each")
    arguments = parser.parse_args()
    cases: list[Case] = []
    for group in arguments.groups:
        fresh = (simulated(group, seed) for seed in arguments.seeds)
        cases += fresh if group in SIMULATED else stored(group)
    rows, bins = zip(
        *(measure(c, method) for method in arguments.methods for c in cases), strict=True
    )
    groups = pd.DataFrame(rows).groupby(["method", "group"], sort=False)
    summary = groups.mean().assign(tables=groups.size(), **groups[["sure", "sure and true"]].sum())
    print("", summary.round(2).to_string(), sep="\n")

    calibration = pd.concat(bins)
    weighted = calibration[["mean_probability", "share_true"]].mul(calibration["edges"], axis=0)
    keys = [calibration["method"], calibration["low"]]
    edges = calibration["edges"].groupby(keys).sum()
    pooled = weighted.groupby(keys).sum().div(edges, axis=0).assign(edges=edges)
    print("\nCalibration of the union graph, over all these tables", pooled.round(3), sep="\n")
    others = peers().query("group in @arguments.groups")
    if len(others):
        means = others.groupby(["group", "method"])["f1"].agg(["mean", "size"]).round(2)
        print("\nPeers: F1 of the union graph, and the tables that they finished", means, sep="\n")


if __name__ == "__main__":
    main()
