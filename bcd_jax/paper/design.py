"""The sizes of the study and the sweeps behind each figure."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bcd_jax.sweeps.plan import Plan, make_plan

MODELS = ("mm", "cm")
CATEGORIES = 5
BATCHES = 32  # an epoch, everywhere but in Figure 15
FIXED_LAM = 0.2  # of Figure 5


class Size(NamedTuple):
    runs: int
    epochs: int
    epsilon_points: int
    lam_points: int
    batch_counts: tuple[int, ...]  # of Figure 15
    pairs: int  # for ΔH at each ε
    chains: int  # for ΔS at each λ
    interventions: int  # in a chain

    @property
    def epsilon(self) -> np.ndarray:
        return np.geomspace(0.1, 10, self.epsilon_points).round(6)

    @property
    def lam(self) -> np.ndarray:
        return np.linspace(0, 1, self.lam_points).round(6)


FULL = Size(100, 300, 21, 11, (2, 4, 8, 16, BATCHES), pairs=10_000, chains=1000, interventions=100)
QUICK = Size(32, 60, 5, 6, (4, BATCHES), pairs=1000, chains=200, interventions=50)


@dataclasses.dataclass(frozen=True)
class Results:
    """What figures and claims read. Only what the chosen figures need is there."""

    size: Size
    final: dict[str, xr.DataArray]  # the final c1 of each sweep, by its name, runs first
    entropy: xr.DataArray  # see `bias_samples.py`
    shifts: xr.Dataset

    def by_batches(self, model: str) -> xr.DataArray:
        """The sweeps of Figure 15, as run × batches × λ."""
        counts = xr.DataArray(list(self.size.batch_counts), dims="batches")
        sweeps = [self.final[shift_sweep(model, count)] for count in self.size.batch_counts]
        return xr.concat(sweeps, counts).transpose("run", ...)


def shift_sweep(model: str, batches: int = BATCHES) -> str:
    return f"{model}_shift_{batches}_batches"


def plans(figure: int, size: Size, seed: int) -> dict[str, Plan]:
    """The sweeps that a figure needs, by name. Figures 6 and 15 share some."""
    grids: dict[str, tuple[str, dict[str, Any]]] = {}
    for model in MODELS:
        if figure == 4:
            grids[f"{model}_observational"] = (
                model,
                {"epsilon": size.epsilon, "observational": True},
            )
        elif figure == 5:
            grids[f"{model}_interventional"] = model, {"epsilon": size.epsilon, "lam": FIXED_LAM}
        elif figure in (6, 15):
            for count in size.batch_counts if figure == 15 else (BATCHES,):
                grid = {"lam": size.lam, "batches_per_epoch": count}
                grids[shift_sweep(model, count)] = model, grid
    shared: dict[str, Any] = {
        "runs": size.runs,
        "epochs": size.epochs,
        "categories": CATEGORIES,
        "seed": seed,
    }
    return {name: make_plan(model, **shared, **grid) for name, (model, grid) in grids.items()}
