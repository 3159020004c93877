"""The sizes of the study and the sweeps behind each figure."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bcd_jax import biases
from bcd_jax.sweeps.plan import Plan, make_plan

MODELS = ("mm", "cm")
BATCHES = 32  # an epoch, everywhere but in Figure 15
FIXED_LAM = 0.2  # of Figure 5
EVEN_LAM = 0.5  # of Figures 8 and 10


class Size(NamedTuple):
    runs: int
    epochs: int
    epsilon_points: int
    lam_points: int
    batch_counts: tuple[int, ...]  # of Figure 15
    pairs: int  # for ΔH at each ε
    chains: int  # for ΔS at each λ
    interventions: int  # in a chain
    episodes: int  # of meta-transfer
    adaptation_steps: int  # of Figure 7a
    categories: int = 5

    @property
    def balance(self) -> float:
        """The λ at which the expected shifts are equal."""
        return biases.lam_for(0, categories=self.categories)

    def expected_shift(self, lam: float) -> float:
        return biases.expected_shift_asymmetry(lam, categories=self.categories)

    def expected_entropy(self, epsilon: float) -> float:
        return biases.expected_entropy_asymmetry(epsilon, categories=self.categories)

    @property
    def epsilon(self) -> np.ndarray:
        return np.geomspace(0.1, 10, self.epsilon_points).round(6)

    @property
    def lam(self) -> np.ndarray:
        return np.linspace(0, 1, self.lam_points).round(6)


FULL = Size(100, 300, 21, 11, (2, 4, 8, 16, BATCHES), 10_000, 1000, 100, 1000, 20)
QUICK = Size(32, 60, 5, 6, (4, BATCHES), 1000, 200, 50, 250, 2)


@dataclasses.dataclass(frozen=True)
class Results:
    """What figures and claims read. Only what the chosen figures need is there."""

    size: Size
    sweeps: dict[str, xr.Dataset]  # by name, with runs first and only the axis that varies
    entropy: xr.DataArray  # see `bias_samples.py`
    shifts: xr.Dataset

    def final(self, sweep: str, variable: str = "belief") -> xr.DataArray:
        return self.sweeps[sweep][variable].isel(epoch=-1, drop=True).astype(float)

    def by_batches(self, model: str) -> xr.DataArray:
        """The sweeps of Figure 15, as run × batches × λ."""
        counts = xr.DataArray(list(self.size.batch_counts), dims="batches")
        sweeps = [self.final(shift_sweep(model, count)) for count in self.size.batch_counts]
        return xr.concat(sweeps, counts).transpose("run", ...)


def shift_sweep(model: str, batches: int = BATCHES) -> str:
    return f"{model}_shift_{batches}_batches"


def plans(figure: int, size: Size, seed: int) -> dict[str, Plan]:
    """The sweeps that a figure needs, by name. Figures 6 and 15 share some."""

    def plan(learner: str, **grid: Any) -> Plan:
        epochs = {"mm": size.epochs, "cm": size.epochs, "meta-transfer": size.episodes}
        if learner in epochs:
            grid["epochs"] = epochs[learner]
        return make_plan(learner, runs=size.runs, categories=size.categories, seed=seed, **grid)

    epsilon, lam = size.epsilon, size.lam
    match figure:
        case 4:
            return {
                f"{m}_observational": plan(m, epsilon=epsilon, observational=True) for m in MODELS
            }
        case 5:
            return {f"{m}_interventional": plan(m, epsilon=epsilon, lam=FIXED_LAM) for m in MODELS}
        case 6 | 15:
            return {
                shift_sweep(model, count): plan(model, lam=lam, batches_per_epoch=count)
                for model in MODELS
                for count in (size.batch_counts if figure == 15 else (BATCHES,))
            }
        case 7:
            return {
                "meta_shift": plan("meta-transfer", lam=lam),
                "meta_adaptation": plan(
                    "meta-transfer", lam=lam, adaptation_steps=size.adaptation_steps
                ),
            }
        case 8:
            return {"meta_entropy": plan("meta-transfer", epsilon=epsilon, lam=EVEN_LAM)}
        case 9:
            return {"enco_shift": plan("enco", lam=lam)}
        case 10:
            return {"enco_entropy": plan("enco", epsilon=epsilon, lam=EVEN_LAM)}
    return {}
