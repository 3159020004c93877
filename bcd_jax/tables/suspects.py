"""Warnings about columns and rows that are usable but are probably not what was meant."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax.tables.cells import Column, is_number
from bcd_jax.tables.kinds import has_dates
from bcd_jax.tables.sheet import Places
from bcd_jax.tables.wording import listed, quoted

_TARGET_NAMES = {"int", "intervention", "target"}
# The years 2001 to 2033 in Unix time.
_UNIX_SECONDS = (1e9, 2e9)


def bookkeeping(columns: list[Column]) -> Iterator[str]:
    """Columns of numbers that describe the rows and not what was measured."""
    for column in columns:
        if column.text is None and (guess := _purpose(column, len(columns))):
            yield f"{quoted(column.name)} looks like {guess}, yet was used as a variable."


def _purpose(column: Column, width: int) -> str | None:
    numbers = column.numbers
    low, high = numbers.min(), numbers.max()
    whole = (numbers == np.round(numbers)).all()
    if whole and column.name.lower() in _TARGET_NAMES and low >= 0 and high < width:
        return "a column of intervention targets"
    if whole and high == low + len(numbers) - 1 and column.distinct == len(numbers):
        return "row numbers"
    before, after = numbers[:-1], numbers[1:]
    first, last = _UNIX_SECONDS
    unix = any(first <= low / unit and high / unit <= last for unit in (1, 1e3, 1e6, 1e9))
    if unix and (after >= before).all():
        return "timestamps"
    if (after > before).all() or (after < before).all():
        return "row numbers or timestamps (it changes in the same direction in every row)"
    return None


def odd_levels(
    names: Sequence[str], codes: np.ndarray, levels: Sequence[tuple[str, ...]], places: Places
) -> Iterator[str]:
    """Levels that may be slips of typing or of layout."""
    strange = np.ones(len(codes), bool)
    for name, column, labels in zip(map(quoted, names), codes.T, levels, strict=True):
        counts = np.bincount(column)
        strange &= (counts[column] == 1) | (np.array([*map(quoted, labels)]) == name)[column]
        words = np.array([not is_number(label) for label in labels])
        if 0 < 20 * counts[words].sum() <= len(codes):
            yield (
                f"{name} holds numbers but for {quoted(labels[words.argmax()])} in "
                f"{places.of(column == words.argmax())}, which was read as a level of its own."
            )
        folded = collections.Counter(label.casefold() for label in labels)
        if twins := [quoted(label) for label in labels if folded[label.casefold()] > 1]:
            yield f"The levels {listed(twins)} of {name} differ only in case, and were kept apart."
        if broken := [code for code, label in enumerate(labels) if "\n" in label]:
            yield (
                f"{name} has a line break inside its cell in {places.of(column == broken[0])}. "
                "Check for a stray quote."
            )
        if has_dates(labels):
            yield f"{name} looks like dates or timestamps, yet was used as a variable."
    if strange.any():
        yield (
            f"Nothing in {places.of(strange)} occurs in the other rows. "
            "Delete it if it is a header, units or totals."
        )
