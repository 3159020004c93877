"""Sweeps on disk. docs/formats.md describes the files."""

import os

import xarray as xr

from bcd_jax import formats
from bcd_jax.errors import InputError
from bcd_jax.machine import size
from bcd_jax.sweeps.plan import Plan

DATASET_FILE = "sweep.nc"
# NetCDF 3 keeps a variable's length in 32 bits, which SciPy reads as signed.
_LARGEST_VARIABLE = 2**31 - 4


def require_storable(plan: Plan) -> None:
    if plan.result_bytes > _LARGEST_VARIABLE:
        raise InputError(
            f"the trajectories would take {size(plan.result_bytes)} and one file holds "
            f"{size(_LARGEST_VARIABLE)}: lower `runs` or `epochs`, or split `epsilon` or `lam` "
            "over several sweeps"
        )


def load_sweep(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a stored sweep, from its folder or its `.nc` file, as `bcd_jax.sweep` returned it."""
    return formats.load_dataset(formats.file_at(path, DATASET_FILE), "sweep", "belief")
