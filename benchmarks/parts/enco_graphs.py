"""ENCO's SHD on the six synthetic families, beside the figures on its authors' poster."""

import itertools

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


def by_discover(data: simulate.Experiments, truth: np.ndarray, seed: int) -> int:
    names = np.array([f"x{index}" for index in range(VARIABLES)])
    frame = pd.DataFrame(np.concatenate([data.observational, *data.interventional]), columns=names)
    frame["target"] = np.repeat(["", *names], [len(data.observational), *data.counts])
    found = bcd_jax.discover(
        frame,
        method="enco",
        kind="categorical",
        target_column="target",
        restarts=1,  # as a published figure is of one run
        seed=seed,
        progress=False,
    )
    return bcd_jax.score(found, [tuple(edge) for edge in names[np.argwhere(truth)]])["any"].shd


def by_the_authors_settings(data: simulate.Experiments, truth: np.ndarray, seed: int) -> int:
    # The weight decay is the one in the authors' script for this experiment.
    return shd(GraphENCO(weight_decay=1e-4).fit(data, seed=seed).dag, truth)


def table(methods: list[str], repeats: int) -> None:
    for family, method in itertools.product(FAMILIES, methods):
        find = by_the_authors_settings if method == "GraphENCO" else by_discover
        found = [find(*sample(family, seed), seed) for seed in range(repeats)]
        print(f"{family:10}{method:10}SHD {found}, published {PUBLISHED[family]}", flush=True)
