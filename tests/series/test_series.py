"""Lagged graphs, and the response over time."""

import json

import numpy as np
import pandas as pd
import pytest

import bcd_jax
from bcd_jax import InputError, Knowledge
from bcd_jax.graphs.knowledge import Constraints, TermRows
from bcd_jax.mechanisms.families import Family
from bcd_jax.orders.score import Prior
from benchmarks.parts.simulated_groups import feedback


def discover(table, **arguments):
    return bcd_jax.discover(table, progress=False, **arguments)


def likely(posterior, kind):
    rows = posterior.lags().query("kind == @kind and probability > 0.5")
    return set(rows[["cause", "effect", "lag"]].itertuples(index=False, name=None))


def with_memory(noise, memory=0.7):
    return np.convolve(noise, memory ** np.arange(60))[: len(noise)]


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    feedback(0).table.sample(frac=1, random_state=0).to_csv(folder / "table.csv", index=False)
    return folder, discover(folder / "table.csv", out=folder / "result")


@pytest.fixture(scope="module")
def spread():
    x, y, z = np.random.default_rng(0).normal(size=(3, 800))
    x = with_memory(x) / 1.4
    table = pd.DataFrame({"x": x, "y": y * np.exp(np.roll(x, 2) / 2), "z": z + x**2})
    return discover(table, lags=3)


def test_feedback_is_found_with_no_flags_and_in_any_order_of_rows(loop):
    _, found = loop
    own = {(name, name, 1) for name in "xyz"}
    assert likely(found, "mean") == {("x", "y", 1), ("y", "x", 1), *own}
    assert found.diagnostics.items() >= {"time": "date", "lags": 1}.items()
    assert set(found.to_networkx().edges) == {("x", "y"), ("y", "x")}
    assert set(found.edges().query("selected")["grounds"]) == {"time"}
    assert not found.findings
    np.testing.assert_array_equal(
        discover(feedback(0).table).probabilities(), found.probabilities()
    )


def test_edges_act_on_the_variance_at_a_lag_and_on_the_mean_within_a_step(spread):
    assert likely(spread, "variance") == {("x", "y", 2)}
    assert likely(spread, "mean") == {("x", "x", 1), ("x", "z", 0)}


def test_a_columns_own_volatility_makes_no_edge():
    noise = np.random.default_rng(0).normal(size=(2, 1500))
    variance = np.ones(2)
    for step in noise.T:
        step *= np.sqrt(variance)
        variance = 0.05 + 0.85 * variance + 0.12 * step**2
    assert likely(discover(pd.DataFrame(noise.T), lags=1), "any") == {("0", "0", 1), ("1", "1", 1)}


def test_a_shared_trend_and_week_make_no_edge():
    days, noise = np.arange(500), np.random.default_rng(0).normal(size=(3, 500))
    table = pd.DataFrame(np.transpose(noise + days / 150 + 2 * (days % 7 > 4)))
    found = discover(table.assign(date=pd.date_range("2021-03-01", periods=500)))
    assert found.diagnostics["calendar"] == ["trend", "day of the week"]
    assert found.probabilities().to_numpy().max() < 0.5
    assert "`time`" in discover(table).findings[0].message


def test_a_cause_may_act_by_how_unusual_it_was():
    days, (x, y) = np.arange(700), np.random.default_rng(0).normal(size=(2, 700))
    table = pd.DataFrame({"x": x + 6 * np.sin(days % 7), "y": y + abs(np.roll(x, 1))})
    found = discover(table.assign(date=pd.date_range("2021-03-01", periods=700)), lags=1)
    assert found.edge_probability("x", "y", "mean") > 0.9


def test_shocks_that_hit_every_column_give_no_sure_edge():
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 6)) + random.normal(size=(600, 1)) * 1.5
    assert discover(pd.DataFrame(values), lags=1).probabilities().to_numpy().max() < 0.9


def test_all_lags_of_a_pair_share_one_price_and_the_own_past_has_none():
    free = np.zeros((2, 30, 10), bool)
    free[0, [10, 20], 0] = True
    prior = Prior(Constraints(np.zeros((10, 10)), ~free, np.zeros((3, 30, 10)), TermRows(2, free)))
    for parents, odds in ([10, 20], 1), ([11], 30), ([1, 11, 21], 270), ([11, 12], 900):
        family = Family(0, sum(1 << parent for parent in parents))
        assert prior.log_prior(family) == pytest.approx(-np.log(odds))
    assert prior.log_odds(0, np.arange(30) == [[11], [-1]])[0, [21, 22]] == pytest.approx(
        -np.log([3, 30])
    )


