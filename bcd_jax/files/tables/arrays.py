"""NumPy's files as sheets. An array's header is checked before its cells are loaded."""

import dataclasses
import math
import zipfile
from typing import IO

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed
from bcd_jax.tables import limits
from bcd_jax.tables.arrays import from_array
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Sheet


def _npy(stream: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which can run code: save numbers or a CSV file")
    if len(shape) > 1:
        limits.check_shape(math.prod(shape[:-1]), shape[-1])
    limits.check_size(math.prod(shape) * dtype.itemsize)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_npy(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    return from_array(_npy(stream))


def read_experiment(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    """ENCO's arrays: [rows, variables] and [target, rows, variables]."""
    archive = zipfile.ZipFile(stream)
    if "data_int.npy" not in archive.namelist():
        return from_array(_npy(archive.open("data_obs.npy")))
    observed, intervened = (_npy(archive.open(f"data_{x}.npy")) for x in ("obs", "int"))
    fits = (observed.ndim, intervened.ndim) == (2, 3)
    if not fits or intervened.shape[::2] != observed.shape[1:] * 2:
        shapes = f"{observed.shape} and {intervened.shape}"
        raise InputError(f"data_obs must be rows × N and data_int N × rows × N, got {shapes}")
    # A block of nothing but zeros is a placeholder for an experiment that was not run.
    run = np.flatnonzero(intervened.any(axis=(1, 2)))
    if intervened.size and len(run) < len(intervened):
        empty = listed(f"x{i}" for i in range(len(intervened)) if i not in run)
        remarks.notes.append(f"Left out the interventions on {empty}, which hold only zeros.")
    targets = np.concatenate([np.full(len(observed), -1), np.repeat(run, intervened.shape[1])])
    sheet = from_array(np.concatenate([observed, *intervened[run]]))
    kind = "continuous" if observed.dtype.kind == "f" else "categorical"
    return dataclasses.replace(sheet, kind=kind, targets=targets)
