"""The data behind an edge from levels to a continuous column: a strip of dots for each level."""

from typing import NamedTuple

import numpy as np

from bcd_jax.report.adjusting import adjusted
from bcd_jax.report.axes import Axis
from bcd_jax.report.groups import Group, extremes, grouped
from bcd_jax.report.labels import fitted, numerals, text_width
from bcd_jax.report.rows import EdgeRows, sample

_MOST_ROWS = 20_000
_MOST_POINTS = 350
_MOST_STRIPS = 12  # whose labels still fit. The rarer conditions of an experiment matter too
_OUTLIERS = 0.005
_ROWS_FOR_BAND = 5
_FONT_SIZE = 11
_WIDEST_LABEL = 96
# Parts of the middle 80% below which a difference is not worth a sentence.
_NOTABLE_SHIFT = 0.05
_NOTABLE_WIDENING = 0.15


class Strip(NamedTuple):
    """Coordinates are places from 0 to 1, on the axis and across the strip."""

    group: Group
    label: str  # short enough for the margin
    rows: int
    points: np.ndarray  # [n, 2]
    median: float
    band: tuple[float, float] | None  # the 10th and 90th percentile, if there are enough rows


class Extreme(NamedTuple):
    group: Group
    amount: str


class Strips(NamedTuple):
    axis: Axis
    margin: float  # for the labels
    strips: list[Strip]
    centre: list[Extreme]  # the highest and the lowest median; empty if they differ little
    spread: list[Extreme]  # the same for the width of the middle 80%


def strips(data: EdgeRows) -> Strips:
    places, groups = grouped(data.columns[0], data.values[:, 0], data.weights, _MOST_STRIPS)
    rows = np.bincount(places, data.weights).astype(np.int64)
    # Each group has a sample of its own, or a large table's rare levels would go missing.
    each = _MOST_ROWS // len(groups)
    picked = np.concatenate(
        [sample(data.weights * (places == index), each) for index in range(len(groups))]
    )
    effect = adjusted(data.columns, data.values[picked])
    samples = [effect[places[picked] == index] for index in range(len(groups))]
    percentiles = np.array([np.quantile(values, [0.1, 0.5, 0.9]) for values in samples])
    axis = Axis.around(np.append(percentiles, np.quantile(effect, [_OUTLIERS, 1 - _OUTLIERS])))

    drawn = [
        Strip(
            group,
            fitted(group.label, _WIDEST_LABEL, _FONT_SIZE),
            int(count),
            _jittered(axis.place(values[: _MOST_POINTS // len(groups)])),
            median,
            band=(low, high) if count >= _ROWS_FOR_BAND else None,
        )
        for group, count, values, (low, median, high) in zip(
            groups, rows, samples, axis.place(percentiles), strict=True
        )
    ]
    medians, widths = percentiles[:, 1], percentiles[:, 2] - percentiles[:, 0]
    usual_width = widths @ (rows / rows.sum())
    return Strips(
        axis,
        max(text_width(strip.label, _FONT_SIZE) for strip in drawn),
        drawn,
        centre=_extremes(groups, medians, rows, _NOTABLE_SHIFT * usual_width),
        spread=_extremes(groups, widths, rows, _NOTABLE_WIDENING * usual_width),
    )


def _jittered(places: np.ndarray) -> np.ndarray:
    shown = places[(places >= 0) & (places <= 1)]
    return np.column_stack([shown, np.random.default_rng(0).random(len(shown))])


def _extremes(
    groups: list[Group], measure: np.ndarray, rows: np.ndarray, notable: float
) -> list[Extreme]:
    highest, lowest = extremes(measure, rows)
    if measure[highest] - measure[lowest] <= notable:
        return []
    amounts = numerals(measure[[highest, lowest]])
    return [Extreme(groups[highest], amounts[0]), Extreme(groups[lowest], amounts[1])]
