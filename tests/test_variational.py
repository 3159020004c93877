"""The parts of the poster's learner."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import key, keys, seeds
from hypothesis import given
from scipy import optimize, special

from bcd_jax import Knowledge
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.learner import Problem, Variational, draw_noise, scale_gradient
from bcd_jax.learners.variational.networks import Masked, expand

FREE = np.zeros((4, 4), bool)
project = jax.jit(graphs.project)


def problem(known=None):
    x, y, z = np.random.default_rng(0).normal(size=(3, 500))
    columns = np.stack([x, np.sin(2 * x) + 0.4 * y, z * np.exp(np.tanh(2 * x))])
    columns /= columns.std(axis=1, keepdims=True)
    parts = (
        columns,
        np.ones((3, 500)),
        known or Constraints.none(3),
        np.zeros(3),
        np.zeros((2, 3, 3)),
    )
    return jax.tree.map(jnp.asarray, Problem(*parts))


def test_orders_follow_plackett_luce_with_the_smallest_score_first():
    scores = jnp.array([0.0, 1.0, -0.5, 2.0])
    gumbel = draw_noise(key(), (20_000,), 4).gumbel
    orders = jax.vmap(graphs.precedence, (None, 0, None, None))(scores, gumbel, FREE, 1.0)
    np.testing.assert_array_equal(orders + orders.mT, np.broadcast_to(1 - np.eye(4), orders.shape))
    expected = special.expit(scores - scores[:, None]) * (1 - np.eye(4))
    np.testing.assert_allclose(orders.mean(axis=0), expected, atol=0.015)


def test_sorting_is_hard_forward_and_soft_backward():
    values, weights = jnp.array([0.3, -1.0, 2.0, 0.1]), jax.random.normal(key(), (4, 4))

    def soft(values):
        return jax.nn.softmax(-jnp.abs(jnp.sort(values)[:, None] - values) / 0.7)

    np.testing.assert_array_equal(graphs.soft_sort(values, 0.7), np.eye(4)[np.argsort(values)])
    ours = jax.grad(lambda v: jnp.sum(weights * graphs.soft_sort(v, 0.7)))(values)
    chex.assert_trees_all_close(
        ours, jax.grad(lambda v: jnp.sum(weights * soft(v)))(values), atol=1e-5
    )


def test_edges_are_drawn_with_their_probabilities():
    logits, known = jax.random.normal(key(1), (2, 4, 4)), Constraints.none(4)
    noise = draw_noise(key(), (20_000,), 4).logistic
    drawn = jax.vmap(lambda noise: graphs.edges(logits, noise, known, 2.0))(noise)
    assert set(np.unique(drawn)) == {0, 1}
    np.testing.assert_allclose(
        drawn.mean(axis=0), special.expit(logits) * known.allowed, atol=0.015
    )


def test_the_divergence_is_that_of_independent_coins():
    logits = np.array([-2.0, 0.0, 3.0])
    coins = special.expit([logits, -logits])
    expected = special.rel_entr(coins, special.expit([[-1.0], [1.0]])).sum()
    assert float(graphs.divergence(logits, -1.0, True)) == pytest.approx(expected, rel=1e-5)


@given(seeds)
def test_the_projection_finds_the_nearest_feasible_scores(seed):
    random = np.random.default_rng(seed)
    scores, before = 2 * random.normal(size=6), closure(np.triu(random.random((6, 6)) < 0.3, 1))
    earlier, later = np.nonzero(before)
    gaps = {"type": "ineq", "fun": lambda x: x[later] - x[earlier] - graphs.MARGIN}
    nearest = optimize.minimize(lambda x: np.sum((x - scores) ** 2), scores, constraints=gaps).x
    np.testing.assert_allclose(project(scores, before), nearest, atol=0.02)


def test_the_scaled_gradient_of_a_normal_loss_is_the_residual():
    mean, scale = jnp.array([0.5, -1.0]), jnp.array([0.1, 3.0])
    slope = jax.grad(lambda m: jnp.sum((scale_gradient(m, scale**2) / scale) ** 2) / 2)(mean)
    chex.assert_trees_all_close(slope, mean, rtol=1e-5)


def test_a_network_sees_only_the_parents_in_its_mask():
    network, masks = Masked(4), jnp.zeros((3, 3, 1)).at[0, 2].set(1)
    features = expand(jax.random.normal(key(), (3, 20)))
    params = network.init(key(), features, masks)
    params = jax.tree.map(lambda x: jax.random.normal(key(1), x.shape), params)
    slopes = jax.jacobian(lambda f: network.apply(params, f, masks).sum(axis=1))(features)
    np.testing.assert_array_equal(abs(slopes).sum(axis=(2, 3)).T > 0, masks[..., 0] > 0)


@pytest.fixture(scope="module")
def run():
    return jax.jit(jax.vmap(Variational().run, (0, None)))


@pytest.mark.slow
def test_training_stops_by_itself_with_each_edge_in_its_graph(run):
    trained = run(keys(2), problem())
    assert (trained.rounds < Variational().rounds).all()
    for mean, variance in zip(
        *(trained.params[g]["logits"] for g in ("mean", "variance")), strict=True
    ):
        assert mean[0, 1] > 0 > mean[0, 2]
        assert variance[0, 2] > 0
    assert (trained.params["mean"]["scores"].argmin(axis=1) == 0).all()


@pytest.mark.slow
def test_a_restart_does_not_depend_on_those_beside_it(run):
    first, second = (run(keys(3)[jnp.array(pair)], problem()) for pair in ([0, 1], [2, 0]))
    chex.assert_trees_all_close(first.history[0], second.history[1], atol=1e-4)


@pytest.mark.slow
def test_order_knowledge_holds_against_the_data(run):
    known = Constraints.of(Knowledge(before=[("b", "a")]), "abc")
    scores = run(keys(2), problem(known)).params["mean"]["scores"]
    assert (scores[:, 1] + graphs.MARGIN <= scores[:, 0] + 1e-3).all()


def test_it_lowers_for_accelerators(run):
    for platform in ("cuda", "tpu"):
        text = run.trace(keys(2), problem()).lower(lowering_platforms=(platform,)).as_text()
        assert "callback" not in text
