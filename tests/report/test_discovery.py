import dataclasses
import html.parser
import itertools
import re

import numpy as np
import pytest
from posteriors import (
    ODD_NAMES,
    doubtful_posterior,
    graph_of,
    names_for,
    posterior_of,
    random_dag,
    random_posterior,
)
from report_tables import KINDS, columns_of, mixed_table, table_of

from bcd_jax import Finding, score
from bcd_jax.graphs.edges import selected_edges
from bcd_jax.graphs.kinds import with_union
from bcd_jax.report.cards import strongest
from bcd_jax.report.discovery import Truth, write_report
from bcd_jax.tables.table import NOMINAL, ORDINAL, Column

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


def numbers(names, values):
    return table_of(map(Column, names), values)


def certain(table, mean=(), variance=()):
    """A posterior of one graph, with the kinds of edge that a discovery gives this table."""
    names = list(table.names)
    graphs = {"mean": graph_of(names, *mean)[None], "variance": graph_of(names, *variance)[None]}
    if table.kind == "categorical":
        graphs = {"any": graphs["mean"] | graphs["variance"]}
    return posterior_of(graphs, names)


def assert_finite(page):
    assert not re.search(r"(?<![a-z])(nan|inf)(?![a-z])", page.source)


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
    return samples, numbers(ABC, np.column_stack([a, b, np.exp(b) * c]))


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


def test_findings_come_below_the_graph_and_once_with_the_gravest_on_top(report, chain):
    samples, table = chain
    said = {"<i>new_code": "One.", "few_rows": "Two.", "hidden_cause": "Three."}
    findings = tuple(Finding(code, (), message) for code, message in said.items())
    posterior = posterior_of(samples, ABC, findings=findings, notes=["Read as UTF-16."])
    text = report(posterior, table).text
    shown = "A likely hidden cause. Three. Few rows. Two. <i>new code. One."
    assert text.index("How to read the graph") < text.index(shown) < text.index("strongest edges")
    assert f"3 variables. {shown}" in Page(posterior._repr_html_()).text
    assert text.count("Read as UTF-16.") == 1


def test_doubt_is_shown_in_the_graph_and_in_words(report, chain):
    graphs = np.stack([graph_of(ABC, "ab")] * 4 + [graph_of(ABC, "ba")])
    page = report(posterior_of({"mean": graphs, "variance": graphs & False}, ABC), chain[1])
    assert "a probably moves the mean of b (probability 0.80)." in page.text
    assert "The reverse direction has 0.20, and so the link above 0.99." in page.text
    assert "The direction rests on the shapes" in page.text
    assert page.count("ring") == 0
    assert "or more (1)" in page.text
    assert ".80" in Page(page.source.split('id="edges"')[0]).within("text")


def test_a_sure_link_of_open_direction_is_shown_as_just_that(report):
    posterior = doubtful_posterior()
    page = report(posterior, numbers("abcd", noise(4)))
    assert "a and b are linked (probability above 0.99), but the direction is open" in page.text
    assert "a → b has 0.60 and the reverse 0.40" in page.text
    assert "a moves" not in page.text
    assert re.search(r"a — b ?mean ?1.000.600.40", page.text)
    for shown in page, Page(posterior._repr_html_()):
        drawing = Page(re.search(r'<svg class="bcd-graph".*?</svg>', shown.source, re.DOTALL)[0])
        assert (drawing.count("ring"), drawing.count("head")) == (2, 1)
        assert ".60" not in drawing.within("text")
        assert "linked, but the direction is open" in shown.text


def test_a_likely_link_without_a_selected_edge_is_listed_once(report):
    posterior = doubtful_posterior()
    text = report(posterior, numbers("abcd", noise(4))).text
    assert re.search(r"c — d ?0.600.300.30", text)
    assert "Not selected, but" not in text
    assert "c — d (link 0.60)" in Page(posterior._repr_html_()).text


def test_the_truth_is_drawn_and_scored_with_the_differences_marked(report, chain):
    samples, table = chain
    truth = {"mean": graph_of(ABC, "ab", "ac"), "variance": graph_of(ABC, "cb")}
    page = report(posterior_of(samples, ABC), table, truth=truth)
    assert (page.count("bcd-graph"), page.count("marked")) == (2, 3)
    assert "SHD112" in page.text
    assert "true graph:" in page.text


