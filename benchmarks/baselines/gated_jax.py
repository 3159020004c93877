"""MM and CM as one would first write them in JAX: `random.categorical`, autodiff, one run a key."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array


def run(
    key: Array,
    model: str,
    epsilon: float = 1.0,
    lam: float = 0.2,
    categories: int = 5,
    epochs: int = 300,
    batches: int = 32,
    rows: int = 128,
) -> Array:
    """The final c1."""
    cause_key, mechanism_key, weights_key, train_key = jax.random.split(key, 4)
    square = (categories, categories)

    def flat_dirichlet(key: Array) -> Array:
        return jnp.log(jax.random.exponential(key, (categories,)))

    mechanism = jax.random.loggamma(mechanism_key, 1 / (epsilon * categories), square)
    if model == "mm":
        weights = jnp.ones(categories) / categories
    else:
        weights = jax.random.uniform(weights_key, square, minval=-1) / categories**0.5
    params = {"z": jnp.ones(2) / 2, "weights": weights}
    optimizer = optax.adam(0.1)

    def loss(params: dict[str, Array], x1: Array, x2: Array, gumbel: Array) -> Array:
        c = jax.nn.softmax((params["z"] + gumbel) / 2)
        w = params["weights"]
        from_x1, from_x2 = (w, w) if model == "mm" else (w.T[x1], w.T[x2])
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels
        return jnp.mean(
            cross_entropy(c[:, 1:] * from_x2, x1) + cross_entropy(c[:, :1] * from_x1, x2)
        )

    def epoch(carry: Any, key: Array) -> tuple[Any, None]:
        state, cause, effect = carry
        steps_key, target_key, marginal_key = jax.random.split(key, 3)

        def step(state: Any, key: Array) -> tuple[Any, None]:
            params, moments = state
            key1, key2, gumbel_key = jax.random.split(key, 3)
            x1 = jax.random.categorical(key1, cause, shape=(rows,))
            x2 = jax.random.categorical(key2, effect[x1])
            gradient = jax.grad(loss)(params, x1, x2, jax.random.gumbel(gumbel_key, (rows, 2)))
            updates, moments = optimizer.update(gradient, moments)
            return (optax.apply_updates(params, updates), moments), None

        state, _ = jax.lax.scan(step, state, jax.random.split(steps_key, batches))
        on_effect, fresh = jax.random.bernoulli(target_key, lam), flat_dirichlet(marginal_key)
        cause, effect = jnp.where(on_effect, cause, fresh), jnp.where(on_effect, fresh, mechanism)
        return (state, cause, effect), None

    start = ((params, optimizer.init(params)), flat_dirichlet(cause_key), mechanism)
    ((params, _), _, _), _ = jax.lax.scan(epoch, start, jax.random.split(train_key, epochs))
    return jax.nn.softmax(params["z"])[0]
