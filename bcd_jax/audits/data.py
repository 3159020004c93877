"""The data that an audit hands to a method."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bcd_jax._base import checks
from bcd_jax.audits.design import is_swapped
from bcd_jax.simulate import Pair, Scenario, sample_environments, sample_rows
from bcd_jax.sweeps.program import run_key


class DataShape(NamedTuple):
    categories: int = 5
    interventions: int = 50
    rows: int = 200

    @classmethod
    def checked(cls, categories: int, interventions: int, rows: int) -> "DataShape":
        return cls(
            checks.categories(categories),
            checks.whole("interventions", interventions),
            checks.whole("rows", rows),
        )


def sample_data(key: Array, scenario: Scenario, shape: DataShape) -> tuple[Array, Array, Pair]:
    """Rows [environments, rows, 2], each environment's target, and the observational pair."""
    # `train` gives its source this key's first child, and so does `sample_environments`: the
    # built-in learners meet the same pairs.
    environments = sample_environments(key, scenario, shape.interventions)
    draw = functools.partial(sample_rows, rows=shape.rows)
    rows = jax.vmap(draw)(environments.rows_key, environments.pair)
    return rows, environments.target, jax.tree.map(lambda x: x[0], environments.pair)


def data_of_run(
    epsilon: float, lam: float, seed: int, run: int, shape: DataShape
) -> tuple[np.ndarray, np.ndarray]:
    scenario = Scenario(
        epsilon=np.float32(epsilon),
        lam=np.float32(lam),
        swapped=is_swapped(seed, run),
        categories=shape.categories,
    )
    with jax.enable_x64(False):
        rows, targets = _compiled(np.uint32(seed), np.uint32(run), scenario, shape)
    return np.array(rows, np.int64), np.array(targets, np.int64)


@functools.partial(jax.jit, static_argnames="shape")
def _compiled(seed: Array, run: Array, scenario: Scenario, shape: DataShape) -> tuple[Array, Array]:
    return sample_data(run_key(seed, run), scenario, shape)[:2]


def audit_data(
    *,
    epsilon: float = 1.0,
    lam: float = 0.5,
    seed: int = 0,
    run: int = 0,
    categories: int = 5,
    interventions: int = 50,
    rows: int = 200,
) -> tuple[np.ndarray, np.ndarray]:
    """The `data` and `targets` that `audit` gives a function in one run, to try it or debug it.

    >>> data, targets = audit_data(epsilon=2, lam=0.3)
    >>> data.shape, int(targets[0])
    ((51, 200, 2), -1)
    """
    shape = DataShape.checked(categories, interventions, rows)
    run = checks.whole("run", run, least=0)
    return data_of_run(checks.epsilon(epsilon), checks.lam(lam), checks.seed(seed), run, shape)
