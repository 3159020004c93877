"""A Parquet file as a sheet."""

import itertools
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.wording import quoted
from bcd_jax.files.tables.arrays import as_categories, numbered_rows
from bcd_jax.tables import limits
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Sheet


def read_parquet(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, pre_buffer=False)
    schema = file.schema_arrow
    from_pandas = schema.pandas_metadata or {}
    names = [name for name in schema.names if name not in from_pandas.get("index_columns", [])]
    if len(names) < len(schema.names):
        remarks.notes.append("The index that pandas stored was left out.")
    table = _within_limits(file, names)
    columns = table.columns
    for stored in from_pandas.get("columns", []):
        name = stored["field_name"]
        # Parquet keeps the categories of text alone. The order of any others is lost.
        if stored["pandas_type"] == "categorical" and name in names and not _is_coded(table[name]):
            cells, ordered = table[name].combine_chunks(), stored["metadata"]["ordered"]
            categories = as_categories(cells, pc.unique(cells).drop_null().sort(), ordered)
            columns[names.index(name)] = pa.chunked_array([categories])
            given = any(entry.startswith(f"{name}=") for entry in choices.ordinal)
            if ordered and len(categories.dictionary) > 2 and not given:
                remarks.warn(
                    "suspect_value",
                    f"Parquet does not keep the order of the levels of {quoted(name)}, so they "
                    "were put in order of size. If that is not theirs, list them in --ordinal.",
                    name,
                )
    return Sheet(table.column_names, columns, numbered_rows(table.num_rows))


def _within_limits(file: Any, names: list[str]) -> pa.Table:
    """One long cell can fill every row at no cost in the file, so text is measured in batches."""
    about = file.metadata
    limits.check_shape(about.num_rows, about.num_columns)
    limits.check_size(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    text = [
        f.name for f in file.schema_arrow if not (pa.types.is_primitive(f.type) or _is_coded(f))
    ]
    batches = file.iter_batches(100, columns=text, use_threads=False) if text else ()
    for size in itertools.accumulate(batch.nbytes for batch in batches):
        limits.check_size(size)
    table = file.read(list(dict.fromkeys(names)), use_threads=False)
    table.validate(full=True)
    coded = [chunk for column in filter(_is_coded, table.columns) for chunk in column.chunks]
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in coded)
    limits.check_size(sum(pc.sum(length).as_py() or 0 for length in lengths))
    return table


def _is_coded(column: pa.Field | pa.ChunkedArray) -> bool:
    return pa.types.is_dictionary(column.type)
