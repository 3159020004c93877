"""A sweep's numbers as a labelled dataset, and its summary."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import stamp, versions
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.runs import Arrays


def label(plan: Plan, layout: Layout, outcome: Arrays) -> xr.Dataset:
    """The layout of this dataset is stored on disk: see docs/formats.md before changing it."""
    grid, learner = tuple(plan.axes), plan.learner
    true_way = "P(true direction)" if plan.variables else None
    machine = {**vars(layout), "devices": str(layout)}
    dataset = xr.Dataset(
        {
            "belief": (
                (*grid, "epoch"),
                outcome["belief"],
                {"long_name": true_way or learner.symbol},
            ),
            "answer": (grid, outcome["answer"], {"long_name": true_way or "P(X1 → X2)"}),
            "entropy_asymmetry": (grid, outcome["entropy_asymmetry"], {"long_name": "ΔH"}),
            **{
                name: ((*grid, extra.dimension), outcome[name], {"long_name": extra.label})
                for name, extra in learner.extras.items()
            },
        },
        coords={
            **{
                name: np.array(values, np.int32 if isinstance(values[0], int) else float)
                for name, values in plan.varied
            },
            "epsilon": ("epsilon", list(plan.epsilon), {"long_name": "ε"}),
            "lam": ("lam", list(plan.lam or (0.0,)), {"long_name": "λ"}),
            "run": np.arange(plan.runs, dtype=np.int32),
        },
        attrs={
            **stamp("sweep"),
            "learner": learner.name,
            "label": learner.label,
            "config": json.dumps(plan.arguments()),
            "machine": json.dumps(machine),
            "versions": json.dumps(versions()),
        },
    )
    for steps in set(dataset.dims) - set(grid):
        dataset.coords[steps] = np.arange(1, dataset.sizes[steps] + 1, dtype=np.int32)
    return dataset if plan.lam else dataset.squeeze("lam", drop=True)


def with_axes(dataset: xr.Dataset) -> xr.Dataset:
    """A sweep, with any dimension back that a selection such as `.sel(epsilon=1)` took away."""
    if not isinstance(dataset, xr.Dataset) or "belief" not in dataset:
        raise InputError("`dataset` must come from bcd_jax.sweep or bcd_jax.load_sweep")
    axes = [name for name in (*grid_axes(dataset), "run", "epoch") if name in dataset.coords]
    return dataset.expand_dims([name for name in axes if name not in dataset.dims])


def grid_axes(dataset: xr.Dataset) -> list[str]:
    """ε, λ unless the sweep is observational, and any further ones."""
    config = json.loads(dataset.attrs.get("config", "{}"))
    names = dict.fromkeys(["epsilon", "lam", *config])
    return [name for name in names if name in dataset.coords]


def final_belief(dataset: xr.Dataset) -> xr.DataArray:
    return dataset["belief"].isel(epoch=-1, drop=True).astype(np.float64)


def standard_error(values: xr.DataArray) -> xr.DataArray:
    """Of the mean over runs. One run has none, which is NaN here and empty in files."""
    runs = values.sizes["run"]
    if runs == 1:
        return xr.full_like(values.mean("run"), np.nan)
    return values.std("run", ddof=1) / runs**0.5


def summarize(dataset: xr.Dataset) -> pd.DataFrame:
    """A row for each grid point of a sweep, describing the final belief over its runs.

    The columns are those of `summary.csv`. `lambda` is empty for an observational sweep, and `sem`
    for a single run.
    """
    final = final_belief(with_axes(dataset))
    further = [name for name in grid_axes(dataset) if name not in ("epsilon", "lam")]
    if "lam" not in final.dims:
        final = final.expand_dims(lam=[np.nan])
    quartiles = {"q25": 0.25, "median": 0.5, "q75": 0.75}
    has_gaps = bool(final.isnull().any())  # skipping them is slow
    columns: dict[str, Any] = {
        "runs": final.count("run"),
        "mean": final.mean("run"),
        "sem": standard_error(final),
        **{
            name: final.quantile(q, "run", skipna=has_gaps).drop_vars("quantile")
            for name, q in quartiles.items()
        },
        "share_forward": (final > 0.5).mean("run"),
    }
    table = xr.Dataset(columns).to_dataframe([*further, "epsilon", "lam"]).reset_index()
    table.insert(0, "learner", dataset.attrs["learner"])
    return table.rename(columns={"lam": "lambda"})
