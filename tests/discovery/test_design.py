"""What is decided before any fit."""

import numpy as np
import pandas as pd
import pytest

from bcd_jax import Knowledge, discover
from bcd_jax.discovery.design import make_design, stored_design
from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.table import Column, Table

READING = {"weight_column": "n", "ordinal": [*"abcd"]}


def counts(rows=1000):
    """Four columns of five levels, of which the second follows the first a little."""
    numbers = np.random.default_rng(0).normal(size=(rows, 4))
    numbers[:, 1] += 0.2 * numbers[:, 0]
    levels = pd.DataFrame(np.digitize(numbers, [-1, -0.3, 0.3, 1]), columns=[*"abcd"])
    return levels.groupby([*"abcd"]).size().rename("n").reset_index()


def with_a_gap(table):
    return table.assign(d=table["d"].mask(table.index == table["n"].idxmax()))


@pytest.mark.parametrize("method", ["order", "variational", "enco"])
@pytest.mark.parametrize("change", [pd.DataFrame.copy, with_a_gap])
def test_a_table_of_counts_is_not_taken_for_a_series(method, change):
    design = make_design(read_table(change(counts()), **READING), method=method)
    assert np.max(design.dependence) == 1
    assert design.effective_weights.sum() == 1000


def test_a_series_with_counts_is_still_one():
    walks = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=0))
    table = read_table(walks.assign(n=[1, 2] * 250), weight_column="n")
    assert make_design(table).dependence.typical > 10


def test_only_the_incomplete_rows_of_counts_are_written_out():
    frame = with_a_gap(counts())
    table = make_design(read_table(frame, **READING)).table
    assert len(table.values) == len(frame) - 1 + frame["n"].max()
    assert (table.weights[~table.observed.all(axis=1)] == 1).all()
    assert table.observations == 1000


def test_one_gap_in_a_table_of_counts_leaves_a_link_as_it_was():
    whole, gappy = (
        discover(frame, progress=False, **READING) for frame in (counts(), with_a_gap(counts()))
    )
    links = [one.probabilities() + one.probabilities().T for one in (whole, gappy)]
    assert links[0].loc["a", "b"] > 0.4
    np.testing.assert_allclose(*links, atol=0.05)
    assert "dependent_rows" not in [finding.code for finding in gappy.findings]


def test_four_counts_and_many_incomplete_rows_keep_their_link():
    frame = pd.DataFrame(
        {"a": [*"xxyyxy"], "b": [*"uvuv", None, None], "n": [60, 20, 20, 60, 90, 90]}
    )
    found = discover(frame, weight_column="n", progress=False).probabilities()
    assert found.loc["a", "b"] + found.loc["b", "a"] > 0.95


def test_a_stored_result_gives_its_design_again():
    frame, knowledge = with_a_gap(counts()), Knowledge(forbidden=[("a", "c")])
    options = {"plain": True, "imputations": 2, "seed": 5}
    posterior = discover(frame, knowledge=knowledge, progress=False, **options, **READING)
    table = read_table(frame, **READING)
    again = stored_design(table, posterior.config, posterior.diagnostics["model"])
    assert (again.recalibrate, again.imputations, again.seed) == (False, 2, 5)
    assert not again.known.allowed[:, 0, 2].any()
    assert again.known.allowed[:, 2, 0].all()


@pytest.mark.parametrize(("columns", "samples"), [(200, 2000), (300, 888), (500, 500)])
def test_only_a_very_wide_table_gets_fewer_graphs(columns, samples):
    values = np.random.default_rng(0).normal(size=(20, columns))
    table = Table.of(tuple(Column(f"x{index}") for index in range(columns)), values)
    assert make_design(table, plain=True).samples == samples
