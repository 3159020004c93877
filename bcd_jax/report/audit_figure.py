"""The figure of an audit."""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from bcd_jax.audits import references
from bcd_jax.audits.design import MAP_EPSILON, MAP_LAM
from bcd_jax.audits.grid import AXES
from bcd_jax.audits.result import Answers
from bcd_jax.audits.verdicts import correctness
from bcd_jax.report.curves import draw_map, draw_mean, label_belief, label_x
from bcd_jax.report.style import COLOURS, GUIDE, new_figure

_REFERENCE_STYLES: list[dict[str, Any]] = [
    {"colour": COLOURS[1], "linestyle": "--"},
    {"colour": COLOURS[2], "linestyle": "-."},
    {"colour": "black", "linewidth": 0.8},
]


def plot_audit(answers: Answers) -> Figure:
    """Accuracy along both axes, beside the controls and the ceiling, and over the ε × λ map."""
    titles = {"entropy": "Entropy bias, shifts balanced", "shift": "Shift bias, ε = 1"}
    with new_figure(9.6, 3.5) as figure:
        *panels, last = figure.subplots(1, 3)
        for axes, (bias, x) in zip(panels, AXES.items(), strict=True):
            # Backslashes keep a name with dollar signs from being read as a formula.
            own = {"marker": "o", "zorder": 3, "label": answers.name.replace("$", r"\$")}
            draw_mean(axes, answers.along(0, bias), x, COLOURS[0], **own)
            for index, label in enumerate(references.LABELS.values()):
                style = _REFERENCE_STYLES[index]
                draw_mean(axes, answers.along(index + 1, bias), x, label=label, **style)
            found = answers.assess(0, bias)
            if found.flips_at is not None and found.off_axis is None:
                axes.axvline(found.flips_at, **GUIDE)
            label_x(axes, x)
            label_belief(axes, "Share of right answers")
            axes.set_title(f"{titles[bias]}: {found.verdict}")
        correct = correctness(answers.belief[0, answers.design.places(answers.design.map)])
        grid = {"epsilon": list(MAP_EPSILON), "lam": list(MAP_LAM)}
        accuracy = xr.DataArray(correct.mean(axis=1).reshape(len(MAP_EPSILON), -1), grid)
        draw_map(figure, last, accuracy, "Share of right answers")
        last.set_title("Both biases at once")
        lines = [line for line in panels[0].lines if len(line.get_xdata()) > 2]
        labels = [str(line.get_label()) for line in lines]
        figure.legend(lines, labels, loc="outside lower center", ncols=4)
    return figure
