"""Copied rows are told from rows that agree by chance."""

import numpy as np
import pandas as pd
import pytest

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.duplicates import copies


def chain(rows, columns, noise=1.0, seed=0):
    steps = np.random.default_rng(seed).normal(size=(rows, columns))
    return np.cumsum(steps * [1, *[noise] * (columns - 1)], axis=1)


@pytest.mark.parametrize(("columns", "decimals"), [(2, 3), (4, 1), (30, 8)])
def test_each_row_of_a_resampled_table_knows_its_copies(columns, decimals):
    picked = np.random.default_rng(1).integers(100, size=400)
    table = read_table(chain(100, columns).round(decimals)[picked])
    np.testing.assert_array_equal(copies(table), np.bincount(picked)[picked])
    (finding,) = [found for found in table.findings if found.code == "duplicate_rows"]
    assert f"only {len(set(picked))} remain" in finding.message


def test_a_block_pasted_twice_is_found_among_gaps():
    values = chain(300, 4)
    values[::7, 1] = np.nan
    table = read_table(np.concatenate([values, values[:20]]))
    assert copies(table).tolist() == [2] * 20 + [1] * 280 + [2] * 20


@pytest.mark.parametrize("noise", [0.02, 0.2, 1])
@pytest.mark.parametrize(("rows", "columns", "decimals"), [(400, 2, 1), (400, 3, 2), (5000, 4, 1)])
def test_rounded_rows_agree_by_chance_however_close_the_columns(rows, columns, decimals, noise):
    assert copies(read_table(chain(rows, columns, noise).round(decimals))).max() == 1


def test_levels_shared_zeros_and_properties_of_groups_are_not_copies():
    random = np.random.default_rng(0)
    smokers = np.exp(chain(400, 6)) * (random.random((400, 1)) < 0.5)
    sites = np.column_stack([chain(30, 4)[np.arange(400) % 30], random.integers(2, size=400)])
    for values in smokers, sites, chain(400, 8) > 0:
        assert copies(read_table(values)).max() == 1


def test_rows_with_counts_are_not_copies():
    frame = pd.DataFrame(np.tile(chain(50, 3), (2, 1)), columns=list("abc")).assign(n=3)
    assert copies(read_table(frame, weight_column="n")).max() == 1
