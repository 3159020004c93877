"""The sign and the strength of edges, in the files, the sentences and the figures."""

import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, farm_posterior, stones, true_rows
from matplotlib.figure import Figure
from posteriors import ODD_NAMES, random_posterior

import bcd_jax
from bcd_jax.report.drawing import draw_result


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    a, b, c, d = random.normal(size=(4, ROWS))
    # Its first row has the later label, whose code in the model is then the lower one.
    on = np.where(np.arange(ROWS) == 0, "yes", random.choice(["no", "yes"], ROWS))
    soil = random.choice(["clay", "loam", "sand"], ROWS)
    line = 50 - 3 * a + 2 * (on == "yes") + 2 * c
    bent = b**2 + (soil == "loam") - (soil == "sand") + np.exp(-0.5 * a) * d / 2
    ill = np.where(-2 * b + random.logistic(size=ROWS) > 0, "yes", "no")
    return pd.DataFrame(
        {"a": a, "b": b, "on": on, "soil": soil, "line": line, "bent": bent, "ill": ill}
    )


@pytest.fixture(scope="module")
def result(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    knowledge = bcd_jax.Knowledge(tiers=[["a", "b"], ["on", "soil"], ["line", "bent", "ill"]])
    bcd_jax.discover(table, knowledge=knowledge, out=folder, progress=False)
    return folder


def selected(edges, column):
    return edges[edges["selected"]].set_index(["cause", "effect", "kind"])[column]


def test_each_edge_has_its_sign_and_one_that_is_not_monotone_says_so(result):
    signs = selected(pd.read_csv(result / "edges.csv"), "sign")
    assert signs.drop("any", level="kind").to_dict() == {
        ("a", "line", "mean"): "negative",
        ("on", "line", "mean"): "positive",
        ("b", "bent", "mean"): "non-monotone",
        ("soil", "bent", "mean"): "unordered",
        ("a", "bent", "variance"): "negative",
        ("b", "ill", "mean"): "negative",
    }
    assert (signs["a", "bent", "any"], signs["b", "bent", "any"]) == ("negative", "non-monotone")


def test_the_strength_of_a_line_is_its_standardised_coefficient(result, table):
    edges = pd.read_csv(result / "edges.csv")
    strengths, spread = selected(edges, "strength"), table["line"].std()
    assert strengths["a", "line", "mean"] == pytest.approx(3 / spread, abs=0.05)
    assert strengths["on", "line", "mean"] == pytest.approx(1 / spread, abs=0.05)
    assert strengths["a", "bent", "variance"] == pytest.approx(0.5, abs=0.08)
    assert edges.loc[edges["probability"] < 0.05, ["sign", "strength"]].isna().all(axis=None)


def test_an_ordinal_effect_has_the_strength_of_its_levels():
    table, strengths = true_rows(), selected(farm_posterior().edges(), "strength")
    explained = table.groupby(table["crop"].round(1))["grade"].transform("mean")
    expected = explained.std() / table["grade"].std()
    assert strengths["crop", "grade", "mean"] == pytest.approx(expected, abs=0.06)


def test_a_step_is_monotone():
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    posterior = discover(pd.DataFrame({"x": x, "y": 2 * (x > 0) + noise / 2}), "x", "y")
    assert selected(posterior.edges(), "sign")["x", "y", "mean"] == "positive"


def test_a_sign_that_depends_on_an_alternating_factor_is_not_monotone():
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    table = pd.DataFrame({"x": x, "z": np.resize([-1, 1], ROWS)})
    table["y"] = x * table["z"] + noise
    assert selected(discover(table, *table).edges(), "sign")["x", "y", "mean"] == "non-monotone"


def test_a_plot_without_axes_is_pyplots_current_figure():
    axes = farm_posterior().plot()
    assert plt.gcf() is axes.figure
    plt.close(axes.figure)


def test_a_table_of_labels_has_signs_with_the_other_causes_held_fixed():
    posterior = discover(stones(20), "size", "treatment", "result", weight_column="n")
    assert selected(posterior.edges(), "sign")["treatment", "result", "any"] == "positive"  # B, ill


def test_the_graph_files_and_the_stored_result_have_them_too(result):
    edges = pd.read_csv(result / "edges.csv")
    stored = bcd_jax.load_posterior(result).edges()
    np.testing.assert_allclose(stored["strength"], edges["strength"])
    edge = nx.read_graphml(result / "graph.graphml").edges["a", "bent"]
    assert edge["sign"] == "negative"
    assert edge["strength"] == pytest.approx(selected(edges, "strength")["a", "bent", "variance"])
    assert 'sign="non-monotone"' in (result / "graph.dot").read_text("utf-8")


def test_sentences_name_the_levels_and_each_plot_says_how_to_read_it(result):
    page = (result / "report.html").read_text("utf-8")
    text = " ".join(re.sub("<[^>]+>", "", page).split())
    for sentence in [
        "More a lowers the mean of line",
        "More a lowers the spread of bent",
        "The relation is not monotone: the mean of bent rises with b in some places",
        "The mean of bent is highest where soil is “loam” and lowest where it is “sand”",
        "More b lowers the share of “yes” in ill",
    ]:
        assert sentence in text
    assert page.count('class="reading"') == 6


def test_a_level_of_a_few_rows_is_never_named_as_the_highest():
    soil = np.repeat(["clay", "sand", "peat"], [200, 200, 4])
    crop = np.repeat([0, 2, 5], [200, 200, 4]) + np.random.default_rng(0).normal(size=len(soil))
    table = pd.DataFrame({"soil": soil, "crop": crop}).sample(frac=1, random_state=0)
    posterior = bcd_jax.discover(table, context="soil", progress=False)
    influence = posterior._result.graphs.influences["mean", 0, 1]
    assert (influence.lowest, influence.highest) == ("clay", "sand")


def test_the_drawing_marks_signs_and_strengths_within_the_tiers(result):
    drawing = draw_result(bcd_jax.load_posterior(result)._result)
    marks = {arrow.edge[:2]: arrow.marks for arrow in drawing.arrows}
    symbols = [
        [sign.symbol for sign in marks[edge].signs]
        for edge in [("on", "line"), ("a", "line"), ("b", "bent"), ("soil", "bent")]
    ]
    assert symbols == [["+"], ["−"], ["~"], []]
    assert marks["a", "line"].width > marks["on", "line"].width
    inside = [
        {box.name for box in drawing.boxes if band.top < box.y < band.bottom}
        for band in drawing.bands
    ]
    assert inside == [{"a", "b"}, {"on", "soil"}, {"line", "bent", "ill"}]


def test_the_graph_is_saved_for_a_paper_with_its_names_as_text(result, table):
    assert (result / "selected_graph.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (result / "selected_graph.pdf").read_bytes()
    assert set(table) <= set(ElementTree.parse(result / "selected_graph.svg").getroot().itertext())


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_plot_stays_within_the_axes_that_it_is_given():
    figure = Figure((6, 2.5))
    left, right = figure.subplots(1, 2)
    posterior = random_posterior(np.random.default_rng(0), ODD_NAMES)
    assert posterior.plot(right, legend=False) is right
    figure.draw_without_rendering()
    assert (len(left.texts), right.get_legend()) == (0, None)
    names = [text for text in right.texts if text.get_text() in ODD_NAMES]
    assert len(names) == len(ODD_NAMES)
    for text in names:
        assert right.get_window_extent().count_contains(text.get_window_extent().corners()) == 4
