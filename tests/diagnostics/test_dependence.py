"""What a table is worth whose rows resemble their neighbours, and the mark of a hidden cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from bcd_jax.diagnostics.dependence import dependent_rows, row_dependence
from bcd_jax.diagnostics.sources import looks_confounded
from bcd_jax.files.tables.read import read_table
from benchmarks.parts.case_tables import CLEAN, ROWS, case_table


def named(frame):
    table = read_table(frame)
    return [one.columns for one in dependent_rows(table, row_dependence(table), discounted=True)]


@pytest.mark.parametrize("memory", [0.5, 0.8])
def test_serial_noise_inflates_the_evidence_as_bartlett_says(memory):
    noise = np.random.default_rng(0).normal(size=(5000, 4))
    table = read_table(pd.DataFrame(signal.lfilter([1], [1, -memory], noise, axis=0)))
    expected = (1 + memory**2) / (1 - memory**2)
    assert row_dependence(table).typical == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("kind", ["time-series", "shared-trend"])
def test_a_series_or_a_drift_is_named(kind):
    assert sum(bool(named(case_table(kind, seed).table)) for seed in range(10)) >= 9


@pytest.mark.parametrize("kind", CLEAN)
def test_independent_rows_are_not_accused_even_if_sorted(kind):
    tables = [case_table(kind, seed).table for seed in range(10)]
    assert not any(map(named, tables))
    assert sum(bool(named(table.sort_values(table.columns[0]))) for table in tables) <= 1


def test_labels_are_a_series_only_if_they_last_from_row_to_row():
    random, series = np.random.default_rng(0), case_table("labels-in-time", 0).table
    assert len(named(series)[0]) == 5
    alike = case_table("labels-noisy", 0).table[:ROWS]
    assert not named(alike.mask(random.random(alike.shape) < 0.3))


def test_a_skewed_hidden_cause_is_told_from_an_edge():
    def share(draw):
        return np.mean([looks_confounded(np.array(draw(s)), np.ones(ROWS)) for s in range(40)])

    def edge(seed):
        cause, noise = np.random.default_rng(seed).exponential(size=(2, ROWS))
        return cause, cause + noise

    assert share(lambda seed: case_table("hidden-cause", seed).table.T) >= 0.9
    assert share(edge) <= 0.1
