"""The biases of given pairs, from their exact tables. Pure under `jax.jit` and `jax.vmap`.

Many pairs may also lie along a last axis of every field, which a CPU works through faster.
"""

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.compilation import keep
from bcd_jax.simulate import Pair

MEASURES = ("kl", "cross-entropy")


def entropies(pair: Pair) -> Array:
    """H(X1) and H(X2)."""
    marginals = pair.log_marginals()
    return _expectation(marginals, -marginals).sum(axis=1)


def entropy_asymmetry(pair: Pair) -> Array:
    """ΔH = H(X1) − H(X2)."""
    first, second = entropies(pair)
    return first - second


def marginal_shifts(before: Pair, after: Pair, measure: str = "kl") -> Array:
    """S1 and S2, where S = KL(P' ‖ P), or H(P') + KL(P' ‖ P) with `measure="cross-entropy"`."""
    checks.one_of("measure", measure, MEASURES)
    old, new = before.log_marginals(), after.log_marginals()
    return _expectation(new, new - old if measure == "kl" else -old).sum(axis=1)


def shift_asymmetry(before: Pair, after: Pair, measure: str = "kl") -> Array:
    """ΔS = S1 − S2, with the shifts of `marginal_shifts`."""
    first, second = marginal_shifts(before, after, measure)
    return first - second


def conditional_shifts(before: Pair, after: Pair) -> Array:
    """KL(P'(X1|X2) ‖ P(X1|X2)) and KL(P'(X2|X1) ‖ P(X2|X1)), each averaged over the new joint."""
    old, new = before.log_joint(), after.log_joint()
    ratios = [jax.nn.log_softmax(new, axis) - jax.nn.log_softmax(old, axis) for axis in (0, 1)]
    # XLA vectorises a sum over a few entries, and would join these two into one over many.
    return jnp.stack([keep(_expectation(new, ratio).sum(axis=0)).sum(axis=0) for ratio in ratios])


def _expectation(log_probability: Array, values: Array) -> Array:
    """The terms p × value, where an impossible outcome adds nothing whatever its value."""
    return jnp.where(jnp.isneginf(log_probability), 0, jnp.exp(log_probability) * values)
