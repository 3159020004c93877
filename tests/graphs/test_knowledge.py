import dataclasses
import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from posteriors import graph_of, names_for, random_dag, randoms, sizes

from bcd_jax import InputError, Knowledge
from bcd_jax._base.wording import unknown
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import shortest_cycle

NAMES = ["a", "b", "c", "d"]


def test_no_knowledge_allows_every_edge():
    np.testing.assert_equal(Constraints.of(Knowledge(), NAMES), Constraints.none(4))
    assert Constraints.none(4).allowed.sum() == 2 * 4 * 3


@given(randoms, sizes)
def test_knowledge_that_is_true_of_a_graph_allows_it_and_implies_its_paths(random, size):
    names, graph = names_for(size), random_dag(random, size)
    edges = [(names[i], names[j]) for i, j in np.argwhere(graph)]
    absent = [(names[i], names[j]) for i, j in np.argwhere(~graph)]
    knowledge = Knowledge(before=edges[::2], required=edges[1::2], forbidden=absent)
    before, allowed, _, _ = Constraints.of(knowledge, names)
    paths = nx.transitive_closure(nx.DiGraph(graph))
    np.testing.assert_array_equal(before, nx.to_numpy_array(paths, range(size)))
    np.testing.assert_array_equal(allowed, [graph, graph])


def test_tiers_order_their_members_and_leave_the_rest_free():
    before, allowed, _, _ = Constraints.of(Knowledge(tiers=[["a"], [], {"b", "c"}]), NAMES)
    np.testing.assert_array_equal(before, graph_of(NAMES, "ab", "ac"))
    np.testing.assert_array_equal(~allowed[0], before.T | np.eye(4, dtype=bool))


def test_a_kind_binds_only_its_own_graph():
    knowledge = Knowledge(
        forbidden=[("a", "b", "mean")], required=[("a", "b"), ("c", "d", "variance")]
    )
    _, allowed, required, _ = Constraints.of(knowledge, NAMES)
    assert allowed[:, 0, 1].tolist() == [False, True]
    assert required[:, 0, 1].tolist() == [False, False, True]
    assert required[:, 2, 3].tolist() == [False, True, True]


def test_no_causes_and_no_effects_forbid_edges_and_give_no_order():
    before, allowed, _, _ = Constraints.of(Knowledge(no_causes="a", no_effects=["c", "d"]), NAMES)
    assert not before.any()
    np.testing.assert_array_equal(allowed, [graph_of(NAMES, "ab", "ac", "ad", "bc", "bd")] * 2)


def test_a_categorical_method_has_one_graph():
    _, allowed, required, _ = Constraints.of(Knowledge(required=[("a", "b")]), NAMES, ("any",))
    assert (allowed[0].sum(), allowed[1].sum(), required[2].sum()) == (11, 0, 1)
    with pytest.raises(InputError, match=r"mean edge 'a' → 'b'.*categorical"):
        Constraints.of(Knowledge(forbidden=[("a", "b", "mean")]), NAMES, ("any",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"tiers": [["a"], ["b"]], "required": [("b", "c")], "before": [("c", "a")]},
            "'a' → 'b' → 'c' → 'a' .*tiers, required, before",
        ),
        ({"before": [("b", "b")]}, "cycle 'b' → 'b' "),
        ({"required": [("a", "b", "mean"), ("b", "a", "variance")]}, "'a' → 'b' → 'a'"),
        ({"required": [("a", "b", "mean")], "forbidden": [("a", "b")]}, "forbids the mean edge"),
        (
            {"required": [("a", "b")], "forbidden": [("a", "b", "mean"), ("a", "b", "variance")]},
            "requires and forbids the edge 'a' → 'b'",
        ),
        ({"tiers": [["a"], ["b", "a"]]}, "'a' in more than one tier"),
        ({"before": ("ab", "cd")}, "each entry of `before` must be a pair"),
        ({"before": [{"a", "b"}]}, "each entry of `before`"),
        ({"before": [("a", None)]}, "each entry of `before`"),
        ({"no_causes": "b", "required": [("a", "b")]}, "'b' has no causes"),
        ({"no_effects": "a", "required": [("a", "b")]}, "'a' has no effects"),
        ({"no_effects": ["e"]}, "the table lacks: 'e'"),
        ({"no_causes": [("a", "b")]}, "`no_causes` must be a list of names"),
        ({"before": None}, "`before` must be a list"),
        ({"tiers": ["a", "b"]}, "each entry of `tiers` must be a list of names"),
        ({"forbidden": {"a": "b"}}, "`forbidden` must be a list"),
        ({"forbidden": [("a",)]}, "each entry of `forbidden`"),
        ({"required": [("a", "b", "varaince")]}, "did you mean 'variance'"),
        ({"before": [("A", "b")], "tiers": [["dd"]]}, r"'A' \(did you mean 'a'\?\), 'dd' \(did"),
    ],
)
def test_unusable_knowledge_is_refused_with_the_reason(arguments, message):
    with pytest.raises(InputError, match=message):
        Constraints.of(Knowledge(**arguments), NAMES)


def test_knowledge_survives_json():
    knowledge = Knowledge(
        before=[(0, np.int64(1))], tiers=[["温度"]], required=[["a", "b"]], no_causes=[2]
    )
    assert Knowledge(**json.loads(json.dumps(dataclasses.asdict(knowledge)))) == knowledge


def test_a_name_like_no_other_gets_the_first_known_ones():
    assert unknown("pressure", names_for(10)).endswith("'x4' and 5 more)")


@given(randoms, sizes)
def test_the_cycle_shown_is_a_shortest_one(random, size):
    graph = (random.random((size, size)) < 0.3) & ~np.eye(size, dtype=bool)
    cycle, network = shortest_cycle(graph), nx.DiGraph(graph)
    assert len(cycle) == min((len(one) + 1 for one in nx.simple_cycles(network)), default=0)
    assert graph[cycle[:-1], cycle[1:]].all()
    assert cycle[:1] == cycle[-1:]
