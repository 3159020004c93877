"""ENCO's SHD on the six synthetic families, beside the figures on its authors' poster."""

import argparse
import statistics
import time

import jax
import numpy as np
import pandas as pd

import bcd_jax
from bcd_jax import simulate
from bcd_jax.graphs.metrics import shd
from bcd_jax.learners import GraphENCO
from bcd_jax.simulate.networks import FAMILIES

VARIABLES = 25
# Lippe, Cohen and Gavves, with the graph made acyclic, as mean ± standard deviation.
PUBLISHED = {
    "bidiag": "0.0 ± 0.0",
    "chain": "0.0 ± 0.0",
    "collider": "1.6 ± 1.6",
    "full": "5.3 ± 2.3",
    "jungle": "0.6 ± 1.1",
    "random": "0.2 ± 0.5",
}


def sample(family: str, seed: int) -> tuple[simulate.Experiments, np.ndarray]:
    key = jax.random.fold_in(jax.random.key(seed), FAMILIES.index(family))
    graph_key, network_key, data_key = jax.random.split(key, 3)
    graph = simulate.sample_graph(graph_key, family, VARIABLES)
    network = simulate.sample_network(network_key, graph)
    return jax.device_get(simulate.sample_experiments(data_key, network))


def by_discover(data: simulate.Experiments, truth: np.ndarray, seed: int, restarts: int) -> int:
    names = np.array([f"x{index}" for index in range(VARIABLES)])
    frame = pd.DataFrame(np.concatenate([data.observational, *data.interventional]), columns=names)
    frame["target"] = np.repeat(["", *names], [len(data.observational), *data.counts])
    found = bcd_jax.discover(
        frame,
        method="enco",
        kind="categorical",
        target_column="target",
        restarts=restarts,
        seed=seed,
        progress=False,
    )
    return bcd_jax.score(found, [tuple(edge) for edge in names[np.argwhere(truth)]])["any"].shd


def by_the_authors_settings(data: simulate.Experiments, truth: np.ndarray, seed: int) -> int:
    # The weight decay is the one in the authors' script for this experiment.
    return shd(GraphENCO(weight_decay=1e-4).fit(data, seed=seed).dag, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    add("--seeds", nargs="+", type=int, default=[0, 1], help="a graph for each")
    add("--restarts", type=int, default=1, help="of discover; a published figure is of one run")
    add("--authors", action="store_true", help="run GraphENCO in place of discover")
    arguments = parser.parse_args()
    scores: dict[str, list[int]] = {family: [] for family in arguments.families}
    for seed in arguments.seeds:
        for family, found in scores.items():
            data, truth = sample(family, seed)
            start = time.process_time()
            if arguments.authors:
                found.append(by_the_authors_settings(data, truth, seed))
            else:
                found.append(by_discover(data, truth, seed, arguments.restarts))
            took = time.process_time() - start
            print(f"{family}, seed {seed}: SHD {found[-1]}, {took:.0f} CPU s", flush=True)
    print(f"\nMean SHD of {len(arguments.seeds)} graphs a family")
    print(f"{'family':10}{'ours':>6}{'published':>12}")
    for family, found in scores.items():
        print(f"{family:10}{statistics.fmean(found):6.1f}{PUBLISHED[family]:>12}")


if __name__ == "__main__":
    main()
