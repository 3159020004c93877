"""Names and numbers in the cells of a graph's file."""

import math
import re
import unicodedata
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]

# Apostrophes that were there already count too, so that the added one can be taken off again.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def as_text(name: str) -> str:
    """The name, behind an apostrophe if a spreadsheet would run it as a formula.

    >>> as_text("=1+1"), as_text("dose")
    ("'=1+1", 'dose')
    """
    return f"'{name}" if _FORMULA.match(name) else name


def as_name(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def plain(name: object) -> str:
    """One spelling for names that look the same, such as with a non-breaking space or without."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", str(name))).strip()


def as_number(cell: str) -> float:
    """A probability or a truth value, and NaN for other text.

    None of them reaches a thousand, so a comma can only be a decimal one.
    """
    try:
        return float(_WORDS.get(cell.casefold(), cell.replace(",", ".")))
    except ValueError:
        return math.nan
