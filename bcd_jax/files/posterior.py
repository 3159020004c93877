"""Posteriors on disk. docs/formats.md describes the file."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.versions import stamp
from bcd_jax.discovery.result import PlainLinks, Result, Source
from bcd_jax.files import formats
from bcd_jax.files.earlier_posteriors import from_model
from bcd_jax.files.formats import Variable
from bcd_jax.files.output import output_folder
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import GROUNDS
from bcd_jax.graphs.influence import Influence, Influences
from bcd_jax.tables.table import Column, Keys, Table

POSTERIOR_FILE = "posterior.nc"
_JSON_ATTRIBUTES = ("config", "warnings", "notes", "diagnostics", "versions")
_ADDED_IN_FORMAT = {"findings": 2, "influences": 3, "only_shares": 4, "table": 4}
# Every variable that a file may have, in the order and in the form in which they are summed.
_CHECKED = {
    "probability": ">f8",
    "selected": "i1",
    "samples": "i1",
    "model": "i1",
    "grounds": "i1",
    "plain_link": ">f8",
    "confounded": "i1",
    "values": ">f8",
    "intervened": "i1",
    "weights": ">i4",
    "effective_weights": ">f8",
    "sampling_weights": ">f8",
    "lag_probability": ">f8",
    "groups": ">i4",
    "times": ">f8",
}
_PAIRS, _CELLS = ("cause", "effect"), ("row", "cause")

Arrays = Mapping[str, np.ndarray]
Attributes = Mapping[str, Any]


def save_result(result: Result, path: str | os.PathLike[str], overwrite: bool, data: bool) -> None:
    file = formats.file_at(path, POSTERIOR_FILE)
    if os.path.lexists(file) and not overwrite:
        raise InputError(f"{file} exists: choose another `path`, or replace it with `overwrite`")
    with output_folder(file.parent, [file.name], overwrite) as scratch:
        write_posterior(result, scratch / file.name, file.parent, data)


def write_posterior(result: Result, file: Path, home: Path, data: bool = False) -> None:
    """`home` is the folder that the file will lie in. With `data` it holds the table itself."""
    graphs, source = result.graphs, result.source
    source = source if data else source._replace(table=None, effective_weights=None)
    variables = _of_graphs(graphs) | _of_rows(source)
    if result.plain is not None:
        variables["plain_link"] = Variable(_PAIRS, result.plain.probabilities)
        variables["confounded"] = Variable(_PAIRS, result.plain.confounded)
    texts = {name: getattr(result, name) for name in (*_JSON_ATTRIBUTES, "only_shares")} | {
        "findings": [finding._asdict() for finding in result.findings],
        "influences": [{"edge": edge, **one._asdict()} for edge, one in graphs.influences.items()],
        "table": _about_the_table(source, home),
    }
    if table := result.config.get("table"):  # whose absolute path an earlier format may have
        texts["config"] = result.config | {"table": formats.shareable(table)}
    attributes = {**stamp("posterior"), "method": result.method}
    attributes |= {name: json.dumps(value) for name, value in texts.items()}
    labels = {"kind": list(graphs.kinds), "cause": list(graphs.names), "effect": list(graphs.names)}
    arrays = {name: variable.values for name, variable in variables.items()}
    attributes["checksum"] = _checksum(labels["kind"], labels["cause"], arrays, attributes)
    formats.save_arrays(variables, labels, attributes, file)


def _of_graphs(graphs: GraphDistribution) -> dict[str, Variable]:
    kinds, matrices = graphs.kinds, ("kind", *_PAIRS)
    each = (graphs.samples[kind] for kind in kinds)
    packed = np.stack([np.packbits(some.reshape(len(some), -1), axis=-1) for some in each])
    variables = {
        "probability": Variable(matrices, np.stack([graphs.probabilities[one] for one in kinds])),
        "selected": Variable(matrices, np.stack([graphs.selected[one] for one in kinds])),
        # NetCDF 3 has no unsigned bytes.
        "samples": Variable(("kind", "sample", "byte"), packed.view(np.int8)),
    }
    if graphs.lags:
        by_lag = np.stack([graphs.lags[kind] for kind in kinds])
        variables["lag_probability"] = Variable(("kind", "lag", *_PAIRS), by_lag)
    if graphs.grounds is not None:
        codes = np.arange(len(GROUNDS), dtype=np.int8)
        flags = {"flag_values": codes, "flag_meanings": " ".join(GROUNDS)}  # the CF conventions
        variables["grounds"] = Variable(_PAIRS, graphs.grounds.astype(np.int8), flags)
    return variables


def _of_rows(source: Source) -> dict[str, Variable]:
    if (table := source.table) is None:
        return {}
    variables = {
        "values": Variable(_CELLS, table.values),
        "intervened": Variable(_CELLS, table.intervened),
        "weights": Variable(("row",), table.weights.astype(np.int32)),
    }
    further = {"effective": source.effective_weights, "sampling": table.sampling_weights}
    for name, weights in further.items():
        if weights is not None:
            variables[f"{name}_weights"] = Variable(("row",), weights.astype(float))
    if table.groups is not None:
        variables["groups"] = Variable(("row",), table.groups.astype(np.int32))
    if table.times is not None:
        variables["times"] = Variable(("row",), table.times)
    return variables


def _about_the_table(source: Source, home: Path) -> dict[str, Any]:
    """The path is a list of names, which any system can join in its own way."""
    file, home = source.file, home.resolve()
    # On Windows, no relative path leads to another drive.
    path = Path(os.path.relpath(file, home)).parts if file and file.anchor == home.anchor else None
    about: dict[str, Any] = {"path": path, "reading": source.reading, "checksum": source.checksum}
    if source.table is not None:
        about["columns"] = [column._asdict() for column in source.table.columns]
        about["context"] = source.table.context
        about["keys"] = source.table.keys._asdict()
    return about


def _checksum(kinds: list[str], names: list[str], arrays: Arrays, attributes: Attributes) -> str:
    """NetCDF 3 has none of its own, and a changed bit would pass for another edge."""
    version = attributes["format_version"]
    later = [name for name, since in _ADDED_IN_FORMAT.items() if version >= since]
    texts = [attributes[name] for name in ("method", *_JSON_ATTRIBUTES, *later)]
    total = zlib.crc32(json.dumps([[kinds, names], texts]).encode())
    for name, dtype in _CHECKED.items():
        if name in arrays:
            total = zlib.crc32(np.ascontiguousarray(arrays[name], dtype).data, total)
    return f"{total:08x}"


def load_result(path: str | os.PathLike[str]) -> Result:
    """From a result's folder or its `.nc` file. The table is not read."""
    file = formats.file_at(path, POSTERIOR_FILE)
    dataset = formats.load_dataset(file, "posterior", "samples")
    arrays = {str(name): variable.values for name, variable in dataset.variables.items()}
    try:
        return _as_result(arrays, dataset.attrs, file.resolve().parent)
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is damaged or cut short") from error


