"""A fitted model as bytes, for a stored posterior. docs/formats.md describes them.

The model is a tree of named tuples and arrays. Each tuple is listed once, however many mechanisms
share it, and the arrays of one type lie end to end. Nothing is pickled.
"""

import io
import json
import math
from typing import Any

import numpy as np

from bcd_jax.mechanisms.basis import Contrasts, Curves, Kernel
from bcd_jax.mechanisms.censored import Censored
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.kept_rows import KeptRows
from bcd_jax.mechanisms.marginal import Units
from bcd_jax.mechanisms.mechanism import Background, FittedModel
from bcd_jax.mechanisms.nominal import Nominal
from bcd_jax.mechanisms.ordinal import Ordinal
from bcd_jax.tables.table import Column

# These names, and the fields of each class, are part of the format.
_PARTS: dict[str, Any] = {
    "model": FittedModel,
    "background": Background,
    "rows": KeptRows,
    "column": Column,
    "family": Family,
    "regression": Regression,
    "frequencies": Frequencies,
    "curves": Curves,
    "contrasts": Contrasts,
    "kernel": Kernel,
    "units": Units,
    "continuous": Continuous,
    "censored": Censored,
    "ordinal": Ordinal,
    "nominal": Nominal,
}
_NAMES = {part: name for name, part in _PARTS.items()}


def pack_model(model: FittedModel) -> bytes:
    parts: list[dict[str, Any]] = []
    places: dict[int, int] = {}
    arrays: dict[str, list[np.ndarray]] = {}
    lengths: dict[str, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name, start = value.dtype.name, lengths.get(value.dtype.name, 0)
            arrays.setdefault(name, []).append(value.ravel())
            lengths[name] = start + value.size
            return {"array": name, "start": start, "shape": value.shape}
        if type(value) in _NAMES:
            if id(value) not in places:
                fields = {field: encode(inner) for field, inner in value._asdict().items()}
                places[id(value)] = len(parts)
                parts.append({"type": _NAMES[type(value)], **fields})
            return {"part": places[id(value)]}
        return list(map(encode, value)) if isinstance(value, tuple) else value

    encode(model)
    contents: dict[str, Any] = {name: np.concatenate(some) for name, some in arrays.items()}
    listing = np.frombuffer(json.dumps(parts, allow_nan=False).encode(), np.uint8)
    np.savez(buffer := io.BytesIO(), parts=listing, **contents)
    return buffer.getvalue()


def unpack_model(packed: bytes) -> FittedModel:
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        arrays = dict(archive)
    parts: list[Any] = []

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
        part = _PARTS[fields.pop("type")]
        parts.append(part(**{field: decode(value) for field, value in fields.items()}))
    return parts[-1]
