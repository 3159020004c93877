"""F1 and calibration of `bcd discover` on mixed tables, whole and with gaps, at its defaults."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import pandas as pd

import bcd_jax
from benchmarks.known_graphs import DATA, Case
from benchmarks.mixed_tables import mixed_table, with_gaps

SIMULATED = ("simulated", "simulated_gaps", "simulated_dropped")
STORED = {
    "whole": [f"mixed/whole_{index}" for index in range(4)],
    "gaps": [f"mixed/gaps_{index}" for index in range(4)],
    "outside": [
        "outside/csuite/cat_to_cts",
        "outside/csuite/cts_to_cat",
        "outside/csuite/mixed_simpson",
        "outside/csuite/mixed_confounding",
        "outside/csuite/large_backdoor_binary_t",
        "outside/csuite/weak_arrows_binary_t",
        "outside/bnlearn/healthcare",
    ],
}
_SURE = 0.9


def cases(group: str, seeds: list[int]) -> Iterator[Case]:
    for stem in STORED.get(group, ()):
        table = pd.read_csv(DATA / f"{stem}.csv")
        yield Case(group, stem.split("/")[-1], table, DATA / f"{stem}.graph.csv")
    for seed in seeds if group in SIMULATED else ():
        table, truth = mixed_table(seed)
        table = table if group == "simulated" else with_gaps(table, seed)
        yield Case(group, str(seed), table.dropna() if "dropped" in group else table, truth)


def measure(case: Case) -> dict[str, Any]:
    start = time.process_time()
    posterior = bcd_jax.discover(case.table, progress=False)
    seconds = time.process_time() - start
    metrics = bcd_jax.score(posterior, case.truth)["any"]
    sure = int((posterior.probabilities().to_numpy() > _SURE).sum())
    row = {
        "group": case.group,
        "table": case.name,
        "F1": round(metrics.f1 or 0, 3),
        "CPU s": round(seconds),
        "sure": sure,
        "sure and true": round(sure * (metrics.confident_precision or 0)),
    }
    print(*(f"{key} {value}" for key, value in row.items()), sep=", ", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*SIMULATED, *(STORED if DATA.is_dir() else ())]
    parser.add_argument("--groups", nargs="+", choices=[*SIMULATED, *STORED], default=usual)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 108))
    arguments = parser.parse_args()
    rows = [measure(case) for group in arguments.groups for case in cases(group, arguments.seeds)]
    totals = {
        "table": "count",
        "F1": "mean",
        "CPU s": "mean",
        "sure": "sum",
        "sure and true": "sum",
    }
    print("", pd.DataFrame(rows).groupby("group", sort=False).agg(totals).round(2), sep="\n")
    peers = DATA.parent / "reference" / "outside_peers.csv"
    if "outside" in arguments.groups and peers.is_file():
        names = [stem.split("/")[-1] for stem in STORED["outside"]]
        table = pd.read_csv(peers)
        means = table[table["table"].isin(names)].groupby("method")["f1"].mean().round(2)
        print("\nPeers' mean F1 on the outside tables, measured elsewhere", means, sep="\n")


if __name__ == "__main__":
    main()
