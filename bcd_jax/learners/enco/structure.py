"""The graph's parameters, and ENCO's estimators of their gradients."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid
from jax.typing import ArrayLike

# A logit whose probability is exactly 1, so it gets no gradient, and which no step could undo.
CERTAIN = 1e9
UNTARGETED_DAMPING = 0.1


class Structure(NamedTuple):
    """Something for γ and something for θ, each [channels, N, N] with a row for each cause.

    A logit is the sum of its channels. θ has one. γ has one, or, to find confounders, two: what
    interventions on the edge's own cause say, and what the others say.
    """

    existence: Any
    orientation: Any


def beliefs(logits: Structure) -> tuple[Array, Array]:
    """σ(γ) and σ(θ)."""
    return sigmoid(logits.existence.sum(axis=0)), sigmoid(logits.orientation[0])


def edge_probabilities(logits: Structure) -> Array:
    exists, points = beliefs(logits)
    return exists * points * (1 - jnp.eye(len(exists), dtype=exists.dtype))


def along_paths(logits: Structure) -> Structure:
    """Each pair turned the way of any longer path between them that is surer than their own θ.

    A path is as sure as its least sure direction, so each cycle gives way at its weakest edge.
    """
    theta = logits.orientation[0]
    edges = jnp.where(logits.existence.sum(axis=0) > 0, jnp.maximum(theta, 0), 0)

    def joined(first: Array, second: Array) -> Array:
        return jnp.minimum(first[:, :, None], second).max(axis=1)

    paths = edges
    for _ in range(len(edges).bit_length()):
        paths = jnp.maximum(paths, joined(paths, paths))
    longer = joined(paths, edges)
    surest = jnp.maximum(longer, longer.T)
    turned = jnp.where(surest > jnp.abs(theta), jnp.sign(longer - longer.T) * surest, theta)
    return logits._replace(orientation=turned[None])


def edge_effects(masks: Array, losses: Array) -> tuple[Array, Array]:
    """Δ: each variable's mean loss with an edge into it, less that without, and where it is known.

    `masks` is [masks, N, N] and `losses` [masks, N].
    """
    present = masks.sum(axis=0)
    absent = len(masks) - present
    # Measuring from one mask's loss keeps Δ exactly 0 where the mask makes no difference.
    losses = (losses - losses[0])[:, None]
    with_edge = jnp.where(masks, losses, 0).sum(axis=0) / jnp.maximum(present, 1)
    without = jnp.where(masks, 0, losses).sum(axis=0) / jnp.maximum(absent, 1)
    return with_edge - without, (present > 0) & (absent > 0)


def estimate(
    logits: Structure,
    masks: Array,
    losses: Array,
    target: Array,
    targeted: Array,
    sparsity: ArrayLike,
) -> tuple[Structure, Structure]:
    """The gradients from one target's batch, and the share of its step that each entry takes.

    ∇γᵢⱼ = σ′(γᵢⱼ) σ(θᵢⱼ) (Δᵢⱼ + sparsity), but 0 into the target, whose parents are cut off.
    ∇θ = G − Gᵀ, with Gᵢⱼ = σ′(θᵢⱼ) σ(γᵢⱼ) Δᵢⱼ for edges out of the target. `targeted` says which
    variables have experiments at all; a pair with none learns its θ from every batch, slowly.
    """
    exists, points = beliefs(logits)
    effects, known = edge_effects(masks, losses)
    is_target = jnp.arange(len(exists)) == target
    out_of, into = is_target[:, None], is_target[None]
    untargeted = ~targeted[:, None] & ~targeted

    gamma = logits.existence.sum(axis=0)
    existence = jnp.where(
        known & ~into, exists * sigmoid(-gamma) * points * (effects + sparsity), 0
    )
    pull = jnp.where(known & (out_of | untargeted), points * points.T * exists * effects, 0)
    if len(logits.existence) == 1:
        channels = jnp.ones_like(logits.existence)
    else:
        channels = jnp.stack([out_of & ~into, ~out_of & ~into]).astype(gamma.dtype)
    turning = (out_of | into) + UNTARGETED_DAMPING * untargeted.astype(gamma.dtype)
    gradient = Structure(jnp.broadcast_to(existence, channels.shape), (pull - pull.T)[None])
    return gradient, Structure(channels, turning[None])
