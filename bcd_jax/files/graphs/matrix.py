"""A square of numbers, perhaps with names above it and labels to its left.

It holds 0 and 1, probabilities or weights, with row = cause. Or it holds causal-learn's marks: the
entry in row i and column j is the mark at i of the edge between i and j.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, require_known
from bcd_jax.files.graphs.graphs import Graphs, TextRows, as_number, check_size
from bcd_jax.files.graphs.marks import MarkedEdge, from_marks
from bcd_jax.graphs.selection import select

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
            "numbers under a header of names, nor GraphML, GML, DOT, a model string, or the text "
            "of dagitty or Tetrad"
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
    if (wrong := ~np.isfinite(values)).any():
        row, column = divmod(int(wrong.argmax()), len(names))
        raise InputError(
            f"{source} has {quoted(str(body[row][column]))} in row {quoted(names[row])}, column "
            f"{quoted(names[column])}, and a matrix takes only numbers"
        )
    ends = values != 0
    # An edge has a mark at both ends, which tells marks from the signs of coefficients.
    marked = np.isin(values[ends], (_TAIL, _HEAD, _CIRCLE)).all() and (ends == ends.T).all()
    if marked and (values == _TAIL).any():
        return _from_causal_learn(values, names, source, kind)
    if (values[ends] == 1).all():
        return Graphs(source, names, {kind: ends}, form="matrix")
    if ends.diagonal().any():
        raise InputError(f"{source} is no graph: it has weights, and not 0, on its diagonal")
    if values.min() >= 0 and values.max() <= 1:
        note = f"{source} was read as probabilities, which select the edges."
        chosen, chances = select(names, {"any": values})["any"], {kind: values}
    else:
        note = f"{source} was read as weights. Each edge points the way of the larger one."
        chosen, chances = ends & (abs(values) >= abs(values.T)), {}
    return Graphs(source, names, {kind: chosen}, chances, notes=(note,), form="matrix")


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
    first = [cell for cell in rows[0] if not (has_tails and as_number(cell) == _CIRCLE)]
    return _are_marks(first) or (_are_numbers(first) and any(as_number(cell) % 1 for cell in first))


def _are_marks(cells: Sequence[str]) -> bool:
    """Without the circle, whose 2 could be the number of a row or a column."""
    return all(as_number(cell) in (0, _TAIL, _HEAD) for cell in cells)


def _are_numbers(cells: Sequence[str]) -> bool:
    return not np.isnan([as_number(cell) for cell in cells]).any()
