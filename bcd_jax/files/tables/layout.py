"""Finding the header and the data among rows of strings, from a text file or a workbook."""

import array
import collections
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, quoted
from bcd_jax.files.tables.sample import Sample
from bcd_jax.tables import limits
from bcd_jax.tables.cells import is_blank, is_number
from bcd_jax.tables.choices import NO_HEADER
from bcd_jax.tables.sheet import Places, Remarks, Row, Sheet, default_names
from bcd_jax.tables.summaries import refuse_triangle

_SAMPLE_ROWS = 1000
_CHUNK_ROWS = 2000


def lay_out(rows: Iterator[Row], unit: str, header: int | str | None, remarks: Remarks) -> Sheet:
    """Skip a title, take the header if there is one, and gather the columns under it."""
    numbered = isinstance(header, int)
    if isinstance(header, int):
        rows = itertools.dropwhile(lambda row: row.line < header, rows)
    head = list(itertools.islice(rows, _SAMPLE_ROWS))
    if numbered and (not head or head[0].line != header):
        raise InputError(f"`header` is {header}, but that {unit} is empty")
    if len(head) < 2:
        raise InputError("there are no rows of data")
    # Rows that grow by a cell each would otherwise be refused for their lengths.
    refuse_triangle([row.cells for row in head])
    sample = Sample([row.cells for row in head])
    limits.check_shape(len(head), sample.width)
    start = 0 if numbered else _table_start(head, sample, unit)
    if start:
        remarks.notes.append(
            f"Skipped {counted(start, unit)} above the table, which starts in {unit} "
            f"{head[start].line}."
        )
    named = _is_header(head[start], sample, unit, remarks) if header is None else numbered
    names = _names(head[start], sample, unit) if named else default_names(sample.width)
    body = itertools.chain(head[start + named :], rows)
    sheet = _gather(
        names,
        _fitted(_observations(body, sample, unit, remarks), names, sample, unit, remarks),
        unit,
    )
    columns = [column for column in sheet.columns if named or not is_blank(column)]
    return Sheet(names[: len(columns)], columns, sheet.places)


def _table_start(head: list[Row], sample: Sample, unit: str) -> int:
    """The position of the header, or of the first data if there is no header."""
    after_title = _title_end(head, sample)
    for position, (row, below) in enumerate(itertools.pairwise(head[after_title:]), after_title):
        if sample.is_data(row.cells) and not sample.is_comment(row.cells):
            above = head[position - 1]
            touches = position and above.line + 1 == row.line and above.cells[0][:1] != "#"
            if touches and sum(map(bool, above.cells)) > 1:
                raise _misfit(above, sample.width, unit)
            return position
        cells = _uncommented(row.cells, sample.width)
        short = len(cells) <= max(sample.used, default=0) and not sample.has_row_names
        # The last comment above the data can be the header.
        not_last = sample.is_comment(below.cells) or sample.is_foreign(below.cells, sample.telling)
        if short or not sample.spans(cells) or (row.cells[0].startswith("#") and not_last):
            continue
        if not _is_full(cells, sample) and _has_a_full_row_above_the_data(head[position:], sample):
            continue
        if sample.is_comment(below.cells) or not sample.is_foreign(below.cells, sample.numeric):
            return position
        if _is_full(cells, sample):
            raise InputError(
                f"{unit}s {row.line} and {below.line} both look like a header: give `header` "
                f"{below.line} if that has the columns' names, or delete it if it has units"
            )
    raise InputError("found no header with rows of data under it: give its number as `header`")


def _is_full(cells: list[str], sample: Sample) -> bool:
    """The first column may be an index, which has no name."""
    return all(cells[i] for i in sample.used[1:] if i < len(cells))


def _has_a_full_row_above_the_data(rows: list[Row], sample: Sample) -> bool:
    """If so, a row with holes before it belongs to the title."""
    above = itertools.takewhile(lambda row: not sample.is_data(row.cells), rows)
    return any(
        _is_full(row.cells, sample) and sample.is_foreign(row.cells, sample.numeric)
        for row in above
    )


def _title_end(head: list[Row], sample: Sample) -> int:
    """The position of a header that an empty row sets apart from what is above it, or 0."""
    end = 0
    for position, (above, row) in enumerate(itertools.pairwise(head[: limits.MARGIN_ROWS]), 1):
        if above.line + 1 < row.line and sample.is_foreign(row.cells, sample.telling):
            end = position
        elif sample.is_data(above.cells) and sample.is_data(row.cells):
            break
    return end


