"""A column's cells as the values of its kind: measurements, or the codes of its levels."""

import itertools
from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells, as_number
from bcd_jax.tables.measurements import DATE_OR_TIME, why_not_dates, why_not_numbers
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.scales import natural_order
from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import NOMINAL, ORDINAL, Column

Encoded = tuple[Column, np.ndarray]


def as_continuous(cells: Cells, rows: Rows) -> Encoded:
    if cells.words.any():
        raise InputError(why_not_numbers(cells, rows))
    return Column(cells.name), cells.numbers


def as_nominal(cells: Cells) -> Encoded:
    codes, levels = cells.encode()
    if cells.stated == NOMINAL and cells.order:
        codes, levels = _reordered(codes, levels, cells.order)
    return Column(cells.name, NOMINAL, levels), codes


def as_ordinal(cells: Cells, given: Sequence[str], rows: Rows, remarks: Remarks) -> Encoded:
    """In the order that was given, that the column's type states, or that its levels show."""
    codes, levels = cells.encode()
    numbers = {} if cells.words.any() else {level: _amount(level) for level in levels}
    order = _given_order(cells, given, levels) if given else cells.order or list(numbers)
    if not (order := order or natural_order(levels) or ()):
        example = quoted(f"{cells.name}=lowest,next,highest")
        raise InputError(
            f"the order of the levels of {quoted(cells.name)} ({listed(map(quoted, levels))}) is "
            f"not known: list them in `ordinal`, in the form {example}"
        )
    codes, levels = _reordered(codes, levels, order)
    amounts = tuple(numbers[level] for level in levels) if numbers else ()
    # Numbers that were put in another order are only names.
    if not amounts or any(low > high for low, high in itertools.pairwise(amounts)):
        amounts = ()
        shown = (rows.places.mention(quoted(x), codes == code) for code, x in enumerate(levels))
        remarks.notes.append(f"The order of {quoted(cells.name)} is {' < '.join(shown)}.")
    return Column(cells.name, ORDINAL, levels, amounts), codes


def require_few_levels(cells: Cells, named: bool, rows: Rows) -> None:
    """A column that the user `named` may have a level for each row, within the limit."""
    never_repeats = cells.distinct == rows.count(~cells.missing)
    if cells.distinct <= limits.MAX_LEVELS and (named or not never_repeats):
        return
    example = cells.cell(cells.missing.argmin())
    if DATE_OR_TIME.match(example):
        raise InputError(why_not_dates(cells.name, example))
    problem = (
        "a different value in every row"
        if never_repeats and not named
        else f"{cells.distinct:,} levels and the limit is {limits.MAX_LEVELS}"
    )
    remedy = "name it in `continuous`" if cells.text is None else "write them as plain numbers"
    raise InputError(
        f"column {quoted(cells.name)} has {problem}, such as {quoted(example)}: leave it out with "
        f"`ignore`, group its values, or {remedy}"
    )


def _amount(level: str) -> float:
    return {"false": 0.0, "true": 1.0}.get(level, as_number(level))


def _given_order(cells: Cells, given: Sequence[str], levels: Sequence[str]) -> Sequence[str]:
    order, name = list(map(cells.as_level, given)), quoted(cells.name)
    if absent := [quoted(level) for level in levels if level not in order]:
        raise InputError(
            f"the order that `ordinal` gives for {name} lacks {listed(absent)}: list every level, "
            "in double quotes if it holds a comma, or give it as `missing`"
        )
    if twice := [quoted(level) for level in levels if order.count(level) > 1]:
        raise InputError(
            f"the order that `ordinal` gives for {name} repeats {listed(twice)}: list each once"
        )
    return order


def _reordered(
    codes: np.ndarray, levels: tuple[str, ...], order: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The codes and levels in this order, which may hold levels that do not occur."""
    used = tuple(level for level in order if level in levels)
    if used == levels:
        return codes, levels
    new_codes = np.array([*map(used.index, levels), np.nan])
    return new_codes[np.nan_to_num(codes, nan=-1).astype(int)], used
