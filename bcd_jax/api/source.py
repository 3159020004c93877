"""A result and its table: noting where that came from, and finding it again unchanged."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.discovery.result import Result, Source
from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.disclosure import checksum
from bcd_jax.tables.table import Table

_OF_THE_FILE = {"sheet": None, "header": None, "encoding": None}  # choices that no copy need share


def source_of(given: Any, choices: Choices, table: Table) -> Source:
    """For the `table` that was read from what the user has `given`."""
    return Source(checksum(table), dict(vars(choices)), _file(given), table)


def with_table(result: Result, given: Any = None) -> Result:
    """With its table in memory: the one that is `given`, or else its own."""
    source = result.source
    if given is None:
        return dataclasses.replace(result, source=source._replace(table=table_of(result)))
    if source.checksum is None:
        advice = "leave it out, as the result holds its rows" if source.table else "rerun discover"
        raise InputError(f"this result has no checksum to compare `table` with: {advice}")
    try:
        table = _unchanged(source, given, source.reading)
    except InputError:
        if (reading := {**source.reading, **_OF_THE_FILE}) == source.reading:
            raise
        table = _unchanged(source, given, reading)
    source = source._replace(file=_file(given) or source.file, table=table)
    return dataclasses.replace(result, source=source)


def table_of(result: Result) -> Table:
    source = result.source
    if source.table is not None:
        return source.table
    if source.checksum is None:
        raise InputError(
            "this result has neither the rows that effects need nor a checksum of its table, "
            "since an earlier release made it: rerun discover on the table"
        )
    if result.config.get("example"):
        from bcd_jax.discovery.example import example_table

        return _unchanged(source, example_table(result.config["seed"])[0], source.reading)
    if source.file is None:
        raise InputError(
            "this result holds no rows, and its table was not a file: give the same data as `table`"
        )
    if not source.file.is_file():
        raise InputError(
            f"this result holds no rows, and its table is no longer at {source.file}: say where "
            "it is with `table`"
        )
    return _unchanged(source, source.file, source.reading)


def _unchanged(source: Source, given: Any, reading: Mapping[str, Any]) -> Table:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else "the table"
    advice = "give the original as `table`, or rerun discover"
    try:
        table = read_table(given, **reading)
    except InputError as error:
        raise InputError(
            f"{name} cannot be read as it was for this result ({error}): {advice}"
        ) from error
    if checksum(table) != source.checksum:
        raise InputError(
            f"{name} differs from the table of this result in its cells, its columns or their "
            f"kinds: {advice}"
        )
    return table


def _file(given: Any) -> Path | None:
    """A pipe cannot be read twice."""
    if not isinstance(given, str | os.PathLike):
        return None
    file = checks.path("table", given)
    file = file.parent.resolve() / file.name  # a link keeps its own name, and hides its target's
    return file if file.is_file() else None
