"""A learner as a function of a graph audit's environments, which trains it afresh on each."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from bcd_jax._base.compilation import MATRIX_KERNELS, cached_program
from bcd_jax._base.errors import InputError
from bcd_jax._base.randomness import fast_key
from bcd_jax.audits.graph_data import Simulation
from bcd_jax.learners import ENCO, GraphENCO
from bcd_jax.learners.enco.core import Core
from bcd_jax.learners.supplied import train_on_environments
from bcd_jax.simulate import Experiments
from bcd_jax.training import Learner


def is_learner(method: Any) -> bool:
    return isinstance(method, Learner | GraphENCO) or (isinstance(method, str) and method == "enco")


def as_function(method: Any, simulation: Simulation, options: dict[str, Any]) -> Any:
    """`f(data, targets)` for a `Learner`, a `GraphENCO` or "enco". Anything else stays as it is."""
    if options and (isinstance(method, Learner) or not is_learner(method)):
        raise InputError(f"with `variables`, `{next(iter(options))}` can only be an option of enco")
    if not is_learner(method):
        return method
    if not simulation.interventions:
        raise InputError("a learner needs interventions: set `data` to interventional")
    categories, seed = int(simulation.categories or 0), np.uint32(simulation.seed)
    if isinstance(method, Learner):

        def edges(seed: Array, data: Array, targets: Array) -> Array:
            return train_on_environments(fast_key(seed), method, data, targets, categories).history[
                -1
            ]

        def learner(data: np.ndarray, targets: np.ndarray) -> np.ndarray:
            return _call(edges, seed, data.astype(np.int32), targets.astype(np.int32))

        return learner
    # By name it has the budget that it has in a sweep.
    budget = {name: getattr(ENCO(), name) for name in Core.option_names()}
    settings = (GraphENCO(**budget) if isinstance(method, str) else method).with_options(
        options, "enco"
    )

    def enco(data: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return _call(_enco_edges, settings, seed, _by_target(data, targets, categories))

    return enco


def _enco_edges(settings: GraphENCO, seed: Array, experiments: Experiments) -> Array:
    return settings.run(fast_key(seed), experiments).edge_probabilities


def _call(function: Callable[..., Array], *arguments: Any) -> np.ndarray:
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        return np.asarray(cached_program(function, MATRIX_KERNELS, *arguments)(*arguments))


def _by_target(data: np.ndarray, targets: np.ndarray, categories: int) -> Experiments:
    """Every table of an audit has as many rows for its commonest target, and so one shape."""
    variables = data.shape[-1]
    observed, *each = (data[targets == at].reshape(-1, variables) for at in range(-1, variables))
    counts = np.array(list(map(len, each)))
    padded = np.stack([np.pad(rows, [(0, counts.max() - len(rows)), (0, 0)]) for rows in each])
    arrays = jax.tree.map(np.int32, (observed, padded, counts))
    return Experiments(*arrays).replace(categories=categories)
