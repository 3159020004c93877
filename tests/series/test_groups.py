"""Graphs and effects within groups, between them, and in short panels."""

import numpy as np
import pandas as pd
import pytest

import bcd_jax
from bcd_jax import InputError, Knowledge
from bcd_jax.discovery.design import make_design
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.paths import closure
from benchmarks.parts.simulated_groups import cluster_trial, feedback, stores

FIRST = Knowledge(before=[("x", "y")])


def discover(table, **arguments):
    return bcd_jax.discover(table, progress=False, **arguments)


def grouped(count, size):
    """Each row's group, three levels that go together, and three noises."""
    random, unit = np.random.default_rng(0), np.arange(count).repeat(size)
    levels = random.normal(size=count) + 0.5 * random.normal(size=(3, count))
    return unit, 1.5 * levels[:, unit], random.normal(size=(3, len(unit)))


@pytest.mark.parametrize(("count", "size"), [(1000, 2), (40, 20), (6, 150)])
def test_levels_that_go_together_make_no_edge_whatever_the_kind_of_column(count, size):
    unit, levels, noise = grouped(count, size)
    a, b, c = levels + noise
    found = discover(pd.DataFrame({"id": unit, "a": a, "b": np.exp(b / 2), "c": c > 0}), group="id")
    assert found.probabilities().to_numpy().max() < 0.3
    assert not found.findings


def test_a_groups_own_spread_is_no_variance_edge_but_a_real_one_is_found():
    unit, levels, noise = grouped(40, 25)
    a = levels[0] + noise[0]
    columns = {"a": a, "b": noise[1] * np.exp(levels[1] / 3), "c": noise[2] * np.exp(noise[0] / 2)}
    found = discover(pd.DataFrame({"id": unit, **columns}))
    assert list(found.to_networkx().edges(data="kind")) == [("a", "c", "variance")]


def test_a_line_within_a_few_groups_has_no_sure_direction():
    found = discover(stores(0, count=6, rows=900).table, group="outlet")
    assert found.link_probability("x", "y") > 0.9
    assert found.probabilities().to_numpy().max() < 0.9


@pytest.mark.parametrize("arguments", [{}, {"count": 120}, {"count": 40, "as_numbers": True}])
def test_the_effect_within_groups_is_not_that_between_them(arguments):
    study = stores(0, **arguments)
    assert study.table["x"].corr(study.table["y"]) > 0.2
    found = discover(study.table, knowledge=Knowledge(tiers=[["outlet"], ["x"], ["y"]]))
    effect = found.effect("x", "y", study.values)
    assert effect.mean_change.low < -2 < effect.mean_change.high < -1.25
    assert effect.adjusted_for == ("outlet",)
    assert bcd_jax.score(found, [("outlet", "x"), ("x", "y")])["any"].shd == 0
    low, high = (found.what_if({"x": x}, 4000)["y"].mean() for x in study.values)
    assert high - low == pytest.approx(-2, abs=0.5)


def test_a_column_that_is_constant_within_groups_counts_once_for_each():
    unit, levels, noise = grouped(60, 15)
    arm = unit % 2
    columns = {"idle": np.sin(7 * unit), "shifted": levels[0] / 3 + 2 * arm + noise[0]}
    columns["widened"] = levels[1] + noise[1] * np.exp(arm)
    found = discover(pd.DataFrame({"id": unit, "arm": arm, **columns}), context="arm")
    edges = {("arm", "shifted", "mean"), ("arm", "widened", "variance")}
    assert set(found.to_networkx().edges(data="kind")) == edges
    assert not np.diagonal(closure(found.sample()["any"]), axis1=1, axis2=2).any()
    assert [one.code for one in found.effect("shifted", "idle").findings] == ["not_identified"]
    with pytest.raises(InputError, match="each group has one value of 'arm'"):
        found.what_if({"arm": 1})


def test_the_interval_of_a_cluster_trial_is_that_of_its_groups():
    study = cluster_trial(0)
    change = discover(study.table, context="x").effect("x", "y").mean_change
    arms = study.table.groupby(["x", "id"])["y"].mean().groupby("x")
    width = 2 * 2.05 * np.sqrt((arms.var() / arms.count()).sum())
    assert change.estimate == pytest.approx(
        study.table.groupby("x")["y"].mean().diff()[1], abs=0.01
    )
    assert change.high - change.low == pytest.approx(width, rel=0.25)


def test_too_few_groups_for_their_own_columns_are_said_to_be():
    found = discover(cluster_trial(0, count=6, size=60).table, group="id")
    assert [(one.code, one.columns) for one in found.findings] == [("few_rows", ("x",))]


def test_short_series_have_no_false_lagged_edges():
    table = feedback(0, steps=4, count=700).table
    found = discover(table)
    assert set(found.to_networkx().edges) == {("x", "y"), ("y", "x")}
    # Less than the two rows in three that a mean would leave.
    assert make_design(read_table(table)).effective_weights.max() < 0.5