def _is_header(first: Row, sample: Sample, unit: str, remarks: Remarks) -> bool:
    place = f"{unit} {first.line}"
    if not sample.is_data(first.cells):
        if any(map(is_number, first.cells)):
            said = (
                f"The header ({place}) holds numbers. If they are data, give --header {NO_HEADER}."
            )
            remarks.warn("suspect_layout", said)
        return True
    said = (
        f"There is no header ({place} reads as data), so the columns are called x0, x1, … "
        f"If it holds names, give --header {first.line}."
    )
    if sample.numeric:
        remarks.notes.append(said)
    else:
        # Among text, only repetition tells data from names, which is weaker evidence.
        remarks.warn("suspect_layout", said)
    return False


def _uncommented(cells: list[str], width: int) -> list[str]:
    """A header without the # that `numpy.savetxt` puts before it."""
    return cells[1:] if cells[0] == "#" and len(cells) == width + 1 else cells


def _names(header: Row, sample: Sample, unit: str) -> list[str]:
    names = _uncommented(header.cells, sample.width)
    # R's `write.table` gives the column of row names no cell in the header.
    if len(names) == sample.width - 1 and len(names) in sample.used and sample.has_row_names:
        return ["", *names]
    if any(i >= len(names) for i in sample.used) or any(names[sample.width :]):
        raise _misfit(header, sample.width, unit)
    return (names + [""] * sample.width)[: sample.width]


def _misfit(header: Row, width: int, unit: str) -> InputError:
    return InputError(
        f"{unit} {header.line} has {counted(sum(map(bool, header.cells)), 'name')} and the rows "
        f"under it have {counted(width, 'cell')}: give each column one name, in quotes if it "
        "holds the separator, and each row a cell for every column"
    )


def _observations(rows: Iterator[Row], sample: Sample, unit: str, said: Remarks) -> Iterator[Row]:
    """The rows without comments and a footer. The last ones wait until the end is known."""
    last: collections.deque[Row] = collections.deque()
    skipped: list[Row] = []
    for row in rows:
        (skipped if sample.is_comment(row.cells) else last).append(row)
        if len(last) > limits.MARGIN_ROWS:
            yield last.popleft()
    end = len(last)
    for position in range(len(last) - 1, 0, -1):
        if not sample.is_footnote(last[position].cells, set_apart=True):
            break
        # An empty row sets apart all that follows it.
        set_apart = last[position - 1].line + 1 < last[position].line
        if set_apart or (end == position + 1 and sample.is_footnote(last[position].cells, False)):
            end = position
    yield from itertools.islice(last, end)
    if skipped := sorted([*skipped, *itertools.islice(last, end, None)]):
        places = Places(unit, np.array([row.line for row in skipped])).of(np.arange(len(skipped)))
        said.notes.append(f"Skipped comments or a footer in {places}.")


def _gather(names: list[str], rows: Iterator[Row], unit: str) -> Sheet:
    """Store the cells in Arrow arrays, which take a fraction of the memory of Python strings."""
    width, lines = len(names), array.array("q")
    chunks: list[list[pa.Array]] = [[] for _ in names]
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        cells = [row.cells for row in chunk]
        for parts, column in zip(chunks, zip(*cells, strict=True), strict=True):
            parts.append(pa.array(column, pa.string()))
        lines.extend(row.line for row in chunk)
        limits.check_shape(len(lines), width)
    columns = [pa.chunked_array(parts, pa.string()) for parts in chunks]
    return Sheet(names, columns, Places(unit, np.array(lines)))


def _fitted(
    rows: Iterator[Row], names: list[str], sample: Sample, unit: str, remarks: Remarks
) -> Iterator[Row]:
    """Each with a cell for every column. A short row lacks its last ones."""
    short, width = array.array("q"), len(names)
    for row in rows:
        if (length := len(row.cells)) == width:
            yield row
            continue
        is_short = any(names[length:])
        if any(row.cells[width:]) or (
            is_short and not (row.marks_gaps and sample.lacks_last_cells(row.cells))
        ):
            cause = (
                "put quotes around cells that hold the separator"
                if length > width
                else "complete or delete it, and check that the file is not cut short"
            )
            raise InputError(
                f"{unit} {row.line}, starting with {quoted(row.cells[0])}, has "
                f"{counted(length, 'cell')} and the table has {counted(width, 'column')}: {cause}"
            )
        if is_short:
            short.append(row.line)
        yield row._replace(cells=sample.padded(row.cells))
    if short:
        places = Places(unit, np.array(short)).of(np.arange(len(short)))
        remarks.notes.append(f"Short rows were taken to lack their last cells, in {places}.")
        if short[-1] == row.line and len(short) == 1:
            said = f"Only the last {unit} is short. Check that the file is not cut off."
            remarks.warn("suspect_layout", said)
