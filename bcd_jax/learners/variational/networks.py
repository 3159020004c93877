"""A masked network for each variable, all computed at once."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

einsum = functools.partial(jnp.einsum, precision="highest")

_CENTRES = np.linspace(-2.5, 2.5, 6, dtype=np.float32)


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

    hidden: int

    @nn.compact
    def __call__(self, features: Array, masks: Array) -> Array:
        """From [N, features, rows] and each row's graph [cause, effect, rows], to [N, rows]."""
        variables, width, _ = features.shape
        curves = self.param("curves", nn.initializers.zeros, (variables, variables, width))
        inner = self.param(
            "inner", nn.initializers.normal(0.3), (variables, self.hidden, variables)
        )
        shifts = self.param("shifts", nn.initializers.normal(1), (variables, self.hidden, 1))
        outer = self.param("outer", nn.initializers.zeros, (variables, self.hidden))
        level = self.param("level", nn.initializers.zeros, (variables, 1))
        additive = jnp.sum(masks * einsum("ief,ifr->ier", curves, features), axis=0)
        inputs = jnp.swapaxes(masks, 0, 1) * features[:, 0]
        hidden = jnp.tanh(einsum("ehi,eir->ehr", inner, inputs) + shifts)
        return level + additive + jnp.sum(outer[..., None] * hidden, axis=1)
