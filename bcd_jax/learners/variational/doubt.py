"""From trained edges to an answer that is no surer than such edges have proved to be."""

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.networks import einsum
from bcd_jax.learners.variational.problem import Noise

# Training needs its edges to be nearly certain, or other parents stand in for those that drop out.
_SHARPNESS = 2.5
# A wrong order, a noisy measurement and a misfit are each patched with an edge that closes a
# triangle. On simulated tables, sound and faulty, nearly all the sure, wrong edges lay in one.
_TRUST_IN_A_TRIANGLE = 0.85


def sample(positions: Array, logits: Array, noise: Noise, known: Constraints) -> Array:
    """As `graphs.sample`, with both doubts."""
    softened = jnp.where(logits > 0, logits / _SHARPNESS, logits)
    drawn = graphs.sample(positions, softened, noise, known, temperature=1)
    links = drawn.max(axis=0) + drawn.max(axis=0).T
    in_a_triangle = einsum("ij,jk->ik", links, links) > 0
    # The opposite edge cannot be there too, so its noise is free for this draw.
    unlucky = jax.nn.sigmoid(noise.logistic[0].T) > _TRUST_IN_A_TRIANGLE
    return drawn * ~(in_a_triangle & unlucky & ~known.required[2])
