"""Missing cells: kept as gaps, made a level, or left out with their rows."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, RowMetadata, all_listed
from bcd_jax.tables.table import CONTINUOUS, NOMINAL

GAP_LEVEL = "(missing)"


def drop_empty(
    columns: list[RawColumn], rows: RowMetadata, remarks: Remarks
) -> tuple[list[RawColumn], RowMetadata]:
    """Without the rows that have no value."""
    empty = np.ones(len(rows.weights), bool)
    for cells in columns:
        empty &= cells.missing
    if not empty.any():
        return columns, rows
    remarks.notes.append(
        f"Dropped {counted(rows.count(empty), 'row')} with no values ({rows.places.of(empty)})."
    )
    return [cells.keep(~empty) for cells in columns], rows.keep(~empty)


def make_levels(
    columns: list[RawColumn],
    kinds: Mapping[str, str],
    choices: Choices,
    ordinal: Mapping[str, object],
    remarks: Remarks,
) -> list[RawColumn]:
    """Apply `missing_as_level`. A column that was asked to be `ordinal` keeps its gaps."""
    named = choices.named_for_gap_level
    for name in named:
        if kinds.get(name) == CONTINUOUS:
            remarks.refuse(
                f"`missing_as_level` names {quoted(name)}, which is continuous and has no levels: "
                "leave its gaps as they are, or name it in `nominal` too"
            )
    changed = {
        cells.name: _with_gap_level(cells)
        for cells in columns
        if (choices.missing_as_level is True or cells.name in named)
        and kinds[cells.name] != CONTINUOUS
        and cells.name not in ordinal
        and cells.missing.any()
    }
    if changed:
        remarks.notes.append(
            f"Gaps in {all_listed(map(quoted, changed))} were read as the level '{GAP_LEVEL}'."
        )
    return [changed.get(cells.name, cells) for cells in columns]


def _with_gap_level(cells: RawColumn) -> RawColumn:
    codes, levels = cells.encode()
    labels = pa.array([*levels, GAP_LEVEL])
    return dataclasses.replace(
        cells,
        missing=np.zeros_like(cells.missing),
        text=pa.chunked_array([labels.take(np.nan_to_num(codes, nan=len(levels)).astype(int))]),
        stated=NOMINAL,
        order=tuple(dict.fromkeys(labels.to_pylist())),
    )


def drop_incomplete(
    columns: list[RawColumn], rows: RowMetadata, remarks: Remarks
) -> tuple[list[RawColumn], RowMetadata]:
    gappy = [cells for cells in columns if cells.missing.any()]
    if not gappy:
        return columns, rows
    complete = ~np.any([cells.missing for cells in gappy], axis=0)
    where = listed(f"{quoted(cells.name)} ({rows.places.of(cells.missing)})" for cells in gappy)
    if rows.count(complete) < limits.MIN_ROWS:
        remarks.refuse(
            f"too few rows: {rows.count(complete)} are complete and {limits.MIN_ROWS} are needed; "
            f"do without `drop_missing`, fill in {where}, or leave out columns with `ignore`"
        )
        return columns, rows
    remarks.notes.append(
        f"Dropped {counted(rows.count(~complete), 'row')} of {rows.total:,} for missing values in "
        f"{where}."
    )
    return [cells.keep(complete) for cells in columns], rows.keep(complete)


def keep_gaps(columns: list[RawColumn], rows: RowMetadata, remarks: Remarks) -> None:
    """Say how much is missing."""
    gaps = {cells.name: rows.count(cells.missing) for cells in columns if cells.missing.any()}
    for cells in columns:
        name, values = cells.name, rows.total - gaps.get(cells.name, 0)
        if 2 * values < rows.total:
            share = gaps[name] / rows.total
            remarks.warn(
                "many_gaps",
                f"{quoted(name)} lacks {share:.0%} of its values, so its edges rest on few rows "
                "and on the gaps being at random. If they are not, leave it out with --ignore.",
                name,
                figure=share,
            )
    if not gaps:
        return
    incomplete = rows.count(np.any([cells.missing for cells in columns], axis=0))
    absent, size = sum(gaps.values()), rows.total * len(columns)
    each = (f"{gaps[name]:,} in {quoted(name)}" for name in sorted(gaps, key=lambda n: -gaps[n]))
    remarks.notes.append(
        f"Missing: {absent:,} of {size:,} cells ({absent / size:.1%}), in {incomplete:,} of "
        f"{rows.total:,} rows, which were kept. By column, that is {all_listed(each)}."
    )
