"""The biases of given pairs, from their exact tables. Pure under `jax.jit` and `jax.vmap`.

Pairs may be stacked along the first axes. X1 and X2 are then the last axis of a result.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax.simulate import BayesNet, Pair

MEASURES = ("kl", "cross-entropy")
_ROWS = 4096  # for the marginals of a graph


def entropies(pair: Pair) -> Array:
    """H(X1) and H(X2)."""
    marginals = pair.log_marginals()
    return _expectation(marginals, -marginals).sum(axis=-1)


def entropy_asymmetry(pair: Pair) -> Array:
    """ΔH = H(X1) − H(X2)."""
    first, second = jnp.unstack(entropies(pair), axis=-1)
    return first - second


def edge_entropy_asymmetry(key: Array, net: BayesNet) -> Array:
    """H(cause) − H(effect), averaged over a graph's edges, from sampled rows."""
    levels = jnp.arange(net._tables.shape[-1])
    shares = jnp.mean(net.sample(key, _ROWS).T[:, None] == levels[:, None], axis=-1)
    entropy = jax.scipy.special.entr(shares).sum(axis=-1)
    return jnp.mean(entropy[:, None] - entropy, where=net.adjacency)


def marginal_shifts(before: Pair, after: Pair, measure: str = "kl") -> Array:
    """S1 and S2, where S = KL(P' ‖ P), or H(P') + KL(P' ‖ P) with `measure="cross-entropy"`."""
    checks.one_of("measure", measure, MEASURES)
    old, new = before.log_marginals(), after.log_marginals()
    chex.assert_equal_shape([old, new])
    return _expectation(new, new - old if measure == "kl" else -old).sum(axis=-1)


def shift_asymmetry(before: Pair, after: Pair, measure: str = "kl") -> Array:
    """ΔS = S1 − S2, with the shifts of `marginal_shifts`."""
    first, second = jnp.unstack(marginal_shifts(before, after, measure), axis=-1)
    return first - second


def conditional_shifts(before: Pair, after: Pair) -> Array:
    """KL(P'(X1|X2) ‖ P(X1|X2)) and KL(P'(X2|X1) ‖ P(X2|X1)), each averaged over the new joint."""
    old, new = before.log_joint(), after.log_joint()
    chex.assert_equal_shape([old, new])
    ratios = [jax.nn.log_softmax(new, axis) - jax.nn.log_softmax(old, axis) for axis in (-2, -1)]
    return jnp.stack([_expectation(new, ratio).sum(axis=(-2, -1)) for ratio in ratios], axis=-1)


def _expectation(log_probability: Array, values: Array) -> Array:
    """The terms p × value, where an impossible outcome adds nothing whatever its value."""
    return jnp.where(jnp.isneginf(log_probability), 0, jnp.exp(log_probability) * values)
