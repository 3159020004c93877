"""The parts of the poster's learner."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, key, keys, seeds
from hypothesis import given
from scipy import optimize, special, stats

import bcd_jax
from bcd_jax import Knowledge
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.learner import Variational
from bcd_jax.learners.variational.networks import Masked, expand
from bcd_jax.learners.variational.poster import scale_gradient
from bcd_jax.learners.variational.problem import Problem, draw_noise
from bcd_jax.learners.variational.rounds import train_rounds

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


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def noise():
    return jax.jit(lambda: draw_noise(jax.random.key(0), (20_000,), 4))()


def test_orders_follow_plackett_luce_with_the_smallest_score_first(noise):
    positions = np.array([0.0, 1.0, -0.5, 2.0], np.float32)

    def draw(gumbel):
        return graphs.precedence(graphs.gumbel_order(positions, gumbel, FREE, 1.0))

    orders = np.asarray(jax.jit(jax.vmap(draw))(noise.gumbel))
    np.testing.assert_array_equal(orders + orders.mT, np.broadcast_to(1 - np.eye(4), orders.shape))
    expected = special.expit(positions - positions[:, None]) * (1 - np.eye(4))
    np.testing.assert_allclose(orders.mean(axis=0), expected, atol=0.015)


def test_sorting_is_hard_forward_and_soft_backward():
    values, weights = np.array([0.3, -1.0, 2.0, 0.1], np.float32), normal(4, 4)

    def soft(values):
        return jax.nn.softmax(-jnp.abs(jnp.sort(values)[:, None] - values) / 0.7)

    def hard(values):
        return graphs.soft_sort(values, 0.7)

    def slope(sort):
        return jax.jit(jax.grad(lambda values: jnp.sum(weights * sort(values))))(values)

    np.testing.assert_array_equal(jax.jit(hard)(values), np.eye(4)[np.argsort(values)])
    chex.assert_trees_all_close(slope(hard), slope(soft), atol=1e-5)


def test_edges_are_drawn_with_their_probabilities(noise):
    logits, known = normal(2, 4, 4), Constraints.none(4)
    draw = jax.jit(jax.vmap(lambda logistic: graphs.edges(logits, logistic, known, 2.0)))
    drawn = np.asarray(draw(noise.logistic))
    assert set(np.unique(drawn)) == {0, 1}
    np.testing.assert_allclose(
        drawn.mean(axis=0), special.expit(logits) * known.allowed, atol=0.015
    )


def test_the_divergence_is_that_of_independent_coins():
    logits = np.array([-2.0, 0.0, 3.0])
    coins = special.expit([logits, -logits])
    expected = special.rel_entr(coins, special.expit([[-1.0], [1.0]])).sum()
    assert float(jax.jit(graphs.divergence)(logits, -1.0, True)) == pytest.approx(
        expected, rel=1e-5
    )


@given(seeds)
def test_the_projection_finds_the_nearest_feasible_scores(seed):
    random = np.random.default_rng(seed)
    positions, before = 2 * random.normal(size=6), closure(np.triu(random.random((6, 6)) < 0.3, 1))
    earlier, later = np.nonzero(before)
    gaps = {"type": "ineq", "fun": lambda x: x[later] - x[earlier] - graphs.MARGIN}
    nearest = optimize.minimize(
        lambda x: np.sum((x - positions) ** 2), positions, constraints=gaps
    ).x
    np.testing.assert_allclose(project(positions, before), nearest, atol=0.02)


def test_the_scaled_gradient_of_a_normal_loss_is_the_residual():
    mean, scale = np.array([[0.5, -1.0], [0.1, 3.0]], np.float32)
    slope = jax.grad(lambda m: jnp.sum((scale_gradient(m, scale**2) / scale) ** 2) / 2)
    chex.assert_trees_all_close(jax.jit(slope)(mean), mean, rtol=1e-5)


def test_a_network_sees_only_the_parents_in_its_mask():
    network, masks = Masked(3, 4), np.zeros((3, 3, 1), np.float32)
    masks[0, 2] = 1
    features = jax.jit(expand)(normal(3, 20))
    shapes = jax.eval_shape(network.init, jax.random.key(0), features, masks)
    params = jax.tree.map(lambda x: normal(*x.shape), shapes)
    jacobian = jax.jit(jax.jacobian(lambda f: network.apply(params, f, masks).sum(axis=1)))
    slopes = np.asarray(jacobian(features))
    np.testing.assert_array_equal(abs(slopes).sum(axis=(2, 3)).T > 0, masks[..., 0] > 0)


@pytest.fixture(scope="module")
def run():
    return jax.jit(jax.vmap(Variational().train, (0, None)))


@pytest.mark.slow
def test_training_stops_by_itself_with_each_edge_in_its_graph(run):
    trained = run(keys(2), problem())
    assert (trained.rounds < Variational().rounds).all()
    for mean, variance in zip(
        *(trained.params[g]["logits"] for g in ("mean", "variance")), strict=True
    ):
        assert mean[0, 1] > 0 > mean[0, 2]
        assert variance[0, 2] > 0
    assert (trained.params["mean"]["positions"].argmin(axis=1) == 0).all()


@pytest.mark.slow
def test_skewed_noise_makes_no_variance_edge(run):
    random = np.random.default_rng(1)
    x, (y, z) = random.normal(size=500), random.lognormal(sigma=0.6, size=(2, 500))
    columns = stats.zscore([x, np.sin(2 * x) + y / 2, abs(x) + z / 2], axis=1)
    params = run(keys(2), problem()._replace(columns=jnp.asarray(columns))).params
    assert (params["mean"]["positions"].argmin(axis=1) == 0).all()
    assert (params["mean"]["logits"][:, 0, 1:] > 0).all()
    assert (params["variance"]["logits"][:, 0, 1:] < 0).all()


@pytest.mark.slow
def test_the_posters_own_objective_finds_each_edge_too():
    params = jax.jit(Variational(poster=True).train)(keys(2)[0], problem()).params
    assert params["mean"]["logits"][0, 1] > 0 > params["mean"]["logits"][0, 2]
    assert params["variance"]["logits"][0, 2] > 0
    assert params["mean"]["positions"].argmin() == 0


@pytest.mark.slow
def test_order_knowledge_holds_against_the_data(run):
    known = Constraints.of(Knowledge(before=[("b", "a")]), "abc")
    positions = run(keys(2), problem(known)).params["mean"]["positions"]
    assert (positions[:, 1] + graphs.MARGIN <= positions[:, 0] + 1e-3).all()


@pytest.mark.slow
def test_rounds_from_the_host_are_those_of_one_program(run):
    *_, last = train_rounds(Variational(), 0, np.arange(2, dtype=np.uint32), problem())
    starts = [jax.random.split(jax.random.fold_in(key(0), index))[0] for index in range(2)]
    trained = run(jnp.stack(starts), problem())
    # Training amplifies the rounding in which two programs differ.
    np.testing.assert_allclose(last.losses[:, :3], trained.history[:, :3], atol=1e-3)
    np.testing.assert_array_equal(np.count_nonzero(last.losses, axis=1), last.state.rounds)
    assert (last.state.rounds < Variational().rounds).all()


def test_gumbel_top_k_draws_the_first_place_by_the_softmax():
    scores = jnp.array([0.0, 1, -1])
    orders = jax.vmap(bcd_jax.learners.gumbel_top_k, (0, None))(keys(4000), scores)
    assert_mean(orders[:, 0], jax.nn.softmax(scores))


def test_the_posters_two_penalties_act_apart_and_knowledge_holds():
    rows = np.random.default_rng(0).standard_normal((200, 2))
    knowledge = bcd_jax.Knowledge(before=[(1, 0)])

    def run(penalties):
        learner = Variational(poster=True, rounds=8, weight_penalty=penalties[0])
        return learner.replace(variance_weight_penalty=penalties[1]).run(
            keys(1)[0], rows, knowledge
        )

    runs = jax.jit(jax.vmap(run))(1000 * jnp.eye(2))
    mean, variance = (
        abs(runs.params[group]["network"]["params"]["inner"]).sum(axis=(1, 2, 3))
        for group in ("mean", "variance")
    )
    assert mean[0] < mean[1] / 3
    assert variance[1] < variance[0] / 3
    assert not runs.edge_probabilities[..., 0, 1].any()
    assert runs.edge_probabilities[..., 1, 0].all()
