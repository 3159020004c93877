"""Curves over ε, λ and epochs, and the figure of a sweep."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bcd_jax.report.style import COLOURS, GUIDE, new_figure, ordered_colours
from bcd_jax.sweeps.results import final_belief, standard_error, with_axes

AXIS_LABELS = {
    "epsilon": "ε (1: no entropy asymmetry)",
    "lam": "λ (share of interventions on the effect)",
    "epoch": "Epoch",
}
_SYMBOLS = {"epsilon": "ε", "lam": "λ"}
_MOST_DOTS = 300  # runs drawn at a point
_MOST_LINES = 7


def label_x(axes: Axes, dimension: str) -> None:
    axes.set_xlabel(AXIS_LABELS[dimension])
    if dimension == "epsilon":
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        axes.xaxis.set_major_formatter(plain)
        axes.xaxis.set_minor_formatter(plain if high / low < 10 else NullFormatter())


def label_belief(axes: Axes, label: str) -> None:
    axes.axhline(0.5, **GUIDE)
    axes.set(ylim=(-0.03, 1.03), ylabel=label)


def draw_mean(axes: Axes, values: xr.DataArray, x: str, colour: Any, **line: Any) -> None:
    """The mean over runs, in a band of 1.96 standard errors."""
    # Sorting copies, so it comes last: the runs may fill much of the memory.
    order = np.argsort(values[x].values)
    places, mean = values[x].values[order], values.mean("run").values[order]
    margin = 1.96 * standard_error(values).values[order]
    axes.fill_between(places, mean - margin, mean + margin, color=colour, alpha=0.25, lw=0)
    axes.plot(places, mean, color=colour, **line)


def draw_runs(axes: Axes, values: xr.DataArray, x: str, colour: Any) -> None:
    """Runs as dots, spread sideways. Most end near 0 or 1, which a mean alone would hide."""
    values = values.isel(run=slice(_MOST_DOTS)).sortby(x).transpose(x, "run")
    places = np.log(values[x].values) if x == "epsilon" else values[x].values
    spacing = np.diff(places).min() if len(places) > 1 else 0.1
    spread = places[:, None] + spacing * np.linspace(-0.25, 0.25, values.sizes["run"])
    spread = np.exp(spread) if x == "epsilon" else spread
    axes.scatter(spread, values, s=3, color=colour, alpha=0.3, lw=0, label="One run")


def plot_sweep(dataset: xr.Dataset) -> Figure:
    """Draw a sweep's final belief in X1 → X2.

    A grid over both ε and λ gets curves and a map. Any other gets the runs at each point and the
    course of training.
    """
    dataset = with_axes(dataset)
    varied = [name for name in _SYMBOLS if dataset.sizes.get(name, 1) > 1]
    x = varied[0] if varied else "lam" if "lam" in dataset.dims else "epsilon"
    fixed = [name for name in _SYMBOLS if name in dataset.dims and name not in (*varied, x)]
    dataset = dataset.squeeze(fixed)
    final, symbol = final_belief(dataset).sortby(varied or x), dataset["belief"].attrs["long_name"]
    with new_figure(7.6, 3.3) as figure:
        left, right = figure.subplots(1, 2)
        if len(varied) == 2:
            draw_series(left, final, x, series="lam", marker="o")
            draw_map(figure, right, final.mean("run"), f"Mean final {symbol}")
        else:
            draw_runs(left, final, x, COLOURS[0])
            draw_mean(left, final, x, COLOURS[0], marker="o")
            draw_series(right, dataset["belief"], "epoch", series=x)
            label_x(right, "epoch")
            label_belief(right, symbol)
        label_x(left, x)
        label_belief(left, f"Final {symbol}, for X₁ → X₂")
        settings = [f"{_SYMBOLS[name]} = {float(dataset[name]):g}" for name in fixed]
        if "lam" not in dataset.coords:
            settings.append("observational")
        title = ", ".join([dataset.attrs["label"], *settings])
        runs = dataset.sizes["run"]
        figure.suptitle(
            f"{title}: " + (f"mean of {runs} runs, 95% interval" if runs > 1 else "1 run")
        )
    return figure


def draw_series(axes: Axes, values: xr.DataArray, x: str, series: str, **line: Any) -> None:
    """A mean curve for each value of `series`, or for some of them if they are many."""
    count = values.sizes[series]
    ranks = np.linspace(0, count - 1, min(count, _MOST_LINES)).round().astype(int)
    shown = np.argsort(values[series].values)[ranks]
    for index, colour in zip(shown, ordered_colours(len(shown)), strict=True):
        one = values.isel({series: index})
        draw_mean(axes, one, x, colour, label=f"{float(one[series]):.3g}", **line)
    axes.legend(title=_SYMBOLS[series], loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)


def draw_map(figure: Figure, axes: Axes, mean: xr.DataArray, label: str) -> None:
    """A value from 0 to 1 over ε and λ, in colours that part at a half."""
    cells = axes.pcolormesh(mean.transpose("lam", "epsilon"), cmap="PuOr", vmin=0, vmax=1)
    for axis, name in ((axes.xaxis, "epsilon"), (axes.yaxis, "lam")):
        ticks = np.arange(0, mean.sizes[name], -(-mean.sizes[name] // 6))
        axis.set_ticks(ticks + 0.5, [f"{value:.2g}" for value in mean[name].values[ticks]])
        axis.set_label_text(_SYMBOLS[name])
    if max(mean.shape) <= _MOST_LINES:
        for (row, column), value in np.ndenumerate(mean.transpose("lam", "epsilon")):
            ink = "white" if abs(value - 0.5) > 0.3 else "black"
            axes.text(
                column + 0.5, row + 0.5, f"{value:.2f}", color=ink, size=7, ha="center", va="center"
            )
    figure.colorbar(cells, label=label)
