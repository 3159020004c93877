"""Posteriors on disk. docs/formats.md describes the file."""

import json
import os
import zipfile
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
from bcd_jax.graphs.grounds import GROUNDS
from bcd_jax.graphs.influence import Influence, Influences

if TYPE_CHECKING:
    import xarray as xr

POSTERIOR_FILE = "posterior.nc"
_JSON_ATTRIBUTES = ("config", "warnings", "notes", "diagnostics", "versions")
_ADDED_IN_FORMAT = {"findings": 2, "influences": 3}


def save_result(result: Result, path: str | os.PathLike[str], overwrite: bool) -> None:
    file = formats.file_at(path, POSTERIOR_FILE)
    if os.path.lexists(file) and not overwrite:
        raise InputError(f"{file} exists: choose another `path`, or replace it with `overwrite`")
    with output_folder(file.parent, [file.name], overwrite) as scratch:
        formats.save_dataset(as_dataset(result), scratch / file.name)


def load_result(path: str | os.PathLike[str], with_model: bool = True) -> Result:
    """From a result's folder or its `.nc` file. Only the fitted model needs JAX."""
    file = formats.file_at(path, POSTERIOR_FILE)
    dataset = formats.load_dataset(file, "posterior", "samples")
    try:
        return _from_dataset(dataset, with_model)
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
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
            "findings": json.dumps([finding._asdict() for finding in result.findings]),
            "influences": json.dumps(
                [{"edge": edge, **one._asdict()} for edge, one in graphs.influences.items()]
            ),
        },
    )
    if graphs.grounds is not None:
        codes = np.arange(len(GROUNDS), dtype=np.int8)
        flags = {"flag_values": codes, "flag_meanings": " ".join(GROUNDS)}  # the CF conventions
        dataset["grounds"] = ("cause", "effect"), graphs.grounds.astype(np.int8), flags
    if result.model is not None:
        from bcd_jax.files.model import pack_model

        dataset["model"] = "model_byte", np.frombuffer(pack_model(result.model), np.int8)
    return dataset.assign_attrs(checksum=_checksum(dataset))


def _checksum(dataset: "xr.Dataset") -> str:
    """NetCDF 3 has none of its own, and a changed bit would pass for another edge."""
    labels = [dataset[name].values.tolist() for name in ("kind", "cause")]
    version = dataset.attrs["format_version"]
    later = [name for name, since in _ADDED_IN_FORMAT.items() if version >= since]
    texts = [dataset.attrs[name] for name in ("method", *_JSON_ATTRIBUTES, *later)]
    total = zlib.crc32(json.dumps([labels, texts]).encode())
    for name, dtype in {"probability": ">f8", "selected": "i1", "samples": "i1"}.items():
        total = zlib.crc32(dataset[name].values.astype(dtype).tobytes(), total)
    for name in "model", "grounds":
        if name in dataset:
            total = zlib.crc32(dataset[name].values.tobytes(), total)
    return f"{total:08x}"


def _from_dataset(dataset: "xr.Dataset", with_model: bool) -> Result:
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
        # Missing grounds cannot be worked out, since the file does not hold the targets.
        dataset["grounds"].values if "grounds" in dataset else None,
        _influences(dataset),
    )
    model = None
    if with_model and "model" in dataset:
        from bcd_jax.files.model import unpack_model

        model = unpack_model(dataset["model"].values.tobytes())
    return Result(
        graphs=graphs,
        method=dataset.attrs["method"],
        config=about["config"],
        findings=_findings(dataset),
        notes=tuple(about["notes"]),
        diagnostics=about["diagnostics"],
        versions=about["versions"],
        model=model,
    )


def _influences(dataset: "xr.Dataset") -> Influences:
    stored = json.loads(dataset.attrs.get("influences", "[]"))
    return {tuple(one.pop("edge")): Influence(**one) for one in stored}


def _findings(dataset: "xr.Dataset") -> tuple[Finding, ...]:
    if dataset.attrs["format_version"] == 1:  # which kept only the sentences
        return tuple(Finding("uncoded", (), one) for one in json.loads(dataset.attrs["warnings"]))
    stored = json.loads(dataset.attrs["findings"])
    return tuple(Finding(**one | {"columns": tuple(one["columns"])}) for one in stored)
