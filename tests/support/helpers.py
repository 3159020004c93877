import jax
import numpy as np
from hypothesis import strategies

from bcd_jax._base.randomness import fast_key

seeds = strategies.integers(0, 2**31 - 1)
epsilons = strategies.floats(-3, 3).map(lambda exponent: 10.0**exponent)
lams = strategies.floats(0, 1)

# Shared by many tests, so that they share one compilation too.
SMALL = {"epochs": 6, "batches_per_epoch": 4, "progress": False}
SMALL_FLAGS = ["--epochs", "6", "--batches-per-epoch", "4"]


def key(seed=0):
    return fast_key(seed)


def keys(count, seed=0):
    return jax.random.split(key(seed), count)


def sem(values):
    return np.std(values, axis=0, ddof=1) / len(values) ** 0.5


def assert_mean(values, expected, expected_sem=0.0):
    """Within four combined standard errors."""
    values = np.asarray(values, float)
    np.testing.assert_array_less(
        abs(values.mean(axis=0) - expected), 4 * np.hypot(sem(values), expected_sem) + 1e-9
    )
