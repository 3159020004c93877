"""A network for each variable, which predicts it from whichever others a mask lets through."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.enco.structure import CERTAIN

einsum = functools.partial(jnp.einsum, precision="highest")


class Examples(NamedTuple):
    """What each variable's network is fitted to in one step."""

    inputs: Array  # [N networks, N, K, rows]  one-hot, and zero where masked
    counts: Array  # [N networks, K, rows]  of the value to predict


class Conditional(nn.Module):
    """One variable's network. Rows are the last axis throughout, where a CPU vectorises."""

    columns: int
    categories: int
    hidden: int

    def setup(self) -> None:
        hidden, categories = self.hidden, self.categories
        normal = nn.initializers.normal(2 / self.columns**0.5)
        self.embedding = self.param("embedding", normal, (hidden, self.columns * categories))
        self.middle = self.param("middle", _small_uniform, (hidden, hidden))
        self.output = self.param("output", _small_uniform, (categories, hidden))
        self.biases = [
            self.param(f"bias_{layer}", nn.initializers.zeros, (size,))
            for layer, size in enumerate((hidden, hidden, categories))
        ]

    @nn.nowrap
    def init_all(self, key: Array) -> Any:
        """The first weights of every variable's network, stacked."""
        inputs = jnp.zeros((self.columns, self.categories, 1), jnp.float32)
        return jax.vmap(self.init, (0, None))(jax.random.split(key, self.columns), inputs)

    def __call__(self, inputs: Array) -> Array:
        """Log-probabilities [K, rows] from one-hot inputs [N, K, rows], zero where masked."""
        return self.from_sum(einsum("hi,ir->hr", self.embedding, jax.lax.collapse(inputs, 0, 2)))

    def embed(self, inputs: Array) -> Array:
        """Each variable's embedding on its own, as [N, hidden, rows], for many masks to share."""
        return einsum("hnk,nkr->nhr", self.embedding.reshape(-1, *inputs.shape[:2]), inputs)

    def from_sum(self, embedded: Array) -> Array:
        """Log-probabilities [K, rows] from the sum of the parents' embeddings [hidden, rows]."""
        first, second, last = (bias[:, None] for bias in self.biases)
        hidden = nn.leaky_relu(embedded + first, 0.1)
        hidden = nn.leaky_relu(einsum("gh,hr->gr", self.middle, hidden) + second, 0.1)
        return nn.log_softmax(einsum("kh,hr->kr", self.output, hidden) + last, axis=0)


def mean_loss(network: Conditional, networks: Any, examples: Examples) -> Array:
    """The cross-entropy, averaged over rows and variables."""
    log_p: Any = jax.vmap(network.apply)(networks, examples.inputs)
    return -jnp.sum(examples.counts * log_p) / examples.counts.sum()


def with_levels(networks: Any, has_level: Array) -> Any:
    """The weights of N networks that give no probability to the levels [N, K] marked False."""
    weights = networks["params"]
    return {"params": {**weights, "bias_2": jnp.where(has_level, weights["bias_2"], -CERTAIN)}}


def _small_uniform(key: Array, shape: tuple[int, int]) -> Array:
    """The original's scale: its Kaiming rule takes inputs × outputs for the fan-in."""
    bound = (6 / (shape[0] * shape[1])) ** 0.5
    return jax.random.uniform(key, shape, jnp.float32, -bound, bound)
