"""Names and numbers in the cells of a graph's file."""

import math
import re
import unicodedata
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def plain(name: object) -> str:
    """One spelling for names that look the same, such as with a non-breaking space or without."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", str(name))).strip()


def as_number(cell: str) -> float:
    """A probability or a truth value, and NaN for other text.

    None of them reaches a thousand, so a comma can only be a decimal one.
    """
    typed = unicodedata.normalize("NFKC", cell).casefold().replace(",", ".").replace("−", "-")
    try:
        return float(_WORDS.get(typed, typed))
    except ValueError:
        return math.nan
