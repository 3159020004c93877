"""Made-up tables for the report's tests. Columns are named a, b, … and levels L0, L1, …"""

import string

import numpy as np

from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL, Column, Table

KINDS = CONTINUOUS, ORDINAL, "amounts", NOMINAL  # "amounts" is ordinal, with numbers as levels


def columns_of(kinds, levels=4):
    labels = tuple(f"L{code}" for code in range(levels))
    amounts = tuple(float(code**2) for code in range(levels))
    fields = {
        CONTINUOUS: (),
        ORDINAL: (ORDINAL, labels),
        "amounts": (ORDINAL, labels, amounts),
        NOMINAL: (NOMINAL, labels),
    }
    return [Column(string.ascii_lowercase[i], *fields[kind]) for i, kind in enumerate(kinds)]


def table_of(columns, values, **fields):
    return Table.of(tuple(columns), np.asarray(values), **fields)


def mixed_table(kinds, rows=600, levels=4, gaps=0.0, targets=0.0, heaviest=1, **fields):
    """A chain of dependent columns, with these shares of the cells missing and intervened on."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, len(kinds))).cumsum(axis=1)
    for index, kind in enumerate(kinds):
        if kind != CONTINUOUS:
            values[:, index] = values[:, index].argsort().argsort() * levels // rows
    values[random.random(values.shape) < gaps] = np.nan
    return table_of(
        columns_of(kinds, levels),
        values,
        intervened=random.random(values.shape) < targets,
        weights=random.integers(1, heaviest + 1, rows),
        **fields,
    )
