"""NumPy and Parquet files as sheets. Their headers are checked before their cells are loaded."""

import dataclasses
import itertools
import math
import zipfile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed
from bcd_jax.tables import limits
from bcd_jax.tables.arrays import as_categories, from_array, numbered_rows
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Sheet


def _npy(stream: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(
        stream
    )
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
    if (observed.ndim, intervened.ndim) != (2, 3) or intervened.shape[::2] != observed.shape[
        1:
    ] * 2:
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


def read_parquet(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, pre_buffer=False)
    about, schema, pandas = (
        file.metadata,
        file.schema_arrow,
        file.schema_arrow.pandas_metadata or {},
    )
    limits.check_shape(about.num_rows, about.num_columns)
    limits.check_size(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    names = [name for name in schema.names if name not in pandas.get("index_columns", [])]
    if len(names) < len(schema.names):
        remarks.notes.append("The index that pandas stored was left out.")
    # One long cell can fill every row at no cost in the file, so text is measured first.
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    text = [f.name for f in schema if not pa.types.is_primitive(f.type) and f.name not in coded]
    batches = file.iter_batches(100, columns=text, use_threads=False) if text else ()
    for size in itertools.accumulate(batch.nbytes for batch in batches):
        limits.check_size(size)
    table = file.read(list(dict.fromkeys(names)), use_threads=False)
    table.validate(full=True)
    chunks = [c for column in table.columns for c in column.chunks if hasattr(c, "dictionary")]
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in chunks)
    limits.check_size(sum(pc.sum(length).as_py() or 0 for length in lengths))
    columns = table.columns
    for stored in pandas.get("columns", []):
        # Parquet keeps the categories of text alone. Numbers are taken in order of size.
        if stored["pandas_type"] == "categorical" and stored["field_name"] in set(names) - set(
            coded
        ):
            cells = columns[position := names.index(stored["field_name"])].combine_chunks()
            levels, ordered = pc.unique(cells).drop_null().sort(), stored["metadata"]["ordered"]
            columns[position] = pa.chunked_array([as_categories(cells, levels, ordered)])
    return Sheet(table.column_names, columns, numbered_rows(table.num_rows))
