"""The figure of an audit."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bcd_jax.audits.graph_data import BIASES, LEANS
from bcd_jax.audits.pair_rule import AXES
from bcd_jax.audits.verdicts import Verdicts
from bcd_jax.report.curves import draw_map, label_belief, label_x
from bcd_jax.report.style import COLOURS, GUIDE, Style, new_figure

# Of the method, and then of each reference. A control is wide enough to show under the method.
_STYLES: list[Style] = [
    {"color": COLOURS[0], "marker": "o", "zorder": 3},
    {"color": COLOURS[1], "linestyle": "--", "linewidth": 2},
    {"color": COLOURS[2], "linestyle": "-.", "linewidth": 2},
    {"color": "black", "linewidth": 0.8},
]


def plot_audit(result: Verdicts) -> Figure:
    """A panel for each bias. A last one has a pair's map, or any probabilities' calibration."""
    verdict = result.verdict
    of_graphs = "variables" in verdict["config"]
    count = len(result.biases) + (not of_graphs or bool(verdict["calibration"]))
    with new_figure(3.0 * count + 0.6, 3.5) as figure:
        panels = list(figure.subplots(1, count))
        labels = _draw_graphs(panels, result) if of_graphs else _draw_pair(figure, panels, result)
        # Backslashes keep a name with dollar signs from being read as a formula.
        labels = [verdict["method"].replace("$", r"\$"), *labels]
        figure.legend(panels[0].lines[: len(labels)], labels, loc="outside lower center", ncols=4)
    return figure


def _draw_pair(figure: Figure, panels: list[Axes], result: Verdicts) -> list[str]:
    """Returns the labels of the references."""
    verdict, summary = result.verdict, result.summary.rename(columns={"lambda": "lam"})
    titles = {"entropy": "Entropy bias, shifts balanced", "shift": "Shift bias, ε = 1"}
    for axes, (bias, x) in zip(panels, AXES.items(), strict=False):
        rows = summary[summary["part"].str.contains(bias)].sort_values(x)
        _draw_accuracies(axes, rows, rows[x].unique(), [verdict["method"], *result.references])
        if verdict[bias]["flips_at"] is not None and verdict[bias]["off_axis"] is None:
            axes.axvline(verdict[bias]["flips_at"], **GUIDE)
        label_x(axes, x)
        label_belief(axes, "Share of right answers")
        axes.set_title(f"{titles[bias]}: {verdict[f'{bias}_bias']}")
    rows = summary[summary["part"].str.contains("map") & (summary["learner"] == verdict["method"])]
    accuracy = rows.set_index(["epsilon", "lam"])["accuracy"].sort_index().to_xarray()
    draw_map(figure, panels[-1], accuracy, "Share of right answers")
    panels[-1].set_title("Both biases at once")
    return list(result.references.values())


def _draw_graphs(panels: list[Axes], result: Verdicts) -> list[str]:
    """Returns the label of the controls."""
    verdict, summary, places = result.verdict, result.summary, list(LEANS.values())
    for axes, (bias, words) in zip(panels, result.biases.items(), strict=False):
        rows = summary[summary["bias"] == bias]
        _draw_accuracies(axes, rows, places, [verdict["method"], BIASES[bias].control])
        axes.set_xticks(places, [lean.capitalize() for lean in LEANS])
        axes.set(xlim=(-1.25, 1.25), xlabel="The bias, against the true graph")
        label_belief(axes, "Share of edges directed rightly" if axes is panels[0] else "")
        axes.set_title(f"{words.title} bias: {verdict[f'{bias}_bias']}")
    if verdict["calibration"]:
        _draw_calibration(panels[-1], verdict["calibration"])
    return ["Control: sorts by this bias alone"]


def _draw_accuracies(axes: Axes, rows: pd.DataFrame, x: ArrayLike, learners: list[str]) -> None:
    """A line for each learner, in a band of 1.96 standard errors."""
    for learner, style in zip(learners, _STYLES, strict=False):
        own = rows[rows["learner"] == learner]
        mean, margin = own["accuracy"], 1.96 * own["accuracy_sem"]
        axes.fill_between(x, mean - margin, mean + margin, color=style["color"], alpha=0.25, lw=0)
        axes.plot(x, mean, **style)


def _draw_calibration(axes: Axes, calibration: dict[str, Any]) -> None:
    bins = pd.DataFrame(calibration["bins"])
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.plot(bins["stated"], bins["observed"], color=COLOURS[0], linewidth=0.8)
    # So that a range with a handful of edges does not look as sure as one with thousands.
    axes.scatter(bins["stated"], bins["observed"], 3 * bins["pairs"] ** (1 / 3), COLOURS[0])
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axes.set(xlabel="Stated probability of an edge", ylabel="Share that are true")
    axes.set_title(f"Probabilities: {calibration['verdict']}")
