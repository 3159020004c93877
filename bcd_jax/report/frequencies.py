"""The data behind an edge of a categorical table: the effect's levels at each of the cause's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.tables.table import Table

_MOST_LEVELS = 6
_FEWEST_ROWS = 20  # for a share to be quoted, where there is a choice


class Contrast(NamedTuple):
    """Indices of the effect's level whose share differs most, and of the cause's two levels."""

    level: int
    highest: int
    lowest: int


class Frequencies(NamedTuple):
    cause_levels: list[str]
    effect_levels: list[str]
    rows: np.ndarray  # [cause level]
    shares: np.ndarray  # [cause level, effect level]
    contrast: Contrast


def frequencies(table: Table, cause: int, effect: int) -> Frequencies | None:
    """Rows in which the effect was intervened on are left out. None if no others remain."""
    codes = table.values[table.targets != effect]
    if table.levels is None or not len(codes):
        return None
    x, cause_levels = _commonest(codes[:, cause], table.levels[cause])
    y, effect_levels = _commonest(codes[:, effect], table.levels[effect])
    counts = np.zeros((len(cause_levels), len(effect_levels)), int)
    np.add.at(counts, (x, y), 1)
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]
    quotable = np.flatnonzero(rows >= min(_FEWEST_ROWS, np.sort(rows)[-2:][0]))
    level = int(np.ptp(shares[quotable], axis=0).argmax())
    lowest, highest = quotable[shares[quotable, level].argsort()[[0, -1]]]
    return Frequencies(cause_levels, effect_levels, rows, shares, Contrast(level, highest, lowest))


def _commonest(codes: np.ndarray, levels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """New codes and labels for the levels that occur, with the rarest pooled if there are many."""
    present, counts = np.unique_counts(codes)
    kept = present
    if len(present) > _MOST_LEVELS:
        kept = np.sort(present[np.argsort(-counts, kind="stable")[: _MOST_LEVELS - 1]])
    recoded = np.full(len(levels), len(kept))
    recoded[kept] = np.arange(len(kept))
    pooled = [f"({len(present) - len(kept)} others)"] if len(kept) < len(present) else []
    return recoded[codes], [*(levels[code] for code in kept), *pooled]
