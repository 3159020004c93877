"""The variational learner's shortcuts, each beside the plain way to the same number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from bcd_jax.learners.variational import annealed, graphs
from bcd_jax.learners.variational.fit import Fit
from bcd_jax.learners.variational.lines import Lines
from bcd_jax.learners.variational.networks import Masked, expand
from bcd_jax.learners.variational.problem import Batch
from bcd_jax.learners.variational.shapes import best_log_density

COLUMNS, ROWS = 4, 128
OTHERS = 1 - np.eye(COLUMNS, dtype=np.float32)


@pytest.fixture(scope="module")
def batch():
    random = np.random.default_rng(0)
    columns = np.tanh(random.normal(size=(COLUMNS, COLUMNS)) @ random.normal(size=(COLUMNS, ROWS)))
    used = random.random(columns.shape) < 0.9
    return Batch(jax.jit(expand)(np.float32(columns)), np.float32(columns), np.float32(used))


@pytest.fixture(scope="module")
def networks(batch):
    network, random = Masked(COLUMNS, 2), np.random.default_rng(1)
    shapes = jax.eval_shape(network.init, jax.random.key(0), batch.features, OTHERS[..., None])

    def weights(like):
        return 0.2 * random.standard_normal(like.shape, np.float32)

    return tuple(network.bind(jax.tree.map(weights, shapes)) for _ in range(2))


@pytest.fixture(scope="module")
def edges():
    return (np.random.default_rng(2).random((2, COLUMNS, COLUMNS)) < 0.7) * OTHERS


def test_lines_are_weighted_least_squares(batch, edges):
    columns, weights = batch.columns, batch.used * np.exp(batch.columns)
    found = jax.jit(lambda: Lines.of(columns, edges[0], weights).residuals(columns[:, None]))()
    for effect, roots in enumerate(np.sqrt(weights)):
        design = np.vstack([np.ones(ROWS), columns[edges[0, :, effect] > 0]])
        slopes = np.linalg.lstsq((design * roots).T, columns[effect] * roots)[0]
        np.testing.assert_allclose(found[effect, 0], columns[effect] - slopes @ design, atol=0.005)


def test_lines_call_no_outside_solver_which_could_hang_beside_another(batch, edges):
    program = jax.jit(Lines.of).lower(batch.columns, edges[0], batch.used)
    assert "custom_call" not in program.as_text()


@pytest.mark.parametrize("moment", [0, 1])
def test_an_edges_gain_is_the_difference_of_two_fits(networks, batch, edges, moment):
    @jax.jit
    def costs(other):
        fit = Fit.of(networks, other, batch)
        # A variance edge's gain keeps the lines that the drawn scales have weighted.
        drawn = Fit.of(networks, edges, batch)._replace(log_scales=fit.log_scales)
        return (drawn if moment else fit).costs()

    gains = jax.jit(lambda: Fit.of(networks, edges, batch).gains(moment))()
    for cause, effect in np.argwhere(OTHERS):
        present, absent = edges.copy(), edges.copy()
        present[moment, cause, effect], absent[moment, cause, effect] = 1, 0
        expected = costs(absent) - costs(present)
        np.testing.assert_allclose(gains[cause, effect], expected[effect], atol=0.001)


def test_the_two_swapped_orders_hold_every_swap_of_neighbours_once():
    for count, expected in [(4, [[1, 0, 3, 2], [0, 2, 1, 3]]), (3, [[1, 0, 2], [0, 2, 1]])]:
        np.testing.assert_array_equal(graphs.neighbours_swapped(np.arange(count)), expected)


def test_a_swaps_cost_is_the_difference_of_two_fits(networks, batch, edges, monkeypatch):
    monkeypatch.setattr(annealed, "_PARENT_PRICE", 0)

    def fit(order):
        return Fit.of(networks, graphs.precedence(order) * edges, batch)

    order, cost = np.eye(COLUMNS)[[2, 0, 3, 1]], jax.jit(lambda order: fit(order).costs().sum())
    found = jax.jit(lambda: annealed.swap_costs(fit(order), order, edges, 0 * edges))()
    swapped = [order[places] for places in ([1, 0, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2])]
    np.testing.assert_allclose(found, [cost(one) - cost(order) for one in swapped], atol=1e-4)


def test_a_costly_swap_pushes_its_two_neighbours_apart():
    order, back = jax.vjp(lambda keys: graphs.soft_sort(keys, 0.5), jnp.array([0.0, 9, -9, 0.5]))
    (slopes,) = back(graphs.by_swapped_places(order, jnp.array([0.0, 1, 0])))
    assert slopes[0] > 0.1 > abs(slopes[1]) + abs(slopes[2])
    assert slopes[3] < -0.1


@pytest.mark.parametrize(
    "noise", [stats.norm(), stats.uniform(), stats.t(4), stats.lognorm(0.6), stats.gumbel_l()]
)
def test_the_best_shape_comes_close_to_the_true_density_and_never_beats_it(noise):
    values = noise.ppf((np.arange(4000) + 0.5) / 4000)
    found = jax.jit(best_log_density)((values - values.mean()) / values.std(), 1 / len(values))
    true = np.mean(noise.logpdf(values)) + np.log(values.std())
    assert true - 0.07 < found < true + 0.002
