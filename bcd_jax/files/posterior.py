"""Posteriors on disk. docs/formats.md describes the file."""

import json
import os
import zlib
from typing import TYPE_CHECKING

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.versions import stamp
from bcd_jax.discovery.result import Result
from bcd_jax.files import formats
from bcd_jax.files.output import output_folder
from bcd_jax.graphs.distribution import GraphDistribution

if TYPE_CHECKING:
    import xarray as xr

POSTERIOR_FILE = "posterior.nc"
_JSON_ATTRIBUTES = ("config", "warnings", "notes", "diagnostics", "versions")


def save_result(result: Result, path: str | os.PathLike[str], overwrite: bool) -> None:
    file = formats.file_at(path, POSTERIOR_FILE)
    if os.path.lexists(file) and not overwrite:
        raise InputError(f"{file} exists: choose another `path`, or replace it with `overwrite`")
    with output_folder(file.parent, [file.name], overwrite) as scratch:
        formats.save_dataset(as_dataset(result), scratch / file.name)


def load_result(path: str | os.PathLike[str]) -> Result:
    """Open a stored posterior, from a result's folder or from its `.nc` file."""
    file = formats.file_at(path, POSTERIOR_FILE)
    dataset = formats.load_dataset(file, "posterior", "samples")
    try:
        return _from_dataset(dataset)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged or cut short") from error


def as_dataset(result: Result) -> "xr.Dataset":
    import xarray as xr

    graphs = result.graphs
    kinds, names = list(graphs.kinds), list(graphs.names)
    samples = np.stack(list(graphs.samples.values()))
    # NetCDF 3 has no unsigned bytes.
    packed = np.packbits(samples.reshape(*samples.shape[:2], -1), axis=-1).view(np.int8)
    matrix = ("kind", "cause", "effect")
    dataset = xr.Dataset(
        {
            "probability": (matrix, np.stack([graphs.probabilities[kind] for kind in kinds])),
            "selected": (matrix, np.stack([graphs.selected[kind] for kind in kinds])),
            "samples": (("kind", "sample", "byte"), packed),
        },
        coords={"kind": kinds, "cause": names, "effect": names},
        attrs={
            **stamp("posterior"),
            "method": result.method,
            **{name: json.dumps(getattr(result, name)) for name in _JSON_ATTRIBUTES},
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


def _from_dataset(dataset: "xr.Dataset") -> Result:
    if dataset.attrs["checksum"] != _checksum(dataset):
        raise ValueError("the checksum differs")
    names, kinds = dataset["cause"].values.tolist(), dataset["kind"].values.tolist()
    size = len(names)
    bits = np.unpackbits(dataset["samples"].values.view(np.uint8), axis=-1)[..., : size * size]
    samples = bits.reshape(*bits.shape[:2], size, size).view(bool)
    about = {name: json.loads(dataset.attrs[name]) for name in _JSON_ATTRIBUTES}
    graphs = GraphDistribution(
        tuple(names),
        dict(zip(kinds, samples, strict=True)),
        dict(zip(kinds, dataset["probability"].values, strict=True)),
        # The stored selection stands: it kept the knowledge, and later releases may choose anew.
        dict(zip(kinds, dataset["selected"].values.astype(bool), strict=True)),
    )
    return Result(
        graphs=graphs,
        method=dataset.attrs["method"],
        config=about["config"],
        findings=tuple(Finding("uncoded", (), sentence) for sentence in about["warnings"]),
        notes=tuple(about["notes"]),
        diagnostics=about["diagnostics"],
        versions=about["versions"],
    )
