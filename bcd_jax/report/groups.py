"""A column's values in a few named groups, which become the rows or the colours of a plot.

Every group has `MANY_ROWS` or more, and no label names a level that has fewer.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bcd_jax.report.labels import numerals, shortened
from bcd_jax.report.summaries import winsorised
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, Column

_MOST_GROUPS = 6  # as many colours as can be told apart
_FEWEST_BINS = 3
_ROWS_IN_BIN = 40
_ROWS_TO_QUOTE = 20  # of a group, where there is a choice
_LONGEST_NAME = 40


class Group(NamedTuple):
    label: str  # in a plot
    phrase: str  # in a sentence, after "is"
    onward: str = ""  # the same for this group and all above it, if the levels have an order


def grouped(
    column: Column, values: np.ndarray, weights: np.ndarray, most: int = _MOST_GROUPS
) -> tuple[np.ndarray, list[Group]]:
    """The index of each row's group, and the groups. Rows too few for any group get −1."""
    distinct, places = np.unique(values, return_inverse=True)
    counts = np.bincount(places, weights).astype(np.int64)
    if column.kind == CONTINUOUS:
        indices, groups = _bins(distinct, counts, most)
    else:
        names = [shortened(column.levels[int(code)], _LONGEST_NAME) for code in distinct]
        indices, groups = (_commonest if column.kind == NOMINAL else _neighbours)(
            names, counts, most
        )
    return indices[places], groups


def quotable(rows: np.ndarray) -> np.ndarray:
    """The groups that are large enough for a caption, and at least the two largest."""
    return np.flatnonzero(rows >= min(_ROWS_TO_QUOTE, np.sort(rows)[-2:][0]))


def extremes(measure: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    """The quotable groups in which the measure is highest and lowest."""
    among = quotable(rows)
    lowest, highest = among[measure[among].argsort(kind="stable")[[0, -1]]]
    return int(highest), int(lowest)


def _commonest(names: list[str], counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Nominal levels, with the rarest pooled if they are many or have too few rows."""
    room = min(int(np.sum(counts >= MANY_ROWS)), most - (len(names) > most))
    kept = np.sort(np.argsort(-counts, kind="stable")[:room])
    groups = [Group(names[level], f"“{names[level]}”") for level in kept]
    indices = np.full(len(names), -1)
    if counts.sum() - counts[kept].sum() >= MANY_ROWS:
        indices[:], rare = room, len(names) - room
        groups.append(Group(f"({rare} others)", f"one of the {rare} other levels"))
    indices[kept] = np.arange(room)
    return indices, groups


def _neighbours(names: list[str], counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Ordinal levels in their order, with neighbours pooled if they are many or have few rows."""
    common = np.flatnonzero(counts >= MANY_ROWS)
    # A run starts at a level that can be named. The first also takes all that is below.
    with_rare = np.add.reduceat(counts, [0, *common[1:]])
    starts = [0, *common[even_runs(with_rare, most)[1:]].tolist()]

    def wording(start: int, stop: int) -> str:
        if start in common and stop - 1 in common:
            return "{first}" if start == stop - 1 else "{first} to {last}"
        if stop == len(names):
            return "{first} or higher" if start else "any level"
        return "{first} to below {beyond}" if start else "below {beyond}"

    groups = []
    for start, stop in itertools.pairwise([*starts, len(names)]):
        plain = {"first": names[start], "last": names[stop - 1], "beyond": names[stop % len(names)]}
        quoted = {key: f"“{name}”" for key, name in plain.items()}
        onward = quoted["first"] + " or higher" * (start < len(names) - 1) if start else ""
        words = wording(start, stop)
        groups.append(Group(words.format(**plain), words.format(**quoted), onward))
    return np.searchsorted(starts[1:], np.arange(len(names)), side="right"), groups


def _bins(distinct: np.ndarray, counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Each number if there are few, and otherwise ranges that hold about equally many rows."""
    if len(distinct) <= most and counts.min() >= MANY_ROWS:
        return np.arange(len(distinct)), [
            Group(text, text) for text in numerals(distinct, digits=6)
        ]
    bins = int(np.clip(counts.sum() // _ROWS_IN_BIN, _FEWEST_BINS, most))
    texts = numerals(winsorised(distinct, counts)[even_runs(counts, bins)], digits=1)[1:]
    # The rows are split at the rounded limits, so that the labels are exact.
    limit_at = {int(distinct.searchsorted(float(text))): text for text in texts}
    starts = _with_enough_rows([0, *limit_at], counts)[1:]
    limits = [limit_at[start] for start in starts]
    between = [f"{low} to {high}" for low, high in itertools.pairwise(limits)]
    labels = [f"below {limits[0]}", *between, f"{limits[-1]} or more"] if limits else ["any value"]
    places = np.searchsorted(starts, np.arange(len(distinct)), side="right")
    return places, [Group(label, label) for label in labels]


def even_runs(counts: np.ndarray, most: int) -> list[int]:
    """Where runs of neighbours start, if each takes an even part of the rows that are left.

    >>> even_runs(np.array([90, 3, 3, 3, 3]), most=3)
    [0, 1, 3]
    """
    before = np.concatenate([[0], counts.cumsum()])
    starts = [0]
    for runs_left in range(min(most, len(counts)), 1, -1):
        aim = before[starts[-1]] + (before[-1] - before[starts[-1]]) / runs_left
        # Each run keeps at least one value.
        first, last = starts[-1] + 1, len(counts) - runs_left + 1
        starts.append(first + int(abs(before[first : last + 1] - aim).argmin()))
    return _with_enough_rows(starts, counts)


def _with_enough_rows(starts: list[int], counts: np.ndarray) -> list[int]:
    """Without the starts that would leave a run too few rows."""
    before, kept = np.concatenate([[0], counts.cumsum()]), [0]
    for start in starts[1:]:
        if min(before[start] - before[kept[-1]], before[-1] - before[start]) >= MANY_ROWS:
            kept.append(start)
    return kept
