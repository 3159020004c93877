"""What all stored results share. docs/formats.md describes the files."""

import functools
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcd_jax import checks
from bcd_jax._version import __version__
from bcd_jax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

FORMAT_VERSION = 1


def versions() -> dict[str, str]:
    return dict(_versions())


@functools.cache
def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "optax", "flax", "numpy")
    return {
        "bcd_jax": __version__,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
    }


def stamp(what: str) -> dict[str, Any]:
    """The attributes by which `load_dataset` knows a file."""
    return {"format": f"bcd_jax.{what}", "format_version": FORMAT_VERSION}


def file_at(path: str | os.PathLike[str], name: str) -> Path:
    """The path itself or, if it is a folder, the file with that name in it."""
    file = checks.path("path", path)
    return file / name if file.is_dir() or str(path).endswith(("/", os.sep)) else file


def save_table(table: "pd.DataFrame", path: Path) -> None:
    table.assign(format_version=FORMAT_VERSION).to_csv(path, index=False, lineterminator="\n")


def save_dataset(dataset: "xr.Dataset", path: Path) -> None:
    dataset.to_netcdf(path, engine="scipy")


def require_readable(file: Path, version: object) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"{file} has format version {version} and this release reads up to {FORMAT_VERSION}: "
            "upgrade bcd_jax"
        )


def load_dataset(file: Path, what: str, variable: str) -> "xr.Dataset":
    """Open a file that has the stamp of `what` and holds the `variable`."""
    import xarray as xr

    try:
        with file.open("rb") as stream:
            if stream.read(3) != b"CDF":
                raise InputError(f"{file} is not a stored {what}: it is not a NetCDF 3 file")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    try:
        dataset = xr.load_dataset(file, engine="scipy")
    except MemoryError as error:
        raise InputError(f"{file} is damaged, or too large for the free memory") from error
    except (AttributeError, ValueError, TypeError, LookupError, OSError) as error:
        raise InputError(f"{file} is damaged or cut short") from error
    found = str(dataset.attrs.get("format"))
    if found != stamp(what)["format"]:
        reason = f"it is a {found}" if found.startswith("bcd_jax.") else "bcd_jax did not write it"
        raise InputError(f"{file} is not a stored {what}: {reason}")
    require_readable(file, dataset.attrs.get("format_version"))
    if variable not in dataset:
        raise InputError(f"{file} is damaged or cut short")
    return dataset.assign_attrs(format_version=FORMAT_VERSION)
