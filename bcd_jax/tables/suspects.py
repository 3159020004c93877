"""Warnings about columns and rows that are usable but are probably not what was meant."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables.cells import Column, is_number
from bcd_jax.tables.kinds import has_dates
from bcd_jax.tables.sheet import Places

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
        if twins := _twins(labels, counts):
            yield f"The levels {listed(map(quoted, twins))} of {name} look alike but stay apart."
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


def _twins(labels: tuple[str, ...], counts: np.ndarray) -> tuple[str, ...]:
    """Two levels that differ only in form, or by an addition that occurs in a single row."""
    plain = ["".join(unicodedata.normalize("NFKC", label).casefold().split()) for label in labels]
    for i, j in itertools.permutations(range(len(labels)), 2):
        added = counts[j] == 1 < counts[i] and len(plain[i]) > 2 and plain[i] in plain[j]
        if plain[i] == plain[j] or (added and not is_number(labels[j])):
            return labels[i], labels[j]
    return ()
