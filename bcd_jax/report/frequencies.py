"""The data behind an edge into a column with levels: their shares in each group of the cause."""

from typing import NamedTuple

import numpy as np

from bcd_jax.report.groups import Group, extremes, grouped, quotable
from bcd_jax.report.rows import EdgeRows
from bcd_jax.tables.table import ORDINAL


class Contrast(NamedTuple):
    """The outcome whose share differs most, and the cause's groups with its highest and lowest."""

    outcome: str
    shares: np.ndarray  # [cause group]
    highest: int
    lowest: int


class Frequencies(NamedTuple):
    causes: list[Group]
    effects: list[Group]
    ordered: bool  # the effect's levels
    rows: np.ndarray  # [cause group]
    shares: np.ndarray  # [cause group, effect group]
    contrast: Contrast
    spread: tuple[int, int] | None  # where ordered levels vary most and least, if that differs


def frequencies(data: EdgeRows) -> Frequencies:
    cause, effect = data.columns
    x, causes = grouped(cause, data.values[:, 0], data.weights)
    y, effects = grouped(effect, data.values[:, 1], data.weights)
    counts = np.zeros((len(causes), len(effects)), np.int64)
    np.add.at(counts, (x, y), data.weights)
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]
    ordered = effect.kind == ORDINAL
    if ordered and len(effects) > 1:
        onward = counts[:, ::-1].cumsum(axis=1)[:, ::-1] / rows[:, None]
        contrast = _contrast([group.onward for group in effects[1:]], onward[:, 1:], rows)
    else:
        contrast = _contrast([group.phrase for group in effects], shares, rows)
    spread = _spread(shares, rows) if ordered else None
    return Frequencies(causes, effects, ordered, rows, shares, contrast, spread)


def _contrast(outcomes: list[str], shares: np.ndarray, rows: np.ndarray) -> Contrast:
    # Two levels differ equally, and rounding should not choose between them.
    outcome = int(np.ptp(shares[quotable(rows)], axis=0).round(9).argmax())
    return Contrast(outcomes[outcome], shares[:, outcome], *extremes(shares[:, outcome], rows))


def _spread(shares: np.ndarray, rows: np.ndarray) -> tuple[int, int] | None:
    """By the standard deviation of the levels as drawn. Under a tenth apart is no difference."""
    places = np.arange(shares.shape[1])
    deviations = np.sqrt((shares * (places - (shares @ places)[:, None]) ** 2).sum(axis=1))
    widest, narrowest = extremes(deviations, rows)
    return (widest, narrowest) if deviations[widest] > 1.1 * deviations[narrowest] else None
