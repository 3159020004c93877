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


def mixed(seed=0, rows=120):
    random = np.random.default_rng(seed)
    return measured(seed, rows, "ab").assign(
        soil=random.choice(["clay", "loam", "sand"], rows), visits=random.choice([0, 1, 5], rows)
    )


def assert_same(table, expected, names=True):
    assert [column[1:] for column in table.columns] == [column[1:] for column in expected.columns]
    assert table.names == expected.names or not names
    for field in ("values", "intervened", "weights"):
        np.testing.assert_array_equal(getattr(table, field), getattr(expected, field), strict=True)


def kinds(table):
    return [column.kind for column in table.columns]


def levels(table):
    return tuple(column.levels for column in table.columns)


def warnings(table):
    return tuple(finding.message for finding in table.findings)


def found(table):
    return [(finding.code, *finding.columns) for finding in table.findings]


def noted(table):
    return " ".join(table.notes)


def targets(table):
    """Each row's one target, or -1."""
    assert table.intervened.sum(axis=1).max() <= 1
    return np.where(table.intervened.any(axis=1), table.intervened.argmax(axis=1), -1).tolist()
