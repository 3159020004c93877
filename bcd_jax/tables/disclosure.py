"""What a result may hold of its table: a checksum, round ranges and the names of common levels."""

import hashlib
import json
import math
from collections.abc import Collection

import numpy as np

from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import Column, Table

# Of a fraction, or eight decimal digits. Readers and writers of text differ in the last of its 53.
_COMPARED_BITS = 28


def checksum(table: Table) -> str:
    """Of the table as it was read, and so the same for the same data in any form of file."""
    about = [(column.name, column.kind, column.levels) for column in table.columns]
    total = hashlib.sha256(json.dumps([about, len(table.values)]).encode())
    for values, observed in zip(table.values.T, table.observed.T, strict=True):
        total.update(np.packbits(observed).tobytes())
        total.update(_rounded(values[observed]).astype("<f8").tobytes())
    total.update(np.packbits(table.intervened).tobytes())
    total.update(table.weights.astype("<i8").tobytes())
    if table.sampling_weights is not None:
        total.update(_rounded(table.sampling_weights).astype("<f8").tobytes())
    for key in (one for one in (table.groups, table.times) if one is not None):
        # Only differences count, of which those of a second must not be rounded away.
        total.update(_rounded(np.nan_to_num(key - np.nanmin(key), nan=-1)).astype("<f8").tobytes())
    return total.hexdigest()


def _rounded(values: np.ndarray) -> np.ndarray:
    """Whole numbers are exact in every file, and stay so. Adding zero turns -0.0 into 0.0."""
    if (values == values.round()).all() and np.abs(values).max() < 2**53:
        return values + 0.0
    fraction, exponent = np.frexp(values)
    return np.ldexp((fraction * 2**_COMPARED_BITS).round(), exponent - _COMPARED_BITS) + 0.0


def rounded_outwards(low: float, high: float, parts: int) -> tuple[float, float]:
    """To a power of ten that goes into their distance at least so many times.

    >>> rounded_outwards(3217.4, 5391.8, parts=10)
    (3200.0, 5400.0)
    """
    half = (high / 2 - low / 2) or (abs(high) or 1) / 2  # the whole distance could overflow
    step = 10.0 ** math.floor(math.log10(half / (parts / 2)))
    return step * math.floor(low / step), step * math.ceil(high / step)


def without_rare_names(table: Table, index: int, named: Collection[float] = ()) -> Column:
    """A level that only a few rows hold is as good as a cell, and gets a number for its name.

    Args:
        named: The codes of levels that the user has named, and that keep their names.
    """
    column, seen = table.columns[index], table.observed[:, index]
    if not column.levels:
        return column
    codes = table.values[seen, index].astype(int)
    rows = np.bincount(codes, table.weights[seen], len(column.levels))
    rare = [code for code in column.listed_codes if rows[code] < MANY_ROWS and code not in named]
    levels = list(column.levels)
    for number, code in enumerate(rare, 1):
        levels[code] = f"(rare level {number})"
    return column._replace(levels=tuple(levels))
