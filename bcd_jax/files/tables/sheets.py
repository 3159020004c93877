"""A file as a sheet. Its first bytes tell the format, so a wrong extension does no harm."""

import contextlib
import dataclasses
import math
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.files import opening
from bcd_jax.files.tables.layout import lay_out
from bcd_jax.files.tables.workbook import workbook_rows
from bcd_jax.files.text import text_rows
from bcd_jax.tables import limits
from bcd_jax.tables.arrays import as_categories, from_array, numbered_rows
from bcd_jax.tables.sheet import Remarks, Sheet


def read_sheet(path: opening.FilePath, remarks: Remarks) -> Sheet:
    with opening.opened(path) as stream:
        start = opening.peek(stream, 8)
        if start.startswith(b"\x93NUMPY"):
            with _parsing(".npy"):
                return from_array(_npy(stream))
        if start.startswith(b"PAR1\x15"):
            with _parsing("Parquet"):
                return _parquet(stream, remarks)
        if start.startswith(b"PK\x03\x04"):
            with _parsing("xlsx or .npz"):
                return _zipped(stream, remarks)
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("this workbook is an old .xls or has a password: save it as xlsx")
        return lay_out(text_rows(stream, remarks), "line", remarks)


@contextlib.contextmanager
def _parsing(form: str) -> Iterator[None]:
    """Damaged input makes these libraries raise errors of almost any class."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the {form} file is damaged or cut short") from error


def _npy(stream: IO[bytes]) -> np.ndarray:
    """An array, refused by its header if it is too large or needs pickle."""
    npy = np.lib.format
    stream.seek(0)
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


def _parquet(stream: IO[bytes], remarks: Remarks) -> Sheet:
    import pyarrow.parquet as pq

    about = pq.read_metadata(stream)
    limits.check_shape(about.num_rows, about.num_columns)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    limits.check_size(sum(group.total_byte_size for group in groups))
    schema = about.schema.to_arrow_schema()
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    if len(names) < len(schema.names):
        remarks.notes.append("The index that pandas stored was left out.")
    # Text stays in its dictionary until its size is known: one long cell can fill every row.
    file = pq.ParquetFile(stream, read_dictionary=range(about.num_columns))
    table = file.read(list(dict.fromkeys(names)), use_threads=False)
    table.validate(full=True)
    limits.check_size(sum(_size(chunk) for column in table.columns for chunk in column.chunks))
    stored = pq.ParquetFile(stream).schema_arrow
    ordered = {field.name: field.type.ordered for field in stored if _is_dictionary(field)}
    for about_column in (schema.pandas_metadata or {}).get("columns", []):
        if about_column.get("pandas_type") == "categorical":
            ordered[about_column["field_name"]] = about_column["metadata"]["ordered"]
    columns = [
        _as_written(cells, ordered.get(name))
        for name, cells in zip(table.column_names, table.columns, strict=True)
    ]
    return Sheet(table.column_names, columns, numbered_rows(table.num_rows))


def _as_written(cells: pa.ChunkedArray, ordered: bool | None) -> pa.ChunkedArray:
    """As categories if the column was written so, for which `ordered` is not None."""
    if ordered is None:
        return cells.cast(cells.type.value_type) if _is_dictionary(cells) else cells
    if _is_dictionary(cells):
        return cells.cast(pa.dictionary(cells.type.index_type, cells.type.value_type, ordered))
    # Parquet keeps the categories of text alone. Numbers are taken in order of size.
    levels = pc.unique(cells).drop_null().sort()
    return pa.chunked_array([as_categories(cells.combine_chunks(), levels, ordered)])


def _is_dictionary(column: pa.Field | pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_dictionary(column.type)


def _size(cells: pa.Array) -> int:
    if _is_dictionary(cells):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return cells.nbytes


def _zipped(stream: IO[bytes], remarks: Remarks) -> Sheet:
    with zipfile.ZipFile(stream) as archive:
        # `zipfile` stops at a member's stated size, so the directory can be trusted.
        size = sum(member.file_size for member in archive.infolist())
        limits.check_size(size)
        members = archive.namelist()
        if "xl/workbook.xml" in members:
            limits.check_size(size, limits.MAX_WORKBOOK_BYTES)
            return lay_out(iter(workbook_rows(stream, remarks)), "row", remarks)
        if {"data_obs.npy", "data_int.npy"} <= set(members):
            observed, intervened = (_npy(archive.open(f"data_{x}.npy")) for x in ("obs", "int"))
            return _experiment(observed, intervened, remarks)
        if not all(member.endswith(".npy") for member in members):
            raise InputError("this archive is not xlsx or .npz: unpack it, or save it as CSV")
        if len(members) > 1:
            held = listed(quoted(member.removesuffix(".npy")) for member in members)
            raise InputError(f"it holds {held}: save one array, or ENCO's data_obs and data_int")
        return from_array(_npy(archive.open(members[0])))


def _experiment(observed: np.ndarray, intervened: np.ndarray, remarks: Remarks) -> Sheet:
    """ENCO's arrays: [rows, variables] and [target, rows, variables]."""
    if (
        observed.ndim != 2
        or intervened.ndim != 3
        or intervened.shape[::2] != observed.shape[1:] * 2
    ):
        raise InputError(
            "data_obs must be rows × N and data_int N × rows × N, "
            f"got {observed.shape} and {intervened.shape}"
        )
    # A block of nothing but zeros is a placeholder for an experiment that was not run.
    run = np.flatnonzero(intervened.any(axis=(1, 2)))
    if intervened.size and len(run) < len(intervened):
        empty = listed(f"x{i}" for i in range(len(intervened)) if i not in run)
        remarks.notes.append(f"Left out the interventions on {empty}, which hold only zeros.")
    targets = np.concatenate([np.full(len(observed), -1), np.repeat(run, intervened.shape[1])])
    sheet = from_array(np.concatenate([observed, *intervened[run]]))
    kind = "continuous" if observed.dtype.kind == "f" else "categorical"
    return dataclasses.replace(sheet, kind=kind, targets=targets)
