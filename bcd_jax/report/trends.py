"""The data behind an edge between continuous columns: its trend and its spread."""

from typing import NamedTuple

import numpy as np

from bcd_jax.report.adjusting import adjusted
from bcd_jax.report.axes import Axis
from bcd_jax.report.rows import EdgeRows, sample

_MOST_ROWS = 20_000
_MOST_POINTS = 350
_MOST_BINS = 10
_ROWS_IN_BIN = 40
_OUTLIERS = 0.005


class Trend(NamedTuple):
    """Coordinates are places on the axes, from 0 to 1."""

    x: Axis
    y: Axis
    logarithmic: bool  # x is log10 of the cause
    points: np.ndarray  # [n, 2]
    median: np.ndarray  # [bins, 2]
    band: np.ndarray  # [2 × bins, 2], the outline from the 10th to the 90th percentile
    centre: str  # "rises", "falls", "peaks", "dips", "varies" or "flat"
    spread: str  # the same


def trend(data: EdgeRows) -> Trend:
    rows = data.values[sample(data.weights, _MOST_ROWS)]
    x, y = rows[:, 0], adjusted(data.columns, rows)
    low, middle, high = np.quantile(x, [_OUTLIERS, 0.5, 1 - _OUTLIERS])
    logarithmic = bool(x.min() > 0 and high - middle > 5 * (middle - low) > 0 and high > 10 * low)
    x = np.log10(x) if logarithmic else x
    horizontal, vertical = Axis.around(x, _OUTLIERS), Axis.around(y, _OUTLIERS)
    x, y = horizontal.place(x), vertical.place(y)

    at, lower, median, upper = _percentiles(x, y)
    points = np.column_stack([x, y])
    points = points[((points >= 0) & (points <= 1)).all(axis=1)]
    widths = upper - lower
    return Trend(
        horizontal,
        vertical,
        logarithmic,
        points=points[:_MOST_POINTS],
        median=np.column_stack([at, median.clip(0, 1)]),
        band=np.column_stack([[*at, *at[::-1]], np.clip([*lower, *upper[::-1]], 0, 1)]),
        centre=_course(median, noise=widths.mean() / 4),
        spread=_course(widths, noise=widths.mean() / 2.5),
    )


def _percentiles(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[4, bins]: the middle of each bin of x, and the 10th, 50th and 90th percentile of y there."""
    bins = _bins(x)
    at, level = np.transpose([(np.median(x[inside]), np.median(y[inside])) for inside in bins])
    # A steep trend would pass for spread, so each bin is levelled first.
    slopes = np.gradient(level, at) if len(bins) > 1 else [0]
    percentiles = [
        np.quantile(y[inside] - slope * (x[inside] - middle), [0.1, 0.5, 0.9])
        for inside, middle, slope in zip(bins, at, slopes, strict=True)
    ]
    return np.vstack([at.clip(0, 1), np.transpose(percentiles)])


def _bins(x: np.ndarray) -> list[np.ndarray]:
    """Masks for each value if there are few, and otherwise for groups of about equal size."""
    count = int(np.clip(len(x) // _ROWS_IN_BIN, 3, _MOST_BINS))
    limits = np.unique(x)
    if len(limits) > count:
        limits = np.quantile(x, np.arange(1, count) / count)
    place = np.searchsorted(limits, x)
    return [place == index for index in np.unique(place)]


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
