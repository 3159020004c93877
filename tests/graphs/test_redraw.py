"""Sampled graphs are redrawn to new edge probabilities, and stay DAGs that keep the knowledge."""

import chex
import numpy as np
from hypothesis import given, strategies

from bcd_jax import Knowledge
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.graphs.redraw import redraw

SAMPLES, NAMES = 200, "abcdefghij"
seeds = strategies.integers(0, 10**6)


def copies(mean, variance=None):
    graphs = np.stack([mean, np.zeros_like(mean) if variance is None else variance])
    return np.repeat(graphs[:, None], SAMPLES, axis=1)


def chain(length):
    return np.eye(length, k=1, dtype=bool)


def random_case(seed, density):
    random = np.random.default_rng(seed)
    graph = np.triu(random.random((10, 10)) < density, 1)
    link, forward = graph * random.random((2, 10, 10))
    return random, graph, link * forward + (link * (1 - forward)).T


@given(seeds)
def test_a_forest_gets_exactly_the_wanted_probabilities(seed):
    random, _, _ = random_case(seed, 0)
    graph = np.zeros((10, 10), bool)
    graph[random.integers(np.arange(1, 10)), np.arange(1, 10)] = True
    link, forward = graph * random.random((2, 10, 10))
    wanted = link * forward + (link * (1 - forward)).T
    drawn = redraw(random, copies(graph), wanted, Constraints.none(10))
    chex.assert_trees_all_close(drawn.any(axis=0).mean(axis=0), wanted, atol=1.01 / SAMPLES)


@given(seeds)
def test_dense_graphs_stay_acyclic_and_keep_their_links_and_the_knowledge(seed):
    random, graph, wanted = random_case(seed, 0.7)
    known = Constraints.of(Knowledge(before=[("a", "j"), ("c", "e")]), NAMES)
    union = redraw(random, copies(graph), wanted, known).any(axis=0)
    assert not any(closure(one | known.before).diagonal().any() for one in union)
    found = union.mean(axis=0)
    chex.assert_trees_all_close(found + found.T, wanted + wanted.T, atol=1.01 / SAMPLES)


def test_a_chain_of_open_direction_turns_without_new_colliders():
    wanted = (chain(6) + chain(6).T) / 2
    drawn = redraw(np.random.default_rng(0), copies(chain(6)), wanted, Constraints.none(6))
    assert drawn[0].sum(axis=1).max() == 1
    chex.assert_trees_all_close(drawn[0].mean(axis=0), wanted)


def test_a_turned_edge_keeps_its_kind_unless_that_is_forbidden():
    old = copies(np.zeros((3, 3), bool), chain(3))
    known = Constraints.of(Knowledge(forbidden=[("c", "b", "variance")]), "abc")
    mean, variance = redraw(np.random.default_rng(0), old, 1.0 * chain(3).T, known).mean(axis=1)
    assert (np.argwhere(mean).tolist(), np.argwhere(variance).tolist()) == ([[2, 1]], [[1, 0]])


def test_a_long_cycle_is_broken_however_many_words_its_variables_take():
    ring = np.roll(np.eye(150, dtype=bool), 1, axis=1)
    drawn = redraw(np.random.default_rng(0), copies(chain(150)), 1.0 * ring, Constraints.none(150))
    assert ((drawn[0] & ring).sum(axis=(1, 2)) == 149).all()
    assert not closure(drawn[0, 0]).diagonal().any()
