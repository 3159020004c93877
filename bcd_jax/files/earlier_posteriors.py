"""What is still needed of the fitted model that formats 2 and 3 stored: its columns and its rows.

The bytes are a NumPy archive. Its array `parts` lists records in JSON, the model's own last.
A field may point to an earlier record, or to a slice of another of the archive's arrays.
"""

import io
import json
import math
from typing import Any

import numpy as np

from bcd_jax.discovery.result import PlainLinks, Source
from bcd_jax.mechanisms.families import as_flags
from bcd_jax.tables.table import Column, Table

Record = dict[str, Any]


def from_model(packed: bytes) -> dict[str, Any]:
    """Fields of a `Result`, and the `scales` for its diagnostics."""
    model = _unpack(packed)
    columns = [Column(**fields) for fields in model["columns"]]
    found = {"only_shares": tuple(column.name for column in columns if column.has_only_shares)}
    if not model.get("background"):  # as in format 2
        return found
    rows = model["background"]["rows"]
    source = Source(table=_table(columns, model["background"]), effective_weights=rows["worth"])
    units = (cause.get("units", {}) for cause in model["background"]["causes"])
    logarithms = [c.name for c, own in zip(columns, units, strict=True) if own.get("logarithmic")]
    scales = dict.fromkeys(logarithms, "log")
    return found | {"source": source, "plain": _plain_links(model), "scales": scales}


def _unpack(packed: bytes) -> Record:
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        arrays = dict(archive)
    parts: list[Record] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "part" in value:
            return parts[value["part"]]
        start, shape = value["start"], value["shape"]
        return arrays[value["array"]][start : start + math.prod(shape)].reshape(shape)

    for fields in json.loads(arrays["parts"].tobytes()):
        parts.append({field: decode(value) for field, value in fields.items() if field != "type"})
    return parts[-1]


def _table(columns: list[Column], background: Record) -> Table:
    """As it was read, with its labels numbered as they are listed."""
    rows, values = background["rows"], background["rows"]["values"].copy()
    listed = []
    for column, own in zip(columns, values.T, strict=True):
        own[~np.isnan(own)] = column.places_of(own[~np.isnan(own)])
        levels = tuple(column.levels[code] for code in column.listed_codes)
        listed.append(column._replace(levels=levels, places=()))
    # A sample of a factorial experiment would no longer show that its factors have no causes.
    has_causes = background["allowed"].any(axis=(0, 1))
    context = tuple(one.name for one, has in zip(columns, has_causes, strict=True) if not has)
    return Table(tuple(listed), values, rows["intervened"], rows["weights"], context)


def _plain_links(model: Record) -> PlainLinks:
    """Such that effects take each link to be as likely as it is among the model's families."""
    families = [mechanism["family"] for mechanism in model["mechanisms"]]
    parents = as_flags((one["mean"] | one["variance"] for one in families), len(model["columns"]))
    edges = parents[model["of_samples"]].mean(axis=0)
    links, evident = edges + edges.T, model["background"]["evident"]
    links = np.where(evident, links.clip(np.nextafter(0.5, 1)), links.clip(max=0.5))
    return PlainLinks(links, np.zeros_like(evident))
