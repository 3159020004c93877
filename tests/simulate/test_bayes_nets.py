"""The study's process on graphs."""

import functools

import jax
import numpy as np
import pytest
from helpers import assert_mean, key, keys
from scipy import special, stats

from bcd_jax import biases
from bcd_jax.simulate import Scenario, sample_study
from bcd_jax.simulate.bayes_nets import sample_bayes_net


@functools.partial(jax.jit, static_argnames="rows")
def studies(scenario, rows=400):
    return jax.vmap(lambda key: sample_study(key, scenario, 4, rows))(keys(1500))


@pytest.mark.parametrize(("epsilon", "lam"), [(0.2, 0.2), (5.0, 0.7)])
def test_two_variables_follow_the_papers_own_process(epsilon, lam):
    def measures(scenario, cause_of):
        """Of the cause and the effect: entropies, shifts, their dependence, and who was hit."""
        rows, targets, truth = jax.device_get(studies(scenario))
        cause = cause_of(truth)
        rows = np.where(cause[:, None, None, None], rows[..., ::-1], rows)
        cells = (5 * rows[..., :1] + rows[..., 1:] == np.arange(25)).mean(axis=2)
        joint = cells.reshape(*cells.shape[:2], 5, 5)
        marginals = np.stack([joint.sum(axis=3), joint.sum(axis=2)], axis=2)
        entropies = special.entr(marginals).sum(axis=-1)
        dependence = entropies.sum(axis=-1) - special.entr(cells).sum(axis=-1)
        shifts = abs(np.diff(marginals, axis=1)).sum(axis=-1)
        parts = entropies, dependence, shifts, targets[:, 1:] != cause[:, None]
        return np.hstack([part.reshape(len(rows), -1) for part in parts])

    scenario = Scenario(epsilon=epsilon, lam=lam)
    pair = measures(scenario, lambda truth: truth.direction < 0)
    graph = measures(scenario.replace(variables=2), lambda truth: truth.adjacency[:, 1, 0])
    assert stats.ks_2samp(pair, graph, method="asymp").pvalue.min() > 1e-4
    assert_mean(graph[:, -1], lam)


def test_graphs_are_connected_dags_whose_column_order_tells_nothing():
    edges = np.asarray(studies(Scenario(variables=5), rows=1).truth.adjacency)
    assert not np.linalg.matrix_power(edges, 5).any()
    assert (np.sort(edges.sum(axis=1), axis=1)[:, :2] == [0, 1]).all()
    assert edges.sum(axis=1).max() == 2
    assert_mean(np.triu(edges).sum(axis=(1, 2)) / edges.sum(axis=(1, 2)), 0.5)


def test_an_intervention_hits_the_cause_or_the_effect_of_an_edge():
    for lam, axis in (0.0, 2), (1.0, 1):
        _, targets, truth = jax.device_get(studies(Scenario(variables=5, lam=lam), rows=1))
        assert np.take_along_axis(truth.adjacency.any(axis=axis), targets[:, 1:], axis=1).all()


def test_the_entropy_falls_along_the_edges_as_epsilon_grows():
    @jax.jit
    def gap(epsilon):
        scenario = Scenario(variables=5, epsilon=epsilon)
        nets = jax.vmap(lambda key: sample_bayes_net(key, scenario))(keys(300))
        return jax.vmap(biases.measures.edge_entropy_asymmetry, (None, 0))(key(), nets).mean()

    assert gap(0.1) < -0.05 < gap(1.0) < 0.05 < gap(10.0)
