"""What the learner is given, and what each step draws."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base.randomness import open_uniform
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.variational.networks import expand

FARTHEST = 4  # standard deviations. A few outliers would otherwise win edges of their own


class Problem(NamedTuple):
    columns: Any  # [N, rows]  standardised
    used: Any  # [N, rows]  whether a row counts for that variable
    known: Constraints
    first_positions: Any  # [N]  ψ
    first_logits: Any  # [2, N, N]


class Batch(NamedTuple):
    features: Array  # [N, features, rows]
    columns: Array  # [N, rows]
    used: Array  # [N, rows]


class Data(NamedTuple):
    problem: Problem
    features: Array
    rounds: Array  # how many have been run

    @classmethod
    def of(cls, problem: Problem) -> "Data":
        return cls(problem, expand(problem.columns), jnp.zeros((), int))

    def batch(self, rows: Array) -> Batch:
        whole = Batch(self.features, self.problem.columns, self.problem.used)
        return jax.tree.map(lambda part: part[..., rows].astype(self.features.dtype), whole)


class Noise(NamedTuple):
    """What makes graphs from the parameters."""

    gumbel: Array  # [..., N]
    logistic: Array  # [..., 2, N, N]


def draw_noise(key: Array, shape: tuple[int, ...], variables: int) -> Noise:
    order_key, edge_key = jax.random.split(key)
    uniform = open_uniform(edge_key, (*shape, 2, variables, variables))
    gumbel = -jnp.log(-jnp.log(open_uniform(order_key, (*shape, variables))))
    return Noise(gumbel, jnp.log(uniform / (1 - uniform)))
