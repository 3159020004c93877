import dataclasses
import html.parser
import re

import numpy as np
import pytest
from posteriors import ODD_NAMES, graph_of, names_for, posterior_of, random_dag, random_posterior

from bcd_jax import score
from bcd_jax.graphs.edges import selected_edges
from bcd_jax.graphs.kinds import with_union
from bcd_jax.report.discovery import Truth, write_report
from bcd_jax.report.frequencies import frequencies
from bcd_jax.report.strongest import strongest
from bcd_jax.report.trends import trend
from bcd_jax.tables.table import Table

ABC = ["a", "b", "c"]
ROWS = 600


class Page(html.parser.HTMLParser):
    """The words that a reader sees, and every element's tag and attributes."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.pieces = source, [], []
        self.feed(source)
        self.text = " ".join("".join(piece for _, piece in self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append((self.lasttag, data))

    def within(self, tag):
        return {piece for last, piece in self.pieces if last == tag}

    def count(self, name):
        return sum(name in found.get("class", "").split() for _, found in self.elements)


def table_of(names, values, levels=None, targets=None):
    kind = "categorical" if levels else "continuous"
    targets = np.full(len(values), -1) if targets is None else targets
    return Table(tuple(names), np.asarray(values), kind, levels, targets, (), ())


def noise(columns, rows=ROWS):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.fixture
def report(tmp_path):
    def write(posterior, table, truth=None):
        truth = truth and Truth(with_union(truth), score(posterior, truth))
        file = tmp_path / "report.html"
        write_report(file, posterior._result, table, command="bcd 'a<b'.csv", truth=truth)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


@pytest.fixture
def chain():
    """a moves the mean of b, and b the variance of c."""
    a, b, c = noise(3).T
    b = (2 * a + b) / 3
    samples = {"mean": graph_of(ABC, "ab")[None], "variance": graph_of(ABC, "bc")[None]}
    return samples, table_of(ABC, np.column_stack([a, b, np.exp(b) * c]))


def test_the_page_says_what_each_edge_does(report, chain):
    samples, table = chain
    text = report(posterior_of(samples, ABC), table).text
    assert "a moves the mean of b (probability above 0.99)." in text
    assert "As a grows, b rises." in text
    assert "b moves the variance of c" in text
    assert "As b grows, the spread of c widens." in text
    assert "Var-sortability" in text
    assert "R²-sortability" in text
    assert "Repeat with bcd 'a<b'.csv" in text


def test_warnings_come_first_and_once(report, chain):
    samples, table = chain
    warnings = ["Bad fit.", "Looks like time."]
    posterior = posterior_of(samples, ABC, warnings=warnings, notes=["Read as UTF-16."])
    text = report(posterior, table).text
    assert "3 variables Warning. Bad fit. Warning. Looks like time. From 600 rows" in text
    assert text.count("Read as UTF-16.") == 1


def test_doubt_is_shown_in_the_graph_and_in_words(report, chain):
    graphs = np.stack([graph_of(ABC, "ab")] * 3 + [graph_of(ABC, "ba")] * 2)
    page = report(posterior_of({"mean": graphs, "variance": graphs & False}, ABC), chain[1])
    assert (
        "a may move the mean of b (probability 0.60). The reverse direction has 0.40" in page.text
    )
    assert "or more (1)" in page.text
    assert ".60" in Page(page.source.split('id="edges"')[0]).within("text")


def test_the_truth_is_drawn_and_scored_with_the_differences_marked(report, chain):
    samples, table = chain
    truth = {"mean": graph_of(ABC, "ab", "ac"), "variance": graph_of(ABC, "cb")}
    page = report(posterior_of(samples, ABC), table, truth=truth)
    assert (page.count("bcd-graph"), page.count("marked")) == (2, 3)
    assert "SHD112" in page.text
    assert "true graph:" in page.text


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_odd_names_stay_text_and_the_page_needs_no_other_file(report, kind):
    posterior = random_posterior(np.random.default_rng(0), ODD_NAMES, warnings=["<script>"])
    table = table_of(ODD_NAMES, noise(10))
    if kind == "categorical":
        posterior = posterior_of({"any": posterior.sample()["any"]}, ODD_NAMES)
        table = table_of(ODD_NAMES, (noise(10) > 0).astype(int), (('"><img>', "<u>"),) * 10)
    for page in report(posterior, table), Page(posterior._repr_html_()):
        assert set(ODD_NAMES) <= page.within("text")
        assert not {"<b>x</b>", "<u>", "<img>", "<script>"} & set(
            re.findall("<b>x</b>|<\\w+>", page.source)
        )
        assert all(found.get("href", "#").startswith("#") for _, found in page.elements)
        assert not re.search(r"src=|url\(|http", page.source)


def test_a_page_without_edges_says_so(report):
    empty = np.zeros((3, 3), bool)
    posterior = posterior_of({"mean": empty[None], "variance": empty[None]}, ABC)
    page = report(posterior, table_of(ABC, noise(3)), truth={"mean": empty, "variance": empty})
    assert "no direction to check" in page.text
    assert (page.count("box"), page.count("arrow")) == (6, 0)


def test_fifty_variables_get_every_edge_drawn_and_the_rarer_kind_plotted(report):
    mean, variance = random_dag(np.random.default_rng(0), 50, 0.08), np.zeros((50, 50), bool)
    cause, effect = np.argwhere(mean)[-1]
    mean[cause, effect], variance[cause, effect] = False, True
    posterior = posterior_of({"mean": mean[None], "variance": variance[None]})
    page = report(posterior, table_of(names_for(50), noise(50)))
    assert (page.count("box"), page.count("arrow")) == (50, mean.sum() + 1)
    assert f"x{cause} moves the variance of x{effect}" in page.text
    assert len(page.source) < 400_000


@pytest.mark.parametrize(
    "values",
    [
        noise(3) * [1e-300, 1, 1e300],
        noise(3) + 1e12,
        noise(3, rows=4),
        (noise(3) > 2.8).astype(float) + np.eye(ROWS, 3),
        np.exp(5 * noise(3)),
        noise(3) @ [[1, 0, 1], [0, 1, 1], [0, 0, 0]],
    ],
    ids=["scale", "offset", "four rows", "nearly constant", "skew", "collinear"],
)
@pytest.mark.filterwarnings("error")
def test_awkward_columns_give_finite_drawings(report, values):
    graph = graph_of(ABC, "ab", "ac", "bc")[None]
    page = report(posterior_of({"mean": graph, "variance": graph}, ABC), table_of(ABC, values))
    assert page.count("chart") >= 3
    assert not re.search(r"(?<![a-z])(nan|inf)(?![a-z])", page.source)


def test_of_two_certain_edges_the_closer_dependence_comes_first():
    table = table_of(ABC, noise(3) @ [[1, 0.2, 0], [0, 1, 3], [0, 0, 1]])
    edges = selected_edges(posterior_of({"any": graph_of(ABC, "ab", "bc")[None]}, ABC)._graphs)
    assert [edge.cause for edge in strongest(edges, table)] == ["b", "a"]


def test_an_effect_that_is_always_intervened_on_has_no_plot(report, chain):
    samples, table = chain
    table = dataclasses.replace(table, targets=np.full(ROWS, 1))
    assert "Every row intervenes on b" in report(posterior_of(samples, ABC), table).text


@pytest.mark.parametrize(
    ("mean", "word"),
    [
        (np.negative, "falls"),
        (np.square, "dips"),
        (np.cos, "peaks"),
        (lambda x: np.sin(4 * x), "varies"),
        (np.zeros_like, "flat"),
    ],
)
def test_a_trend_shows_through_a_stronger_cause(mean, word):
    cause, other, error = noise(3, rows=3000).T
    effect = mean(cause) + 5 * other + 0.5 * error
    assert trend(table_of(ABC, np.column_stack([cause, effect, other])), 0, 1, [2]).centre == word


def test_a_steep_trend_does_not_pass_for_spread():
    values = noise(2, rows=3000) @ [[1, 10], [0, 1]]
    found = trend(table_of("ab", values), 0, 1, [])
    assert (found.centre, found.spread) == ("rises", "flat")


def test_frequencies_leave_out_interventions_on_the_effect(report):
    codes = np.repeat([[0, 0], [0, 1], [1, 1], [1, 0]], [30, 10, 40, 500], axis=0)
    targets = np.repeat([-1, 0, -1, 1], [30, 10, 40, 500])
    table = table_of("ab", codes, (("off", "on"), ("low", "high")), targets)
    assert frequencies(table, 0, 1).shares.tolist() == [[0.75, 0.25], [0, 1]]
    text = report(posterior_of({"any": graph_of(["a", "b"], "ab")[None]}, ["a", "b"]), table).text
    assert "b is “low” in 75% of the rows where a is “off”, and in 0% where it is “on”." in text
    assert "Entropy asymmetry" in text
    assert "Shift asymmetry" in text


def test_rare_levels_are_pooled_and_no_row_is_lost():
    codes = np.repeat(np.arange(9), np.arange(1, 10))
    found = frequencies(
        table_of("ab", np.column_stack([codes] * 2), (tuple("ABCDEFGHI"),) * 2), 0, 1
    )
    assert found.cause_levels == [*"EFGHI", "(4 others)"]
    assert found.rows.tolist() == [5, 6, 7, 8, 9, 10]
