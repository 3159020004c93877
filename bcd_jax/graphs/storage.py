"""Posteriors on disk. docs/formats.md describes the file."""

import json
import os
import zlib
from typing import TYPE_CHECKING

import numpy as np

from bcd_jax import formats
from bcd_jax.errors import InputError
from bcd_jax.graphs.posterior import Posterior
from bcd_jax.output import output_folder

if TYPE_CHECKING:
    import xarray as xr

POSTERIOR_FILE = "posterior.nc"
_JSON_ATTRIBUTES = ("config", "warnings", "notes", "diagnostics", "versions")


def save_posterior(posterior: Posterior, path: str | os.PathLike[str], overwrite: bool) -> None:
    file = formats.file_at(path, POSTERIOR_FILE)
    if os.path.lexists(file) and not overwrite:
        raise InputError(f"{file} exists: choose another `path`, or replace it with `overwrite`")
    with output_folder(file.parent, [file.name], overwrite) as scratch:
        formats.save_dataset(as_dataset(posterior), scratch / file.name)


def load_posterior(path: str | os.PathLike[str]) -> Posterior:
    """Open a stored posterior, from a result's folder or from its `.nc` file."""
    file = formats.file_at(path, POSTERIOR_FILE)
    dataset = formats.load_dataset(file, "posterior", "samples")
    try:
        return _from_dataset(dataset)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged or cut short") from error


def as_dataset(posterior: Posterior) -> "xr.Dataset":
    import xarray as xr

    kinds, names = list(posterior.kinds), list(posterior.names)
    samples = np.stack(list(posterior.sample().values()))
    # NetCDF 3 has no unsigned bytes.
    packed = np.packbits(samples.reshape(*samples.shape[:2], -1), axis=-1).view(np.int8)
    matrix = ("kind", "cause", "effect")
    dataset = xr.Dataset(
        {
            "probability": (matrix, np.stack([posterior.probabilities(kind) for kind in kinds])),
            "selected": (matrix, np.stack([posterior.selected(kind) for kind in kinds])),
            "samples": (("kind", "sample", "byte"), packed),
        },
        coords={"kind": kinds, "cause": names, "effect": names},
        attrs={
            **formats.stamp("posterior"),
            "method": posterior.method,
            **{name: json.dumps(getattr(posterior, name)) for name in _JSON_ATTRIBUTES},
        },
    )
    return dataset.assign_attrs(checksum=_checksum(dataset))


def _checksum(dataset: "xr.Dataset") -> str:
    """NetCDF 3 has none of its own, and a changed bit would pass for another edge."""
    labels = [dataset[name].values.tolist() for name in ("kind", "cause")]
    texts = [dataset.attrs[name] for name in ("method", *_JSON_ATTRIBUTES)]
    total = zlib.crc32(json.dumps([labels, texts]).encode())
    for name, dtype in {"probability": ">f8", "selected": "i1", "samples": "i1"}.items():
        total = zlib.crc32(dataset[name].values.astype(dtype).tobytes(), total)
    return f"{total:08x}"


def _from_dataset(dataset: "xr.Dataset") -> Posterior:
    if dataset.attrs["checksum"] != _checksum(dataset):
        raise ValueError("the checksum differs")
    names, kinds = dataset["cause"].values.tolist(), dataset["kind"].values.tolist()
    size = len(names)
    bits = np.unpackbits(dataset["samples"].values.view(np.uint8), axis=-1)[..., : size * size]
    samples = bits.reshape(*bits.shape[:2], size, size).view(bool)
    about = {name: json.loads(dataset.attrs[name]) for name in _JSON_ATTRIBUTES}
    return Posterior(
        names=tuple(names),
        method=dataset.attrs["method"],
        config=about["config"],
        warnings=tuple(about["warnings"]),
        notes=tuple(about["notes"]),
        diagnostics=about["diagnostics"],
        versions=about["versions"],
        _samples=dict(zip(kinds, samples, strict=True)),
        _probabilities=dict(zip(kinds, dataset["probability"].values, strict=True)),
        # The stored selection stands: it kept the knowledge, and later releases may choose anew.
        _selected=dict(zip(kinds, dataset["selected"].values.astype(bool), strict=True)),
    )
