"""The outcome of an audit: verdicts, the table behind them, and the figure."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bcd_jax.audits import references
from bcd_jax.audits.design import MAP_EPSILON, MAP_LAM, Design
from bcd_jax.audits.verdicts import Assessment, assess, correctness
from bcd_jax.formats import FORMAT_VERSION, versions
from bcd_jax.report.curves import draw_map, draw_mean, label_belief, label_x
from bcd_jax.report.style import COLOURS, GUIDE, new_figure
from bcd_jax.sweeps.results import standard_error

_AXES = {"entropy": "epsilon", "shift": "lam"}
_REFERENCE_STYLES: list[dict[str, Any]] = [
    {"colour": COLOURS[1], "linestyle": "--"},
    {"colour": COLOURS[2], "linestyle": "-."},
    {"colour": "black", "linewidth": 0.8},
]


@dataclasses.dataclass(frozen=True, repr=False)
class Audit:
    """What `bcd_jax.audit` returns. Printing it gives the verdicts in words."""

    _name: str
    _design: Design
    _belief: np.ndarray  # in the true direction: [the method and then the references, point, run]
    _config: dict[str, Any]

    @property
    def verdict(self) -> dict[str, Any]:
        """The contents of `verdict.json`."""
        method, *others = map(self._verdict, range(len(self._belief)))
        return {
            **method,
            "method": self._name,
            "references": dict(zip(references.LABELS, others, strict=True)),
            "config": self._config,
            "versions": versions(),
            "format_version": FORMAT_VERSION,
        }

    @property
    def summary(self) -> pd.DataFrame:
        """The rows of `summary.csv`: the method and each reference at each point."""
        design, points = self._design, self._design.points
        parts = [" ".join(k for k, part in design._asdict().items() if p in part) for p in points]
        tables = []
        for name, values in zip([self._name, *references.LABELS], self._belief, strict=True):
            belief = xr.DataArray(values, dims=("point", "run"))
            correct = belief.copy(data=correctness(values))
            columns = {
                "learner": name,
                "epsilon": [point.epsilon for point in points],
                "lambda": [point.lam for point in points],
                "runs": belief.sizes["run"],
                "mean": belief.mean("run"),
                "sem": standard_error(belief),
                "accuracy": correct.mean("run"),
                "accuracy_sem": standard_error(correct),
                "part": parts,
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def plot(self) -> Figure:
        """Accuracy along both axes, beside the controls and the ceiling, and over the ε × λ map."""
        titles = {"entropy": "Entropy bias, shifts balanced", "shift": "Shift bias, ε = 1"}
        with new_figure(9.6, 3.5) as figure:
            *panels, last = figure.subplots(1, 3)
            for axes, (bias, x) in zip(panels, _AXES.items(), strict=True):
                # Backslashes keep a name with dollar signs from being read as a formula.
                own = {"marker": "o", "zorder": 3, "label": self._name.replace("$", r"\$")}
                draw_mean(axes, self._along(0, bias), x, COLOURS[0], **own)
                for index, label in enumerate(references.LABELS.values()):
                    style = _REFERENCE_STYLES[index]
                    draw_mean(axes, self._along(index + 1, bias), x, label=label, **style)
                found = self._assess(0, bias)
                if found.flips_at is not None:
                    axes.axvline(found.flips_at, **GUIDE)
                label_x(axes, x)
                label_belief(axes, "Share of right answers")
                axes.set_title(f"{titles[bias]}: {found.verdict}")
            correct = correctness(self._belief[0, self._design.places(self._design.map)])
            grid = {"epsilon": list(MAP_EPSILON), "lam": list(MAP_LAM)}
            accuracy = xr.DataArray(correct.mean(axis=1).reshape(len(MAP_EPSILON), -1), grid)
            draw_map(figure, last, accuracy, "Share of right answers")
            last.set_title("Both biases at once")
            lines = [line for line in panels[0].lines if len(line.get_xdata()) > 2]
            labels = [str(line.get_label()) for line in lines]
            figure.legend(lines, labels, loc="outside lower center", ncols=4)
        return figure

    def __repr__(self) -> str:
        lines = [f"{self._name}: {self._accuracy(0):.1%} right over the ε × λ map"]
        for bias, symbol in (("entropy", "ε"), ("shift", "λ")):
            verdict, reason, effect, (low, high), flip = self._assess(0, bias)
            flips = "" if flip is None else f"; flips at {symbol} = {flip:.2g}"
            lines += [
                f"{bias.capitalize()} bias: {verdict}. Along {symbol}, {reason}.",
                f"  Change in accuracy from the lowest {symbol} to the highest: {effect:+.2f} "
                f"(95%: {low:+.2f} to {high:+.2f}){flips}",
            ]
        return "\n".join(lines)

    def _along(self, index: int, bias: str) -> xr.DataArray:
        points, x = getattr(self._design, bias), _AXES[bias]
        correct = correctness(self._belief[index, self._design.places(points)])
        return xr.DataArray(correct, {x: [getattr(point, x) for point in points]}, (x, "run"))

    def _assess(self, index: int, bias: str) -> Assessment:
        correct = self._along(index, bias)
        return assess(correct.values, correct[_AXES[bias]].values, logarithmic=bias == "entropy")

    def _accuracy(self, index: int) -> float:
        return float(correctness(self._belief[index, self._design.places(self._design.map)]).mean())

    def _verdict(self, index: int) -> dict[str, Any]:
        found = {bias: self._assess(index, bias) for bias in _AXES}
        return {
            **{f"{bias}_bias": one.verdict for bias, one in found.items()},
            "accuracy": self._accuracy(index),
            **{
                bias: {
                    "effect": one.effect,
                    "interval": list(one.interval),
                    "flips_at": one.flips_at,
                    "reason": one.reason,
                }
                for bias, one in found.items()
            },
        }
