"""What fixes the direction of an edge."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from posteriors import graph_of, random_dag, randoms

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import (
    GROUNDS,
    INDEPENDENCE,
    SHAPE,
    final_grounds,
    possible_grounds,
    target_sets,
)
from bcd_jax.graphs.knowledge import Constraints, Knowledge

NAMES = list("abcd")
CHAIN = "ab", "bc", "cd"


def targets_of(*sets):
    return np.array([[name in one for name in NAMES] for one in sets])


def named(grounds, edges):
    return [GROUNDS[grounds[NAMES.index(cause), NAMES.index(effect)]] for cause, effect in edges]


def grounds_of(edges, sets=("",), **knowledge):
    known = Constraints.of(Knowledge(**knowledge), NAMES)
    return named(possible_grounds(graph_of(NAMES, *edges), known, targets_of(*sets)), edges)


def colliders(graph):
    return {
        (one, other, child)
        for child in range(len(graph))
        for one, other in itertools.combinations(np.flatnonzero(graph[:, child]), 2)
        if not (graph[one, other] or graph[other, one])
    }


def shared_by_equivalent_graphs(graph, kept):
    """By trying every order: the edges of all DAGs with these links, colliders and `kept` edges."""
    places = map(np.array, itertools.permutations(range(len(graph))))
    rivals = [(graph | graph.T) & (place[:, None] < place) for place in places]
    own = colliders(graph)
    return np.all([one for one in rivals if one[kept].all() and colliders(one) == own], axis=0)


@settings(max_examples=60, deadline=None)
@given(randoms)
def test_an_edge_rests_on_shape_exactly_if_an_equivalent_graph_reverses_it(random):
    graph = random_dag(random, 5, random.uniform(0.4, 0.9))
    free, no_targets = Constraints.none(5), np.zeros((1, 5), bool)
    compelled = shared_by_equivalent_graphs(graph, np.zeros_like(graph))
    assert (
        (graph & (possible_grounds(graph, free, no_targets) == INDEPENDENCE)) == compelled
    ).all()

    kept = graph & (random.random(graph.shape) < 0.3)
    grounds = possible_grounds(graph, free._replace(allowed=free.allowed & ~kept.T), no_targets)
    assert ((graph & (grounds > SHAPE)) == shared_by_equivalent_graphs(graph, kept)).all()
    assert (grounds == grounds.T).all()
    assert (grounds.astype(bool) == (graph | graph.T)).all()


@pytest.mark.parametrize(
    "knowledge",
    [
        {"tiers": [["b"], ["c"]]},
        {"forbidden": [("c", "b")]},
        {"required": [("b", "c", "variance")]},
    ],
)
def test_knowledge_fixes_its_edge_and_those_that_follow_from_it(knowledge):
    assert grounds_of(CHAIN, **knowledge) == ["shape", "knowledge", "knowledge"]


def test_forbidding_one_kind_of_the_reverse_does_not_fix_an_edge():
    assert grounds_of(CHAIN, forbidden=[("c", "b", "mean")]) == ["shape"] * 3


def test_an_experiment_needs_one_end_as_a_target_and_something_to_compare_with():
    assert grounds_of(CHAIN, ["", "d"]) == ["shape", "shape", "experiment"]
    assert grounds_of(CHAIN, ["", "ab"]) == ["shape", "experiment", "experiment"]
    assert grounds_of(CHAIN, ["b"]) == ["shape"] * 3


def test_an_edge_takes_the_firmest_ground_that_bears_on_it_directly():
    found = grounds_of(["ac", "bc", "cd"], ["", "a", "b"], no_causes=["a"])
    assert found == ["knowledge", "experiment", "independence"]


def test_a_direction_with_odds_under_three_to_one_has_no_grounds_unless_it_is_known():
    selected = graph_of(NAMES, *CHAIN)
    probability = np.diag([0.6, 0.7, 0.7], 1) + np.diag([0.1, 0.3, 0.3], -1)
    known = Constraints.of(Knowledge(no_effects=["d"]), NAMES)
    graphs = GraphDistribution(NAMES, {}, {"any": probability}, {"any": selected})
    grounds = final_grounds(graphs, known, targets_of(""))
    assert named(grounds, [*CHAIN, "ad"]) == ["shape", "none", "knowledge", "none"]


def test_target_sets_are_the_distinct_rows():
    assert (target_sets(targets_of("a", "", "a", "cd")) == targets_of("", "cd", "a")).all()
