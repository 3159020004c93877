"""A square of numbers, perhaps with names above it and labels to its left.

It is either 0 and 1, with row = cause, or causal-learn's marks: the entry in row i and column j is
the mark at i of the edge between i and j.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, require_known
from bcd_jax.files.graphs.graphs import Graphs, TextRows, as_number, check_size
from bcd_jax.files.graphs.marks import MarkedEdge, from_marks

_TAIL, _HEAD, _CIRCLE = -1, 1, 2


def is_matrix(rows: TextRows) -> bool:
    """Whether a matrix lies under the header `rows[0]`, whatever that says."""
    header, *body = rows
    square = len(body) > 1 and len(header) - len(body) in (0, 1)
    return square and all(_are_marks(row[-len(body) :]) for row in body)


def parse_matrix(rows: TextRows, source: str, kind: str) -> Graphs:
    rows = [row for row in rows if len(row) > 1]  # a single cell is a title or a footnote
    while rows and not any(row[0] for row in rows):  # a spreadsheet's empty margin
        rows = [row[1:] for row in rows]
    if not any(_are_numbers(row[1:]) for row in rows[1:]):
        raise InputError(
            f"{source} is neither a list of edges under the header cause,effect, nor a matrix of "
            "0 and 1 under a header of names, nor GraphML, DOT or Tetrad's text"
        )
    header, *body = rows
    width = max(map(len, body))
    if len(rows) == len(header) == width and _is_bare(rows):
        return bare_matrix(rows, source, kind)
    labelled = len(header) < width or not header[0]
    labelled |= len(rows) == width and not _are_marks([row[0] for row in body])
    names = tuple(header[1:] if labelled and len(header) >= width else header)
    if labelled:
        body = _by_label(body, names, source)
    return _square(body, names, source, kind)


def bare_matrix(rows: TextRows | np.ndarray, source: str, kind: str) -> Graphs:
    check_size(source, len(rows))
    numbers = tuple(map(str, range(len(rows))))
    return dataclasses.replace(_square(rows, numbers, source, kind), named=False)


def _by_label(body: TextRows, names: Sequence[str], source: str) -> list[Sequence[str]]:
    """The rows in the order of the columns, without their labels, which may be row numbers."""
    labels = [row[0] for row in body]
    if sorted(labels) == sorted(names):
        return [body[labels.index(name)][1:] for name in names]
    if labels not in ([str(first + row) for row in range(len(body))] for first in (0, 1)):
        require_known(labels, names, f"{source} has row labels that are not among its columns")
        raise InputError(f"{source} needs exactly one row for each of its columns")
    return [row[1:] for row in body]


def _square(body: TextRows | np.ndarray, names: tuple[str, ...], source: str, kind: str) -> Graphs:
    if len(body) != len(names):
        raise InputError(
            f"{source} is not a square matrix: it has {len(names)} columns and {len(body)} rows"
        )
    for name, row in zip(names, body, strict=True):
        if len(row) != len(names):
            raise InputError(
                f"{source} is not a square matrix: it has {len(names)} rows, and {len(row)} "
                f"values in row {quoted(name)}"
            )
    numbers = body if isinstance(body, np.ndarray) else [[*map(as_number, row)] for row in body]
    values = np.reshape(numbers, (len(names), len(names)))
    if (values == _TAIL).any():
        # An edge has a mark at both ends, which tells marks from the signs of coefficients.
        wrong = ~np.isin(values, (0, _TAIL, _HEAD, _CIRCLE)) | ((values != 0) & (values.T == 0))
    else:
        wrong = (values != 0) & (values != 1)
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), len(names))
        raise InputError(
            f"{source} has {quoted(str(body[row][column]))} in row {quoted(names[row])}, column "
            f"{quoted(names[column])}, and a matrix takes only 0 and 1, or causal-learn's -1 at "
            "the tail and 1 at the head of each edge"
        )
    if (values == _TAIL).any():
        return _from_causal_learn(values, names, source, kind)
    return Graphs(source, names, {kind: values.astype(bool)})


def _from_causal_learn(marks: np.ndarray, names: tuple[str, ...], source: str, kind: str) -> Graphs:
    pairs = np.argwhere(np.triu(marks))
    check_size(source, len(names), len(pairs))
    edges = [
        MarkedEdge(names[i], names[j], marks[i, j] == _HEAD, marks[j, i] == _HEAD) for i, j in pairs
    ]
    found = from_marks(names, edges, source, kind)
    note = f"{source} was read as causal-learn writes a graph: -1 in the cause's row, 1 opposite."
    return dataclasses.replace(found, ordered=True, complete=True, notes=(note, *found.notes))


def _is_bare(rows: TextRows) -> bool:
    """Whether the first row is the matrix's own, and not a header."""
    has_tails = any(as_number(cell) == _TAIL for row in rows for cell in row)
    return _are_marks([cell for cell in rows[0] if not (has_tails and as_number(cell) == _CIRCLE)])


def _are_marks(cells: Sequence[str]) -> bool:
    """Without the circle, whose 2 could be the number of a row or a column."""
    return all(as_number(cell) in (0, _TAIL, _HEAD) for cell in cells)


def _are_numbers(cells: Sequence[str]) -> bool:
    return not np.isnan([as_number(cell) for cell in cells]).any()