@pytest.mark.parametrize("kind", ["continuous", "mixed", "categorical"])
def test_odd_names_stay_text_and_the_page_needs_no_other_file(report, kind):
    posterior = random_posterior(np.random.default_rng(0), ODD_NAMES, warnings=["<script>"])
    columns, values = list(map(Column, ODD_NAMES)), noise(10)
    for index in {"continuous": [], "mixed": range(0, 10, 2), "categorical": range(10)}[kind]:
        levels_kind = ORDINAL if index % 4 else NOMINAL
        columns[index] = Column(ODD_NAMES[index], levels_kind, ('"><img>', "<u>"))
        values[:, index] = values[:, index] > 0
    table = table_of(columns, values)
    if kind == "categorical":
        posterior = posterior_of({"any": posterior.sample()["any"]}, ODD_NAMES)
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
    page = report(posterior, numbers(ABC, noise(3)), truth={"mean": empty, "variance": empty})
    assert "no direction to check" in page.text
    assert (page.count("box"), page.count("arrow")) == (6, 0)


def test_fifty_variables_get_every_edge_drawn_and_the_rarer_kind_plotted(report):
    mean, variance = random_dag(np.random.default_rng(0), 50, 0.08), np.zeros((50, 50), bool)
    cause, effect = np.argwhere(mean)[-1]
    mean[cause, effect], variance[cause, effect] = False, True
    posterior = posterior_of({"mean": mean[None], "variance": variance[None]})
    page = report(posterior, numbers(names_for(50), noise(50)))
    assert (page.count("box"), page.count("arrow")) == (50, mean.sum() + 1)
    assert f"x{cause} moves the variance of x{effect}" in page.text
    assert len(page.source) < 400_000


@pytest.mark.parametrize(
    "values",
    [
        noise(3) * [1e-300, 1, 1e300],
        noise(3) + 1e12,
        noise(3, rows=20),
        (noise(3) > 2.8).astype(float) + np.eye(ROWS, 3),
        np.exp(5 * noise(3)),
        noise(3) @ [[1, 0, 1], [0, 1, 1], [0, 0, 0]],
    ],
    ids=["scale", "offset", "few rows", "nearly constant", "skew", "collinear"],
)
@pytest.mark.filterwarnings("error")
def test_awkward_columns_give_finite_drawings(report, values):
    graph = graph_of(ABC, "ab", "ac", "bc")[None]
    page = report(posterior_of({"mean": graph, "variance": graph}, ABC), numbers(ABC, values))
    assert page.count("chart") >= 3
    assert_finite(page)


def test_of_two_certain_edges_the_closer_dependence_comes_first():
    table = numbers(ABC, noise(3) @ [[1, 0.2, 0], [0, 1, 3], [0, 0, 1]])
    edges = selected_edges(posterior_of({"any": graph_of(ABC, "ab", "bc")[None]}, ABC)._graphs)
    assert [edge.cause for edge in strongest(edges, table)] == ["b", "a"]


def test_an_effect_that_is_always_intervened_on_has_no_plot(report, chain):
    samples, table = chain
    table = dataclasses.replace(table, intervened=np.tile([False, True, False], (ROWS, 1)))
    assert "Every row intervenes on b" in report(posterior_of(samples, ABC), table).text


def test_many_levels_or_few_rows_do_not_pass_for_a_close_dependence():
    random, values = np.random.default_rng(0), noise(5)
    values[:, 1] += 0.7 * values[:, 0]
    values[:, 2] = random.integers(100, size=ROWS)
    values[25:, 3], values[:25, 4] = np.nan, np.nan
    columns = columns_of(["continuous", "continuous", "nominal", "continuous", "continuous"], 100)
    table = table_of(columns, values)
    edges = selected_edges(certain(table, ["ab", "cb", "db", "de"])._graphs)
    ranked = [edge.cause + edge.effect for edge in strongest(edges, table)]
    assert (ranked[0], ranked[-1]) == ("ab", "de")


