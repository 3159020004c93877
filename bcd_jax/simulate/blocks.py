"""Many interventions at once, for learners that make one at every step.

The law is that of `next_environment`, repeated. Steps are the last axis, where a CPU vectorises.
"""

import flax.struct
import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base.compilation import keep
from bcd_jax.simulate.interventions import Scenario, first_environment, hits_effect
from bcd_jax.simulate.pairs import Pair, log_flat_dirichlet


class Block(flax.struct.PyTreeNode):
    """Consecutive interventions on a pair."""

    log_joints: Array  # [K, K, steps]  log P(X1, X2) after each
    targets: Array  # [steps]  the column of each
    start: Pair  # before the first
    end: Pair  # after the last
    original: Pair  # the observational distribution
    interventions: Array  # []  how many there have been, these included

    def log_joints_before(self) -> Array:
        """The distribution that each step's is the successor of."""
        return jnp.concatenate([self.start.log_joint()[..., None], self.log_joints[..., :-1]], -1)


def first_block(key: Array, scenario: Scenario, steps: int) -> Block:
    """The pair that `first_environment` gives for this key, and its first interventions."""
    environment = first_environment(key, scenario)
    pair = environment.pair
    return _block(environment.rows_key, scenario, pair, pair, jnp.int32(0), steps)


def next_block(key: Array, block: Block, scenario: Scenario) -> Block:
    return _block(key, scenario, block.original, block.end, block.interventions, block.targets.size)


def _block(
    key: Array, scenario: Scenario, original: Pair, start: Pair, done: Array, steps: int
) -> Block:
    target_key, marginal_key = jax.random.split(key)
    step = jnp.arange(steps, dtype=jnp.int32)
    on_effect = hits_effect(target_key, scenario, done + step)
    fresh = keep(log_flat_dirichlet(marginal_key, (start.cause.size, steps)))

    def table(hit: Array, lasting: bool, otherwise: Array) -> Array:
        """The fresh marginal where a step hits, and after that too if it is `lasting`."""
        if not lasting:
            return jnp.where(hit, fresh, otherwise[..., None])
        latest = jax.lax.associative_scan(jnp.maximum, jnp.where(hit, step, -1))
        return jnp.where(latest >= 0, fresh[:, latest], otherwise[..., None])

    base, linked = original if scenario.restore else start, scenario.direction != "none"
    cause = table(~on_effect, not scenario.restore, base.cause)
    effect = table(on_effect, not (scenario.restore or linked), base.mechanism)
    cause, effect = keep((cause, effect))
    by_role, swapped = cause[:, None] + effect, start.direction < 0
    end = start.replace(
        cause=cause[:, -1],
        mechanism=base.mechanism if linked else effect[..., -1],
        effect=effect[..., -1],
        coupled=~on_effect[-1] & linked,
    )
    log_joints = jnp.where(swapped, by_role.swapaxes(0, 1), by_role)
    targets = (on_effect ^ swapped).astype(jnp.int32)
    return Block(log_joints, targets, start, end, original, done + steps)
