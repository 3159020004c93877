"""A masked network for each variable, all computed at once."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep

einsum = functools.partial(jnp.einsum, precision="highest")

_CENTRES = np.linspace(-2.5, 2.5, 6, dtype=np.float32)
FEATURES = 1 + len(_CENTRES)


def expand(columns: Array) -> Array:
    """Standardised columns [N, rows] as features [N, 7, rows]: the value and six bumps, centred."""
    bumps = 2 * jnp.exp(-((columns[:, None] - _CENTRES[:, None]) ** 2) / 1.5)
    features = jnp.concatenate([columns[:, None], bumps], axis=1)
    return features - features.mean(axis=-1, keepdims=True)


class Masked(nn.Module):
    """A sum of one curve for each parent, plus a tanh layer in which the parents interact.

    The mask multiplies the curves and not their inputs. Otherwise the gradient of an absent edge
    would see only the linear part of what the edge could explain.
    """

    columns: int
    hidden: int

    def setup(self) -> None:
        count, units = self.columns, (self.columns, self.hidden)
        self.curves = self.param("curves", nn.initializers.zeros, (count, count, FEATURES))
        self.inner = self.param("inner", nn.initializers.normal(0.3), (*units, count))
        self.shifts = self.param("shifts", nn.initializers.normal(1), (*units, 1))
        self.outer = self.param("outer", nn.initializers.zeros, units)
        self.level = self.param("level", nn.initializers.zeros, (count, 1))

    def __call__(self, features: Array, masks: Array) -> Array:
        """From [N, features, rows] and the graphs [cause, effect, rows or 1], to [N, rows]."""
        _, additive, inputs = self._parts(features, masks)
        return additive + jnp.sum(self.outer[..., None] * jnp.tanh(inputs), axis=1)

    def flipped(self, features: Array, graph: Array) -> Array:
        """[effect, cause, rows]: the output if that one edge of the graph were switched."""
        curves, additive, inputs = self._parts(features, graph[..., None])
        curves, additive, inputs = keep((curves, additive, inputs))
        change = (1 - 2 * graph.T)[..., None]
        output = additive[:, None] + change * jnp.swapaxes(curves, 0, 1)
        # A sum over an axis of units would store all their values first.
        for unit in range(self.hidden):
            moved = inputs[:, unit, None] + change * self.inner[:, unit, :, None] * features[:, 0]
            output += self.outer[:, unit, None, None] * jnp.tanh(moved)
        return keep(output)

    def squared_weights(self) -> tuple[Array, Array]:
        """The sums over those that belong to each edge [cause, effect], and over the others."""
        of_edges = jnp.sum(self.curves**2, axis=2) + jnp.sum(self.inner**2, axis=1).T
        return of_edges, jnp.sum(self.outer**2)

    def _parts(self, features: Array, masks: Array) -> tuple[Array, Array, Array]:
        """Every curve, the sum of the parents' curves, and the inputs of the tanh units."""
        curves = einsum("ief,ifr->ier", self.curves, features)
        parents = jnp.swapaxes(masks, 0, 1) * features[:, 0]
        inputs = einsum("ehi,eir->ehr", self.inner, parents) + self.shifts
        return curves, self.level + jnp.sum(masks * curves, axis=0), inputs
