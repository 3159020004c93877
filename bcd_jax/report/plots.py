"""The small plots of the data behind an edge, for the macros of templates/charts.html.

They show bands, shares and a coarse density, made only of what summaries.py allows. Coordinates
are places on the axes, from 0 to 1.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.report.groups import Group, even_runs, extremes, grouped, quotable
from bcd_jax.report.labels import fitted, numerals, text_width
from bcd_jax.report.summaries import deciles, density, quantiles, rounded_if_few, sample
from bcd_jax.tables.disclosure import rounded_outwards
from bcd_jax.tables.table import NOMINAL, ORDINAL, Column

_MOST_ROWS = 20_000
_TAILS = 0.005, 0.995  # beyond which an axis need not reach
_PADDING = 0.04
_KNOTS = 8
_FEWEST_BINS, _MOST_BINS = 3, 20  # of a trend
_ROWS_IN_BIN = 28  # which leaves enough for a band where ties make the bins uneven
_FEWEST_TILES, _MOST_TILES = 4, 28  # along an axis
_MOST_STRIPS = 12  # whose labels still fit. The rarer conditions of an experiment matter too
_FONT_SIZE = 11
_WIDEST_LABEL = 96
# Parts of the middle 80% below which a difference is not worth a sentence.
_NOTABLE_SHIFT = 0.05
_NOTABLE_WIDENING = 0.15


class PlotData(NamedTuple):
    columns: tuple[Column, ...]  # the cause, the effect, and the causes to adjust for
    values: np.ndarray  # [rows, columns], without gaps. Numbers are winsorised, but for bars
    weights: np.ndarray  # [rows]


class Axis(NamedTuple):
    """The scale of a small plot."""

    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray) -> Self:
        """With rounded ends, from which the outermost values cannot be read."""
        low, high = values.min(), values.max()
        padding = _PADDING * ((high - low) or abs(high) or 1)
        return cls(*rounded_outwards(low - padding, high + padding, parts=10))

    def place(self, values: np.ndarray) -> np.ndarray:
        """From 0 at the low end to 1 at the high one."""
        return (values - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """The places and labels of two to five round numbers.

        >>> [label for _, label in Axis(-0.1, 1.1).ticks()]
        ['0', '0.5', '1']
        """
        least = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(size * unit for size in (1, 2, 5, 10) if size * unit > least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        # Enough digits to tell neighbours apart, and to write thousands in full.
        digits = max(5, math.ceil(math.log10(abs(values).max() / step + 1)) + 1)
        labels = [re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}") for value in values]
        return list(zip(self.place(values), labels, strict=True))


class Trend(NamedTuple):
    """Of an edge between continuous columns."""

    x: Axis
    y: Axis
    logarithmic: bool  # x is log10 of the cause
    density: np.ndarray  # [tiles of x, tiles of y]
    median: np.ndarray  # [bins, 2]
    band: np.ndarray  # [n, 2], the outline of the middle 80% in the bins with enough rows
    centre: str  # "rises", "falls", "peaks", "dips", "varies" or "flat"
    spread: str | None  # the same, if there is a band


def trend(data: PlotData) -> Trend:
    values = data.values[sample(data.weights, _MOST_ROWS)]
    x, y = values[:, 0], _adjusted(data.columns, values)
    (low, high), middle = quantiles(x, _TAILS), np.median(x)
    logarithmic = bool(x.min() > 0 and high - middle > 5 * (middle - low) > 0 and high > 10 * low)
    x = np.log10(x) if logarithmic else x
    horizontal, vertical = Axis.around(quantiles(x, _TAILS)), Axis.around(quantiles(y, _TAILS))
    x, y = horizontal.place(x), vertical.place(y)

    at, (lower, median, upper) = _deciles_along(x, y)
    banded = ~np.isnan(lower)
    outline = np.vstack(
        [np.transpose([at, lower])[banded], np.transpose([at, upper])[banded][::-1]]
    )
    widths = (upper - lower)[banded]
    width = widths.mean() if banded.any() else np.ptp(quantiles(y, [0.1, 0.9]))
    return Trend(
        horizontal,
        vertical,
        logarithmic,
        density(np.column_stack([x, y]), _tiles(math.sqrt(len(x) / 4))),
        median=np.column_stack([at, median]).clip(0, 1),
        band=outline.clip(0, 1),
        centre=_course(median, noise=width / 4),
        spread=_course(widths, noise=width / 2.5) if len(widths) > 1 else None,
    )


def _deciles_along(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each bin of x, and the `deciles` of y there as [3, bins]."""
    # More rows get both more bins, which make a step sharp, and fuller ones, which are steadier.
    count = min(len(x) // _ROWS_IN_BIN, int(math.sqrt(len(x)) / 2.5))
    distinct, counts = np.unique(x, return_counts=True)
    limits = distinct[even_runs(counts, min(max(count, _FEWEST_BINS), _MOST_BINS))]
    places = limits.searchsorted(x, side="right") - 1
    bins = [places == index for index in range(len(limits))]
    at, level = np.array([[deciles(axis[inside])[1] for inside in bins] for axis in (x, y)])
    # A steep trend would pass for spread, so each bin is levelled first. That takes the gentler of
    # the slopes to its neighbours, since the other may be a step.
    rises = np.pad(np.diff(level) / np.diff(at), 1, "edge") if len(bins) > 1 else np.zeros(2)
    slopes = np.median([rises[:-1], rises[1:], np.zeros(len(bins))], axis=0)
    levelled = y - slopes[places] * (x - at[places])
    return at, np.transpose([deciles(levelled[inside]) for inside in bins])


def _course(values: np.ndarray, noise: float) -> str:
    """A word for how the values go from the first to the last."""
    if np.ptp(values) <= noise:
        return "flat"
    notable = np.ptp(values) / 3
    rises = (values - np.minimum.accumulate(values)).max() > notable
    falls = (np.maximum.accumulate(values) - values).max() > notable
    if rises != falls:
        return "rises" if rises else "falls"
    for word, signed in [("peaks", values), ("dips", -values)]:
        # Under a single hill, no hollow could hold water.
        rim = np.minimum(np.maximum.accumulate(signed), np.maximum.accumulate(signed[::-1])[::-1])
        if (rim - signed).max() <= notable:
            return word
    return "varies"


class Strip(NamedTuple):
    group: Group
    label: str  # short enough for the margin
    rows: int
    density: np.ndarray  # [tiles]
    median: float
    band: tuple[float, float] | None  # the middle 80%, if there are enough rows


class Extreme(NamedTuple):
    group: Group
    amount: str


class Strips(NamedTuple):
    """Of an edge from levels to a continuous column."""

    axis: Axis
    margin: float  # for the labels
    strips: list[Strip]
    centre: list[Extreme]  # the highest and the lowest median; empty if they differ little
    spread: list[Extreme]  # the same for the width of the middle 80%


def strips(data: PlotData) -> Strips:
    places, groups = grouped(data.columns[0], data.values[:, 0], data.weights, _MOST_STRIPS)
    weights = [data.weights * (places == index) for index in range(len(groups))]
    rows = np.array([some.sum() for some in weights])
    # Each group has a sample of its own, or a large table's rare levels would go missing.
    picked = np.concatenate([sample(some, _MOST_ROWS // len(groups)) for some in weights])
    effect = _adjusted(data.columns, data.values[picked])
    samples = [effect[places[picked] == index] for index in range(len(groups))]
    marks = np.array([deciles(values) for values in samples])
    axis = Axis.around(np.append(marks[~np.isnan(marks)], quantiles(effect, _TAILS)))

    drawn = [
        Strip(
            group,
            fitted(group.label, _WIDEST_LABEL, _FONT_SIZE),
            int(count),
            density(axis.place(values)[:, None], _tiles(len(values) / 5)),
            median,
            band=None if np.isnan(low) else (low, high),
        )
        for group, count, values, (low, median, high) in zip(
            groups, rows, samples, axis.place(marks), strict=True
        )
    ]
    medians, widths = marks[:, 1], marks[:, 2] - marks[:, 0]
    banded = np.flatnonzero(~np.isnan(widths))
    width = np.average(widths[banded], weights=rows[banded]) if len(banded) else 0

    def compared(measure: np.ndarray, among: np.ndarray, notable: float) -> list[Extreme]:
        if len(among) < 2:
            return []
        pair = among[list(extremes(measure[among], rows[among]))]
        if np.ptp(measure[pair]) <= notable * width:
            return []
        return list(map(Extreme, [groups[index] for index in pair], numerals(measure[pair])))

    return Strips(
        axis,
        max(text_width(strip.label, _FONT_SIZE) for strip in drawn),
        drawn,
        centre=compared(medians, np.arange(len(groups)), _NOTABLE_SHIFT),
        spread=compared(widths, banded, _NOTABLE_WIDENING),
    )


def _tiles(wanted: float) -> int:
    return round(min(max(wanted, _FEWEST_TILES), _MOST_TILES))


def _adjusted(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """The effect less the terms of the other causes, in an additive fit on all the causes."""
    effect = values[:, 1]
    if len(columns) == 2:
        return effect
    own, *others = (_terms(columns[i], values[:, i]) for i in range(len(columns)) if i != 1)
    # Far outliers would bend the fit, and with it the plot of all other rows.
    tamed = effect.clip(*quantiles(effect, _TAILS))
    coefficients = np.linalg.lstsq(np.hstack([own, *others]), tamed - tamed.mean())[0]
    return effect - np.hstack(others) @ coefficients[own.shape[1] :]


def _terms(column: Column, values: np.ndarray) -> np.ndarray:
    """Centred hat functions. With a knot at every value, they are the levels' indicators."""
    knots = np.unique(values)
    if column.kind != NOMINAL and len(knots) > _KNOTS:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS)))
    hats = np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])
    return hats - hats.mean(axis=0)


