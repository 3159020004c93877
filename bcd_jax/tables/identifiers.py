"""Columns that name the rows and measure nothing."""

import re
from collections.abc import Collection

from bcd_jax._base.wording import quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells
from bcd_jax.tables.measurements import has_many_numbers, hides_numbers
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Remarks

IDENTIFIER = "identifier"

_ID_WORDS = {"id", "uid", "uuid", "guid", "seqn", "identifier"}
# "Index" and "number" count only alone or after a unit of study: a price index is a measurement.
_UNIT = (
    "row|record|case|subj|subject|participant|patient|person|respondent|user|customer|sample|obs"
    "|observation|serial"
)
_ID_NAME = re.compile(rf"({_UNIT})?(id|index|idx|key|no|nr|num|number|names?)|{_UNIT}|pid|eid")
# A few repeats, from rows that were entered twice, do not make an identifier a measurement.
_NEARLY_ALL = 0.9


def leave_out(
    columns: list[Cells], exempt: Collection[str], rows: Rows, remarks: Remarks
) -> list[Cells]:
    """The other columns. If fewer than two would remain, the table is read as it is."""
    found = {c.name: c for c in columns if c.name not in exempt and _is_identifier(c, rows)}
    if len(columns) - len(found) < 2:
        return columns
    for name, cells in found.items():
        remedy = ""
        if cells.text is None:
            remedy = " If it is a measurement, keep it with --continuous."
        elif cells.distinct <= limits.MAX_LEVELS:
            remedy = " If these are levels, keep it with --nominal."
        remarks.warn(
            IDENTIFIER,
            f"{quoted(name)} looks like names or identifiers, with {cells.distinct:,} different "
            f"values, and was left out.{remedy}",
            name,
            figure=cells.distinct / rows.count(~cells.missing),
        )
    return [cells for cells in columns if cells.name not in found]


def _is_identifier(cells: Cells, rows: Rows) -> bool:
    values = rows.count(~cells.missing)
    # A handful of values differ by chance, and stated levels in an order are no names.
    if 2 * cells.distinct <= limits.MIN_ROWS or cells.order:
        return False
    if _has_identifier_name(cells.name) and cells.whole and cells.distinct >= _NEARLY_ALL * values:
        return True
    many = cells.distinct > limits.MAX_LEVELS or 2 * cells.distinct > values
    if not (many and cells.words.any()):
        return False
    return not (has_many_numbers(cells, rows) or hides_numbers(cells))


def _has_identifier_name(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return name == "#" or bool(_ID_WORDS & set(words) or _ID_NAME.fullmatch("".join(words)))
