"""Sweeps on disk. docs/formats.md describes the files."""

import os
from pathlib import Path

import pandas as pd
import xarray as xr

from bcd_jax.errors import InputError
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.resources import size
from bcd_jax.sweeps.results import FORMAT_VERSION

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


def save_dataset(dataset: xr.Dataset, path: Path) -> None:
    dataset.to_netcdf(path, engine="scipy")


def save_table(table: pd.DataFrame, path: Path) -> None:
    table.assign(format_version=FORMAT_VERSION).to_csv(path, index=False, lineterminator="\n")


def load_sweep(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a stored sweep, from its folder or its `.nc` file, as `bcd_jax.sweep` returned it."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= DATASET_FILE
    try:
        with file.open("rb") as stream:
            if stream.read(3) != b"CDF":
                raise InputError(f"{file} is not a stored sweep: it is not a NetCDF 3 file")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    try:
        dataset = xr.load_dataset(file, engine="scipy")
    except (ValueError, TypeError, LookupError, OSError) as error:
        raise InputError(f"{file} is damaged or cut short") from error
    if dataset.attrs.get("format") != "bcd_jax.sweep" or "belief" not in dataset:
        raise InputError(f"{file} is not a stored sweep: bcd_jax did not write it")
    version = dataset.attrs.get("format_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version} and this release reads up to {FORMAT_VERSION}: "
            "upgrade bcd_jax"
        )
    dataset.attrs["format_version"] = int(version)
    return dataset
