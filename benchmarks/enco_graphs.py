"""ENCO's SHD on the six synthetic families, beside the figures on its authors' poster."""

import argparse
import statistics
import time

import jax
import numpy as np

from bcd_jax import simulate
from bcd_jax.graphs.metrics import shd
from bcd_jax.learners import GraphENCO
from bcd_jax.simulate.networks import FAMILIES

# Lippe, Cohen and Gavves, 25 variables: plain and acyclic, as mean ± standard deviation.
PUBLISHED = {
    "bidiag": ("2.2 ± 1.4", "0.0 ± 0.0"),
    "chain": ("1.7 ± 1.3", "0.0 ± 0.0"),
    "collider": ("1.6 ± 1.6", "1.6 ± 1.6"),
    "full": ("9.2 ± 3.4", "5.3 ± 2.3"),
    "jungle": ("1.7 ± 1.3", "0.6 ± 1.1"),
    "random": ("4.6 ± 1.9", "0.2 ± 0.5"),
}


def score(family: str, seed: int, learning_rate: float) -> tuple[int, int]:
    key = jax.random.fold_in(jax.random.key(seed), FAMILIES.index(family))
    graph_key, network_key, data_key = jax.random.split(key, 3)
    network = simulate.sample_network(network_key, simulate.sample_graph(graph_key, family, 25))
    data, truth = simulate.sample_experiments(data_key, network)
    # The weight decay is the one in the authors' script for this experiment.
    found = GraphENCO(learning_rate=learning_rate, weight_decay=1e-4).fit(data, seed=seed)
    return shd(found.edges, np.asarray(truth)), shd(found.dag, np.asarray(truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="a graph for each")
    parser.add_argument("--learning-rate", type=float, default=GraphENCO().learning_rate)
    arguments = parser.parse_args()
    scores: dict[str, list[tuple[int, int]]] = {family: [] for family in arguments.families}
    for seed in arguments.seeds:
        for family, found in scores.items():
            start = time.perf_counter()
            found.append(score(family, seed, arguments.learning_rate))
            took = time.perf_counter() - start
            print(
                f"{family}, seed {seed}: SHD {found[-1][0]}, acyclic {found[-1][1]}, {took:.0f} s",
                flush=True,
            )
    print(f"\nMean SHD of {len(arguments.seeds)} graphs a family")
    print(f"{'family':10}{'ours':>6}{'published':>12}{'acyclic':>10}{'published':>12}")
    for family, found in scores.items():
        plain, acyclic = map(statistics.fmean, zip(*found, strict=True))
        print(
            f"{family:10}{plain:6.1f}{PUBLISHED[family][0]:>12}{acyclic:10.1f}{PUBLISHED[family][1]:>12}"
        )


if __name__ == "__main__":
    main()
