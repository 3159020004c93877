"""Text in a CSV file that no spreadsheet runs as a formula, whichever separator it splits on.

Quotes do not protect `x;=1+1` from a spreadsheet that splits on semicolons, as they are not at the
start of its cell. So an apostrophe goes wherever a cell could begin with a formula's sign.
"""

import re

_SIGN = r"[=+\-@＝＋－＠]"  # East Asian editions take the wide forms too
# Each look ahead passes over apostrophes, so that it sees the same with the added ones as without.
_FORMULA_START = re.compile(
    rf"""
      ^ (?= '* [\t\r] )
    | (?: ^ | (?<= [,;|\t\r\n] ) ) (?= [\s"']* {_SIGN} )
    # Between spaces a lone sign or a number is no formula, so "a - b" and "lag -1" stay as they are
    | (?<= [ ] ) (?= ["']* (?! [+-] \d+ (?: \.\d+ )? (?: [ ] | \Z ) ) {_SIGN} (?! [ ] ) )
    """,
    re.VERBOSE,
)


def as_text(name: str) -> str:
    """The name, with an apostrophe before each part that could be taken for a formula.

    >>> as_text("=1+1"), as_text("x;=1+1;"), as_text("dose - baseline")
    ("'=1+1", "x;'=1+1;", 'dose - baseline')
    """
    return _FORMULA_START.sub("'", name)


def as_name(cell: str) -> str:
    """The inverse of `as_text`."""
    if "'" not in cell:
        return cell
    return "".join(
        part.removeprefix("'") if place else part
        for place, part in enumerate(_FORMULA_START.split(cell))
    )
