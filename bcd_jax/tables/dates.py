"""Dates and times of day in a column's cells, as days since 1970."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, words_of
from bcd_jax.tables.cells import RawColumn

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
# A date's fields have one, two or four digits, unlike those of a code such as 123-45-6789.
_DATE = re.compile(
    r"(\d{4}|\d\d?)([-/.]) ?\d\d?\2 ?(\d{4}|\d\d?)(\b|T)"
    r"|(1[89]|2[01])\d\d([-/ ]?Q[1-4]|[-/]\d\d)$|\d\d?/\d{4}$"
    rf"|(\w+,? )?(\d\d?\w*\.?[-/ ]|\d{{4}}[-/ ])?{_MONTH}[-/ .,']*\d",
    re.IGNORECASE,
)
_DAY_OR_MONTH_FIRST = r"^(\d\d?)([-/.]) ?(\d\d?)\2"
_QUARTER = r"^(\d{4})[-/ ]?[Qq]([1-4])$"
_PACKED = 18000101, 22001231  # dates written as one number
_SERIAL, _SERIAL_OF_1970 = (18_264, 73_051), 25_569  # a spreadsheet's days, from 1950 to 2100
_SAMPLE = 200


def is_date_or_time(cell: str) -> bool:
    """
    >>> list(map(is_date_or_time, ["2021-03-01", "1 March 2021", "2021Q3", "9:30", "March", "4-7"]))
    [True, True, True, True, False, False]
    """
    return bool(_DATE.match(cell) or _TIME_OF_DAY.match(cell))


def has_dates(cells: RawColumn) -> bool:
    if cells.text is not None:
        words = cells.text.take(np.flatnonzero(cells.words)[:_SAMPLE]).to_pylist()
        return 2 * sum(map(is_date_or_time, words)) > len(words)
    if _has_serial_days(cells):
        return True
    numbers = cells.numbers[~cells.missing]
    if not (len(numbers) and _PACKED[0] <= numbers.min() and numbers.max() <= _PACKED[1]):
        return False
    months, days = np.divmod(numbers % 10_000, 100)
    return bool(np.isin(months, range(1, 13)).all() and np.isin(days, range(1, 32)).all())


def _has_serial_days(cells: RawColumn) -> bool:
    """As a spreadsheet saves dates that have lost their format. Only the name tells them apart."""
    numbers = cells.numbers[~cells.missing]
    is_named = cells.text is None and "date" in words_of(cells.name) and len(numbers) > 0
    return bool(is_named and _SERIAL[0] <= numbers.min() and numbers.max() <= _SERIAL[1])


def as_days(cells: RawColumn) -> np.ndarray:
    """[rows], and NaN where a cell is missing."""
    if _has_serial_days(cells):
        return cells.numbers - _SERIAL_OF_1970
    if cells.text is None:
        codes, levels = cells.encode()
    else:  # which keeps the cells in their order, so that a message names the first wrong one
        levels = pc.unique(cells.text).drop_null()
        codes = pc.index_in(cells.text, levels).cast("float64").to_numpy()
        levels = levels.to_pylist()
    written = pd.Series(levels, dtype=str)
    # Without a date, a time would be given today's.
    full = written.mask(written.str.match(_TIME_OF_DAY.pattern), "1970-01-01 " + written)
    # In a month's name and two digits, those are the year.
    full = full.str.replace(r"^([A-Za-z]+)[- ]'?(\d\d)$", r"1 \1 \2", regex=True)
    full = full.str.replace(_QUARTER, lambda at: f"{at[1]}-{3 * int(at[2]) - 2:02}", regex=True)
    first = _has_the_day_first(cells.name, written)
    dates = pd.to_datetime(full, format="mixed", dayfirst=first, utc=True, errors="coerce")
    if dates.isna().any():
        raise InputError(
            f"column {quoted(cells.name)} holds dates, but {quoted(written[dates.isna()].iloc[0])} "
            "is none: correct it, or give it as `missing`"
        )
    days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return np.append(days, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def _has_the_day_first(name: str, written: pd.Series) -> bool:
    """Nobody writes the month first between points."""
    fields = written.str.extract(_DAY_OR_MONTH_FIRST).dropna()
    first, second = (fields[place].astype(int) for place in (0, 2))
    day_first = (first > 12).any() or (fields[1] == ".").any()
    if fields.empty or (day_first != (second > 12).any() and not (day_first and _is_iso(written))):
        return bool(day_first)
    why = "are in no one order" if day_first else "could be either way round"
    raise InputError(
        f"the day and the month in {quoted(name)} {why}, as in {quoted(written[fields.index[0]])}: "
        "write all dates like 2021-12-31, or leave the column out with `ignore`"
    )


def _is_iso(written: pd.Series) -> bool:
    """Of any cell. A spreadsheet converts those that it can read with the month first."""
    return bool(written.str.match(r"\d{4}").any())
