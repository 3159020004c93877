import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, epsilons, key, keys, seeds
from hypothesis import example, given, strategies
from scipy import special, stats

from bcd_jax import InputError, biases, simulate
from bcd_jax.biases.expected import _SIMULATED, _mean_effect_shifts


@functools.partial(jax.jit, static_argnums=2)
def pair_and_changes(key, epsilon, categories=5):
    first, second = jax.random.split(key)
    pair = simulate.sample_pair(first, categories, epsilon)
    return (
        pair,
        simulate.intervene_on_cause(second, pair),
        simulate.intervene_on_effect(second, pair),
    )


def many(epsilon, categories=5, count=40_000):
    return jax.vmap(lambda k: pair_and_changes(k, epsilon, categories))(keys(count, seed=1))


def measures(before, after):
    return {
        "entropies": biases.entropies(after),
        "kl": biases.marginal_shifts(before, after),
        "cross": biases.marginal_shifts(before, after, "cross-entropy"),
        "conditional": biases.conditional_shifts(before, after),
    }


class TestTransformations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_measures_equal_their_definitions(self):
        _, after, before = pair_and_changes(key(), 0.5)
        old, new = (np.exp(np.asarray(pair.log_joint(), float)) for pair in (before, after))
        entropy = np.array([stats.entropy(new.sum(axis)) for axis in (1, 0)])
        kl = np.array([stats.entropy(new.sum(axis), old.sum(axis)) for axis in (1, 0)])
        conditional = [new.sum(axis) @ stats.entropy(new, old, axis=axis) for axis in (0, 1)]
        expected = {
            "entropies": entropy,
            "kl": kl,
            "cross": entropy + kl,
            "conditional": np.array(conditional),
        }
        chex.assert_trees_all_close(self.variant(measures)(before, after), expected, rtol=1e-4)
        assert biases.entropy_asymmetry(after) == pytest.approx(entropy[0] - entropy[1], abs=1e-5)
        assert biases.shift_asymmetry(before, after) == pytest.approx(kl[0] - kl[1], abs=1e-5)


@pytest.mark.parametrize("categories", [2, 5, 50])
@given(seeds, epsilons)
@example(0, 0.001)
@example(0, 1000.0)
def test_effect_never_shifts_more_than_its_cause(categories, seed, epsilon):
    """Theorem 1."""
    pair, on_cause, on_effect = pair_and_changes(key(seed), epsilon, categories)
    found = jax.jit(measures)(pair, on_cause)
    chex.assert_tree_all_finite((found, jax.jit(measures)(pair, on_effect)))
    cause, effect = found["kl"]
    assert -1e-5 <= effect <= cause + 1e-5


def test_an_impossible_value_adds_no_entropy():
    pair = pair_and_changes(key(), 1.0, 2)[0].replace(cause=jnp.log(jnp.array([1.0, 0.0])))
    assert biases.entropies(pair)[0] == 0


@pytest.mark.parametrize(("categories", "entropy"), [(2, 0.5), (5, 1.2833)])
def test_mean_entropy_is_a_harmonic_number_less_one(categories, entropy):
    assert_mean(jax.vmap(biases.entropies)(many(1.0, categories)[0]), entropy)


def test_at_epsilon_one_the_effect_is_a_flat_dirichlet_too():
    effect = np.exp(jax.vmap(simulate.Pair.log_marginals)(many(1.0)[0])[:, 1, 0])
    assert stats.kstest(effect, stats.beta(1, 4).cdf).pvalue > 1e-3


def test_mean_shifts_in_case_one():
    pair, on_cause, _ = many(1.0)
    assert_mean(jax.vmap(biases.marginal_shifts)(pair, on_cause), [1 - 1 / 5, 0.2491], [0, 0.0004])


@pytest.mark.parametrize(
    ("epsilon", "gap"), [(0.1, -0.2661), (0.316, -0.1694), (1.0, 0), (3.16, 0.1798), (10.0, 0.2913)]
)
def test_mean_entropy_asymmetry_has_its_known_values(epsilon, gap):
    assert_mean(jax.vmap(biases.entropy_asymmetry)(many(epsilon)[0]), gap, 0.0004)
    assert biases.expected_entropy_asymmetry(epsilon) == pytest.approx(gap, abs=2 * 0.0004)


