"""What all stored results share. docs/formats.md describes the files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import FORMAT_VERSION, format_version, stamp
from bcd_jax.files.spreadsheets import as_text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# We write NetCDF 3. xarray saves a result again as NetCDF 4 wherever it has a library for that.
_ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"\x89HDF\r\n\x1a\n": "h5netcdf"}


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray
    attributes: Mapping[str, Any] = {}


def shareable(path: str | os.PathLike[str]) -> str:
    """A path to show in a result. An absolute one would give away whose machine made that.

    It leads from the current folder, or is the name alone if it would spell out the whole path.
    """
    given = Path(path)
    if not given.is_absolute():
        return os.fspath(path)
    here = Path.cwd()
    return os.path.relpath(given) if given.parts[:2] == here.parts[:2] else given.name


def file_at(path: str | os.PathLike[str], name: str) -> Path:
    """The path itself or, if it is a folder, the file with that name in it."""
    file = checks.path("path", path)
    return file / name if file.is_dir() or str(path).endswith(("/", os.sep)) else file


def save_table(table: "pd.DataFrame", path: Path) -> None:
    """Every CSV file is written here, so that no text in any of them becomes a formula."""
    guarded = table.rename(columns=_guarded).assign(format_version=FORMAT_VERSION)
    for name in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = guarded[name].map(_guarded)
    guarded.to_csv(path, index=False, lineterminator="\n")


def _guarded(cell: object) -> object:
    return as_text(cell) if isinstance(cell, str) else cell


def save_dataset(dataset: "xr.Dataset", path: Path) -> None:
    dataset.to_netcdf(path, engine="scipy")


def save_arrays(
    variables: Mapping[str, Variable],
    labels: Mapping[str, Sequence[str]],
    attributes: Mapping[str, Any],
    path: Path,
) -> None:
    """As `save_dataset` would with these coordinates, without the time it takes to load xarray."""
    from scipy.io import netcdf_file

    coordinates = {}
    for name, texts in labels.items():
        encoded = np.array([text.encode() for text in texts])
        letters, width = encoded[:, None].view("S1"), f"string{encoded.itemsize}"
        coordinates[name] = Variable((name, width), letters, {"_Encoding": "utf-8"})
    with netcdf_file(path, "w", version=2) as file:
        for name, value in attributes.items():
            setattr(file, name, value)
        for name, (dimensions, values, about) in {**variables, **coordinates}.items():
            if values.dtype == bool:
                values, about = values.view(np.int8), {**about, "dtype": "bool"}
            for dimension, length in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, length)
            stored = file.createVariable(name, values.dtype, dimensions)
            stored[:] = values
            for key, value in about.items():
                setattr(stored, key, value)


def require_readable(file: Path, what: str, version: object) -> int:
    latest = format_version(what)
    if str(version) not in map(str, range(1, latest + 1)):
        raise InputError(
            f"{file} has format version {version} and this release reads up to {latest}: "
            "upgrade bcd_jax"
        )
    return int(str(version))


def is_netcdf(start: bytes) -> bool:
    """Whether a file that starts with these eight bytes is NetCDF 3 or NetCDF 4."""
    return start.startswith(tuple(_ENGINES))


def load_dataset(file: Path, what: str, variable: str) -> "xr.Dataset":
    """Open a file that has the stamp of `what` and holds the `variable`."""
    import xarray as xr

    from bcd_jax._base.machine import require_memory

    engine = _engine(file, what)
    try:
        with xr.open_dataset(file, engine=engine) as dataset:
            version = _stamped_version(dataset, file, what)
            # NetCDF 4 can be compressed, so the size of the file says nothing.
            require_memory(dataset.nbytes, f"{file} needs", "open it on a larger machine")
            dataset.load()
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{file} is damaged, or too large for the free memory") from error
    except (AttributeError, ValueError, TypeError, LookupError, OSError, RuntimeError) as error:
        raise InputError(f"{file} is damaged or cut short") from error
    if variable not in dataset:
        raise InputError(f"{file} is damaged or cut short")
    return dataset.assign_attrs(format_version=version)


def _engine(file: Path, what: str) -> str:
    try:
        with file.open("rb") as stream:
            start = stream.read(8)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    if not is_netcdf(start):
        raise InputError(f"{file} is not a stored {what}: it is neither NetCDF 3 nor NetCDF 4")
    return next(engine for mark, engine in _ENGINES.items() if start.startswith(mark))


def _stamped_version(dataset: "xr.Dataset", file: Path, what: str) -> int:
    found = str(dataset.attrs.get("format"))
    if found != stamp(what)["format"]:
        reason = f"it is a {found}" if found.startswith("bcd_jax.") else "bcd_jax did not write it"
        raise InputError(f"{file} is not a stored {what}: {reason}")
    return require_readable(file, what, dataset.attrs.get("format_version"))
