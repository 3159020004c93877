"""Tables with groups or dates, in which the effect of `x` on `y` is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Study(NamedTuple):
    table: pd.DataFrame
    values: tuple[float, float]  # of x
    mean_change: float


def stores(seed: int, count: int = 80, rows: int = 600, as_numbers: bool = False) -> Study:
    """Stores with a higher `x` have a higher `y`, though within each store `x` lowers it."""
    random = np.random.default_rng(seed)
    unit, size = random.integers(count, size=rows), random.normal(size=count)
    x = 10 + 1.5 * size[unit] + random.normal(size=rows)
    y = 50 - x + (4 * size + random.normal(size=count))[unit] + random.normal(size=rows)
    names = unit + 1 if as_numbers else np.char.mod("S%03d", unit)
    return Study(pd.DataFrame({"outlet": names, "x": x, "y": y}), (9, 11), -2)


def cluster_trial(seed: int, count: int = 30, size: int = 20) -> Study:
    """Whole groups of uneven sizes are treated."""
    random = np.random.default_rng(seed)
    unit = np.arange(count).repeat(random.integers(size // 2, size * 3 // 2, count))
    y = unit % 2 + 0.6 * random.normal(size=count)[unit] + random.normal(size=len(unit))
    return Study(pd.DataFrame({"id": unit, "x": unit % 2, "y": y}), (0, 1), 1)


def idle_dates(seed: int, rows: int = 600) -> Study:
    random = np.random.default_rng(seed)
    x, days = random.normal(size=rows), pd.to_timedelta(random.integers(365, size=rows), "D")
    y = x + 0.5 * x**2 + random.normal(size=rows)
    dates = (pd.Timestamp("2021-01-01") + days).strftime("%Y-%m-%d")
    return Study(pd.DataFrame({"date": dates, "x": x, "y": y}), (-1, 1), 2)


def feedback(seed: int, steps: int = 600, count: int = 1, horizon: int = 10) -> Study:
    """`x` raises `y` a day later, and `y` lowers `x`. `z` shares only the series' levels with them.

    The truth is that of holding `x` for `horizon` steps.
    """
    random = np.random.default_rng(seed)
    levels = random.normal(size=(count, 1)) + 0.5 * random.normal(size=(count, 3))
    values = random.normal(size=(steps + 30, count, 3)) + levels * (count > 1)
    slopes = np.array([[0.5, 0.5, 0], [-0.3, 0.5, 0], [0, 0, 0.5]])
    for step in range(1, len(values)):
        values[step] += values[step - 1] @ slopes
    table = pd.DataFrame(values[30:].reshape(-1, 3), columns=[*"xyz"])
    table["date"] = pd.date_range("2021-03-01", periods=steps).repeat(count)
    if count > 1:
        table["site"] = np.tile(np.arange(count), steps)
    return Study(table, (-0.5, 0.5), 1 - 0.5**horizon)
