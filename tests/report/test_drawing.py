import itertools

import numpy as np
from hypothesis import given, strategies
from posteriors import graph_of, random_dag, randoms

from bcd_jax.graphs.edges import edges_of
from bcd_jax.graphs.paths import closure
from bcd_jax.report.axes import Axis
from bcd_jax.report.drawing import draw
from bcd_jax.report.labels import wrapped
from bcd_jax.report.layers import arrange


@given(randoms, strategies.integers(1, 30), strategies.floats(0, 0.4))
def test_causes_and_earlier_tiers_lie_above_and_nothing_overlaps(random, size, density):
    graph, widths = random_dag(random, size, density), random.uniform(30, 200, size)
    tiers = np.where(random.random(size) < 0.5, closure(graph).sum(axis=0) // 2, np.nan)
    layer, x, routes, width = arrange(10 * graph, widths, tiers)
    assert (layer[:, None] < layer)[tiers[:, None] < tiers].all()
    slots = [(level, at - w / 2, at + w / 2) for level, at, w in zip(layer, x, widths, strict=True)]
    assert set(routes) == set(map(tuple, np.argwhere(graph)))
    for (cause, effect), route in routes.items():
        assert layer[effect] - layer[cause] == len(route) - 1 > 0
        slots += [(layer[cause] + n, at - 4, at + 4) for n, at in enumerate(route[1:-1], 1)]
    assert all(0 <= left < right <= width for _, left, right in slots)
    assert all(a[0] < b[0] or a[2] < b[1] for a, b in itertools.pairwise(sorted(slots)))


def test_parallel_chains_do_not_cross():
    x = arrange(10 * graph_of("abcdef", "af", "be", "cd"), np.full(6, 40.0), np.full(6, np.nan)).x
    assert x[:3].argsort().tolist() == x[:2:-1].argsort().tolist()


def test_arrowheads_and_labels_keep_apart():
    graph = graph_of("abcd", "ac", "ad", "bc", "bd")
    arrows = draw("abcd", edges_of("abcd", {"any": graph}, {"any": 0.6 * graph})).arrows
    for first, second in itertools.combinations(arrows, 2):
        assert abs(first.tip[0] - second.tip[0]) >= 9
        assert (abs(np.subtract(first.label_at, second.label_at)) >= (18, 11)).any()


@given(strategies.text(min_size=1, max_size=28))
def test_wrapping_loses_no_letter(name):
    assert "".join(wrapped(name)) == name


@given(strategies.floats(-1e6, 1e6), strategies.floats(1e-3, 1e9))
def test_ticks_are_few_distinct_and_where_they_say(low, length):
    axis = Axis(low, low + length)
    places, labels = zip(*axis.ticks(), strict=True)
    assert 2 <= len(set(labels)) == len(labels) <= 5
    np.testing.assert_allclose(axis.place(np.array(labels, float)), places, atol=1e-4)
