"""The generator of many-variable categorical data."""

import functools

import jax
import numpy as np
import pytest
from jax.random import key
from scipy import stats
from scipy.sparse import csgraph

from bcd_jax import InputError, simulate


@pytest.mark.parametrize(
    ("family", "parents_of_last", "edges"),
    [
        ("chain", [7], 8),
        ("bidiag", [6, 7], 15),
        ("collider", list(range(8)), 8),
        ("full", list(range(8)), 36),
        ("jungle", [1, 3], 14),
    ],
)
def test_each_family_has_its_edges(family, parents_of_last, edges):
    graph = np.asarray(simulate.sample_graph(key(0), family, 9))
    assert (np.flatnonzero(graph[:, -1]).tolist(), graph.sum()) == (parents_of_last, edges)
    assert not np.tril(graph).any()


def test_random_graphs_are_connected_dags_of_the_stated_density():
    def graphs(variables):
        draw = functools.partial(simulate.sample_graph, family="random", variables=variables)
        return np.asarray(jax.jit(jax.vmap(draw))(jax.random.split(key(0), 200)))

    small = graphs(6)
    assert {csgraph.connected_components(graph)[0] for graph in small} == {1}
    assert not np.tril(small).any()
    assert graphs(25).sum(axis=(1, 2)).mean() / 300 == pytest.approx(0.3, abs=0.01)


def test_layers_are_orthogonal_on_the_parents():
    network = simulate.sample_network(key(0), simulate.sample_graph(key(0), "full", 15))
    layers = jax.device_get(network._mechanisms)
    for child in (1, 5, 14):
        values = np.linalg.svd(layers.first_layer[child], compute_uv=False)
        rank = min(4 * child, 48)
        np.testing.assert_allclose(values, [2.5] * rank + [0] * (48 - rank), atol=1e-3)
    np.testing.assert_allclose(np.linalg.svd(layers.second_layer, compute_uv=False), 2.5, 1e-4)


@pytest.mark.parametrize(
    ("adjacency", "words"),
    [([[0, 0], [1, 0]], "edge 1 → 0"), (np.eye(2), "edge 0 → 0"), (np.ones((2, 3)), "square")],
)
def test_a_graph_that_is_not_in_causal_order_is_refused(adjacency, words):
    with pytest.raises(InputError, match=words):
        simulate.sample_network(key(0), adjacency)


def test_an_intervention_reaches_exactly_the_descendants_in_the_shuffled_graph():
    @jax.jit
    def draw(key):
        network = simulate.sample_network(key, np.array([[0, 1, 0, 0]] + [[0] * 4] * 3))
        return simulate.sample_experiments(
            jax.random.fold_in(key, 9), network, observational_rows=20_000, rows_per_target=20_000
        )

    edges = set()
    for seed in range(4):
        data, truth = jax.device_get(draw(key(seed)))
        edges.add(truth.argmax())
        for target, column in np.ndindex(4, 4):
            before, after = (
                np.bincount(rows[:, column], minlength=10)
                for rows in (data.observational, data.interventional[target])
            )
            if target == column:
                assert stats.chisquare(after).pvalue > 1e-5
            else:
                moved = stats.chi2_contingency([before + 1, after + 1]).pvalue < 1e-5
                assert moved == truth[target, column]
    assert len(edges) > 1
