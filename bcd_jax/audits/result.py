"""The outcome of an audit: verdicts, and the table behind them."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bcd_jax._base.versions import FORMAT_VERSION, versions
from bcd_jax.audits import references
from bcd_jax.audits.design import Design
from bcd_jax.audits.grid import AXES, SYMBOLS, assess_grid
from bcd_jax.audits.verdicts import Assessment, correctness
from bcd_jax.sweeps.results import standard_error


@dataclasses.dataclass(frozen=True, repr=False)
class Answers:
    """Of a method and the references, at every point. Printing them gives the verdicts in words."""

    name: str
    design: Design
    belief: np.ndarray  # in the true direction: [the method and then the references, point, run]
    _config: dict[str, Any]

    @property
    def verdict(self) -> dict[str, Any]:
        """The contents of `verdict.json`."""
        method, *others = map(self._verdict, range(len(self.belief)))
        return {
            **method,
            "method": self.name,
            "references": dict(zip(references.LABELS, others, strict=True)),
            "config": self._config,
            "versions": versions(),
            "format_version": FORMAT_VERSION,
        }

    @property
    def summary(self) -> pd.DataFrame:
        """The rows of `summary.csv`: the method and each reference at each point."""
        design, points = self.design, self.design.points
        parts = [" ".join(k for k, part in design._asdict().items() if p in part) for p in points]
        tables = []
        for name, values in zip([self.name, *references.LABELS], self.belief, strict=True):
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

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self._accuracy(0):.1%} right over the ε × λ map"]
        for bias, symbol in SYMBOLS.items():
            verdict, reason, effect, (low, high), flip, off_axis = self.assess(0, bias)
            on_axis = flip is not None and off_axis is None
            flips = f"; flips at {symbol} = {flip:.2g}" if on_axis else ""
            lines += [
                f"{bias.capitalize()} bias: {verdict}. Along {symbol}, {reason}.",
                f"  Change in accuracy from the lowest {symbol} to the highest: {effect:+.2f} "
                f"(95%: {low:+.2f} to {high:+.2f}){flips}",
            ]
        return "\n".join(lines)

    def along(self, index: int, bias: str) -> xr.DataArray:
        points, x = getattr(self.design, bias), AXES[bias]
        correct = correctness(self.belief[index, self.design.places(points)])
        return xr.DataArray(correct, {x: [getattr(point, x) for point in points]}, (x, "run"))

    def assess(self, index: int, bias: str) -> Assessment:
        return assess_grid(correctness(self.belief[index]), self.design, bias)

    def _accuracy(self, index: int) -> float:
        return float(correctness(self.belief[index, self.design.places(self.design.map)]).mean())

    def _verdict(self, index: int) -> dict[str, Any]:
        found = {bias: self.assess(index, bias) for bias in AXES}
        return {
            **{f"{bias}_bias": one.verdict for bias, one in found.items()},
            "accuracy": self._accuracy(index),
            **{
                bias: {
                    "effect": one.effect,
                    "interval": list(one.interval),
                    "flips_at": one.flips_at,
                    "off_axis": one.off_axis,
                    "reason": one.reason,
                }
                for bias, one in found.items()
            },
        }
