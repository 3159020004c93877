"""What all stored results share. docs/formats.md describes the files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import FORMAT_VERSION, format_version, stamp

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def file_at(path: str | os.PathLike[str], name: str) -> Path:
    """The path itself or, if it is a folder, the file with that name in it."""
    file = checks.path("path", path)
    return file / name if file.is_dir() or str(path).endswith(("/", os.sep)) else file


def save_table(table: "pd.DataFrame", path: Path) -> None:
    table.assign(format_version=FORMAT_VERSION).to_csv(path, index=False, lineterminator="\n")


def save_dataset(dataset: "xr.Dataset", path: Path) -> None:
    dataset.to_netcdf(path, engine="scipy")


def require_readable(file: Path, what: str, version: object) -> int:
    latest = format_version(what)
    if str(version) not in map(str, range(1, latest + 1)):
        raise InputError(
            f"{file} has format version {version} and this release reads up to {latest}: "
            "upgrade bcd_jax"
        )
    return int(str(version))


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
    version = require_readable(file, what, dataset.attrs.get("format_version"))
    if variable not in dataset:
        raise InputError(f"{file} is damaged or cut short")
    return dataset.assign_attrs(format_version=version)
