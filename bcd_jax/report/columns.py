"""What the page says about the table's columns."""

from typing import NamedTuple

import numpy as np

from bcd_jax.report.labels import numerals, shortened
from bcd_jax.tables.table import CONTINUOUS, Table

_MOST_LEVELS = 8
_LONGEST_NAME = 30


class Summary(NamedTuple):
    name: str
    kind: str
    levels: int
    values: list[str]  # the range's two ends, or the levels, with "…" for the middle of many
    missing: int  # observations
    intervened: int
    context: bool


def summaries(table: Table) -> list[Summary]:
    return [_summary(table, index) for index in range(len(table.columns))]


def _summary(table: Table, index: int) -> Summary:
    column, cells = table.columns[index], table.values[:, index]
    if column.kind == CONTINUOUS:
        values = numerals(np.array([np.nanmin(cells), np.nanmax(cells)]))
    else:
        values = [shortened(level, _LONGEST_NAME) for level in column.levels]
        if len(values) > _MOST_LEVELS:
            values = [*values[: _MOST_LEVELS - 3], "…", *values[-2:]]
    return Summary(
        column.name,
        column.kind,
        len(column.levels),
        values,
        missing=int(table.weights @ ~table.observed[:, index]),
        intervened=int(table.weights @ table.intervened[:, index]),
        context=column.name in table.context,
    )
