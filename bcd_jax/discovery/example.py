"""A simulated table whose graphs are known."""

import jax
import numpy as np
import pandas as pd

_NAMES = tuple("ABCDEFGH")
_ROWS = 1000


def example_table(seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    from bcd_jax import simulate  # and with it flax, which other runs do without

    with jax.enable_x64(False):
        model_key, rows_key = jax.random.split(jax.random.key(np.uint32(seed)))
        model = simulate.sample_mean_variance_model(
            model_key, len(_NAMES), mean_edges=7, variance_edges=5
        )
        rows = np.asarray(simulate.sample_table(rows_key, model, _ROWS))
    graphs = {"mean": model.mean_graph, "variance": model.variance_graph}
    return pd.DataFrame(rows, columns=_NAMES), jax.device_get(graphs)
