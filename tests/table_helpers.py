"""Small tables for the tests of the readers."""

import numpy as np
import pandas as pd
import pytest

from bcd_jax._base.errors import InputError
from bcd_jax.files.tables.read import read_table

ODD_NAMES = ["=1+1", "<b>x</b>", 'a"b', "$x_1$", "a,b", "温度"]


def measured(seed=0, rows=30, names=("a", "b", "c")):
    values = np.random.default_rng(seed).normal(0, 50, (rows, len(names))).round(2)
    return pd.DataFrame(values, columns=list(names))


def surveyed(seed=0, rows=60):
    random = np.random.default_rng(seed)
    levels = {"pain": ["None", "a bit", "très fort"], "city": ["Köln", "Paris, TX"], "n": [2, 10]}
    return pd.DataFrame({name: random.choice(values, rows) for name, values in levels.items()})


def refusal(source, **options):
    """The message with which a table is refused, which is always one line."""
    with pytest.raises(InputError) as caught:
        read_table(source, **options)
    (line,) = str(caught.value).splitlines()
    return line


def assert_same(table, expected, names=True):
    assert (table.kind, table.levels) == (expected.kind, expected.levels)
    assert table.names == expected.names or not names
    np.testing.assert_array_equal(table.values, expected.values, strict=True)
    np.testing.assert_array_equal(table.targets, expected.targets, strict=True)
