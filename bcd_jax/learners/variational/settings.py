"""The settings, and the layout of the parameters, which both objectives share."""

import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.base import Options
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.learners.variational.options import Hyperparameters
from bcd_jax.training import Params

STEPS = {"mean": 30, "variance": 15}  # of each group of parameters, in a round
BATCH_ROWS = 128


# flax freezes its classes, but does not tell mypy so.
class Settings(Hyperparameters, Options, kw_only=True):  # type: ignore[misc]
    """The hyper-parameters as a pytree."""

    def networks(self, params: Params) -> tuple[Masked, Masked]:
        """Of the mean and the log-scale, bound to their weights."""
        network = Masked(len(params["mean"]["positions"]), self.hidden)
        return network.bind(params["mean"]["network"]), network.bind(params["variance"]["network"])


def edge_logits(params: Params) -> Array:
    """[2, cause, effect]"""
    return jnp.stack([params[group]["logits"] for group in STEPS])
