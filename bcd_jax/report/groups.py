"""A column's values in a few named groups, which become the rows or the colours of a plot."""

import itertools
from typing import NamedTuple

import numpy as np

from bcd_jax.report.labels import numerals, shortened
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, Column

_MOST_GROUPS = 6  # as many colours as can be told apart
_FEWEST_BINS = 3
_ROWS_IN_BIN = 40
_FEWEST_ROWS = 20  # for a group to be quoted, where there is a choice
_LONGEST_NAME = 40


class Group(NamedTuple):
    label: str  # in a plot
    phrase: str  # in a sentence, after "is"
    onward: str = ""  # the same for this group and all above it, if the levels have an order


def grouped(
    column: Column, values: np.ndarray, weights: np.ndarray, most: int = _MOST_GROUPS
) -> tuple[np.ndarray, list[Group]]:
    """The index of each row's group, and the groups, none of which is empty."""
    distinct, places = np.unique(values, return_inverse=True)
    counts = np.bincount(places, weights)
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
    return np.flatnonzero(rows >= min(_FEWEST_ROWS, np.sort(rows)[-2:][0]))


def extremes(measure: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    """The quotable groups in which the measure is highest and lowest."""
    among = quotable(rows)
    lowest, highest = among[measure[among].argsort(kind="stable")[[0, -1]]]
    return int(highest), int(lowest)


def _commonest(names: list[str], counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Nominal levels, with the rarest pooled if there are many."""
    kept = np.arange(len(names))
    if len(names) > most:
        kept = np.sort(np.argsort(-counts, kind="stable")[: most - 1])
    indices = np.full(len(names), len(kept))
    indices[kept] = np.arange(len(kept))
    groups = [Group(names[level], f"“{names[level]}”") for level in kept]
    if rare := len(names) - len(kept):
        groups.append(Group(f"({rare} others)", f"one of the {rare} other levels"))
    return indices, groups


def _neighbours(names: list[str], counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Ordinal levels in their order, with neighbours pooled if there are many."""
    starts = _even_runs(counts, most)
    groups = []
    for start, stop in itertools.pairwise([*starts, len(names)]):
        ends = [names[level] for level in sorted({start, stop - 1})]
        phrase = " to ".join(f"“{name}”" for name in ends)
        onward = f"“{names[start]}”{' or higher' if start < len(names) - 1 else ''}"
        groups.append(Group(" to ".join(ends), phrase, onward))
    return np.searchsorted(starts[1:], np.arange(len(names)), side="right"), groups


def _bins(distinct: np.ndarray, counts: np.ndarray, most: int) -> tuple[np.ndarray, list[Group]]:
    """Each number if there are few, and otherwise ranges that hold about equally many rows."""
    if len(distinct) <= most:
        return np.arange(len(distinct)), [Group(text, text) for text in numerals(distinct)]
    bins = int(np.clip(counts.sum() // _ROWS_IN_BIN, _FEWEST_BINS, most))
    limits = numerals(distinct[_even_runs(counts, bins)], digits=1)[1:]
    between = [f"{low} to {high}" for low, high in itertools.pairwise(limits)]
    labels = [f"below {limits[0]}", *between, f"{limits[-1]} or more"]
    # The rows are split at the rounded limits, so that the labels are exact.
    places = np.searchsorted([float(limit) for limit in limits], distinct, side="right")
    filled, indices = np.unique(places, return_inverse=True)
    return indices, [Group(labels[place], labels[place]) for place in filled]


def _even_runs(counts: np.ndarray, most: int) -> list[int]:
    """Where runs of neighbours start, if each takes an even part of the rows that are left.

    >>> _even_runs(np.array([90, 3, 3, 3, 3]), most=3)
    [0, 1, 3]
    """
    before = np.concatenate([[0], counts.cumsum()])
    starts = [0]
    for runs_left in range(min(most, len(counts)), 1, -1):
        aim = before[starts[-1]] + (before[-1] - before[starts[-1]]) / runs_left
        # Each run keeps at least one value.
        first, last = starts[-1] + 1, len(counts) - runs_left + 1
        starts.append(first + int(abs(before[first : last + 1] - aim).argmin()))
    return starts
