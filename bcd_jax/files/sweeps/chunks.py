"""Files of finished runs, for a sweep that is not complete. docs/formats.md describes them."""

import json
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bcd_jax._base.versions import stamp, versions
from bcd_jax.files import formats
from bcd_jax.files.output import write_atomically
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.runs import Outcome, Runs, pack, unpack

_FORMAT = "bcd_jax.chunk"


class Stored(NamedTuple):
    """Runs from a file, which may have been written for another grid or other settings."""

    config: dict[str, Any]
    versions: list[dict[str, str]]  # of the libraries that made them, the latest last
    coordinates: dict[str, np.ndarray]  # as `Plan.coordinates` gives them
    outcome: Outcome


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
    if found != _FORMAT:
        return None
    formats.require_readable(file, "chunk", version)
    # The list of a zip's members has no checksum, so one may be missing or misnamed.
    same_learner = about["config"]["learner"] == plan.learner.name
    if not set(plan.axes) < set(arrays) or (
        same_learner and set(arrays) != {*plan.axes, *plan.variables}
    ):
        return None
    coordinates = {name: arrays.pop(name) for name in plan.axes}
    return Stored(about["config"], [about["versions"]], coordinates, arrays)
