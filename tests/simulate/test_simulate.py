import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, epsilons, key, keys, lams, seeds
from hypothesis import example, given
from scipy import stats

from bcd_jax import InputError, biases, simulate
from bcd_jax._base.randomness import fast_key
from bcd_jax.simulate import Scenario
from bcd_jax.simulate.pairs import log_gamma


@functools.partial(jax.jit, static_argnums=2)
def chain(key, scenario, length=30):
    return simulate.sample_environments(key, scenario, length)


def tables(environments):
    return np.exp(jax.vmap(simulate.Pair.log_joint)(environments.pair))


def plain(environments):
    return environments.replace(rows_key=jax.random.key_data(environments.rows_key))


class TestTransformations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_a_run_alone_equals_its_place_in_a_batch(self):
        def run(key, epsilon, lam):
            return plain(simulate.sample_environments(key, Scenario(epsilon=epsilon, lam=lam), 5))

        many = (
            jax.random.split(jax.random.key(0), 3),
            jnp.array([0.1, 1, 9]),
            jnp.array([0, 0.5, 1]),
        )
        together = jax.tree.map(lambda x: x[1], jax.jit(jax.vmap(run))(*many))
        alone = self.variant(run)(*(x[1] for x in many))
        chex.assert_trees_all_close(alone, together, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("categories", [2, 5, 50])
@given(seeds, epsilons, lams)
@example(0, 0.001, 0.5)
@example(0, 1000.0, 0.5)
@example(0, 1e-6, 0.5)
@example(0, 1e6, 0.5)
def test_tables_are_finite_and_sum_to_one(categories, seed, epsilon, lam):
    environments = chain(key(seed), Scenario(epsilon=epsilon, lam=lam, categories=categories))
    chex.assert_tree_all_finite(environments.pair)
    np.testing.assert_allclose(tables(environments).sum(axis=(1, 2)), 1, atol=1e-5)


@pytest.mark.parametrize("epsilon", [0.1, 1.0, 10.0])
def test_entries_follow_their_dirichlet_laws(epsilon):
    pairs = jax.jit(jax.vmap(lambda k, e: simulate.sample_pair(k, 4, e), (0, None)))(
        keys(3000), epsilon
    )
    alpha = 1 / (4 * epsilon)
    assert stats.kstest(np.exp(pairs.cause[:, 0]), stats.beta(1, 3).cdf).pvalue > 1e-3
    entries = np.exp(np.asarray(pairs.mechanism[:, 2, 1], float))
    for level in (1e-6, 0.1, 0.25, 0.4, 0.9):
        expected = stats.beta(alpha, 3 * alpha).cdf(level)
        assert stats.binomtest(int((entries < level).sum()), 3000, expected).pvalue > 1e-4


@given(seeds, lams)
def test_an_intervention_replaces_one_factor_and_keeps_the_mechanism(seed, lam):
    steps = jax.device_get(plain(chain(key(seed), Scenario(lam=lam))))
    pair, before = steps.pair, steps.before
    np.testing.assert_array_equal(before.cause[1:], pair.cause[:-1])
    assert (pair.mechanism == pair.mechanism[0]).all()
    on_cause, on_effect = steps.target == 0, steps.target == 1
    assert (pair.cause != before.cause).any(axis=1).tolist() == on_cause.tolist()
    assert (pair.effect[on_cause] == pair.mechanism[0]).all()
    assert (pair.effect[on_effect] == pair.effect[on_effect][:, :1]).all()
    assert (pair.coupled == ~on_effect).all()


@pytest.mark.parametrize("lam", [0.0, 0.2, 0.5, 0.9, 1.0])
def test_cases_occur_in_the_known_ratios(lam):
    cases = jax.vmap(lambda k: chain(k, Scenario(lam=lam)).case[2:])(keys(400))
    shares = (np.asarray(cases)[..., None] == [1, 2, 3, 4]).mean(axis=1)
    expected = [(1 - lam) ** 2, lam * (1 - lam), lam * (1 - lam), lam**2]
    assert_mean(shares, expected)
    assert biases.case_shares(lam) == pytest.approx(expected)


def test_a_given_order_repeats():
    steps = chain(key(), Scenario(order=("effect", "effect", "cause", "cause")), 8)
    assert steps.target.tolist() == [-1, 1, 1, 0, 0, 1, 1, 0, 0]
    assert steps.case.tolist() == [0, 3, 4, 2, 1, 3, 4, 2, 1]


def test_restoring_starts_each_intervention_from_the_original():
    steps = chain(key(), Scenario(restore=True))
    chex.assert_trees_all_equal(steps.before, steps.original)
    assert set(steps.case[1:].tolist()) == {1, 3}
    assert (steps.pair.cause[steps.target == 1] == steps.pair.cause[0]).all()


def test_rows_are_redrawn_after_an_intervention_and_only_then():
    still = plain(chain(key(), Scenario(observational=True)))
    assert all((leaf == leaf[0]).all() for leaf in jax.tree.leaves(still))
    assert len(np.unique(plain(chain(key(), Scenario())).rows_key, axis=0)) == 31


def test_the_reverse_direction_mirrors_the_forward_one():
    forward, reverse = (chain(key(), Scenario(direction=way)) for way in ("forward", "reverse"))
    np.testing.assert_allclose(tables(reverse), tables(forward).swapaxes(1, 2), rtol=1e-5)
    np.testing.assert_array_equal(reverse.target[1:], 1 - forward.target[1:])
    gap = jax.vmap(biases.entropy_asymmetry)
    np.testing.assert_allclose(gap(reverse.pair), -gap(forward.pair), atol=1e-6)


def test_with_no_edge_an_intervention_never_reaches_the_other_variable():
    steps = chain(key(), Scenario(direction="none", epsilon=3.0))
    joint = tables(steps)
    np.testing.assert_allclose(joint, joint.sum(2)[:, :, None] * joint.sum(1)[:, None], atol=1e-6)
    shifts = jax.vmap(biases.marginal_shifts)(steps.before, steps.pair)[1:]
    np.testing.assert_array_equal(shifts > 1e-6, np.eye(2, dtype=bool)[steps.target[1:]])
    linked = tables(chain(key(), Scenario(epsilon=3.0)))
    np.testing.assert_allclose(joint[0].sum(0), linked[0].sum(0), atol=1e-6)


@pytest.mark.parametrize(
    ("categories", "direction"), [(2, "forward"), (5, "reverse"), (20, "forward")]
)
def test_rows_follow_the_joint_table(categories, direction):
    pair = simulate.sample_pair(key(1), categories, 0.02, direction)
    rows = np.asarray(jax.jit(simulate.sample_rows, static_argnums=2)(key(2), pair, 400_000))
    counts = np.bincount(rows[:, 0] * categories + rows[:, 1], minlength=categories**2)
    joint = np.exp(np.asarray(pair.log_joint(), float)).ravel()
    assert stats.chisquare(counts, len(rows) * joint / joint.sum()).pvalue > 1e-3


def test_rows_avoid_cells_without_mass():
    pair = simulate.sample_pair(key(), epsilon=1000.0)
    x1, x2 = simulate.sample_rows(key(1), pair, 200_000).T
    assert pair.log_joint()[x1, x2].min() > -25


@jax.jit
def draws(key):
    child = jax.random.fold_in(jax.random.split(key, (2, 3))[1, 2], 77)
    widths = ("uint8", "uint16", "uint32", "uint64" if jax.enable_x64.value else "uint32")
    return [jax.random.key_data(child), *(jax.random.bits(child, (7, 30), w) for w in widths)]


@pytest.mark.parametrize("wide", [False, True])
@given(seeds)
def test_fast_keys_draw_what_the_default_keys_draw(wide, seed):
    with jax.enable_x64(wide):
        chex.assert_trees_all_equal(draws(fast_key(seed)), draws(jax.random.key(seed)))


def test_any_kind_of_key_will_do():
    old, new = (simulate.sample_pair(make(3)) for make in (jax.random.PRNGKey, fast_key))
    chex.assert_trees_all_close(old, new, rtol=1e-5)
    steps = simulate.sample_environments(jax.random.PRNGKey(3), Scenario(), 3)
    assert steps.interventions.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "bad",
    [{"epsilon": 0}, {"lam": 1.5}, {"categories": 1}, {"direction": "up"}, {"order": ("X1",)}],
    ids=str,
)
def test_a_bad_scenario_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate.sample_environments(key(), Scenario(**bad), 2)


@pytest.mark.parametrize("concentration", [2e-7, 0.02, 0.2, 1, 5, 5e5])
def test_gamma_numbers_have_their_law(concentration):
    draw = jax.jit(log_gamma, static_argnums=2)
    drawn = np.asarray(draw(key(), np.float32(concentration), (200_000,)), float)
    assert stats.kstest(drawn, stats.loggamma(concentration).cdf).pvalue > 1e-3
