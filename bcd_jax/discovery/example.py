"""A simulated table whose graphs are known."""

import jax
import numpy as np
import pandas as pd

from bcd_jax import simulate

_NAMES = tuple("ABCDEFGH")
_ROWS = 1000


def example_table(seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    with jax.enable_x64(False):
        rows, mean, variance = jax.device_get(_simulate(np.uint32(seed)))
    return pd.DataFrame(rows, columns=_NAMES), {"mean": mean, "variance": variance}


@jax.jit
def _simulate(seed: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    model_key, rows_key = jax.random.split(jax.random.key(seed))
    model = simulate.sample_mean_variance_model(model_key, len(_NAMES), 7, 5)
    return simulate.sample_table(rows_key, model, _ROWS), model.mean_graph, model.variance_graph
