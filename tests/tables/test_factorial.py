"""Factors of a designed experiment are told from columns that are merely independent."""

import itertools

import numpy as np
import pandas as pd
import pytest

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.factorial import design_factors


def grid(shape, rows):
    """Replicates in standard order, of which the last may be incomplete."""
    cells = np.array(list(itertools.product(*map(range, shape))))
    return cells[np.arange(rows) % len(cells)]


def with_parity(cells):
    return np.column_stack([cells, cells.sum(axis=1) % (cells.max() + 1)])


@pytest.mark.parametrize(
    "factors",
    [
        pytest.param(grid((2, 2), 460), id="two by two"),
        pytest.param(grid((3, 3, 3), 27), id="no replicates"),
        pytest.param(grid((3, 3, 3), 67), id="incomplete replicate"),
        pytest.param(np.delete(grid((3, 4, 2), 240), [5, 40, 41, 99, 150], 0), id="lost rows"),
        pytest.param(with_parity(grid((2,) * 5, 32)), id="half fraction"),
        pytest.param(with_parity(grid((5, 5), 25)), id="Latin square"),
    ],
)
def test_the_factors_and_no_other_columns_are_found_in_any_row_order(factors):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.permutation(factors)).add_prefix("factor")
    names, rows = tuple(frame), len(frame)
    frame = frame.assign(y=random.normal(size=rows), weather=random.integers(3, size=rows))
    assert design_factors(read_table(frame)) == names


def test_factors_may_be_of_any_kind_and_have_a_gap():
    a, b, c = grid((2, 3, 4), 240).T
    frame = pd.DataFrame({"soil": np.array(["clay", "sand"])[a], "dose": b / 4, "heat": 10 * c})
    frame.loc[7, "dose"] = np.nan
    assert design_factors(read_table(frame)) == ("soil", "dose", "heat")


@pytest.mark.parametrize("shape", [(24, 3), (460, 2), (100, 12)])
@pytest.mark.parametrize("levels", [2, 3])
def test_independent_columns_are_no_design(shape, levels):
    draws = (np.random.default_rng(seed).integers(levels, size=shape) for seed in range(20))
    assert not any(design_factors(read_table(values)) for values in draws)


def test_a_table_of_counts_is_judged_as_if_written_out():
    frame = pd.DataFrame(grid((3, 3, 3), 27), columns=list("abc"))
    counts = np.random.default_rng(0).poisson(20, 27)
    assert design_factors(read_table(frame.assign(n=counts), weight_column="n")) == ()
    assert design_factors(read_table(frame.assign(n=20), weight_column="n")) == ("a", "b", "c")
