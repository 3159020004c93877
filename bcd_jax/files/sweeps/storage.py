"""Whole sweeps on disk. docs/formats.md describes the files."""

import os
import zlib
from pathlib import Path

import numpy as np
import xarray as xr

from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import size
from bcd_jax.files import formats
from bcd_jax.sweeps.plan import Plan

# NetCDF 3 keeps a variable's length in 32 bits, which SciPy reads as signed.
_LARGEST_VARIABLE = 2**31 - 4
_CHECKED_ATTRIBUTES = ("config", "machine", "versions", "earlier_versions")


def require_storable(plan: Plan) -> None:
    if plan.result_bytes > _LARGEST_VARIABLE:
        raise InputError(
            f"the trajectories would take {size(plan.result_bytes)} and one file holds "
            f"{size(_LARGEST_VARIABLE)}: lower `runs` or `epochs`, or split `epsilon` or `lam` "
            "over several sweeps"
        )


def save_sweep(dataset: xr.Dataset, file: Path) -> None:
    formats.save_dataset(dataset.assign_attrs(checksum=_checksum(dataset)), file)


def load_sweep(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a stored sweep, from its folder or its `.nc` file, as `bcd_jax.sweep` returned it."""
    file = formats.file_at(path, "sweep.nc")
    if not file.exists() and (file.parent / "chunks" / file.stem).is_dir():
        raise InputError(f"the sweep in {file.parent} is not finished: run its command again")
    dataset = formats.load_dataset(file, "sweep", "belief")
    # A dataset that its user has saved with xarray has none.
    if "checksum" in dataset.attrs:
        dataset.encoding["checksum"] = dataset.attrs.pop("checksum")
        if dataset.encoding["checksum"] != _checksum(dataset):
            raise InputError(f"{file} is damaged: it does not match its checksum")
    return dataset


def _checksum(dataset: xr.Dataset) -> str:
    """NetCDF 3 has none of its own."""
    total = zlib.crc32(
        "".join(str(dataset.attrs.get(name, "")) for name in _CHECKED_ATTRIBUTES).encode()
    )
    for name in sorted(map(str, dataset.variables)):
        values = dataset[name].values
        little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        total = zlib.crc32(little_endian.data, zlib.crc32(name.encode(), total))
    return f"{total:08x}"
