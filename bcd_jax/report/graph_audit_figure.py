"""The figure of a graph audit."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bcd_jax.audits.graphs.biases import BIASES
from bcd_jax.audits.graphs.result import Outcome
from bcd_jax.audits.graphs.systems import LEANS
from bcd_jax.report.curves import label_belief
from bcd_jax.report.style import COLOURS, GUIDE, new_figure


def plot_graph_audit(outcome: Outcome) -> Figure:
    """A panel for each bias, and one for the calibration if the method gives probabilities."""
    verdict, summary = outcome.verdict, outcome.summary
    biases, calibration = list(summary["bias"].unique()), verdict["calibration"]
    count = len(biases) + bool(calibration)
    with new_figure(2.7 * count + 0.5, 3.3) as figure:
        panels = figure.subplots(1, count)
        for axes, bias in zip(panels, biases, strict=False):
            rows = summary[summary["bias"] == bias].set_index("learner")
            _draw_bias(axes, rows.loc[outcome.name], rows.loc[BIASES[bias].control])
            label_belief(axes, "Share of edges directed rightly" if bias == biases[0] else "")
            axes.set_title(f"{BIASES[bias].title} bias: {verdict[f'{bias}_bias']}")
        if calibration:
            _draw_calibration(panels[-1], calibration)
        # Backslashes keep a name with dollar signs from being read as a formula.
        labels = [outcome.name.replace("$", r"\$"), "Control: sorts by this bias alone"]
        figure.legend(panels[0].lines[:2], labels, loc="outside lower center", ncols=2)
    return figure


def _draw_bias(axes: Axes, method: pd.DataFrame, control: pd.DataFrame) -> None:
    places = list(LEANS.values())
    mean, margin = method["accuracy"], 1.96 * method["accuracy_sem"]
    axes.fill_between(places, mean - margin, mean + margin, color=COLOURS[0], alpha=0.25, lw=0)
    axes.plot(places, mean, color=COLOURS[0], marker="o", zorder=3)
    axes.plot(places, control["accuracy"], color=COLOURS[1], linestyle="--", linewidth=2)
    axes.set_xticks(places, [lean.capitalize() for lean in LEANS])
    axes.set(xlim=(-1.25, 1.25), xlabel="The bias, against the true graph")


def _draw_calibration(axes: Axes, calibration: dict[str, Any]) -> None:
    bins = pd.DataFrame(calibration["bins"])
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.plot(bins["stated"], bins["observed"], color=COLOURS[0], linewidth=0.8)
    # So that a range with a handful of edges does not look as sure as one with thousands.
    axes.scatter(bins["stated"], bins["observed"], 3 * bins["pairs"] ** (1 / 3), COLOURS[0])
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axes.set(xlabel="Stated probability of an edge", ylabel="Share that are true")
    axes.set_title(f"Probabilities: {calibration['verdict']}")