def _as_result(arrays: Arrays, attributes: Attributes, home: Path) -> Result:
    names, kinds = arrays["cause"].tolist(), arrays["kind"].tolist()
    if attributes["checksum"] != _checksum(kinds, names, arrays, attributes):
        raise ValueError("the checksum differs")
    size = len(names)
    bits = np.unpackbits(arrays["samples"].view(np.uint8), axis=-1, count=size * size)
    graphs = GraphDistribution(
        tuple(names),
        dict(zip(kinds, bits.reshape(*bits.shape[:2], size, size).view(bool), strict=True)),
        dict(zip(kinds, arrays["probability"], strict=True)),
        # The stored selection stands: it kept the knowledge, and later releases may choose anew.
        dict(zip(kinds, arrays["selected"].astype(bool), strict=True)),
        # Missing grounds cannot be worked out, since the file does not hold the targets.
        arrays.get("grounds"),
        _influences(attributes),
        dict(zip(kinds, arrays.get("lag_probability", ()), strict=False)),
    )
    fields = from_model(arrays["model"].tobytes()) if "model" in arrays else {}
    if attributes["format_version"] >= _ADDED_IN_FORMAT["table"]:
        fields["only_shares"] = tuple(json.loads(attributes["only_shares"]))
        fields["source"] = _source(json.loads(attributes["table"]), arrays, home)
    if "plain_link" in arrays:
        fields["plain"] = PlainLinks(arrays["plain_link"], arrays["confounded"].astype(bool))
    about = {name: json.loads(attributes[name]) for name in _JSON_ATTRIBUTES}
    if scales := fields.pop("scales", None):
        about["diagnostics"]["scales"] = scales
    return Result(
        graphs=graphs,
        method=attributes["method"],
        config=about["config"],
        findings=_findings(attributes),
        notes=tuple(about["notes"]),
        diagnostics=about["diagnostics"],
        versions=about["versions"],
        **fields,
    )


def _source(about: Attributes, arrays: Arrays, home: Path) -> Source:
    file = Path(os.path.normpath(home.joinpath(*about["path"]))) if about["path"] else None
    table = None
    if "values" in arrays:
        table = Table(
            tuple(map(_column, about["columns"])),
            arrays["values"].astype(float),
            arrays["intervened"].astype(bool),
            arrays["weights"].astype(int),
            tuple(about["context"]),
            sampling_weights=arrays.get("sampling_weights"),
            keys=Keys(**about.get("keys", {})),
            groups=arrays["groups"].astype(int) if "groups" in arrays else None,
            times=arrays["times"].astype(float) if "times" in arrays else None,
        )
    weights = arrays.get("effective_weights")
    return Source(about["checksum"], about["reading"], file, table, weights)


def _column(fields: Attributes) -> Column:
    lists = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Column(**{**fields, **lists})


def _influences(attributes: Attributes) -> Influences:
    stored = json.loads(attributes.get("influences", "[]"))
    return {tuple(one.pop("edge")): Influence(**one) for one in stored}


def _findings(attributes: Attributes) -> tuple[Finding, ...]:
    if attributes["format_version"] == 1:  # which kept only the sentences
        return tuple(Finding("uncoded", (), one) for one in json.loads(attributes["warnings"]))
    stored = json.loads(attributes["findings"])
    return tuple(Finding(**one | {"columns": tuple(one["columns"])}) for one in stored)
