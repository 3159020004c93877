"""Names in CSV cells, where a spreadsheet would run some of them as formulas."""

import re

# Apostrophes that were there already count too, so that the added one can be taken off again.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(name: str) -> str:
    """The name, behind an apostrophe if it starts like a formula.

    >>> as_text("=1+1"), as_text("dose")
    ("'=1+1", 'dose')
    """
    return f"'{name}" if _FORMULA.match(name) else name


def as_name(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
