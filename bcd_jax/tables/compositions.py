"""Columns that are parts of a whole: none is negative, and they have the same sum in every row."""

from collections.abc import Iterator

import numpy as np

from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import CONTINUOUS, Table, sampled_rows

_SAMPLE_ROWS = 2000
_FEWEST_PARTS = 3  # Of two, one is a rescaled copy of the other.
# The spread of the sum, beside that of a typical part. Whole percentages leave about 0.08, and
# unrelated columns would leave the root of their number.
_LEFT_BY_ROUNDING = 0.15
_ALIKE = 0.2  # by which the logarithms of two parts' weights may differ


def parts_of_wholes(table: Table) -> Iterator[list[int]]:
    """The weighted sum of all columns that is nearest to 1 gives a whole's parts equal weights."""
    rows = table.values[sampled_rows(table.weights, _SAMPLE_ROWS)]
    amounts = {
        index: column.as_numbers(values)
        for index, (column, values) in enumerate(zip(table.columns, rows.T, strict=True))
        if (column.kind == CONTINUOUS or len(column.amounts) > 2)
        and column.name not in table.context
        and np.mean(column.as_numbers(values) >= 0) > 0.5
        and not np.any(column.as_numbers(values) < 0)
    }
    places, numbers = np.array(list(amounts)), np.array(list(amounts.values()))
    if len(places) < _FEWEST_PARTS:
        return
    numbers = numbers[:, np.isfinite(numbers).all(axis=0)]
    if numbers.shape[1] < MIN_ROWS + len(places):
        return
    sizes = numbers.max(axis=1).clip(np.finfo(float).tiny * 1e9)
    scaled = numbers / sizes[:, None]
    weights = np.linalg.lstsq(scaled.T, np.ones(scaled.shape[1]))[0]
    logs = np.log(weights.clip(1e-300)) - np.log(sizes)
    ranking = np.argsort(logs)
    for group in np.split(ranking, 1 + np.flatnonzero(np.diff(logs[ranking]) > _ALIKE)):
        parts = numbers[group] / sizes[group].max()
        if len(group) >= _FEWEST_PARTS and parts.sum(axis=0).std() < _LEFT_BY_ROUNDING * np.median(
            parts.std(axis=1)
        ):
            yield sorted(places[group].tolist())
