"""Adam with a step count for each entry. `optax.masked` can only leave out whole arrays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax.learners.base import EPS_ROOT

_B1, _EPS = 0.9, 1e-8


class State(NamedTuple):
    counts: Any  # [channels, ...]
    means: Any  # [channels, ...]
    squares: Any  # [...], shared by the channels


def entrywise_adam(learning_rates: Any, b2: Any) -> optax.GradientTransformationExtraArgs:
    """Adam for arrays of [channels, ...], with a learning rate and a β₂ for each array.

    `update` takes `shares`, shaped like the gradient. An entry whose share is 0 keeps its value,
    moments and count; any other takes that share of its step. An entry may be active in only one
    channel at a time.
    """

    def init(params: Any) -> State:
        zeros = optax.tree.zeros_like(params)
        return State(zeros, zeros, jax.tree.map(lambda x: x[0], zeros))

    def one(
        rate: float, b2: float, slope: Array, share: Array, count: Array, mean: Array, square: Array
    ) -> tuple[Array, ...]:
        active = share > 0
        count = count + active
        mean = jnp.where(active, _B1 * mean + (1 - _B1) * slope, mean)
        fresh = jnp.where(active, slope**2, 0).sum(axis=0)
        square = jnp.where(active.any(axis=0), b2 * square + (1 - b2) * fresh, square)
        spread = jnp.sqrt(square / _warmed_up(b2, count.sum(axis=0)) + EPS_ROOT) + _EPS
        return -rate * share * mean / _warmed_up(_B1, count) / spread, count, mean, square

    def update(
        gradient: Any, state: State, params: Any = None, *, shares: Any, **_: Any
    ) -> tuple[Any, State]:
        results = jax.tree.map(one, learning_rates, b2, gradient, shares, *state)
        steps, *moments = jax.tree.transpose(jax.tree.structure(gradient), None, results)
        return steps, State(*moments)

    return optax.GradientTransformationExtraArgs(init, update)


def by_shares() -> optax.GradientTransformationExtraArgs:
    """Scales another optimiser's steps by those `shares`."""

    def update(steps: Any, state: Any, params: Any = None, *, shares: Any, **_: Any) -> Any:
        return jax.tree.map(jnp.multiply, steps, shares), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)


def _warmed_up(decay: float, count: Array) -> Array:
    """1 − decay^count, without its cancellation in float32."""
    return -jnp.expm1(jnp.maximum(count, 1) * jnp.log(decay))