def test_frequencies_leave_out_interventions_on_the_effect(report):
    columns = Column("a", NOMINAL, ("off", "on")), Column("b", NOMINAL, ("low", "high"))
    table = table_of(
        columns,
        [[0, 0], [0, 1], [1, 1], [1, 0]],
        intervened=np.array([[0, 0], [1, 0], [0, 0], [1, 1]], bool),
        weights=np.array([30, 10, 40, 500]),
    )
    text = report(certain(table, ["ab"]), table).text
    assert "“low” in 75% of the rows where a is “off”, and in few or none where it is “on”" in text
    assert (
        "580 observations in 4 patterns of 2 nominal columns, with an intervention in 510" in text
    )
    assert "Entropy asymmetry" in text
    assert "Shift asymmetry" in text


@pytest.mark.parametrize(
    ("kind", "levels", "variance", "moved"),
    [
        ("nominal", 4, [], "shares of the levels"),
        ("ordinal", 2, [], "shares of the levels"),
        ("ordinal", 4, [], "level"),
        ("amounts", 4, ["ab"], "level and the spread"),
    ],
)
def test_an_edge_into_levels_is_not_said_to_move_a_mean(report, kind, levels, variance, moved):
    table = mixed_table(["continuous", kind], levels=levels)
    text = report(certain(table, ["ab"], variance), table).text
    assert f"a moves the {moved} of b (probability above 0.99)." in text
    assert "mean of b" not in text


def test_the_caption_names_the_levels_that_shift_and_widen_a_number(report):
    codes = np.arange(ROWS) % 3
    effect = np.array([0, 10, 5])[codes] + np.array([1, 2, 4])[codes] * noise(1)[:, 0]
    table = table_of(columns_of(["nominal", "continuous"], 3), np.column_stack([codes, effect]))
    text = report(certain(table, ["ab"], ["ab"]), table).text
    assert re.search(r"median of b is \S+ where a is “L1”, and \S+ where it is “L0”\.", text)
    assert re.search(r"80% of b spans \S+ where a is “L2”, and \S+ where it is “L0”\.", text)


def test_the_caption_says_where_ordered_levels_spread(report):
    cause, error = noise(2).T
    effect = np.digitize(np.exp(cause) * error, [-1.5, -0.5, 0.5, 1.5])
    table = table_of(columns_of(["continuous", "ordinal"], 5), np.column_stack([cause, effect]))
    text = report(certain(table, variance=["ab"]), table).text
    assert re.search(r"most spread out where a is \S+ or more, and least where it is below", text)


def test_the_page_counts_the_gaps_and_states_what_it_assumes_of_them(report):
    table = mixed_table(["continuous", "continuous", "ordinal", "nominal"], context=("d",))
    assert "missing at random" not in report(certain(table, ["ab"]), table).text
    values = table.values.copy()
    values[:60, 0] = np.nan
    table = dataclasses.replace(table, values=values)
    text = report(certain(table, ["ab", "dc"]), table).text
    assert "4 columns (2 continuous, 1 nominal, 1 ordinal), with 2.5% of the cells missing" in text
    assert "cells are missing at random" in text
    assert text.count("the rest have gaps") == text.count("From 540 of 600 rows") == 1
    assert re.search(r"a continuous \S+ to \S+ 60 \(10.0%\) – –", text)
    assert "c ordinal L0 < L1 < L2 < L3 – – – d nominal L0, L1, L2, L3 – – yes" in text


def test_the_bias_check_says_how_many_edges_each_rule_covers(report):
    table = mixed_table(["continuous", "continuous", "nominal", "nominal"])
    text = report(certain(table, ["ab", "bc"]), table).text
    assert text.count("It covers 1 of 2 selected edges") == 2
    assert "Entropy asymmetry covers none" in text
    assert "No rule covers a selected edge" in report(certain(table, ["bc"]), table).text


def test_columns_that_are_never_seen_together_have_no_plot(report):
    values = np.where(np.arange(ROWS)[:, None] % 2 == [0, 1], np.nan, noise(2))
    table = numbers("ab", values)
    page = report(certain(table, ["ab"]), table)
    assert "No row has both a and b" in page.text
    assert_finite(page)


