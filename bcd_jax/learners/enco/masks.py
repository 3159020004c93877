"""Each variable's loss under many masks, which is most of the work of a graph step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.learners.enco.networks import Conditional, einsum

_VARIABLES_AT_ONCE = 32  # on an accelerator, to bound the memory


def masked_losses(
    network: Conditional, networks: Any, values: Array, weights: Array, masks: Array
) -> Array:
    """Each variable's weighted loss on one-hot rows [N, K, rows] under each mask, as [masks, N]."""
    losses = by_distinct_parents if on_cpu() else by_every_mask
    return losses(network, networks, values, weights, masks)


def by_every_mask(
    network: Conditional, networks: Any, values: Array, weights: Array, masks: Array
) -> Array:
    """In a few large products, and with no loop whose length depends on the data."""

    def one_variable(own: tuple[Any, Array, Array]) -> Array:
        params, parents, observed = own
        embedded: Any = network.apply(params, values, method="embed")
        return _losses(network, params, embedded, parents, observed * weights)

    each = networks, masks.transpose(2, 0, 1), values
    return jax.lax.map(one_variable, each, batch_size=_VARIABLES_AT_ONCE).T


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_distinct_parents(
    network: Conditional, networks: Any, values: Array, weights: Array, masks: Array
) -> Array:
    """As training goes on, most masks give a variable the same parents. Each set is scored once."""
    # More variables have more sets. A few at once stay in a CPU's cache.
    count, at_once = len(masks), min(1 + len(values) // 3, 10)

    def one_variable(own: tuple[Any, Array, Array]) -> Array:
        params, parents, observed = own
        signs = 2 * parents.astype(jnp.float32) - 1
        first_alike = jnp.argmax(einsum("an,bn->ab", signs, signs) == len(values), axis=1)
        is_first = first_alike == jnp.arange(count)
        distinct = jnp.flatnonzero(is_first, size=count + at_once, fill_value=0)
        embedded: Any = network.apply(params, values, method="embed")

        def score(block: Array, losses: Array) -> Array:
            which = jax.lax.dynamic_slice_in_dim(distinct, block * at_once, at_once)
            found = _losses(network, params, embedded, parents[which], observed * weights)
            return losses.at[which].set(found)

        blocks = -(-is_first.sum() // at_once)
        return jax.lax.fori_loop(0, blocks, score, jnp.zeros(count, jnp.float32))[first_alike]

    return jax.lax.map(one_variable, (networks, masks.transpose(2, 0, 1), values)).T


@by_distinct_parents.defjvp
def _(network: Conditional, inputs: Any, tangents: Any) -> tuple[Array, Array]:
    """A loop whose length depends on the data has no reverse derivative."""
    return jax.jvp(functools.partial(by_every_mask, network), inputs, tangents)


def flip_effects(network: Conditional, networks: Any, values: Array, parents: Array) -> Array:
    """Δ as [cause, effect, rows]: a row's loss with an edge, less that without, all else alike.

    `values` is one-hot [N, K, rows], and `parents` has each row's graph as [child, parent, rows].
    """
    index = jnp.arange(len(values))

    def one_variable(own: tuple[Any, Array, Array, Array]) -> Array:
        params, has_parent, observed, child = own
        embedded: Any = network.apply(params, values, method="embed")
        as_drawn = jnp.sum(embedded * has_parent[:, None], axis=0)
        # A variable is never its own parent, so its own place keeps the graph as drawn.
        flips = jnp.where(has_parent, -1.0, 1.0) * (index != child)[:, None]
        sums = as_drawn + flips[:, None] * embedded
        log_p: Any = jax.vmap(functools.partial(network.apply, params, method="from_sum"))(sums)
        losses = -jnp.sum(log_p * observed, axis=1)
        return flips * (losses - losses[child])

    each = networks, parents, values, index
    at_once = None if on_cpu() else _VARIABLES_AT_ONCE
    return jax.lax.map(one_variable, each, batch_size=at_once).swapaxes(0, 1)


def _losses(
    network: Conditional, params: Any, embedded: Array, parents: Array, counts: Array
) -> Array:
    """Of one variable, whose values have the `counts` [K, rows], for each set [sets, N]."""
    sums = einsum("mn,nhr->mhr", parents.astype(jnp.float32), embedded)
    # With the weights repeated for each set, a CPU need not transpose the sums.
    each = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(parents), *x.shape)), params)
    apply = jax.vmap(
        functools.partial(network.apply, method="from_sum"), (0 if on_cpu() else None, 0)
    )
    log_p: Any = apply(each if on_cpu() else params, sums)
    return -keep(jnp.sum(log_p * counts, axis=1)).sum(axis=1)
