"""Sweeps on disk: whole ones, and chunks of finished runs. docs/formats.md describes the files."""

import json
import os
import uuid
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import size
from bcd_jax._base.versions import stamp, versions
from bcd_jax.files import formats
from bcd_jax.files.output import write_atomically
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.runs import Arrays, Runs, pack, unpack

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


class Stored(NamedTuple):
    """Runs from a file, which may have been written for another grid or other settings."""

    config: dict[str, Any]
    versions: list[dict[str, str]]  # of the libraries that made them, the latest last
    coordinates: dict[str, np.ndarray]  # as `Plan.coordinates` gives them
    outcome: Arrays


def chunk_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("runs-*.npz"))


def write_chunk(folder: Path, plan: Plan, runs: Runs) -> Path:
    about = {**stamp("chunk"), "config": plan.arguments(), "versions": versions()}
    arrays = {"about": json.dumps(about), **plan.coordinates(runs.places), **runs.outcome}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"runs-{uuid.uuid4().hex[:16]}.npz"
    write_atomically(file, pack(arrays))
    return file


def read_chunk(file: Path, plan: Plan) -> Stored | None:
    """None if the file is damaged."""
    packed = file.read_bytes()
    try:
        arrays = unpack(packed)
        about = json.loads(arrays.pop("about").item())
        found, version = about["format"], about["format_version"]
    except MemoryError:
        raise
    except Exception:  # zipfile alone has five kinds of error for a changed byte
        return None
    if found != stamp("chunk")["format"]:
        return None
    formats.require_readable(file, "chunk", version)
    # The list of a zip's members has no checksum, so one may be missing or misnamed.
    config = about["config"]
    further = [name for name in config if isinstance(config[name], list) and name != "order"]
    axes = {"epsilon", "lam", "run", *further}
    same_learner = config["learner"] == plan.learner.name
    if not axes < set(arrays) or (same_learner and set(arrays) != {*axes, *plan.kept}):
        return None
    coordinates = {name: arrays.pop(name) for name in axes}
    return Stored(config, [about["versions"]], coordinates, arrays)
