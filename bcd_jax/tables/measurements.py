"""Text where a measurement was meant: stray words, units, thousands separators and dates."""

import re

import numpy as np

from bcd_jax._base.wording import quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells, has_thousands
from bcd_jax.tables.rows import Rows

DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d")
# Such as "$12", "5 %", "3.2 kg/m2" and "EUR 4.50", but not "P001" or "3f2a91".
_WITH_UNIT = re.compile(r"\W{0,3}\d[\d.,'’\s]*(\D{1,15}\d?)?|[A-Z]{3} ?-?[\d,.]+[.,]\d\d")
_SAMPLE_WORDS = 200


def has_many_numbers(cells: Cells, rows: Rows) -> bool:
    """Whether most of its values are numbers, and these are not a few whole ones."""
    few = cells.whole and cells.distinct_numbers <= limits.FEW_VALUES
    return not few and _is_mostly_numbers(cells, rows)


def hides_numbers(cells: Cells) -> bool:
    """Whether text is dates or numbers with units, or a few words that outnumber many numbers."""
    if cells.text is None or not cells.words.any():
        return False
    words = set(cells.text.take(np.flatnonzero(cells.words)[:_SAMPLE_WORDS]).to_pylist())
    numeric = [word for word in words if DATE_OR_TIME.match(word) or _WITH_UNIT.fullmatch(word)]
    return 2 * len(numeric) > len(words) or _has_stray_words(cells)


def why_not_numbers(cells: Cells, rows: Rows) -> str:
    """The error for a column that must be continuous and holds text."""
    name, example = quoted(cells.name), cells.cell(cells.words.argmax())
    places = rows.places.of(cells.words)
    if DATE_OR_TIME.match(example):
        return why_not_dates(cells.name, example)
    if has_thousands(example):
        return (
            f"column {name} has {quoted(example)} in {places}: save the table without "
            "thousands separators"
        )
    if _is_mostly_numbers(cells, rows) or _has_stray_words(cells):
        return (
            f"column {name} holds numbers, but has text such as {quoted(example)} in {places}: "
            "correct it, or give it as `missing` if it marks a missing value"
        )
    if hides_numbers(cells):
        return (
            f"column {name} holds text such as {quoted(example)}: write plain numbers, without "
            "units or other signs, or leave it out with `ignore`"
        )
    return (
        f"column {name} holds text such as {quoted(example)}, so it cannot be continuous: name it "
        "in `nominal` or `ordinal`, or leave it out with `ignore`"
    )


def why_not_dates(name: str, example: str) -> str:
    return (
        f"column {quoted(name)} looks like dates or timestamps, such as {quoted(example)}: "
        "leave it out with `ignore`"
    )


def _is_mostly_numbers(cells: Cells, rows: Rows) -> bool:
    return 2 * rows.count(cells.words) < rows.count(~cells.missing)


def _has_stray_words(cells: Cells) -> bool:
    numbers = cells.distinct_numbers
    return numbers > max(limits.FEW_VALUES, cells.distinct - numbers)
