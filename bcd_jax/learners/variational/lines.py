"""Straight lines, fitted anew for each drawn graph.

One network serves all graphs, but the right weight of a parent depends on which other parents are
there. With close copies among the columns, that decides everything. So whatever a network leaves is
regressed on the drawn parents, by weighted least squares on the batch.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.variational.networks import einsum

_RIDGE = 1e-4  # beside columns of variance 1. It keeps float32 sound when parents are collinear


class Lines(NamedTuple):
    """Each effect's regression on its parents."""

    graph: Array  # [effect, cause]  so transposed
    shares: Array  # [effect, rows]  the weights, which sum to 1
    causes: Array  # [effect, cause, rows]  centred under those weights
    gram: Array  # [effect, cause, cause]
    inverse: Array  # [effect, cause, cause]  of the parents' part of `gram`, and 0 elsewhere

    @classmethod
    def of(cls, columns: Array, graph: Array, weights: Array) -> Self:
        """From columns [N, rows], a graph [cause, effect] and weights [effect, rows]."""
        shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-20)
        causes = columns - einsum("er,ir->ei", shares, columns)[..., None]
        identity = jnp.eye(len(graph))
        gram = einsum("eir,ekr->eik", causes * shares[:, None], causes) + _RIDGE * identity
        both = graph.T[:, :, None] * graph.T[:, None]
        inverse = both * _inverses(jnp.where(both > 0, gram, identity))
        return cls(graph.T, shares, causes, gram, inverse)

    def residuals(self, targets: Array) -> Array:
        """What the parents leave of targets [effect, targets, rows]."""
        levels = jnp.sum(self.shares[:, None] * targets, axis=-1, keepdims=True)
        return targets - levels - einsum("etk,ekr->etr", self._slopes(targets), self.causes)

    def explained(self, targets: Array) -> Array:
        """[effect, targets, cause]: the variance that this parent explains, and no other one."""
        diagonal = jnp.diagonal(self.inverse, axis1=1, axis2=2) + (1 - self.graph)
        return self._slopes(targets) ** 2 / diagonal[:, None]

    def flipped_residuals(self, targets: Array) -> Array:
        """For targets [effect, cause, rows], the same with that cause's edge switched.

        Let u be the part of the cause that the other parents do not explain. Adding the edge takes
        the projection on u from the residuals, and removing it gives that projection back.
        """
        outside = jnp.eye(len(self.graph)) - einsum("eik,ekl->eil", self.gram, self.inverse)
        recipes = jnp.where(self.graph[..., None] > 0, self.inverse, outside)
        own = einsum("eik,ekr->eir", recipes, self.causes)
        lengths = jnp.sum(einsum("eik,ekl->eil", recipes, self.gram) * recipes, axis=-1)
        slopes = jnp.sum(self.shares[:, None] * own * targets, axis=-1) / lengths
        return self.residuals(targets) + ((2 * self.graph - 1) * slopes)[..., None] * own

    def _slopes(self, targets: Array) -> Array:
        weighted = self.shares[:, None] * targets
        return einsum("etr,eir,eik->etk", weighted, self.causes, self.inverse)


def _inverses(matrices: Array) -> Array:
    """Of positive definite matrices [batch, N, N], by sweeping each pivot in turn.

    With JAX's own solvers, two runs side by side on a CPU hung once the batch was large.
    """
    identity = jnp.eye(matrices.shape[-1], dtype=matrices.dtype)

    def sweep(pivot: Array, swept: Array) -> Array:
        row = swept[:, pivot] - identity[pivot]
        return swept - row[:, :, None] * (row / swept[:, pivot, pivot, None])[:, None]

    # This form of the sweep leaves minus the inverse, and 2 too much on the diagonal.
    return 2 * identity - jax.lax.fori_loop(0, len(identity), sweep, matrices)
