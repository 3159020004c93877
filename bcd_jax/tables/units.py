"""Numbers that are written with a percent sign, a currency or a unit."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.wording import quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import MISSING, MISSING_AMONG_NUMBERS
from bcd_jax.tables.sheet import MANY_ROWS, Remarks
from bcd_jax.tables.table import CONTINUOUS

_SPACE = "[ \xa0\u202f]"
_CURRENCY = "[A-Z]{0,3}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr[.]?|Fr[.]"
# Accountants put a negative amount in brackets.
_AMOUNT = re.compile(
    rf"(?P<open>[(+−-]?)(?P<before>{_CURRENCY})?{_SPACE}*"
    rf"(?P<number>[+−-]?[0-9]*[.,]?[0-9]+(?:[.,'’ \xa0\u202f][0-9]+)*){_SPACE}*"
    r"(?P<after>[^-+−0-9.,:/()\s][^()\s]{0,14})?[)]?"
)
_ALWAYS_AMOUNTS = re.compile(f"%|‰|{_CURRENCY}")
_WITH_DECIMAL_POINTS = {"$", "US$", "£", "USD", "GBP"}
_SAMPLE_ROWS = 1000


def without_unit(
    name: str, cells: pa.ChunkedArray, kind: str | None, marks: Collection[str], remarks: Remarks
) -> pa.ChunkedArray:
    """The bare numbers, if every cell has the same unit. A few doses such as 10 mg stay levels."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if not is_text or kind not in (None, CONTINUOUS):
        return cells
    gaps = {*MISSING, *MISSING_AMONG_NUMBERS, *marks}
    if _amounts(cells[:_SAMPLE_ROWS], gaps) is None or not (found := _amounts(cells, gaps)):
        return cells
    (unit,) = {_unit(amount) for amount in found.values()}
    if not (kind or len(found) > limits.FEW_VALUES or _ALWAYS_AMOUNTS.fullmatch(unit)):
        return cells
    places = pc.index_in(cells, pa.array(found, cells.type))
    if len(places) - places.null_count >= MANY_ROWS:
        remarks.notes.append(f"{quoted(name)} was read as numbers, in {quoted(unit)}.")
    return pc.coalesce(pc.take(pa.array(map(_number, found.values()), cells.type), places), cells)


def _amounts(cells: pa.ChunkedArray, gaps: Collection[str]) -> dict[str, re.Match[str]] | None:
    """Each different cell as an amount, or None unless they share one unit."""
    found, units = {}, set()
    for cell in pc.unique(cells).drop_null().to_pylist():
        if cell.strip() not in gaps:
            if not (amount := _AMOUNT.fullmatch(cell.strip())):
                return None
            units.add(_unit(amount))
            if len(units) > 1 or "" in units:
                return None
            found[cell] = amount
    return found


def _unit(amount: re.Match[str]) -> str:
    if amount["before"] and amount["after"]:  # such as $3k, which is no plain amount
        return ""
    unit = amount["before"] or amount["after"] or ""
    return "" if re.fullmatch("[eE][-+]?[0-9]+", unit) else unit


def _number(amount: re.Match[str]) -> str:
    number = amount["open"].replace("(", "-") + amount["number"]
    if _unit(amount) in _WITH_DECIMAL_POINTS:
        return re.sub(r"(?<=[0-9]),(?=[0-9]{3}\b)", "", number)
    return number
