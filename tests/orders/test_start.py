"""The rough evidence from one Gram matrix, and the graph that the search starts from."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bcd_jax import Knowledge
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.score_cache import ScoreCache
from bcd_jax.orders.start import first_graph
from bcd_jax.tables.table import Column, Table


@pytest.fixture(scope="module")
def evidence():
    """a → b → d ← c, and d → e."""
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, 600))
    b = np.sin(2 * a) + b / 3
    d = b**2 + np.cos(2 * c) + d / 3
    values = np.column_stack([a, b, c, d, np.abs(d) + e / 3])
    return RegressionEvidence(Table.of(tuple(map(Column, "abcde")), values), ThreadPoolExecutor(1))


def start(evidence, seed, **knowledge):
    cache = ScoreCache(evidence, Constraints.of(Knowledge(**knowledge), "abcde"))
    return sorted(first_graph(evidence.additive(), cache, np.random.default_rng(seed))), cache


@pytest.mark.parametrize("parents", [0, 0b10, 0b10010])
def test_all_additions_at_once_are_those_made_one_by_one(evidence, parents):
    additive, others = evidence.additive(), [0, 2]
    one_by_one = [additive.by_scale(3, parents | 1 << column).max() for column in others]
    np.testing.assert_allclose(additive.with_each_column(3, parents)[others], one_by_one, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_an_additive_graph_is_found_from_any_order(evidence, seed):
    truth = [Family(0), Family(1, 0b1), Family(2), Family(3, 0b110), Family(4, 0b1000)]
    assert start(evidence, seed)[0] == truth


@pytest.mark.parametrize("seed", range(3))
def test_the_start_keeps_the_knowledge(evidence, seed):
    knowledge = {"before": [("e", "d")], "forbidden": [("a", "b")], "required": [("c", "a")]}
    graph, cache = start(evidence, seed, **knowledge)
    assert all(map(cache.allows, graph))
    assert graph[3].mean >> 4 & 1
