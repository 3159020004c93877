import json
import subprocess
import sys

import gadjid
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from posteriors import graph_of, posterior_of, random_dag, random_samples, randoms, sizes
from scipy import stats

import bcd_jax
from bcd_jax import InputError
from bcd_jax.cli import main
from bcd_jax.files.graphs.export import write_result
from bcd_jax.graphs.metrics import measure, shd
from bcd_jax.graphs.paths import closure

NAMES = ["a", "b", "c"]
MEAN, VARIANCE = graph_of(NAMES, "ab"), graph_of(NAMES, "cb")
UNION = MEAN | VARIANCE
EXACT = posterior_of({"mean": MEAN[None], "variance": VARIANCE[None]}, NAMES)


@pytest.fixture
def written(tmp_path):
    def write(text, name="truth.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@given(randoms, sizes)
def test_shd_is_gadjids(random, size):
    graph, truth = random_dag(random, size), random_dag(random, size)
    assert shd(graph, truth) == gadjid.shd(truth.astype(np.int8), graph.astype(np.int8))[1]


@given(randoms, sizes)
def test_expected_shd_is_the_mean_over_samples(random, size):
    samples, truth = random_samples(random, size)["mean"], random_dag(random, size)
    found = measure(samples[0], truth, samples.mean(axis=0))
    assert found.expected_shd == pytest.approx(np.mean([shd(one, truth) for one in samples]))


@given(randoms)
def test_auroc_is_the_mann_whitney_statistic(random):
    probability, truth = random_samples(random, 7)["mean"].mean(axis=0), random_dag(random, 7, 0.8)
    true, false = probability[truth], probability[~truth & ~np.eye(7, dtype=bool)]
    expected = stats.mannwhitneyu(true, false, method="asymptotic").statistic
    assert measure(truth, truth, probability).auroc == pytest.approx(
        expected / true.size / false.size
    )


def test_the_metrics_of_a_worked_example():
    probability = np.array([[0, 0.95, 0.95], [0, 0, 0.9], [0, 0.1, 0]])
    found = measure(probability > 0.5, UNION, probability)
    assert (found.shd, found.precision, found.recall, found.f1) == (2, 1 / 3, 0.5, 0.4)
    assert found.confident_precision == 0.5
    bins = [(one.high, one.edges, one.share_true) for one in found.calibration]
    assert bins == [(0.1, 3, 1 / 3), (0.9, 1, 0), (1, 2, 0.5)]
    assert found.calibration_error == pytest.approx((0.9 + 0.9 + 0.9) / 6)


@given(randoms, sizes)
def test_an_undirected_edge_scores_as_the_average_of_its_two_directions(random, size):
    graph, truth = random_dag(random, size, 0.9), random_dag(random, size, 0.9)
    found = measure(graph | graph.T, truth)
    either = measure(graph, truth), measure(graph.T, truth)
    assert (found.selected_edges, found.skeleton_shd) == (graph.sum(), either[0].skeleton_shd)
    assert found.shd == np.triu(graph | graph.T | truth | truth.T).sum()
    if found.f1 is not None:
        assert found.f1 == pytest.approx(np.mean([one.f1 for one in either]))


def test_an_undirected_truth_matches_itself_and_is_left_out_of_the_calibration():
    truth = graph_of(NAMES, "ab", "ba", "cb")
    assert (measure(truth, truth).shd, measure(truth, truth).f1) == (0, 1)
    found = measure(UNION, truth, UNION.astype(float))
    assert (found.true_edges, found.shd, found.expected_shd, found.recall) == (2, 1, 1, 0.75)
    assert (found.skill, found.calibration_error) == (1, 0)
    assert "no directed edges" in measure(UNION, ~np.eye(3, dtype=bool), UNION).undefined["auroc"]


@pytest.mark.parametrize(
    ("truth", "edges", "shd", "note"),
    [
        ([("a", "b"), ("b", "c"), ("c", "a")], 3, 2, "cycle 'a' → 'b' → 'c' → 'a'"),
        ([("a", "b"), ("c", "b"), ("a", "a")], 2, 0, "to itself, which is left out: 'a'"),
        ({"mean": UNION, "variance": MEAN.T}, 2, 1, "1 undirected edge"),
        (nx.Graph([("a", "b"), ("b", "c")]), 2, 2, "'a' — 'b' and 'b' — 'c'"),
    ],
)
def test_a_truth_that_is_no_dag_is_scored_with_a_note(truth, edges, shd, note):
    result = bcd_jax.score(EXACT, truth)
    assert (result["any"].true_edges, result["any"].shd) == (edges, shd)
    assert note in str(result)


def test_skill_is_one_for_the_truth_zero_for_its_share_and_negative_for_sure_mistakes():
    assert measure(UNION, UNION, UNION.astype(float)).skill == 1
    assert measure(UNION, UNION, (1 - np.eye(3)) / 3).skill == pytest.approx(0)
    assert measure(UNION.T, UNION, UNION.T.astype(float)).skill == pytest.approx(-2)
    assert measure(UNION, UNION).undefined["skill"] == "the edges have no probabilities"


def test_undefined_metrics_have_a_reason_and_are_never_nan(tmp_path):
    empty = np.zeros((3, 3), bool)
    result = bcd_jax.score(posterior_of({"any": empty[None]}), empty, out=tmp_path)
    stored = json.loads((tmp_path / "score.json").read_text("utf-8"))
    missing = {name for name, value in stored["any"].items() if value is None}
    assert missing == {"precision", "recall", "f1", "auroc", "confident_precision", "skill"}
    assert missing == set(result["any"].undefined)
    assert "Recall, AUROC, Skill (any): undefined, as the truth has no edges." in str(result)
    assert stored["format_version"] == 1
    with pytest.raises(InputError, match="`overwrite`"):
        bcd_jax.score(empty, empty, out=tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "cause,effect\na,b\nc,b\n",
        'My graph, by hand\n\n"Effect";"CAUSE";\nb;a;\nb;c;\nb;c;\n',
        ",from,to\n0,a,b\n1,c,b\n",
        '"source" "target"\n"1" "a" "b"\n"2" "c" "b"\n',
        "cause,effect,selected\na,b,TRUE\nc,b,1\nb,a,false\n",
        "cause;effect;probability\na;b;0,9\nc;b;0,6\nb;c;0,3\n",
        "cause,effect,kind\na,b,mean\nc,b,\n",
        "a,b,c\n0,1,0\n0,0,0\n0,1,0\n",
        "Title\nc,a,b\n0.0,0.0,1.0\n0.0,0.0,1.0\n0.0,0.0,0.0\n",
        ",a,b,c\nc,0,1,0\na,0,1,0\nb,0,0,0\n",
        "cause,a,b,c\na,False,True,False\nb,False,False,False\nc,False,True,False\n",
        ",a,b,c\n0,0,1,0\n1,0,0,0\n2,0,1,0\n",
        ",,a,b,c\n,a,0,1,0\n,b,0,0,0\n,c,0,1,0\n",
        ",a,b,c\n,0,1,0\n,0,0,0\n,0,1,0\n",
        "a b c\n1 0 1 0\n2 0 0 0\n3 0 1 0\n",
        "0 1 0\n0 0 0\n0 1 0\n",
        "a,b,c\n0,−1,0\n1,0,1\n0,−1,0\n",
        "```csv\ncause,effect\na,b\nc,b\n```\n",
    ],
)
def test_every_form_of_file_gives_the_same_truth(written, text):
    result = bcd_jax.score(EXACT, written(text))
    assert {kind: (one.shd, one.true_edges) for kind, one in result.items()} == {"any": (0, 2)}


