"""Curves over ε, λ and epochs, and the figure of a sweep."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.report.style import COLOURS, GUIDE, MARKERS, new_figure, ordered_colours
from bcd_jax.sweeps.results import final_belief, grid_axes, standard_error, with_axes

AXIS_LABELS = {
    "epsilon": "ε (1: no entropy asymmetry)",
    "lam": "λ (share of interventions on the effect)",
    "epoch": "Epoch",
    "categories": "K (values of a variable)",
    "variables": "N (variables)",
}
_SYMBOLS = {"epsilon": "ε", "lam": "λ", "categories": "K", "variables": "N"}
_MOST_DOTS = 300  # runs drawn at a point
_MOST_LINES, _MOST_PANELS = 7, 4
_DASHES = "-", "--", ":", "-."


def label_x(axes: Axes, dimension: str) -> None:
    axes.set_xlabel(AXIS_LABELS.get(dimension, dimension))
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


def plot_sweep(
    dataset: xr.Dataset | Sequence[xr.Dataset] | Mapping[str, xr.Dataset],
    ax: Axes | None = None,
    *,
    x: str | None = None,
) -> Figure:
    """Draw the final belief of one sweep, of a list of them, or of a dict of them by label.

    One sweep over ε and λ gets curves and a map, and one over either gets the runs at each point
    and the course of training. Anything else gets mean curves along the axis `x`, in `ax` if that
    is given, and otherwise with a panel for each value of a third axis.
    """
    named = _by_label(dataset)
    first = next(iter(named.values()))
    varied = [name for name in grid_axes(first) if first.sizes[name] > 1]
    if len(named) == 1 and ax is None and x is None and set(varied) <= {"epsilon", "lam"}:
        return _plot_one(first)
    x = checks.one_of("x", x or [*varied, "epsilon"][0], grid_axes(first))
    finals = {label: final_belief(one) for label, one in named.items()}
    if lacking := [label for label, final in finals.items() if x not in final.dims]:
        raise InputError(f"the sweep {lacking[0]} has no axis `{x}`")
    if ax is not None:
        _draw_curves(ax, finals, x, _belief_label(first))
        return cast(Figure, ax.get_figure(root=True))
    others = [name for name in varied if name != x]
    shared = [name for name in others if all(name in final.dims for final in finals.values())]
    split = shared[-1] if shared and len(others) + (len(named) > 1) > 1 else None
    values = _spread_over(first[split]).values if split else [None]
    with new_figure(1.6 + 3.0 * len(values), 3.3) as figure:
        panels = figure.subplots(1, len(values), sharey=True, squeeze=False)[0]
        for axes, value in zip(panels, values, strict=True):
            here = {
                label: final.where(final[split] == value, drop=True) if split else final
                for label, final in finals.items()
            }
            _draw_curves(axes, here, x, _belief_label(first), legend=axes is panels[-1])
            axes.set_title(_setting(split, value) if split else "")
            axes.label_outer()
        figure.suptitle(_title(first, ", ".join(named), [*varied, x]))
    return figure


def _by_label(given: Any) -> dict[str, xr.Dataset]:
    if isinstance(given, Mapping) and not isinstance(given, xr.Dataset) and given:
        return {str(label): with_axes(one) for label, one in given.items()}
    sweeps = list(map(with_axes, given if isinstance(given, Sequence) and given else [given]))
    labels = [one.attrs["label"] for one in sweeps]
    return {
        f"{label} ({place + 1})" if labels.count(label) > 1 else label: one
        for place, (label, one) in enumerate(zip(labels, sweeps, strict=True))
    }


def _draw_curves(
    axes: Axes, finals: Mapping[str, xr.DataArray], x: str, label: str, legend: bool = True
) -> None:
    """A colour for each sweep, and a shade or a dash for each of its other settings."""
    for place, (name, final) in enumerate(finals.items()):
        others = [str(one) for one in final.dims if one not in (x, "run")]
        varied = [one for one in others if final.sizes[one] > 1]
        final = final.squeeze([one for one in others if one not in varied])
        points = list(itertools.product(*(_spread_over(final[one]).values for one in varied)))
        shades = ordered_colours(len(points)) if len(finals) == 1 and varied else None
        for index, point in enumerate(points):
            at = dict(zip(varied, point, strict=True))
            words = [name] * (shades is None) + [_setting(*one) for one in at.items()]
            draw_mean(
                axes,
                final.sel(at),
                x,
                COLOURS[place % len(COLOURS)] if shades is None else shades[index],
                marker=MARKERS[index % len(MARKERS)],
                linestyle=_DASHES[index % len(_DASHES)] if shades is None else "-",
                label=_as_text(", ".join(words)),
            )
    label_x(axes, x)
    label_belief(axes, label)
    if legend:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _spread_over(values: xr.DataArray, most: int = _MOST_PANELS) -> xr.DataArray:
    """All of an axis's values, or some from end to end if they are many."""
    ranks = np.linspace(0, values.size - 1, min(values.size, most)).round().astype(int)
    return values.sortby(values)[ranks]


def _setting(name: str, value: Any) -> str:
    return f"{_SYMBOLS.get(name, name)} = {float(value):.3g}"


def _belief_label(dataset: xr.Dataset) -> str:
    symbol = dataset["belief"].attrs["long_name"]
    on_graphs = "variables" in json.loads(dataset.attrs["config"])
    return f"Final {symbol}" + ", for X₁ → X₂" * (not on_graphs)


def _title(dataset: xr.Dataset, label: str, drawn: list[str]) -> str:
    fixed = {name: dataset[name].item() for name in grid_axes(dataset) if name not in drawn}
    variables = json.loads(dataset.attrs["config"]).get("variables")
    fixed |= {"variables": variables} if isinstance(variables, int) else {}
    settings = [_setting(*one) for one in fixed.items()]
    title = ", ".join([label, *settings, *["observational"] * ("lam" not in dataset.coords)])
    runs = dataset.sizes["run"]
    return _as_text(f"{title}: " + (f"mean of {runs} runs, 95% interval" if runs > 1 else "1 run"))


def _as_text(label: str) -> str:
    """So that dollar signs are not read as a formula."""
    return label.replace("$", r"\$")


def _plot_one(dataset: xr.Dataset) -> Figure:
    varied = [name for name in grid_axes(dataset) if dataset.sizes[name] > 1]
    x = varied[0] if varied else "lam" if "lam" in dataset.dims else "epsilon"
    fixed = [name for name in grid_axes(dataset) if name not in (*varied, x)]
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
        label_belief(left, _belief_label(dataset))
        figure.suptitle(_title(dataset, dataset.attrs["label"], [*varied, x]))
    return figure


def draw_series(axes: Axes, values: xr.DataArray, x: str, series: str, **line: Any) -> None:
    """A mean curve for each value of `series`, or for some of them if they are many."""
    shown = _spread_over(values[series], _MOST_LINES).values
    for value, colour in zip(shown, ordered_colours(len(shown)), strict=True):
        one = values.sel({series: value})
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
