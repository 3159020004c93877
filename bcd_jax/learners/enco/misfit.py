"""How far the experiments change mechanisms other than their targets'.

ENCO assumes that they do not. Where they do, any column that betrays which experiment a row is from
helps to predict the changed variable, cause or not. The help is at most what knowing the experiment
E itself would give: I(Xⱼ; Xᵢ | parents) ≤ I(Xⱼ; E | parents). So only an edge that gains more than
that is evidence of a cause.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.enco.batches import one_hot
from bcd_jax.learners.enco.networks import Conditional, einsum
from bcd_jax.learners.enco.problem import Problem

_STANDARD_DEVIATIONS = 4  # of χ², which chance all but never passes


def misfit(
    network: Conditional, networks: Any, graph: Array, data: Problem, batches: Array
) -> Array:
    """I(Xⱼ; E | parents in `graph`) for each variable, in nats a row, less what chance explains.

    It is estimated as χ² / 2n, from each experiment's counts of Xⱼ against those that the network
    predicts. No row may be in `batches` twice.
    """

    def tally(rows: Array) -> Array:
        values = one_hot(data.trials[rows], network.categories)
        log_p: Any = jax.vmap(network.apply)(networks, graph.T[:, :, None, None] * values)
        chances = jnp.exp(log_p)
        within = jax.nn.one_hot(data.experiment_of(rows), len(data.targets), dtype=jnp.float32)
        return einsum(
            "ajkr,re->ajke", jnp.stack([values - chances, chances * (1 - chances)]), within
        )

    excess, variance = jax.lax.map(tally, batches).sum(axis=0)
    levels = data.has_level.sum(axis=1)
    untouched = data.targets != jnp.arange(len(graph))[:, None]
    # One more row of variance keeps a level that is all but never predicted from dominating.
    terms = (excess**2 / (variance + 1)).sum(axis=1)
    chi_square = (terms * untouched).sum(axis=1) * (levels - 1) / levels
    freedom = (levels - 1) * untouched.sum(axis=1)
    by_chance = freedom + _STANDARD_DEVIATIONS * jnp.sqrt(2 * freedom)
    return jnp.maximum(chi_square - by_chance, 0) / (2 * batches.size)