@pytest.mark.parametrize(
    "graph",
    [
        UNION,
        UNION.astype(float).tolist(),
        pd.DataFrame(UNION, columns=NAMES),
        EXACT.selected().iloc[::-1],
        pd.DataFrame({"Cause": ["a", "c"], "Effect": ["b", "b"]}),
        nx.DiGraph([("c", "b"), ("a", "b")]),
        nx.DiGraph([("c", "b"), ("a", "b")]).edges,
        [("a", "b"), ("c", "b")],
        {("a", "b"), ("c", "b", "any")},
        np.array([("a", "b"), ("c", "b")]),
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_every_form_in_memory_serves_on_either_side(graph):
    assert bcd_jax.score(EXACT, graph)["any"].f1 == bcd_jax.score(graph, EXACT)["any"].f1 == 1


@pytest.mark.parametrize(
    "truth",
    [
        {"variance": VARIANCE, "mean": [("a", "b")]},
        [("a", "b", "Mean"), ("c", "b", "variance")],
        EXACT.edges(),
        EXACT.edges().drop(columns="selected"),
        EXACT.to_networkx(),
    ],
    ids=lambda truth: type(truth).__name__,
)
def test_a_truth_with_kinds_scores_all_three_graphs(truth):
    found = {kind: (one.shd, one.true_edges) for kind, one in bcd_jax.score(EXACT, truth).items()}
    assert found == {"mean": (0, 1), "variance": (0, 1), "any": (0, 2)}
    assert list(bcd_jax.score(EXACT, truth, kind="variance")) == ["variance"]


def test_the_probability_of_an_edge_of_both_kinds_counts_in_each(written):
    edges = written("cause,effect,kind,probability\na,b,both,0.75\nc,b,mean,1\n")
    result = bcd_jax.score(edges, [("a", "b", "both"), ("c", "b", "mean")])
    assert result["mean"].expected_shd == result["variance"].expected_shd == 0.25


def test_a_list_with_the_diagonal_but_not_every_pair_may_lack_variables(written):
    edges = written("cause,effect,selected\na,a,false\na,b,true\n")
    assert bcd_jax.score(edges, EXACT)["any"].recall == 0.5


def test_the_content_of_a_file_tells_its_form(written, tmp_path):
    EXACT.save(tmp_path / "mine")
    assert bcd_jax.score(tmp_path / "mine", UNION)["any"].f1 == 1
    assert bcd_jax.score([("CDF", "b")], written("CDF,b\n0,1\n0,0\n", "a.nc"))["any"].f1 == 1
    np.save(tmp_path / "truth.npy", UNION)
    assert bcd_jax.score(EXACT, (tmp_path / "truth.npy").rename(tmp_path / "b.csv"))["any"].f1 == 1


def test_kind_says_which_graph_a_plain_truth_is():
    assert bcd_jax.score(EXACT, VARIANCE, kind="variance")["variance"].shd == 0
    with pytest.raises(InputError, match=r"no mean graph is in both edges \(any\)"):
        bcd_jax.score(posterior_of({"any": UNION[None]}), MEAN, kind="mean")


def test_variables_called_source_and_target_do_not_make_a_matrix_a_list(written):
    assert (
        bcd_jax.score([("source", "target")], written("source,target\n0,1\n0,0\n"))["any"].f1 == 1
    )


def test_names_that_look_the_same_are_the_same(written):
    truth = written("cause,effect\nGro\u0308ße,heart\u00a0rate\n")
    assert bcd_jax.score([("Größe", "heart rate")], truth)["any"].f1 == 1


def test_what_was_assumed_is_said():
    assert "matched by position" in str(bcd_jax.score(EXACT, UNION))
    assert "only some edges" in str(bcd_jax.score(EXACT, [("a", "b", "mean"), ("c", "b", "any")]))
    assert "probabilities select" in str(bcd_jax.score(EXACT.edges().iloc[:, :4], EXACT))
    assert "Only edges names 'A'" in str(bcd_jax.score([("A", "b")], [("a", "b")]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cause,effect\nA,b\nb,cc\n", r"'A' \(did you mean 'a'\?\), 'cc' \(did you mean 'c'\?\)"),
        ("cause,effect,Effect\na,b,c\n", "more than one column called effect"),
        ("cause,effect\na,\n", "one end missing"),
        ("cause,effect\na,b,c\n", "more cells than columns"),
        ("cause,effect,kind\na,b,varience\n", "did you mean 'variance'"),
        ("cause,effect,probability\na,b,95\n", "'95' in the column probability"),
        ("cause,effect,selected\na,b,maybe\n", "'maybe' in the column selected"),
        ("cause,effect,selected\na,b,true\na,b,false\n", "disagree on 'a' → 'b'"),
        ("effect,kind,selected\nb,any,true\nc,any,false\n", "header cause,effect"),
        ("a,b\nc,b\n", "header cause,effect"),
        ("a,b,c\n0,1,0\n0,0,0\n", "3 columns and 2 rows"),
        ("a,b,c\n0,1,0\n0,0\n0,0,0\n", "2 values in row 'b'"),
        ("a,b,c\n0,x,0\n0,0,0\n0,1,0\n", "'x' in row 'a', column 'b'"),
        ("a,b,b\n0,1,0\n0,0,0\n0,0,0\n", "a different name"),
        (",a,b,c\na,0,1,0\nB,0,0,0\nc,0,0,0\n", "row labels .* 'B'"),
        ("a,b\n0,1\n0,0\n", "edges names variables that .* lacks: 'c'"),
        ("0,1\n0,0\n", "has 2 variables and edges has 3"),
        ("", "empty"),
    ],
)
def test_an_unusable_truth_is_refused_with_its_name_and_the_reason(written, text, message):
    with pytest.raises(InputError, match=message) as error:
        bcd_jax.score(EXACT, written(text))
    assert "truth.csv" in str(error.value)


@pytest.mark.parametrize(
    ("edges", "truth", "message"),
    [
        (EXACT, None, "truth must be a path"),
        (EXACT, {}, "empty dict"),
        (EXACT, {"means": MEAN}, "did you mean 'mean'"),
        (EXACT, np.zeros((2, 3, 3)), r"shape \(2, 3, 3\)"),
        ([(f"a{n}", f"b{n}") for n in range(2501)], EXACT, "limit of 5,000 variables"),
        (EXACT, UNION * np.nan, "takes only numbers"),
        (EXACT.edges(), UNION, "does not give their order"),
        ([("a", "a")], EXACT, "from 'a' to itself"),
        (EXACT, [("`kind`", "`kind`")], "^[^`]*$"),
    ],
)
def test_unusable_arguments_are_refused(edges, truth, message):
    with pytest.raises(InputError, match=message):
        bcd_jax.score(edges, truth)


def test_the_command_scores_three_graphs_from_two_matrices(shared_data, tmp_path, capsys):
    files = {k: shared_data / f"mean_variance/d10_add_0.{k}.csv" for k in ("mean", "variance")}
    graphs = {kind: pd.read_csv(file).to_numpy(bool)[None] for kind, file in files.items()}
    write_result(posterior_of(graphs)._result, tmp_path)
    assert main(["score", str(tmp_path / "edges.csv"), *map(str, files.values())]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Graph", "mean", "variance", "any"] in lines
    assert ["F1", "1.000", "1.000", "1.000"] in lines


def test_the_command_shows_the_cycle_in_a_published_truth(shared_data, capsys):
    files = [str(shared_data / "sachs" / name) for name in ("graph.csv", "graph_with_cycle.csv")]
    assert main(["score", *files]) == 0
    assert "cycle 'PIP3' → 'plcg' → 'PIP2' → 'PIP3'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("edges", "truth", "shd", "note"),
    [
        ("score-undirected", "score-undirected.graph", 2, "An undirected edge counts as one"),
        ("score-endpoints", "score-endpoints.graph", 0, "causal-learn"),
        ("truth-tetrad.graph", "truth-tetrad", 0, ""),
        ("truth-cycle.graph", "truth-cycle", 1, "has the cycle"),
    ],
)
def test_the_known_cases_are_scored(shared_data, edges, truth, shd, note):
    result = bcd_jax.score(*(shared_data / "cases" / f"{name}.csv" for name in (edges, truth)))
    assert result["any"].shd == shd
    assert note in " ".join(result.notes)


def test_the_command_writes_only_when_asked(written, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = ["score", *[str(written("cause,effect\na,b\n"))] * 2, "--seed", "3"]
    assert main(arguments) == 0
    assert [file.name for file in tmp_path.iterdir()] == ["truth.csv"]
    assert main([*arguments, "--out", "scores"]) == 0
    assert json.loads((tmp_path / "scores/score.json").read_text("utf-8"))["any"]["f1"] == 1
    assert main([*arguments, "--kind", "both"]) == 2
    assert "--kind must be one of mean, variance, any" in capsys.readouterr().err


def test_scoring_files_and_importing_the_readers_and_the_page_load_no_heavy_library(written):
    code = (
        "import sys, bcd_jax.cli; assert bcd_jax.cli.main(sys.argv[1:]) == 0; "
        "import bcd_jax.files.knowledge, bcd_jax.files.graphs.export, bcd_jax.report.discovery; "
        "print(*sys.modules)"
    )
    file = written("cause,effect\na,b\n")
    said = subprocess.check_output([sys.executable, "-c", code, "score", file, file], text=True)
    modules = set(said.split())
    assert "bcd_jax.tables.table" in modules
    assert not {"jax", "matplotlib", "networkx", "openpyxl", "pandas", "scipy", "xarray"} & modules


def test_a_graph_without_variables_has_no_paths():
    assert closure(np.zeros((0, 0), bool)).shape == (0, 0)
