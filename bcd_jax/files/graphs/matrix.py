"""A square of 0 and 1, row = cause, perhaps with names above it and labels to its left."""

from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, require_known
from bcd_jax.files.graphs.cells import Rows, as_number
from bcd_jax.files.graphs.graphs import Graphs


def is_matrix(rows: Rows) -> bool:
    """Whether a square of 0 and 1 lies under the header `rows[0]`, whatever that says."""
    header, *body = rows
    square = len(body) > 1 and len(header) - len(body) in (0, 1)
    return square and all(_is_binary(row[-len(body) :]) for row in body)


def parse_matrix(rows: Rows, source: str, kind: str) -> Graphs:
    rows = [row for row in rows if len(row) > 1]  # a single cell is a title or a footnote
    while rows and not any(row[0] for row in rows):  # a spreadsheet's empty margin
        rows = [row[1:] for row in rows]
    if not any(_is_binary(row[1:]) for row in rows[1:]):
        raise InputError(
            f"{source} is neither a list of edges under the header cause,effect nor a matrix of "
            "0 and 1 under a header of names"
        )
    header, *body = rows
    width = max(map(len, body))
    if len(rows) == len(header) == width and _is_binary(header):
        return bare_matrix(rows, source, kind)
    labelled = len(header) < width or not header[0]
    labelled |= len(rows) == width and not _is_binary([row[0] for row in body])
    names = tuple(header[1:] if labelled and len(header) >= width else header)
    if labelled:
        body = _by_label(body, names, source)
    return Graphs(source, names, {kind: _square(body, names, source)})


def bare_matrix(rows: Rows, source: str, kind: str) -> Graphs:
    numbers = tuple(map(str, range(len(rows))))
    return Graphs(source, numbers, {kind: _square(rows, numbers, source)}, named=False)


def _by_label(body: Rows, names: Sequence[str], source: str) -> list[Sequence[str]]:
    """The rows in the order of the columns, without their labels, which may be row numbers."""
    labels = [row[0] for row in body]
    if sorted(labels) == sorted(names):
        return [body[labels.index(name)][1:] for name in names]
    if labels not in ([str(first + row) for row in range(len(body))] for first in (0, 1)):
        require_known(labels, names, f"{source} has row labels that are not among its columns")
        raise InputError(f"{source} needs exactly one row for each of its columns")
    return [row[1:] for row in body]


def _square(body: Rows, names: Sequence[str], source: str) -> np.ndarray:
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
    values = np.array([[as_number(cell) for cell in row] for row in body])
    for cause, effect in np.argwhere((values != 0) & (values != 1)):
        raise InputError(
            f"{source} has {quoted(body[cause][effect])} in row {quoted(names[cause])}, column "
            f"{quoted(names[effect])}, and a matrix takes only 0 and 1"
        )
    return values.astype(bool).reshape(len(names), len(names))


def _is_binary(cells: Sequence[str]) -> bool:
    return all(as_number(cell) in (0, 1) for cell in cells)
