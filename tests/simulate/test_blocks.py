"""Many interventions at once, against the plain ones."""

import functools

import jax
import numpy as np
import pytest
from helpers import assert_mean, key, keys
from scipy import stats

from bcd_jax import simulate
from bcd_jax.simulate import Scenario, blocks, interventions
from bcd_jax.simulate.pairs import sample_counts


@pytest.mark.parametrize("direction", ["forward", "reverse", "none"])
@pytest.mark.parametrize("restore", [False, True])
def test_blocks_equal_single_interventions_with_the_same_draws(direction, restore, monkeypatch):
    order = ("effect", "cause", "cause", "effect", "effect")
    scenario = Scenario(direction=direction, restore=restore, order=order)
    first = jax.jit(blocks.first_block, static_argnums=2)(key(), scenario, 4)
    second = jax.jit(blocks.next_block)(key(1), first, scenario)
    environment = simulate.first_environment(key(), scenario)
    for block, step in np.ndindex(2, 4):
        block = (first, second)[block]
        target, log_joint = block.targets[step], block.log_joints[..., step]
        before = block.log_joints_before()[..., step]
        np.testing.assert_allclose(before, environment.pair.log_joint(), atol=1e-4)
        fresh = jax.nn.logsumexp(log_joint, axis=1 - int(target))
        monkeypatch.setattr(interventions, "log_flat_dirichlet", lambda *_, fresh=fresh: fresh)
        environment = simulate.next_environment(key(), environment, scenario)
        assert environment.target == target
        np.testing.assert_allclose(log_joint, environment.pair.log_joint(), atol=1e-4)


def test_a_blocks_draws_have_the_right_laws():
    block = jax.jit(blocks.first_block, static_argnums=2)(key(), Scenario(lam=0.3), 5000)
    assert_mean(block.targets, 0.3)
    marginals = np.exp(block.log_joints).sum(axis=1)[0, block.targets == 0]
    assert stats.kstest(marginals, stats.beta(1, 4).cdf).pvalue > 1e-3


def test_counts_are_multinomial():
    pairs = jax.vmap(functools.partial(simulate.sample_pair, categories=3, epsilon=0.1))(keys(2))
    log_joints = jax.vmap(simulate.Pair.log_joint, out_axes=-1)(pairs)
    counts = np.asarray(jax.jit(jax.vmap(lambda k: sample_counts(k, log_joints, 21)))(keys(20_000)))
    assert (counts.sum(axis=(1, 2)) == 21).all()
    assert counts.min() == 0
    p = np.exp(log_joints)
    assert_mean(counts, 21 * p)
    assert_mean((counts - 21 * p) ** 2, 21 * p * (1 - p))
