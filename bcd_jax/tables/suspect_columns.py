"""Findings about columns that are usable, but are probably not what was meant."""

import itertools
import unicodedata
from collections.abc import Iterator

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables.cells import RawColumn, is_number
from bcd_jax.tables.dates import is_date_or_time
from bcd_jax.tables.gaps import GAP_LEVEL
from bcd_jax.tables.sheet import Places, Remarks, RowMetadata
from bcd_jax.tables.table import Column, Table

_TARGET_NAMES = {"int", "intervention", "target"}
# The years 2001 to 2033 in Unix time.
_UNIX_SECONDS = (1e9, 2e9)
_LIKE_MISSING = {".", "-", "--", "–", "—", "na", "n.a.", "null", "missing", "unknown", "\\n"}
# Programs write these for a missing value, even among text.
_NULLS = {".", "null", "\\N"}


def check(table: Table, columns: list[RawColumn], rows: RowMetadata, remarks: Remarks) -> None:
    # Rows in which each value so far is found in no other row, or is its column's name.
    strange = np.ones(len(table.values), bool)
    for column, cells, values in zip(table.columns, columns, table.values.T, strict=True):
        guess = None if column.name in table.context else _purpose(column, cells, table, rows)
        if guess:
            said = f"{quoted(column.name)} looks like {guess}, yet was used as a variable."
            remarks.warn("suspect_column", said, column.name)
        if not column.levels:
            strange &= cells.missing
            continue
        # A gap gets the code after the last level's.
        codes = np.where(cells.missing, len(column.levels), values).astype(np.intp)
        counts = np.bincount(codes, table.weights)[: len(column.levels)]
        strange &= np.append((counts == 1) | (np.array(column.levels) == column.name), True)[codes]
        if cells.text is not None:
            for said in _odd_levels(column, codes, counts, rows.places):
                remarks.warn("suspect_value", said, column.name)
    if strange.any():
        remarks.warn(
            "suspect_layout",
            f"Nothing in {rows.places.of(strange)} occurs in the other rows. "
            "Delete it if it is a header, units, totals or a footnote.",
        )


def _purpose(column: Column, cells: RawColumn, table: Table, rows: RowMetadata) -> str | None:
    """What a column is for, if it describes the rows and not what was measured."""
    if cells.text is not None:
        return "dates or timestamps" if all(map(is_date_or_time, column.levels or " ")) else None
    low, high = np.nanmin(cells.numbers), np.nanmax(cells.numbers)
    width = len(table.columns)
    if cells.whole and cells.name.lower() in _TARGET_NAMES and low >= 0 and high < width:
        return "a column of intervention targets"
    never_repeats = cells.distinct == rows.count(~cells.missing)
    if never_repeats and cells.whole and high == low + cells.distinct - 1:
        return "row numbers"
    numbers = cells.numbers[~cells.missing]
    before, after = numbers[:-1], numbers[1:]
    first, last = _UNIX_SECONDS
    unix = any(first <= low / unit and high / unit <= last for unit in (1, 1e3, 1e6, 1e9))
    if unix and (after >= before).all():
        return "timestamps"
    if never_repeats and ((after > before).all() or (after < before).all()):
        return "row numbers or timestamps (it changes in the same direction in every row)"
    return None


def _odd_levels(
    column: Column, codes: np.ndarray, counts: np.ndarray, places: Places
) -> Iterator[str]:
    """Levels that may be slips of typing or of layout."""
    name, labels = quoted(column.name), column.levels

    def level(code: int) -> str:
        return places.mention(quoted(labels[code]), codes == code)

    words = [i for i, label in enumerate(labels) if not is_number(label) and label != GAP_LEVEL]
    marks = all(labels[i].casefold() in _LIKE_MISSING for i in words)
    rare = 20 * counts[words].sum() <= counts.sum()
    if words and any(map(is_number, labels)) and (rare or marks):
        yield (
            f"{name} holds numbers but for {level(words[0])}, which was read as a level of its "
            "own. If it marks a missing value, give it as --missing."
        )
    elif programs := [code for code, label in enumerate(labels) if label in _NULLS]:
        yield (
            f"{name} has {level(programs[0])} as a level. If it marks a missing value, give it as "
            "--missing."
        )
    if twins := _twins(labels, counts):
        yield f"Two levels of {name} look alike but stay apart: {listed(map(level, twins))}."
    if broken := [code for code, label in enumerate(labels) if "\n" in label]:
        yield (
            f"{name} has a line break inside its cell in {places.of(codes == broken[0])}. "
            "Check for a stray quote."
        )


def _twins(labels: tuple[str, ...], counts: np.ndarray) -> tuple[int, ...]:
    """Two levels that differ only in form, or by an addition that occurs in a single row."""
    plain = ["".join(unicodedata.normalize("NFKC", label).casefold().split()) for label in labels]
    for i, j in itertools.permutations(range(len(labels)), 2):
        added = counts[j] == 1 < counts[i] and len(plain[i]) > 2 and plain[i] in plain[j]
        if plain[i] == plain[j] or (added and not is_number(labels[j])):
            return i, j
    return ()
