"""DataFrames, arrays and NumPy's files as sheets. A file's header is checked before its cells."""

import dataclasses
import math
import zipfile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed
from bcd_jax.tables import limits
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Places, Remarks, Sheet, default_names


def from_memory(source: Any, remarks: Remarks) -> Sheet:
    import pandas as pd

    if hasattr(source, "to_pandas"):
        # Polars, Arrow and xarray tables would lose their names as arrays.
        source = source.to_pandas()
    if isinstance(source, dict):
        raise InputError("the table is a dict: make it a DataFrame, with pandas.DataFrame(table)")
    if not isinstance(source, pd.DataFrame):
        try:
            array = source if isinstance(source, np.ndarray) else np.asarray(source)
        except (TypeError, ValueError):
            raise InputError("the table's rows must all have the same length") from None
        return from_array(array)
    limits.check_shape(*source.shape)
    if any(name is not None for name in source.index.names):
        remarks.notes.append("The DataFrame's index was left out.")
    columns = [_arrow(column) for _, column in source.items()]
    return Sheet(list(map(str, source.columns)), columns, numbered_rows(len(source)))


def from_array(array: np.ndarray) -> Sheet:
    if array.ndim == 1 and array.dtype.names:
        names = list(array.dtype.names)
        limits.check_shape(len(array), len(names))
        columns = [array[name] for name in names]
    elif array.ndim == 2:
        limits.check_shape(*array.shape)
        names = default_names(array.shape[1])
        columns = list((array.A if isinstance(array, np.matrix) else array).T)
    else:
        raise InputError(
            "the table must be a file, a DataFrame or an array of rows × columns, "
            f"got an array of shape {array.shape}"
        )
    return Sheet(names, list(map(_arrow, columns)), numbered_rows(len(array)))


def numbered_rows(count: int) -> Places:
    return Places("row", np.arange(count))


def _arrow(column: Any) -> pa.ChunkedArray:
    import pandas as pd

    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        # Arrow takes neither the other byte order nor extended precision.
        column = column.astype(np.float64, copy=False)
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        cells = None
    if cells is None or isinstance(cells.type, pa.BaseExtensionType) or _holds_objects(cells):
        absent = [np.all(pd.isna(cell)) for cell in column]
        texts = [_spelled(cell).encode(errors="replace") for cell in column]
        cells = pa.array(texts, pa.string(), mask=np.array(absent, bool))
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = [_spelled(level).encode(errors="replace") for level in column.cat.categories]
            cells = as_categories(cells, pa.array(levels, pa.string()), column.cat.ordered)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def as_categories(cells: pa.Array, levels: pa.Array, ordered: bool) -> pa.DictionaryArray:
    """The cells in the form that Arrow gives to a pandas categorical."""
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=ordered)


def _spelled(cell: Any) -> str:
    """A cell as text. One that lists several targets is spelled as a file would hold it."""
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        return " + ".join(map(str, items))
    return str(cell)


def _holds_objects(cells: pa.Array) -> bool:
    """Whether the levels are of a type that only pandas can spell, as those of `pandas.cut`."""
    return pa.types.is_dictionary(cells.type) and isinstance(
        cells.type.value_type, pa.BaseExtensionType
    )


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
