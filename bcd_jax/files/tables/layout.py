"""Finding the header and the data among rows of strings, from a text file or a workbook."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import MISSING, is_blank, is_number
from bcd_jax.tables.matrices import refuse_triangle
from bcd_jax.tables.sheet import Places, Remarks, Row, Sheet, default_names

_SAMPLE_ROWS = 1000
_TITLE_ROWS = 100
_CHUNK_ROWS = 2000


class _Sample:
    """The first rows of a table, and what they show about its columns."""

    def __init__(self, rows: list[Row]) -> None:
        widths = collections.Counter(len(row.cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width], width))
        self.rows = [row.cells for row in rows if len(row.cells) == self.width]
        # The later half is clear of titles and headers.
        later = zip(*self.rows[len(self.rows) // 2 :], strict=True)
        present = [[cell for cell in column if cell not in MISSING] for column in later]
        self.used = [i for i, cells in enumerate(present) if cells]
        self.numeric = [
            i for i in self.used if 2 * sum(map(is_number, present[i])) > len(present[i])
        ]
        # Text that never repeats, such as identifiers, looks no different from a name.
        self.telling = [
            i for i in self.used if i in self.numeric or len(set(present[i])) < len(present[i])
        ]

    def spans(self, cells: list[str]) -> bool:
        """Whether a row is about as wide as the table, unlike a title."""
        return (
            2 * sum(map(bool, cells)) > len(self.used)
            and len(cells) >= max(self.used, default=0)
            and not any(cells[self.width :])
        )

    def is_data(self, cells: list[str]) -> bool:
        """Whether most of a row's cells are like those in other rows."""
        if len(cells) != self.width:
            return False
        alike = [self._is_usual(cells, i) for i in self.telling if cells[i] not in MISSING]
        enough = all(alike) or self.spans(cells)
        return enough and 2 * sum(alike) > len(alike) and not self._are_labels(cells)

    def _is_usual(self, cells: list[str], column: int) -> bool:
        if column in self.numeric and is_number(cells[column]):
            return True
        # A header that is repeated further down must not vouch for itself.
        return any(row[column] == cells[column] and row != cells for row in self.rows)

    def _are_labels(self, cells: list[str]) -> bool:
        """Whether a row's numbers name the columns, as pandas' 0, 1, 2 or years do."""
        named = [i for i in self.numeric if is_number(cells[i])]
        labels = [cells[i] for i in named]
        if len(set(labels)) < max(len(labels), 2) or not all(map(_is_count, labels)):
            return False
        below = [{row[i] for row in self.rows if row is not cells} for i in named]
        if not any(_is_count(cell) for column in below for cell in column):
            return True
        unseen = any(label not in column for label, column in zip(labels, below, strict=True))
        steps = {int(b) - int(a) for a, b in itertools.pairwise(labels)}
        over_index = not cells[0] and 0 in self.used
        return steps == {1} and (over_index or (unseen and labels[0] in ("0", "1")))

    def is_foreign(self, cells: list[str], columns: list[int]) -> bool:
        """Whether a row is as wide as the table, yet like no other in any of these columns."""
        found = [i for i in columns if i < len(cells) and cells[i] not in MISSING]
        usual = any(self._is_usual(cells, i) for i in found)
        return self.spans(cells) and len(found) > 1 and not usual


