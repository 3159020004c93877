import itertools

import numpy as np
import pytest
from hypothesis import given, strategies
from posteriors import ODD_NAMES, graph_of, names_for, random_dag, randoms

from bcd_jax.graphs.edges import edges_of
from bcd_jax.graphs.paths import closure
from bcd_jax.report.drawing import draw
from bcd_jax.report.labels import wrapped
from bcd_jax.report.plots import Axis
from bcd_jax.report.style import new_figure, save_figure


def drawn(graph, tiers=(), names=None):
    """Every edge is unsure, and so has a label."""
    names = names or names_for(len(graph))
    return draw(names, edges_of(names, {"any": graph}, {"any": 0.6 * graph}), tiers)


def points_of(curve):
    t = np.linspace(0, 1, 50)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ curve[at : at + 4] for at in range(0, len(curve) - 1, 3)])


def assert_sound(drawing, graph):
    boxes = np.array([(box.x, box.y, box.width) for box in drawing.boxes])
    x, y, width = boxes.T
    assert (y[:, None] < y)[graph].all()
    assert {arrow.ends for arrow in drawing.arrows} == set(map(tuple, np.argwhere(graph)))
    assert (width / 2 < x).all()
    assert (x + width / 2 < drawing.width).all()
    assert (abs(y - drawing.height / 2) < (drawing.height - drawing.box_height) / 2).all()
    beside = abs(x[:, None] - x) > (width[:, None] + width) / 2
    assert (beside | (abs(y[:, None] - y) > drawing.box_height) | np.eye(len(x), dtype=bool)).all()
    for arrow in drawing.arrows:
        for point, end in zip([arrow.curve[0], arrow.head[0]], arrow.ends, strict=True):
            assert (abs(point - boxes[end, :2]) < [width[end] / 2 + 5, 21]).all()


@given(randoms, strategies.integers(1, 30), strategies.floats(0, 0.4))
def test_causes_and_earlier_tiers_lie_above_and_no_boxes_overlap(random, size, density):
    graph, names = random_dag(random, size, density), np.array(names_for(size))
    tiers = np.where(random.random(size) < 0.5, closure(graph).sum(axis=0) // 2, np.nan)
    drawing = drawn(graph, [names[tiers == tier].tolist() for tier in range(size)])
    assert_sound(drawing, graph)
    y = np.array([box.y for box in drawing.boxes])
    assert (y[:, None] < y)[tiers[:, None] < tiers].all()


@pytest.mark.parametrize("seed", range(5))
def test_a_label_lies_on_its_own_line_and_on_no_other(seed):
    arrows = drawn(random_dag(np.random.default_rng(seed), 9, 0.4)).arrows
    for arrow, other in itertools.product(arrows, repeat=2):
        covered = (abs(points_of(other.curve) - arrow.label_at) < [arrow.marks.reach, 6]).all(1)
        assert covered.any() == (other is arrow)


def test_parallel_chains_do_not_cross():
    x = np.array([box.x for box in drawn(graph_of("abcdef", "af", "be", "cd")).boxes])
    assert x[:3].argsort().tolist() == x[:2:-1].argsort().tolist()


def test_a_graph_too_deep_to_route_still_has_every_edge():
    graph = np.eye(200, k=1, dtype=bool) | np.eye(200, k=60, dtype=bool)
    drawing = drawn(graph)
    assert_sound(drawing, graph)
    assert any(len(arrow.curve) == 4 for arrow in drawing.arrows)


def test_a_figure_as_tall_as_a_long_chain_can_be_saved(tmp_path):
    with new_figure(4, 2000, layout=None) as figure:
        figure.text(0.5, 0.5, "name", size=7)
    save_figure(figure, tmp_path / "tall")
    assert (tmp_path / "tall.png").read_bytes().startswith(b"\x89PNG")


def test_boxes_without_edges_fill_rows_of_a_pages_width():
    assert drawn(np.zeros((100, 100), bool)).width < 800


def test_graphviz_has_nothing_to_say_about_any_name(capfd):
    graph = random_dag(np.random.default_rng(0), len(ODD_NAMES), 0.4)
    assert [box.name for box in drawn(graph, names=ODD_NAMES).boxes] == list(ODD_NAMES)
    assert capfd.readouterr() == ("", "")


@given(strategies.text(min_size=1, max_size=28))
def test_wrapping_loses_no_letter(name):
    assert "".join(wrapped(name)) == name


@given(strategies.floats(-1e6, 1e6), strategies.floats(1e-3, 1e9))
def test_ticks_are_few_distinct_and_where_they_say(low, length):
    axis = Axis(low, low + length)
    places, labels = zip(*axis.ticks(), strict=True)
    assert 2 <= len(set(labels)) == len(labels) <= 5
    np.testing.assert_allclose(axis.place(np.array(labels, float)), places, atol=1e-4)
