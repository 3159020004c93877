"""The default posterior, which allows for a wrong model. Tables of 1000 rows share programs."""

import json

import chex
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bcd_jax
from bcd_jax.diagnostics import recalibration
from bcd_jax.graphs.metrics import SURE, skill
from bcd_jax.graphs.paths import closure
from benchmarks import fit_recalibration
from benchmarks.parts.wrong_models import simulate

ROWS, COLUMNS = 1000, 6
# The weights were fitted on none of these seeds.
SEEDS = range(9000, 9016)


def discover(table, **arguments):
    return bcd_jax.discover(table, progress=False, **arguments)


def pooled(cases, **arguments):
    """The probability and the truth of every possible edge."""
    pairs, chances, truths = ~np.eye(COLUMNS, dtype=bool), [], []
    for case in cases:
        found = discover(case.table, **arguments).probabilities()
        chances.append(found.to_numpy()[pairs])
        truths.append(case.graph.loc[found.index, found.columns].to_numpy()[pairs])
    return np.concatenate(chances), np.concatenate(truths)


def noisy_hub(seed=0):
    """Five columns follow one cause closely, and that cause is measured with error."""
    cause, *noise = np.random.default_rng(seed).normal(size=(COLUMNS + 1, ROWS))
    children = {f"y{i}": np.tanh(cause + i / 4) + 0.1 * noise[i] for i in range(1, COLUMNS)}
    return pd.DataFrame({"x": cause + 0.4 * noise[0], **children})


@pytest.fixture(scope="module")
def hub():
    return discover(noisy_hub())


def test_sure_edges_are_true_under_a_wrong_model_where_plain_ones_are_not():
    faults = ("measured", "hidden"), ("measured", "warped"), ("batches",), ("hidden",)
    cases = [simulate(s, COLUMNS, ROWS, faults[s % 4], plain_numbers=True) for s in SEEDS]
    default, truth = pooled(cases)
    assert (default > SURE).sum() >= 30
    assert truth[default > SURE].mean() > 0.87  # which leaves room for chance among 60 edges
    plain, some = pooled(cases[:8], plain=True)
    assert some[plain > SURE].mean() < 0.8
    assert skill(default[: len(some)], some) > skill(plain, some) + 0.1


def test_most_edges_of_a_sound_table_stay_sure():
    cases = [simulate(s, COLUMNS, ROWS, (), "curved", "sparse", True) for s in SEEDS[:4]]
    chances, truth = pooled(cases)
    assert (chances[truth] > SURE).mean() > 0.75
    assert truth[chances > SURE].all()


def test_the_children_of_a_noisy_cause_are_not_surely_linked_and_the_cause_is_named(hub):
    siblings = hub.probabilities().drop(index="x", columns="x").to_numpy()
    plain = discover(noisy_hub(), plain=True).probabilities().drop(index="x", columns="x")
    assert siblings.max() < SURE < plain.to_numpy().max()
    assert "hidden_cause" in [finding.code for finding in hub.findings]


def test_samples_edges_and_paths_are_one_distribution(hub):
    graphs = hub.sample()
    for kind in hub.kinds:
        chex.assert_trees_all_close(graphs[kind].mean(axis=0), hub.probabilities(kind).to_numpy())
    paths = np.mean([closure(graph) for graph in graphs["any"]], axis=0)
    assert not paths.diagonal().any()
    assert hub.path_probability("x", "y5") == pytest.approx(paths[0, 5])


@pytest.mark.parametrize(("plain", "words"), [(False, "are lowered"), (True, "hold if the model")])
def test_the_page_says_whether_the_posterior_was_recalibrated(plain, words, tmp_path):
    posterior = discover(noisy_hub()[["x", "y1"]], plain=plain, out=tmp_path)
    assert posterior.diagnostics["doubted"] != plain
    assert f"The probabilities {words}" in (tmp_path / "report.html").read_text("utf-8")


