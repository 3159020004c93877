"""The loss of MM and CM, written plainly. `kernel.py` is tested against its gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

GATES = ("soft", "hard", "softmax")


class Model(NamedTuple):
    """The parameters of MM or CM."""

    gate_logits: Array  # [2]  z
    weights: Array  # [K, 1] for MM's i; [K, K] for CM's W, as [output, input]


class Batch(NamedTuple):
    """Rows and their gate noise."""

    cells: Array  # [rows]  x1 * K + x2
    noise: Array  # [rows]  G1 − G2: a two-way gate sees no more of its Gumbels than this


def gate_margin(model: Model, batch: Batch, temperature: ArrayLike, gate: str) -> Array:
    """Each row's logit of c1 (Eq. 10). The plain softmax has neither noise nor temperature."""
    margin = model.gate_logits[0] - model.gate_logits[1]
    if gate == "softmax":
        return jnp.broadcast_to(margin, batch.noise.shape)
    return (margin + batch.noise) / temperature


def loss(model: Model, batch: Batch, temperature: ArrayLike, gate: str) -> Array:
    """Eq. 11: the cross-entropy of X2 under c1 W e(x1), plus that of X1 under c2 W e(x2)."""
    categories, inputs = model.weights.shape
    values = jnp.stack(jnp.divmod(batch.cells, categories))
    margin = gate_margin(model, batch, temperature, gate)
    shares = jax.nn.sigmoid(jnp.stack([margin, -margin]))
    if gate == "hard":
        chosen = jnp.stack([margin >= 0, margin < 0])
        shares = chosen + (shares - jax.lax.stop_gradient(shares))
    # MM is CM with one input that is always on. A product, unlike a gather, has a gradient that
    # sums in a fixed order on accelerators.
    given = jax.nn.one_hot(values % inputs, inputs, dtype=model.weights.dtype)
    # The softmax ignores this shift. It makes the gate's gradient exactly 0 while the weights are
    # level, where Adam would turn rounding into a step.
    weights = model.weights - jax.lax.stop_gradient(model.weights.max(axis=0))
    logits = shares[..., None] * jnp.matmul(given, weights.T, precision="highest")
    return optax.softmax_cross_entropy_with_integer_labels(logits, values[::-1]).sum(0).mean()
