"""A covariance or correlation matrix, given in place of the rows that it was computed from."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax.tables import limits
from bcd_jax.tables.cells import as_number
from bcd_jax.tables.sheet import Sheet

# Matrices are often printed with two decimals.
_ROUNDING = 0.011
# Room for labels, a title and the size of the sample around the matrix.
_MARGIN = 4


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
    if len(cells) > limits.MAX_COLUMNS + _MARGIN:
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
