"""Columns as one array, of measurements or of levels."""

import re

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Column, has_thousands
from bcd_jax.tables.sheet import Places, Remarks

FEW_VALUES = 12
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d")


def choose_kind(columns: list[Column]) -> tuple[str, str]:
    """The kind of table that the columns suggest, and why."""
    for column in columns:
        numbers = column.numbers[np.isfinite(column.numbers)]
        if 2 * len(numbers) <= len(column.numbers):
            continue
        if (numbers != np.round(numbers)).any():
            return "continuous", f"{quoted(column.name)} holds fractions"
        if (distinct := len(np.unique(numbers))) > FEW_VALUES:
            return "continuous", f"{quoted(column.name)} holds {distinct:,} different numbers"
    return "categorical", f"every column holds text or at most {FEW_VALUES} different whole numbers"


def measurements(columns: list[Column], why: str, places: Places, remarks: Remarks) -> np.ndarray:
    texts = [column for column in columns if column.words.any()]
    if texts:
        raise InputError(_text_among_numbers(texts, why, places))
    if switches := [quoted(column.name) for column in columns if column.text is not None]:
        remarks.notes.append(f"True and false in {listed(switches)} were read as 1 and 0.")
    return np.stack([column.numbers for column in columns], axis=1)


def _text_among_numbers(texts: list[Column], why: str, places: Places) -> str:
    column = texts[0]
    words = column.words
    name, example = quoted(column.name), column.cell(words.argmax())
    if _DATE_OR_TIME.match(example):
        return _timestamps(column.name, example)
    if has_thousands(example):
        return (
            f"column {name} has {quoted(example)} in {places.of(words)}: save the table without "
            "thousands separators"
        )
    if 2 * words.sum() < len(words):
        return (
            f"column {name} holds numbers, but has text such as {quoted(example)} in "
            f"{places.of(words)}: correct it, or empty the cell and use `drop_missing`"
        )
    if 2 * column.distinct > len(words) and re.match(r"\W{0,2}\d", example):
        return (
            f"column {name} holds text such as {quoted(example)}: write plain numbers, without "
            "units or other signs, or leave it out with `ignore`"
        )
    others = listed(quoted(other.name) for other in texts[1:]) if texts[1:] else None
    return (
        f"column {name} holds text such as {quoted(example)}"
        f"{f' (text is also in {others})' if others else ''}, but the table is continuous because "
        f"{why}: leave the text out with `ignore`, code it as numbers, or set `kind` to categorical"
    )


def _timestamps(name: str, example: str) -> str:
    return (
        f"column {quoted(name)} looks like dates or timestamps, such as {quoted(example)}: "
        "leave it out with `ignore`"
    )


def categories(columns: list[Column]) -> tuple[np.ndarray, tuple[tuple[str, ...], ...]]:
    """The codes, [rows, columns], and each column's levels."""
    for column in columns:
        name, example = quoted(column.name), column.cell(0)
        if column.distinct <= min(limits.MAX_LEVELS, len(column.numbers) - 1):
            continue
        if _DATE_OR_TIME.match(example):
            raise InputError(_timestamps(column.name, example))
        problem = (
            "a different value in every row"
            if column.distinct == len(column.numbers)
            else f"{column.distinct:,} levels and the limit is {limits.MAX_LEVELS}"
        )
        raise InputError(
            f"column {name} has {problem}, such as {quoted(example)}: leave it out with `ignore`, "
            "group its values, or write them as plain numbers in a continuous table"
        )
    codes = np.empty((len(columns[0].numbers), len(columns)), np.int32)
    levels = []
    for position, column in enumerate(columns):
        codes[:, position], names = column.encode()
        levels.append(names)
    return codes, tuple(levels)


def has_dates(levels: tuple[str, ...]) -> bool:
    return all(map(_DATE_OR_TIME.match, levels))
