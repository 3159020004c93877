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


def text_rows(stream: IO[bytes], remarks: Remarks, encoding: str | None = None) -> Iterator[Row]:
    """The rows that are not empty, with their line numbers."""
    lines = _count_lines(stream)
    with opening.as_text(stream, remarks, encoding) as text:
        first = list(itertools.islice(text, 10 * _SAMPLE_LINES))
        if not (sample := _outlines(first)):
            raise InputError("the file is empty")
        # Nearly any bytes pass for Windows-1252, or for a single line of UTF-16.
        if re.search(r"[\x00-\x08\x0e-\x19]", "".join(first)[:4096]) or len(first) == 1 < lines:
            raise UnicodeError
        excel_hint = re.fullmatch(r"sep=([\t;|, ])\n", sample[0])
        separator = excel_hint[1] if excel_hint else _separator(sample)
        if separator not in ",\t":
            remarks.notes.append(f"Cells are separated by {_SEPARATORS[separator]}.")
        rows = _split(itertools.chain(first, text), separator, remarks)
        yield from itertools.islice(rows, 1 if excel_hint else 0, None)


def _count_lines(stream: IO[bytes]) -> int:
    """Count the lines in the bytes, keeping none, so that a huge file is refused cheaply."""
    start = opening.peek(stream, limits.MAX_LINE).replace(b"\0", b"").splitlines()
    sample = _outlines(line.decode("ascii", "replace") for line in start) or [""]
    lines, (width, _) = 0, _usual_width(sample, _separator(sample))
    while block := stream.read(limits.MAX_LINE):
        ends = max(block.count(b"\n"), block.count(b"\r"))
        if len(block) == limits.MAX_LINE and not ends:
            raise InputError(f"line {lines + 1} is past the limit of {len(block):,} characters")
        limits.check_shape((lines := lines + ends) - 1, width)
    return lines


def _split(lines: Iterable[str], separator: str, remarks: Remarks) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # An empty line at the end comes back as an empty row unless an open quote swallows it.
    reader = csv.reader(itertools.chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    start, line, unfilled = 1, 1, 0
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                yield Row(line, stripped, marks_gaps=separator != " ")
            elif len(cells) > 1:
                unfilled += 1
            start, line = line, reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} has a very long cell, or a quote left open") from None
    if cells:
        raise InputError(f"line {start} opens a quote that is never closed")
    if unfilled:
        remarks.notes.append(f"Dropped {counted(unfilled, 'line')} of empty cells.")


def _outlines(lines: Iterable[str]) -> list[str]:
    """The first lines without what is quoted or commented out, where nothing separates cells."""
    filled = [re.sub(r'"[^"]*"', "_", line[:50_000]) for line in lines if line.strip()]
    plain = [line for line in filled if not line.startswith("#")]
    return (plain if len(plain) >= limits.MIN_ROWS else filled)[:_SAMPLE_LINES]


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