class Contrast(NamedTuple):
    """The outcome whose share differs most, and the cause's groups with its highest and lowest."""

    outcome: str
    shares: np.ndarray  # [cause group]
    highest: int
    lowest: int


class Bars(NamedTuple):
    """Of an edge into a column with levels: their shares in each group of the cause."""

    causes: list[Group]
    effects: list[Group]
    ordered: bool  # the effect's levels
    rows: np.ndarray  # [cause group]
    shares: np.ndarray  # [cause group, effect group]
    contrast: Contrast
    spread: tuple[int, int] | None  # where ordered levels vary most and least, if that differs


def bars(data: PlotData) -> Bars | None:
    """None if the rows are spread too thinly to show any share."""
    cause, effect = data.columns
    x, causes = grouped(cause, data.values[:, 0], data.weights)
    y, effects = grouped(effect, data.values[:, 1], data.weights)
    counts = np.zeros((len(causes), len(effects)), np.int64)
    np.add.at(counts, (x, y), data.weights * (x >= 0) * (y >= 0))
    counts = rounded_if_few(counts)
    if not counts.any():
        return None
    causes = [group for group, some in zip(causes, counts, strict=True) if some.any()]
    counts = counts[counts.any(axis=1)]
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]
    ordered = effect.kind == ORDINAL
    if ordered and len(effects) > 1:
        onward = counts[:, ::-1].cumsum(axis=1)[:, ::-1] / rows[:, None]
        contrast = _contrast([group.onward for group in effects[1:]], onward[:, 1:], rows)
    else:
        contrast = _contrast([group.phrase for group in effects], shares, rows)
    spread = _spread(shares, rows) if ordered else None
    return Bars(causes, effects, ordered, rows, shares, contrast, spread)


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
