"""`discover` on continuous tables, from end to end. Most share a shape, and so a compilation."""

import shlex

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from jax.random import key

import bcd_jax
from bcd_jax import InputError, Knowledge, simulate
from bcd_jax._base import machine
from bcd_jax.api import discover as api
from bcd_jax.cli import main
from bcd_jax.discovery import restarts

ROWS, NAMES = 1000, list("ABCDEFGH")
BRIEF = {"method": "variational", "restarts": 2, "rounds": 10}


def discover(table, **arguments):
    return bcd_jax.discover(table, progress=False, **arguments)


def simulated(seed, noise="normal", **settings):
    model = simulate.sample_mean_variance_model(
        key(seed), 8, mean_edges=7, variance_edges=5, **settings
    )
    model = model.replace(noise=noise)  # which saves compiling a pilot run with that noise
    table = pd.DataFrame(simulate.sample_table(key(seed + 100), model, ROWS), columns=NAMES)
    graphs = {"mean": model.mean_graph, "variance": model.variance_graph}
    return table.astype(float), {k: pd.DataFrame(g, NAMES, NAMES) for k, g in graphs.items()}


def few(seed=0, **columns):
    """A column x, the given functions of x and noise, and enough unrelated ones to make four."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(ROWS, 4)), columns=["x", *columns, *"pqr"][:4])
    return table.assign(**{name: f(table["x"], table[name]) for name, f in columns.items()})


@pytest.fixture(scope="module")
def case():
    table, truth = simulated(0)
    return table, truth, discover(table)


def test_both_graphs_are_found_and_confident_edges_are_true(case):
    results = [bcd_jax.score(case[2], case[1])]
    for seed, settings in enumerate([{"mechanism": "interacting"}, {"noise": "student"}], 1):
        table, truth = simulated(seed, **settings)
        results.append(bcd_jax.score(discover(table), truth))
    for kind in ("mean", "variance", "any"):
        assert np.mean([result[kind].f1 for result in results]) > 0.8
        assert np.mean([result[kind].confident_precision for result in results]) > 0.85
    assert not case[2].warnings


def test_the_same_seed_gives_the_same_result(case):
    again = discover(case[0])
    pd.testing.assert_frame_equal(again.edges(), case[2].edges(), check_exact=True)
    np.testing.assert_array_equal(again.sample()["mean"], case[2].sample()["mean"])


def test_units_and_the_order_of_rows_and_columns_hardly_matter(case):
    table, _, posterior = case
    other = discover((table * np.logspace(-30, 30, 8) * -1).iloc[::-1, ::-1], seed=1)
    for kind in posterior.kinds:
        moved = other.probabilities(kind).loc[NAMES, NAMES] - posterior.probabilities(kind)
        assert moved.abs().max().max() < 0.05


def test_independent_columns_give_at_most_one_edge():
    random, two = np.random.default_rng(0), (ROWS, 2)
    draws = random.normal(size=two), random.lognormal(size=two), random.standard_t(3, two)
    posterior = discover(np.hstack([*draws, random.poisson([1, 6], two)]))
    assert posterior.selected().to_numpy().sum() <= 1


@pytest.mark.slow
def test_columns_with_few_values_can_be_causes_and_effects():
    table = few(
        level=lambda x, e: (2 * np.cos(2 * x) + e).round().clip(-2, 2), on=lambda x, e: e > 0
    )
    table["p"] *= 1 + table["on"]
    posterior = discover(table)
    assert set(posterior.to_networkx().edges(data="kind")) == {
        ("x", "level", "mean"),
        ("on", "p", "variance"),
    }


def test_a_linear_normal_pair_is_a_toss_up_with_a_warning():
    posterior = discover(few(y=lambda x, e: x + e))
    assert 0.1 < posterior.edge_probability("x", "y") < 0.9
    assert posterior.link_probability("x", "y") > 0.9
    assert [(one.code, set(one.columns)) for one in posterior.findings] == [
        ("unsure_direction", {"x", "y"})
    ]


def test_an_intervention_settles_what_observation_cannot():
    table = few(y=lambda x, e: np.where(x.index < 400, 1.4 * e, x + e))
    table["target"] = np.where(table.index < 400, "y", "")
    posterior = discover(table, target_column="target")
    assert posterior.edge_probability("x", "y") > 0.95
    assert not posterior.findings


def test_mixed_groups_get_a_warning_about_the_fit():
    posterior = discover(few(y=lambda x, e: x * np.where(x.index % 2, 2, -2) + 0.3 * e))
    assert any(one.code == "poor_fit" and "group" in one.message for one in posterior.findings)


def test_runs_that_disagree_get_a_warning_that_names_the_pair():
    each = np.zeros((4, 3, 3))
    assert restarts.disagreement("abc", each, "chains", "wait") == (0, [])
    each[0, 2, 0] = 0.9
    spread, (warning,) = restarts.disagreement("abc", each, "chains", "wait")
    assert spread == 0.9
    assert "'a' – 'c'" in warning.message
    assert (warning.code, warning.columns) == ("not_converged", ("a", "c"))


@pytest.fixture(params=["order", "variational"])
def either_method(request):
    if request.param == "order":
        return {}
    request.getfixturevalue("short_runs")
    return BRIEF


def test_every_sample_obeys_the_knowledge_even_against_the_data(either_method):
    table = few(y=lambda x, e: x**2 + e / 2, z=lambda x, e: e * np.exp(x / 2))
    knowledge = Knowledge(
        before=[("y", "x")],
        forbidden=[("x", "z", "variance")],
        required=[("p", "z", "variance"), ("p", "y")],
    )
    posterior = discover(table, knowledge=knowledge, **either_method)
    assert posterior.path_probability("x", "y") == 0
    assert posterior.edge_probability("x", "z", "variance") == 0
    assert posterior.edge_probability("p", "z", "variance") == pytest.approx(1)
    assert posterior.edge_probability("p", "y") == pytest.approx(1)
    for graph in posterior.sample(50)["any"]:
        assert nx.is_directed_acyclic_graph(nx.DiGraph(graph))


@pytest.mark.slow
def test_the_variational_learner_finds_both_kinds_from_either_start():
    table = few(y=lambda x, e: np.sin(2 * x) + e / 2, z=lambda x, e: e * np.exp(np.tanh(2 * x)))
    for start in ("cold", "order"):
        posterior = discover(table, method="variational", start=start)
        assert set(posterior.to_networkx().edges(data="kind")) == {
            ("x", "y", "mean"),
            ("x", "z", "variance"),
        }


def test_a_diverged_run_is_an_error(short_runs):
    with pytest.raises(bcd_jax.NumericalError, match="learning_rate"):
        discover(few(), **BRIEF, learning_rate=1e30)


def test_64_bit_mode_changes_nothing(either_method):
    table = few(y=lambda x, e: x**2 + e)
    plain, before = discover(table, **either_method).edges(), jax.config.jax_enable_x64
    # The context manager would not reach the threads that do the work.
    jax.config.update("jax_enable_x64", True)
    try:
        wide = discover(table, **either_method).edges()
    finally:
        jax.config.update("jax_enable_x64", before)
    pd.testing.assert_frame_equal(wide, plain, check_exact=True)


@pytest.mark.parametrize(
    "ignore", [np.int64(3), "3", iter([3])], ids=["number", "text", "iterator"]
)
def test_a_column_is_ignored_however_it_is_named(ignore):
    posterior = discover(pd.DataFrame(few().to_numpy() > 0), ignore=ignore)
    assert (len(posterior.names), posterior.config["ignore"]) == (3, ["3"])


def test_a_table_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(machine, "available_bytes", lambda: 10**6)
    with pytest.raises(InputError, match=r"1,000 rows of 4 columns need about .* random sample"):
        discover(few())


def test_the_estimator_follows_scikit_learn():
    table = few(y=lambda x, e: x**2 + e)
    estimator = bcd_jax.CausalDiscovery(seed=3).set_params(ignore=[])
    clone = type(estimator)(**estimator.get_params())
    assert clone.fit(table) is clone
    assert np.argwhere(clone.adjacency_matrix_).tolist() == [[0, 1]]
    assert clone.feature_names_in_.tolist() == list(table)
    assert clone.posterior_.config["seed"] == 3


def test_the_example_shows_the_truth_and_writes_every_file(tmp_path, capsys):
    assert main(["discover", "--example", "--out", str(tmp_path)]) == 0
    assert "The truth:" in capsys.readouterr().out
    files = {
        "edges.csv",
        "findings.json",
        "posterior.nc",
        "graph.graphml",
        "graph.dot",
        "graph.dagitty",
        *(f"selected_graph.{form}" for form in ("pdf", "svg", "png")),
        "report.html",
    }
    assert {file.name for file in tmp_path.iterdir()} == files
    assert len(pd.read_csv(tmp_path / "edges.csv")) == 3 * 8 * 7
    assert main(["discover", "--example", "--out", str(tmp_path)]) == 2


@pytest.mark.parametrize(("file", "ignore"), [("my table.csv", ["note"]), ("-t.csv", ["a", "-b"])])
def test_the_reported_command_repeats_the_run(file, ignore, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = []
    monkeypatch.setattr(api, "write_report", lambda *_, command, truth: commands.append(command))
    (few(y=lambda x, e: x + e) > 0).assign(**dict.fromkeys(ignore, "text")).to_csv(
        file, index=False
    )
    (tmp_path / "known.txt").write_text("y before x\n")
    first = discover(file, ignore=ignore, knowledge="known.txt", seed=5, out="first")
    assert main([*shlex.split(commands[0])[1:], "--out", "second"]) == 0
    second = bcd_jax.load_posterior("second")
    assert second.config == {**first.config, "table": second.config["table"]}
    assert (tmp_path / file).samefile(second.config["table"])
    pd.testing.assert_frame_equal(second.edges(), first.edges())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"table": None}, "either a table or `example`"),
        ({"example": True}, "either a table or `example`"),
        ({"method": "pc"}, "`method`"),
        ({"restarts": 2}, "`restarts` is not an option of order"),
        ({"method": "variational", "temperature": 0}, "`temperature`"),
        ({"knowledge": {"before": []}}, "`knowledge`"),
        ({"knowledge": Knowledge(before=[("x", "p"), ("p", "x")])}, "cycle"),
        ({"table": few().assign(q=lambda t: t["x"])}, "'q'"),
        (
            {"table": few().assign(q=lambda t: t["q"].shift()), **BRIEF},
            "`method` order.*`drop_missing`",
        ),
        ({"table": few().assign(q=[*"abcd"] * 250), **BRIEF}, "levels of 'q': use `method` order"),
        (
            {
                "table": few().assign(q=[*"abcd"] * 250),
                "knowledge": Knowledge(required=[("x", "q", "variance")]),
            },
            "'q', which is nominal",
        ),
        ({"table": few().head(10)}, "too few rows"),
        ({"table": few() > 0, "method": "variational"}, "continuous"),
    ],
)
def test_bad_input_is_named_and_leaves_no_files(arguments, words, tmp_path):
    with pytest.raises(InputError, match=words):
        discover(**{"table": few(), **arguments}, out=tmp_path)
    assert not list(tmp_path.iterdir())