@pytest.mark.parametrize("categories", [2, 50])
def test_the_quadrature_holds_for_other_sizes(categories):
    expected = functools.partial(biases.expected_entropy_asymmetry, categories=categories)
    for epsilon in (0.001, 4.0, 1000.0):
        pairs = many(epsilon, categories, count=400)[0]
        assert_mean(jax.vmap(biases.entropy_asymmetry)(pairs), expected(epsilon))
    # As ε vanishes the effect becomes uniform.
    flat = special.digamma(categories + 1) - special.digamma(2)
    assert expected(1e-6) == pytest.approx(flat - np.log(categories), abs=1e-5)


@given(strategies.floats(0, 1))
def test_expected_shift_asymmetry_is_the_known_parabola(lam):
    expected = (1 - lam) ** 2 * (0.8 - 0.2491) - 0.8 * lam
    assert biases.expected_shift_asymmetry(lam) == pytest.approx(expected, abs=0.003)
    cross = biases.expected_shift_asymmetry(lam, measure="cross-entropy")
    assert cross == biases.expected_shift_asymmetry(lam)


def test_zero_bias_is_at_the_known_settings():
    assert biases.expected_entropy_asymmetry(1) == 0
    assert [biases.epsilon_for(0, categories=k) for k in (2, 5, 50)] == [1, 1, 1]
    assert biases.lam_for(0) == pytest.approx(0.319, abs=0.002)


@given(strategies.floats(-0.3, 0.35), strategies.floats(-0.79, 0.54))
def test_the_inverses_invert(entropy, shift):
    epsilon, lam = biases.epsilon_for(entropy), biases.lam_for(shift)
    assert biases.expected_entropy_asymmetry(epsilon) == pytest.approx(entropy, abs=1e-6)
    assert biases.expected_shift_asymmetry(lam) == pytest.approx(shift, abs=1e-6)


@pytest.mark.parametrize(
    ("wanted", "epsilon", "measure"),
    [(0, 0.2, "kl"), (-1, 10.0, "kl"), (0.1, 3.0, "cross-entropy")],
)
def test_simulating_at_the_solved_lam_gives_the_wanted_shift(wanted, epsilon, measure):
    lam = biases.lam_for(wanted, epsilon=epsilon, measure=measure)

    def mean_shift(key):
        steps = simulate.sample_environments(key, simulate.Scenario(epsilon=epsilon, lam=lam), 20)
        shift = functools.partial(biases.shift_asymmetry, measure=measure)
        return jax.vmap(shift)(steps.before, steps.pair)[2:].mean()

    assert_mean(jax.jit(jax.vmap(mean_shift))(keys(5000)), wanted, 0.003)


@pytest.mark.parametrize("inverse", [biases.epsilon_for, biases.lam_for])
def test_a_bias_out_of_reach_is_refused_with_the_range(inverse):
    with pytest.raises(InputError, match=r"out of reach.* -0\.\d+ to 0\.\d+"):
        inverse(2.0)
    with pytest.raises(InputError, match="finite"):
        inverse(float("nan"))


def test_the_stored_shifts_are_the_simulated_ones():
    for setting, stored in _SIMULATED.items():
        assert _mean_effect_shifts(*setting) == pytest.approx(stored, abs=1e-6)


@pytest.mark.parametrize("stacked", [2, 5])
def test_stacked_pairs_give_what_each_gives_alone(stacked):
    found = simulate.sample_environments(jax.random.key(0), simulate.Scenario(), stacked - 1)
    for measure in biases.entropies, biases.entropy_asymmetry:
        np.testing.assert_allclose(measure(found.pair), jax.vmap(measure)(found.pair), atol=1e-6)
    for measure in biases.marginal_shifts, biases.shift_asymmetry, biases.conditional_shifts:
        change = found.before, found.pair
        np.testing.assert_allclose(measure(*change), jax.vmap(measure)(*change), atol=1e-6)
    with pytest.raises(AssertionError, match="one pair"):
        simulate.intervene_on_cause(jax.random.key(0), found.pair)
