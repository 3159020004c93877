"""Text files as rows of strings, whatever their separator."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted
from bcd_jax.files import opening
from bcd_jax.tables import limits
from bcd_jax.tables.cells import is_number
from bcd_jax.tables.sheet import Remarks, Row

# In order of preference: commas and spaces are the likeliest to occur inside cells.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_LINES = 200
_SAMPLE_WIDTH = 50_000


def text_rows(stream: IO[bytes], remarks: Remarks) -> Iterator[Row]:
    """The rows that are not empty, with their line numbers."""
    text, lines = opening.as_text(stream, remarks)
    with text:
        filled = itertools.islice(filter(str.strip, text), _SAMPLE_LINES)
        sample = list(map(_outline, filled))
        if not sample:
            raise InputError("the file is empty")
        excel_hint = re.fullmatch(r"sep=([\t;|, ])\n", sample[0])
        separator = excel_hint[1] if excel_hint else _separator(sample)
        if separator not in ",\t":
            remarks.notes.append(f"Cells are separated by {_SEPARATORS[separator]}.")
        limits.check_shape(lines - 1, _usual_width(sample, separator)[0])
        text.seek(0)
        yield from itertools.islice(_split(text, separator, remarks), 1 if excel_hint else 0, None)


def _split(lines: Iterable[str], separator: str, remarks: Remarks) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # An empty line at the end comes back as an empty row unless an open quote swallows it.
    reader = csv.reader(itertools.chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    start, line, unfilled = 1, 1, 0
    cells: list[str] = []
    try:
        for cells in reader:
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield Row(line, stripped)
            elif len(cells) > 1:
                unfilled += 1
            start, line = line, reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} has a very long cell, or a quote left open") from None
    if cells:
        raise InputError(f"line {start} opens a quote that is never closed")
    if unfilled:
        remarks.notes.append(f"Dropped {counted(unfilled, 'line')} of empty cells.")


def _outline(line: str) -> str:
    """The start of a line, without the text in quotes, where no character separates cells."""
    return re.sub(r'"[^"]*"', "_", line[:_SAMPLE_WIDTH])


def _usual_width(sample: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells in a line, and how many lines have it."""
    widths = collections.Counter(len(line.split(separator.strip(" ") or None)) for line in sample)
    return max(widths.items(), key=lambda item: (item[1], item[0]))


def _separator(sample: list[str]) -> str:
    """The separator that splits the most lines alike."""
    usual = {separator: _usual_width(sample, separator) for separator in _SEPARATORS}
    support = {separator: lines for separator, (width, lines) in usual.items() if width > 1}
    best = max((s for s in support if s != " "), key=support.__getitem__, default=None)
    if " " in support and best in (None, ","):
        # Spaced text with decimal commas splits evenly at its commas too.
        words = " ".join(sample[len(sample) // 2 :]).split()
        if best is None or all(is_number(word) for word in words if "," in word):
            return " "
    return best or ","
