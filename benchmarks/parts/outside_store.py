"""The folder of `benchmarks.outside`, with a file METHOD/SUITE/TABLE.npz for each answer.

A file holds the fields of an `Answer`, the `names` of the columns and the `truth`. If a peer gave
up, it holds only the reason, as `failure`.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np

from bcd_jax.files.output import write_atomically
from benchmarks.parts.outside_methods import Answer
from benchmarks.parts.outside_tables import Problem


def save(folder: Path, method: str, problem: Problem, outcome: Answer | str) -> None:
    arrays: dict[str, Any] = {"failure": outcome}
    if isinstance(outcome, Answer):
        arrays = {**outcome._asdict(), "names": problem.names, "truth": problem.truth()}
    content, file = io.BytesIO(), _file(folder, method, problem)
    np.savez_compressed(content, **arrays)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content.getvalue())


def stored(folder: Path, method: str, problem: Problem) -> Answer | str | None:
    """The answer, or why there is none, or None if the method has not been run on it."""
    file = _file(folder, method, problem)
    if not file.is_file():
        return None
    with np.load(file) as arrays:
        if "failure" in arrays:
            return str(arrays["failure"])
        return Answer(arrays["graph"], arrays["probability"], float(arrays["cpu_seconds"]))


def _file(folder: Path, method: str, problem: Problem) -> Path:
    return folder / method / problem.suite / f"{problem.name}.npz"
