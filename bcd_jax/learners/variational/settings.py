"""The settings, and the layout of the parameters, which both objectives share."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.base import Options, optimizer_option
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.learners.variational.options import Hyperparameters
from bcd_jax.training import Params

STEPS = {"mean": 30, "variance": 15}  # of each group of parameters, in a round
BATCH_ROWS = 128


class Settings(Hyperparameters, Options):
    """The hyper-parameters as a pytree."""

    optimizer: Any = optimizer_option("the edges and the order, in place of Adam")

    def weight_penalties(self) -> Array:
        """The poster's two λ, for the mean networks and the variance networks."""
        own = self.variance_weight_penalty
        return jnp.array([self.weight_penalty, self.weight_penalty if own is None else own])

    def networks(self, params: Params) -> tuple[Masked, Masked]:
        """Of the mean and the log-scale, bound to their weights."""
        network = Masked(len(params["mean"]["positions"]), self.hidden)
        return network.bind(params["mean"]["network"]), network.bind(params["variance"]["network"])


def edge_logits(params: Params) -> Array:
    """[2, cause, effect]"""
    return jnp.stack([params[group]["logits"] for group in STEPS])