def test_knowledge_holds_for_every_lag():
    knowledge = Knowledge(forbidden=[("y", "x")], required=[("z", "y")], no_causes=["date"])
    found = discover(feedback(0).table, knowledge=knowledge)
    assert (found.edge_probability("y", "x"), found.edge_probability("z", "y")) == (0, 1)


def test_gaps_in_a_series_leave_its_graph_alone():
    table = feedback(1).table.sample(frac=0.9, random_state=0)
    table.loc[table.index[:30], "y"] = np.nan
    found = discover(table, imputations=2)
    assert set(found.to_networkx().edges) == {("x", "y"), ("y", "x")}
    change = found.effect("x", "y", [-0.5, 0.5]).mean_change
    assert change.low < 1 < change.high


def test_the_response_to_a_lasting_change_cuts_the_feedback(loop):
    folder, _ = loop
    found = bcd_jax.effect(
        folder / "result", "x", "y", values=[-0.5, 0.5], horizon=4, out=folder / "e"
    )
    means = found.response().query("measure == 'mean_change'")
    truth = 1 - 0.5 ** np.arange(5)
    assert ((means["low"] < truth) & (truth < means["high"])).all()
    assert (means["high"] - means["low"]).max() < 0.8
    stored = json.loads((folder / "e" / "effect.json").read_text())
    assert (
        stored["response"][4]["mean_change"] == stored["mean_change"] == found.mean_change._asdict()
    )
    assert "after 4 steps" in str(found)


def test_the_spread_responds_at_the_lag_of_its_edge(spread):
    ratios = (
        spread.effect("x", "y", [-0.5, 0.5], horizon=3).response().query("measure == 'sd_ratio'")
    )
    np.testing.assert_allclose(ratios["estimate"], np.exp([0, 0, 0.5, 0.5]), rtol=0.15)
    assert spread.drivers("y", by="spread").index[0] == "x"


def test_what_if_gives_a_series_as_it_settles(loop):
    rows = loop[1].what_if({"x": 1}, 2000)
    assert list(rows) == [*"xyz"]
    assert rows["y"].mean() == pytest.approx(1, abs=0.25)


def test_questions_that_do_not_suit_the_table_are_refused(loop):
    for ask, cause in [
        (lambda: loop[1].effect("date", "y"), "this result's time"),
        (lambda: loop[1].effect("x", "y", by="z"), "not for a series"),
        (lambda: loop[1].effect("x", "y", horizon=-1), "`horizon`"),
        (lambda: discover(feedback(0).table, lags=0).effect("x", "y", horizon=2), "with lags"),
        (lambda: discover(feedback(0).table, lags=1, method="variational"), "cannot use `lags`"),
    ]:
        with pytest.raises(InputError, match=cause):
            ask()


def test_a_series_is_stored_whole_and_scored_by_direction(loop, tmp_path):
    folder, found = loop
    found.save(tmp_path / "whole.nc", data=True)
    loaded = bcd_jax.load_posterior(tmp_path / "whole.nc")
    pd.testing.assert_frame_equal(loaded.lags(), found.lags())
    assert (
        loaded.effect("x", "y", horizon=1).mean_change
        == found.effect("x", "y", horizon=1).mean_change
    )
    truth = pd.DataFrame({"cause": [*"xxx"], "effect": [*"yyx"], "lag": [1, 2, 1]})
    for given in found, folder / "result" / "edges.csv", folder / "result" / "lags.csv":
        scores = bcd_jax.score(given, truth)["any"]
        assert (scores.shd, scores.precision, scores.recall) == (1, 0.5, 1)
    assert "reverse" not in " ".join(found.suggest()["questions"])


def test_the_page_shows_lags_and_bands(loop):
    page = (loop[0] / "result" / "report.html").read_text()
    assert page.count(">lag 1<") == 2
    assert "x at lag 1" in page
    assert page.count(", its own past</td>") == 3
    assert 'aria-label="y against day"' in page
