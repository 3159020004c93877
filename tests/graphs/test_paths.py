"""The fast ways to find paths agree with networkx."""

import networkx as nx
import numpy as np
from hypothesis import given, strategies

from bcd_jax.graphs.paths import closure, descendants, widest_detours

seeds, sizes = strategies.integers(0, 10**6), strategies.sampled_from([2, 8, 19])


@given(seeds, sizes)
def test_paths_are_those_of_the_transitive_closure(seed, size):
    graphs = np.random.default_rng(seed).random((3, size, size)) < 1.5 / size
    closed = [nx.transitive_closure(nx.DiGraph(graph)) for graph in graphs]
    expected = np.array([nx.to_numpy_array(one, weight=None) > 0 for one in closed])
    np.testing.assert_array_equal(closure(graphs), expected)
    np.testing.assert_array_equal(descendants(graphs, 1), expected[:, 1])


@given(seeds, sizes)
def test_a_detour_is_the_highest_level_at_which_the_other_links_join_the_ends(seed, size):
    random = np.random.default_rng(seed)
    strengths = np.triu(
        random.integers(1, 6, (size, size)) * (random.random((size, size)) < 3 / size), 1
    )
    found = widest_detours(strengths + strengths.T)
    for a, b in np.argwhere(strengths):
        others = strengths.copy()
        others[a, b] = 0
        levels = [level for level in range(1, 6) if nx.has_path(nx.Graph(others >= level), a, b)]
        assert found[a, b] == found[b, a] == max(levels, default=0)