def test_a_line_between_logarithms_has_no_favoured_direction():
    tables = np.random.default_rng(0).normal(size=(9, 2, ROWS))
    found = [discover(pd.DataFrame({"a": a, "b": np.exp(0.8 * a + 0.6 * e)})) for a, e in tables]
    assert 0.4 < np.median([one.edge_probability("a", "b") for one in found]) < 0.7


def test_knowledge_settles_a_direction_and_a_required_edge_stays_certain():
    known = bcd_jax.Knowledge(before=[("x", "y1")], required=[("y4", "y5"), ("y1", "y5")])
    posterior = discover(noisy_hub(), knowledge=known)
    assert posterior.edge_probability("y4", "y5") == posterior.edge_probability("y1", "y5") == 1
    assert posterior.path_probability("y1", "x") == 0


@pytest.mark.parametrize("fault", ["dependent_rows", "duplicate_rows"])
def test_rows_that_are_not_independent_make_no_sure_edge(fault):
    random = np.random.default_rng(0)
    noise = random.normal(size=(ROWS, 4))
    tables = {
        "dependent_rows": signal.lfilter([1], [1, -0.97], noise, axis=0),
        "duplicate_rows": noise[random.integers(100, size=ROWS)],
    }
    posterior = discover(tables[fault])
    assert fault in [finding.code for finding in posterior.findings]
    assert posterior.probabilities().to_numpy().max() < 0.75
    assert discover(tables[fault], plain=True).probabilities().to_numpy().max() > SURE


def test_the_fit_recovers_known_weights():
    random = np.random.default_rng(0)
    features = {"constant": np.ones(50_000), "feature": random.normal(size=50_000)}
    ceiling = random.uniform(0.6, 1, 50_000)
    outcome = random.random(50_000) < ceiling / (1 + np.exp(-1 + 0.5 * features["feature"]))
    found = fit_recalibration.logistic(features, outcome, np.ones(50_000), ceiling)
    assert found == pytest.approx({"constant": 1, "feature": -0.5}, abs=0.07)


def test_the_weights_are_not_stale():
    """If this fails, run `python -m benchmarks.fit_recalibration`."""
    then, now = (
        json.loads(fit_recalibration.WITNESSES_FILE.read_text()),
        fit_recalibration.witnesses(),
    )
    assert list(recalibration.fitted_weights()[recalibration.IN_A_TABLE]) == list(now[0])
    assert len(now[0]) <= 13
    for earlier, present in zip(then, now, strict=True):
        assert present == pytest.approx(earlier, abs=0.03)


def test_no_link_rises_and_a_strong_one_in_a_sound_table_stays():
    cases = [simulate(s, COLUMNS, ROWS, (), "curved", "sparse", True) for s in SEEDS[:3]]
    for table in noisy_hub(), *(case.table for case in cases):
        default, plain = (discover(table, plain=plain).probabilities() for plain in (False, True))
        assert ((default + default.T) <= (plain + plain.T) + 0.005).all(axis=None)
    a, b = np.random.default_rng(0).normal(size=(2, ROWS))
    assert discover(pd.DataFrame({"a": a, "b": a + b})).link_probability("a", "b") > 0.995


def test_each_scale_of_a_questionnaire_is_named_as_one_source():
    random = np.random.default_rng(0)
    traits = random.normal(size=(2, ROWS)).repeat(5, axis=0) * np.resize([1, 1, -1], 10)[:, None]
    answers = np.digitize(traits + random.normal(size=traits.shape), [-1.5, -0.5, 0.5, 1.5])
    names = [f"{scale}{item}" for scale in "pq" for item in range(5)]
    posterior = discover(pd.DataFrame(dict(zip(names, answers + 1, strict=True))))
    named = {one.columns for one in posterior.findings if one.code == "hidden_cause"}
    assert named == {tuple(names[:5]), tuple(names[5:])}
    assert posterior.probabilities().to_numpy().max() < SURE
