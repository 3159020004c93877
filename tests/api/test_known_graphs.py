"""`discover` at its defaults, on the larger tables whose accuracy the README gives."""

import numpy as np
import pandas as pd
from helpers import key

import bcd_jax
from bcd_jax import simulate
from bcd_jax.orders import exact

# Lauritzen and Spiegelhalter (1988): each variable's parents, and the chance of yes given them.
ASIA = {
    "asia": ((), 0.01),
    "tub": (("asia",), [0.01, 0.05]),
    "smoke": ((), 0.5),
    "lung": (("smoke",), [0.01, 0.1]),
    "bronc": (("smoke",), [0.3, 0.6]),
    "either": (("tub", "lung"), [[0, 1], [1, 1]]),
    "xray": (("either",), [0.05, 0.98]),
    "dysp": (("bronc", "either"), [[0.1, 0.7], [0.8, 0.9]]),
}


def test_experiments_on_asia_give_its_graph():
    random, columns = np.random.default_rng(0), {}
    targets = np.repeat(["", *ASIA], [50_000, *[512] * len(ASIA)])
    for name, (parents, chances) in ASIA.items():
        chance = np.array(chances)[tuple(columns[parent] for parent in parents)]
        columns[name] = 1 * (random.random(len(targets)) < np.where(targets == name, 0.5, chance))
    table = pd.DataFrame(columns)[sorted(ASIA)].assign(target=targets)

    posterior = bcd_jax.discover(table, target_column="target", progress=False)
    truth = [(parent, name) for name, (parents, _) in ASIA.items() for parent in parents]
    assert bcd_jax.score(posterior, truth)["any"].shd == 0


def test_a_table_too_wide_for_the_exact_sum_is_recovered_from_few_fits():
    columns = exact.MOST_VARIABLES + 2
    model = simulate.sample_mean_variance_model(key(0), columns)
    posterior = bcd_jax.discover(
        np.array(simulate.sample_table(key(1), model, 1000)), progress=False
    )

    truth = {"mean": np.array(model.mean_graph), "variance": np.array(model.variance_graph)}
    scores = bcd_jax.score(posterior, truth)
    assert min(scores[kind].f1 for kind in posterior.kinds) > 0.85
    assert scores["any"].confident_precision > 0.9
    assert not posterior.diagnostics["exact"]
    assert posterior.diagnostics["families"] < 200 * columns