@pytest.mark.parametrize(
    "options",
    [
        {"levels": 100},
        {"levels": 100, "rows": 20},
        {"rows": 12, "gaps": 0.6, "targets": 0.3},
        {"rows": 30, "gaps": 0.1, "heaviest": 60_000_000},
    ],
    ids=["100 levels", "tiny groups", "hardly a row", "a billion rows"],
)
@pytest.mark.filterwarnings("error")
def test_every_pair_of_kinds_gives_a_finite_page(report, options):
    for kinds in itertools.combinations_with_replacement(KINDS, 2):
        table = mixed_table([*kinds, kinds[0]], **options)
        edges = ["ab", "bc", "ac"]
        page = report(certain(table, edges, edges), table)
        assert_finite(page)
        assert len(page.source) < 80_000


def test_weights_give_the_plots_of_the_rows_written_out(report):
    kinds = ["nominal", "continuous", "continuous", "amounts", "nominal"]
    table = mixed_table(kinds, levels=9, gaps=0.1, targets=0.05, heaviest=99)
    posterior = certain(table, ["ab", "ac", "bc", "cd", "de"], ["bd"])
    weighted, written = (
        report(posterior, one)
        .source.split('<div class="cards">')[1]
        .replace("A row counts as often as it was seen.", "")
        for one in (table, table.written_out())
    )
    assert weighted == written


def without_the_bias_check(page):
    """Whose variances and R² are those of whole columns, as other methods see them."""
    return re.sub(r'id="bias">.*id="run">', "", page.source, flags=re.DOTALL)


@pytest.mark.parametrize("rows", [20, 70, 600])
@pytest.mark.parametrize("side", [-1, 1])
def test_moving_the_outermost_rows_further_out_changes_nothing(report, rows, side):
    table = mixed_table(["continuous", "nominal", "continuous", "ordinal"], rows, levels=2)
    posterior = certain(table, ["ab", "ac", "bc", "cd"], ["ac"])
    values = table.values.copy()
    for column in 0, 2:
        values[np.argsort(side * values[:, column])[-4:], column] += side * 1000
    near, far = (
        report(posterior, dataclasses.replace(table, values=v)) for v in (table.values, values)
    )
    assert near.count("density") == 3
    assert without_the_bias_check(near) == without_the_bias_check(far)


@pytest.mark.parametrize("kind", [NOMINAL, ORDINAL])
def test_the_page_names_no_rare_level_and_no_outermost_value(report, kind):
    codes = np.arange(ROWS) % 2 * 2 + 1
    codes[:7] = 0, 2, 2, 4, 4, 4, 4
    values = np.column_stack([50_000 + 1000 * noise(1), codes, codes + noise(2)[:, 1]])
    values[:2, 0] = 12_345, 98_765
    levels = Column("b", kind, ("Ada", "nurse", "Bob", "clerk", "Cyd"))
    table = table_of([Column("a"), levels, Column("c")], values)
    page = report(certain(table, ["ab", "bc"]), table)
    assert not re.search(
        "Ada|Bob|Cyd|12,?3|98,?[78]", re.sub(r'[\w-]+="[^A-Z"]*"', "", page.source)
    )
    assert {"nurse", "clerk"} <= page.within("bdi")
    assert "(5 levels)" in page.text


def test_a_handful_of_rows_gets_no_plot_and_no_range(report):
    table = numbers("ab", 1234.5 + noise(2, rows=12))
    page = report(certain(table, ["ab"]), table)
    assert "too few rows to plot" in page.text
    assert "123" not in Page(without_the_bias_check(page)).text


def test_the_maps_of_a_wide_table_keep_only_the_likeliest_edges(report):
    graphs = np.triu(np.random.default_rng(0).random((50, 120, 120)) < 0.1, 1)
    graphs[:, 0, 1] = True
    page = report(posterior_of({"any": graphs}), numbers(names_for(120), noise(120, rows=150)))
    assert 1000 < page.source.count("<rect x=") - page.count("box") <= 3001
    assert "x0 → x1: 1.00" in page.source
