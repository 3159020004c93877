"""The plots of `benchmarks.outside`: how often a probability comes true, and what time buys."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bcd_jax.graphs.metrics import calibration
from bcd_jax.report.style import COLOURS, GUIDE, MARKERS, new_figure
from benchmarks.parts.outside_methods import OURS, PEERS
from benchmarks.parts.outside_scores import Run

_LEAST_SECONDS = 0.005  # a recorded time may have been rounded to 0


def reliability_png(runs: Sequence[Run], title: str) -> bytes:
    """Edges on the left and links on the right, for each method over all of its runs."""
    with new_figure(7.0, 4.0) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, what in zip(panels, ("edge", "link"), strict=True):
            axes.plot([0, 1], [0, 1], **GUIDE)
            axes.set(xlabel=f"Probability of the {what}", xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
            for method in dict.fromkeys(run.method for run in runs):
                _draw(axes, method, [run for run in runs if run.method == method], what)
        panels[0].set(ylabel="Share that is true", title="Edges, with their direction")
        panels[1].set(title="Links, in either direction")
        figure.suptitle(f"{title}. Bars are 95% intervals, were the pairs independent", fontsize=9)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return _png(figure)


def accuracy_and_time_png(tables: pd.DataFrame, title: str) -> bytes:
    """From `outside_scores.by_table`: a faint mark for each table, and a full one for the mean."""
    with new_figure(7.0, 3.8) as figure:
        panels = figure.subplots(1, 2, sharex=True)
        for place, (method, own) in enumerate(tables.groupby("method", sort=False)):
            colour = COLOURS[0] if method in OURS else f"C{place + 1}"
            style: dict[str, Any] = {"color": colour, "marker": "osD^vP*X"[place], "linestyle": ""}
            seconds = own["cpu_s"].clip(lower=_LEAST_SECONDS)
            for axes, values in zip(panels, (own["f1"], own["skill"]), strict=True):
                axes.plot(seconds, values.clip(lower=-1), markersize=3, alpha=0.3, **style)
                mean, label = max(values.mean(), -1), f"{method} ({len(own)})"
                axes.plot(
                    seconds.mean(), mean, markersize=9, mec="k", label=label, zorder=3, **style
                )
        for axes, label in zip(panels, ("F1", "Skill, with all below −1 at −1"), strict=True):
            axes.set(xscale="log", xlabel="CPU seconds", ylabel=label)
        figure.suptitle(f"{title}. Small marks are tables, and large ones their means", fontsize=9)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=200)
    return content.getvalue()


def _draw(axes: Axes, method: str, runs: Sequence[Run], what: str) -> None:
    chances = np.concatenate([_pairs(run.answer.probability, what) for run in runs])
    outcomes = np.concatenate([_pairs(run.problem.truth(), what) for run in runs])
    bins = calibration(chances, outcomes)
    x, y, count = np.transpose([(one.mean_probability, one.share_true, one.edges) for one in bins])
    label, marker = (
        f"{method} (tables: {len(runs)})",
        MARKERS[[*OURS, *PEERS].index(method) % len(MARKERS)],
    )
    if method in PEERS:
        axes.plot(x, y, marker, color="0.4", fillstyle="none", markersize=5, label=label)
        return
    colour = COLOURS[list(OURS).index(method)]
    axes.plot(x, y, marker=marker, color=colour, label=label)
    # Jeffreys' interval, which stays inside [0, 1] when a bin has few pairs.
    low, high = stats.beta.interval(0.95, y * count + 0.5, (1 - y) * count + 0.5)
    axes.vlines(x, np.minimum(low, y), np.maximum(high, y), color=colour, linewidth=0.7, alpha=0.6)


def _pairs(matrix: np.ndarray, what: str) -> np.ndarray:
    """A value for each ordered pair if `what` is "edge", and otherwise for each unordered one."""
    if what == "edge":
        return matrix[~np.eye(len(matrix), dtype=bool)]
    return (matrix + matrix.T)[np.triu_indices(len(matrix), 1)]
