"""The options, and the layout of the parameters, which both objectives share."""

import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax.learners.base import Options, option
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.training import Params

STEPS = {"mean": 30, "variance": 15}  # of each group of parameters, in a round
BATCH_ROWS = 128


class Settings(Options, kw_only=True):
    """The hyper-parameters, which the poster leaves open."""

    rounds: int = option(120, "the most rounds of the two phases", checks.whole)
    hidden: int = option(8, "tanh units in each network", checks.whole)
    learning_rate: float = option(0.01, "of the networks", checks.positive, traced=True)
    temperature: float = option(2.0, "of SoftSort and Gumbel-softmax", checks.positive, traced=True)
    kl_weight: float = option(2.0, "λ of the KL term", checks.not_negative, traced=True)
    weight_penalty: float = option(
        8.0, "λ of the squared weights", checks.not_negative, traced=True
    )
    poster: bool = option(False, "the poster's own objective and gradients", checks.switch)

    def networks(self, params: Params) -> tuple[Masked, Masked]:
        """Of the mean and the log-scale, bound to their weights."""
        network = Masked(len(params["mean"]["positions"]), self.hidden)
        return network.bind(params["mean"]["network"]), network.bind(params["variance"]["network"])


def edge_logits(params: Params) -> Array:
    """[2, cause, effect]"""
    return jnp.stack([params[group]["logits"] for group in STEPS])
