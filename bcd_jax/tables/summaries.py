"""Summaries where observations belong: rows of totals, and matrices of covariances."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn, as_number
from bcd_jax.tables.sheet import Remarks, RowMetadata, Sheet

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "avg", "median"}
# These count only beside one of the above, since Max may be a person and SD a state.
_OTHERS = {"count", "n", "sd", "std", "stdev", "min", "minimum", "max", "maximum"}
# Totals are often rounded.
_TOLERANCE = 1e-3

# Matrices are often printed with two decimals.
_ROUNDING = 0.011
# Room for labels, a title and the size of the sample around the matrix.
_MARGIN = 4


def without_labelled_totals(sheet: Sheet, remarks: Remarks) -> Sheet:
    """Leave out the last rows if each has a label such as "Total", in any column of the sheet."""
    end, labels = len(sheet.places.numbers), list[str]()
    while end > limits.MIN_ROWS and (label := _label(sheet, end - 1)):
        end, labels = end - 1, [label, *labels]
    if _SUMMARIES.isdisjoint(map(_plain, labels)):
        return sheet
    kept = np.arange(len(sheet.places.numbers)) < end
    remarks.warn(
        "suspect_layout",
        f"Left out {sheet.places.of(~kept)}, labelled as a total or another summary of the other "
        "rows. To keep an observation, change its label.",
    )
    columns = [cells[:end] for cells in sheet.columns]
    return dataclasses.replace(sheet, columns=columns, places=sheet.places.keep(kept))


def _plain(label: str) -> str:
    return label.casefold().strip(": ")


def _label(sheet: Sheet, row: int) -> str | None:
    """A cell that names a summary and is no level, as "average" can be."""
    for cells in sheet.columns:
        if pa.types.is_primitive(cells.type) or not isinstance(text := cells[row].as_py(), str):
            continue
        named = _plain(text) in _SUMMARIES | _OTHERS
        if named and pc.index(cells.cast(pa.string()), text).as_py() == row:
            return text
    return None


def without_sums(
    columns: list[RawColumn], rows: RowMetadata, remarks: Remarks
) -> tuple[list[RawColumn], RowMetadata]:
    """Leave out a last row whose numbers are mostly the sums of those above, whatever its label."""
    numbers = [cells.numbers for cells in columns if np.isfinite(cells.numbers[-1:]).any()]
    sums = sum(map(_ends_with_sum, numbers))
    if sums < 2 or 2 * sums <= len(numbers):
        return columns, rows
    kept = np.arange(len(rows.weights)) < len(rows.weights) - 1
    said = f"Left out {rows.places.of(~kept)}, which holds the totals of the other rows."
    remarks.warn("suspect_layout", said)
    return [cells.keep(kept) for cells in columns], rows.keep(kept)


def _ends_with_sum(numbers: np.ndarray) -> bool:
    above = np.nan_to_num(numbers[:-1])
    with np.errstate(all="ignore"):
        return bool(np.count_nonzero(above) > 2 and abs(above.sum() / numbers[-1] - 1) < _TOLERANCE)


def refuse_matrix(sheet: Sheet) -> None:
    if abs(len(sheet.places.numbers) - len(sheet.columns)) > _MARGIN:
        return
    columns = [list(map(str, cells.to_pylist())) for cells in sheet.columns]
    cells = [list(row) for row in zip(*columns, strict=True)]
    refuse_triangle(cells)
    for rows in _numbers(cells):
        if all(len(row) == len(rows) for row in rows):
            matrix = np.array(rows)
            if np.allclose(matrix, matrix.T, rtol=_ROUNDING, atol=0) or _is_half_zeros(matrix):
                _refuse_moments(matrix)


def refuse_triangle(cells: list[list[str]]) -> None:
    """Refuse half of a matrix, with empty cells or none in place of the other half."""
    if len(cells) > max(map(len, cells), default=0) + limits.MARGIN_ROWS:
        return
    for rows in _numbers(cells):
        size, lengths = len(rows), [len(row) for row in rows]
        growing = list(range(1, size + 1))
        if size > 2 and lengths in (growing, growing[::-1]):
            matrix = np.zeros((size, size))
            half = np.tril_indices(size) if lengths == growing else np.triu_indices(size)
            matrix[half] = list(itertools.chain(*rows))
            _refuse_moments(matrix)


def _numbers(cells: list[list[str]]) -> Iterator[list[list[float]]]:
    """The numbers in each row, with and without a first row or column that may be labels."""
    numbers = ([x for x in map(as_number, row) if math.isfinite(x)] for row in cells)
    rows = [row for row in numbers if row]
    for top, left in itertools.product((0, 1), repeat=2):
        if len(rows) - top > 1:
            yield [row[left:] for row in rows[top:]]


def _is_half_zeros(matrix: np.ndarray) -> bool:
    return not np.triu(matrix, 1).any() or not np.tril(matrix, -1).any()


def _refuse_moments(matrix: np.ndarray) -> None:
    """A covariance is at most the product of the two standard deviations."""
    variances = np.diag(matrix)
    # A diagonal alone is likelier to be indicators, one for each row.
    if (variances <= 0).any() or np.count_nonzero(matrix) == len(matrix):
        return
    spreads = np.sqrt(variances)
    if (np.abs(matrix) / (1 + _ROUNDING) <= np.outer(spreads, spreads)).all():
        what = "correlation" if np.allclose(variances, 1) else "covariance"
        raise InputError(
            f"this is a {what} matrix of {len(matrix)} variables: give the table that it was "
            "computed from, with a row for each observation"
        )