def _is_count(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 20


def lay_out(rows: Iterator[Row], unit: str, remarks: Remarks) -> Sheet:
    """Skip a title, take the header if there is one, and gather the columns under it."""
    head = list(itertools.islice(rows, _SAMPLE_ROWS))
    if len(head) < 2:
        raise InputError("there are no rows of data")
    # Rows that grow by a cell each would otherwise be refused for their lengths.
    refuse_triangle([row.cells for row in head])
    sample = _Sample(head)
    limits.check_shape(len(head), sample.width)
    start = _table_start(head, sample, unit)
    first = head[start]
    if start:
        title = " ".join(filter(None, head[0].cells))
        remarks.notes.append(
            f"Skipped {counted(start, unit)} above the table, starting with {quoted(title)}."
        )
    place = f"{unit} {first.line}"
    if sample.is_data(first.cells):
        said = f"There is no header ({place} reads as data), so the columns are called x0, x1, …"
        if sample.numeric:
            remarks.notes.append(said)
        else:
            # Among text, only repetition tells data from names, which is weaker evidence.
            remarks.warn("suspect_layout", said)
        sheet = _gather(default_names(sample.width), itertools.chain(head[start:], rows), unit)
        columns = [column for column in sheet.columns if not is_blank(column)]
        return Sheet(default_names(len(columns)), columns, sheet.places)
    names = _names(first, sample, unit)
    if any(map(is_number, names)):
        remarks.warn(
            "suspect_layout",
            f"The header ({place}) holds numbers. If they are data, add a header above them.",
        )
    return _gather(names, itertools.chain(head[start + 1 :], rows), unit)


def _table_start(head: list[Row], sample: _Sample, unit: str) -> int:
    """The position of the header, or of the first data if there is no header."""
    after_title = _title_end(head, sample)
    for position, (row, below) in enumerate(itertools.pairwise(head[after_title:]), after_title):
        if sample.is_data(row.cells):
            above = head[position - 1]
            if position and above.line + 1 == row.line and sum(map(bool, above.cells)) > 1:
                raise _misfit(above, sample.width, unit)
            return position
        cells = _uncommented(row.cells, sample.width)
        short = len(cells) <= max(sample.used, default=0) and not _has_row_names(sample)
        if short or not sample.spans(cells):
            continue
        if not sample.is_foreign(below.cells, sample.numeric):
            return position
        if all(cells[i] for i in sample.used[1:] if i < len(cells)):
            raise InputError(
                f"{unit}s {row.line} and {below.line} both look like a header: keep the one "
                "with the columns' names, and delete the one with units or groups"
            )
    raise InputError("found no header with rows of data under it")


def _title_end(head: list[Row], sample: _Sample) -> int:
    """The position of a header that an empty row sets apart from what is above it, or 0."""
    end = 0
    for position, (above, row) in enumerate(itertools.pairwise(head[:_TITLE_ROWS]), 1):
        if above.line + 1 < row.line and sample.is_foreign(row.cells, sample.telling):
            end = position
        elif sample.is_data(above.cells) and sample.is_data(row.cells):
            break
    return end


def _uncommented(cells: list[str], width: int) -> list[str]:
    """A header without the # that `numpy.savetxt` puts before it."""
    return cells[1:] if cells[0] == "#" and len(cells) == width + 1 else cells


def _has_row_names(sample: _Sample) -> bool:
    labels = [row[0] for row in sample.rows]
    fractions = any(is_number(label) and not _is_count(label) for label in labels)
    return len(set(labels)) == len(labels) and not fractions


def _names(header: Row, sample: _Sample, unit: str) -> list[str]:
    names = _uncommented(header.cells, sample.width)[: sample.width]
    # R's `write.table` gives the column of row names no cell in the header.
    if len(names) == sample.width - 1 and len(names) in sample.used and _has_row_names(sample):
        return ["", *names]
    if any(i >= len(names) for i in sample.used):
        raise _misfit(header, sample.width, unit)
    return names + [""] * (sample.width - len(names))


def _misfit(header: Row, width: int, unit: str) -> InputError:
    return InputError(
        f"{unit} {header.line} has {counted(sum(map(bool, header.cells)), 'name')} and the rows "
        f"under it have {counted(width, 'cell')}: give each column one name, in quotes if it "
        "holds the separator, and each row a cell for every column"
    )


def _gather(names: list[str], rows: Iterator[Row], unit: str) -> Sheet:
    """Store the cells in Arrow arrays, which take a fraction of the memory of Python strings."""
    width = len(names)
    chunks: list[list[pa.Array]] = [[] for _ in names]
    lines = []
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        cells = [row.cells if len(row.cells) == width else _fit(row, names, unit) for row in chunk]
        for parts, column in zip(chunks, zip(*cells, strict=True), strict=True):
            parts.append(pa.array(column, pa.string()))
        lines.append(np.array([row.line for row in chunk]))
        limits.check_shape((len(lines) - 1) * _CHUNK_ROWS + len(chunk), width)
    columns = [pa.chunked_array(parts, pa.string()) for parts in chunks]
    return Sheet(names, columns, Places(unit, np.concatenate(lines)))


def _fit(row: Row, names: list[str], unit: str) -> list[str]:
    """A row of another length, if it differs only by separators at its end."""
    length, width = len(row.cells), len(names)
    if any(row.cells[width:]) or any(names[length:]):
        cause = (
            "put quotes around cells that hold the separator"
            if length > width
            else "complete or delete it, and check that the file is not cut short"
        )
        raise InputError(
            f"{unit} {row.line}, starting with {quoted(row.cells[0])}, has "
            f"{counted(length, 'cell')} and the table has {counted(width, 'column')}: {cause}"
        )
    return (row.cells + [""] * width)[:width]
