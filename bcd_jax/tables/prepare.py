"""From a sheet of cells to a table that the learners can trust."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.tables import kinds, limits, redundancy, suspects, table
from bcd_jax.tables.cells import Column, interpret
from bcd_jax.tables.sheet import Places, Remarks, Sheet
from bcd_jax.tables.table import Table
from bcd_jax.tables.variables import choose_variables

KINDS = ("auto", "continuous", "categorical")


def prepare(
    sheet: Sheet,
    remarks: Remarks,
    *,
    kind: str = "auto",
    target_column: str | None = None,
    ignore: Collection[str] = (),
    drop_missing: bool = False,
) -> Table:
    """Check a sheet, or raise InputError with the cause and the way out.

    Args:
        kind: "continuous", "categorical", or "auto" to choose from the columns.
        target_column: The column that gives each row's intervened variable, by name (empty for
            none) or by number from 1 (0 for none).
        ignore: Columns to leave out.
        drop_missing: Leave out the rows with missing values instead of refusing them.
    """
    kind = checks.one_of("kind", kind, KINDS)
    drop_missing = checks.switch("drop_missing", drop_missing)
    cells, targets = choose_variables(sheet, target_column, ignore, remarks)
    places, stated = sheet.places, sheet.kind
    _require_rows(len(targets))
    columns = interpret(cells, places, remarks)
    # The text of a large file takes more memory than everything that follows.
    del sheet, cells

    _check_for_targets(columns, remarks)
    complete = _complete_rows(columns, places, drop_missing, remarks)
    if not complete.all():
        columns = [column.keep(complete) for column in columns]
        places, targets = places.keep(complete), targets[complete]
    _check_values(columns, places)

    if kind != "auto":
        why = "that was asked for"
    elif stated:
        kind, why = stated, "the file stores it so"
    else:
        kind, why = kinds.choose_kind(columns)
    remarks.notes.append(f"The table is treated as {kind} because {why}.")

    names = tuple(column.name for column in columns)
    if kind == "continuous":
        values, levels = kinds.measurements(columns, why, places, remarks), None
        redundancy.check_continuous(names, values, targets, remarks)
    else:
        values, levels = kinds.categories(columns)
        redundancy.check_categorical(names, values, levels, remarks)
        remarks.warnings.extend(suspects.odd_levels(names, values, levels, places))
    remarks.warnings.extend(suspects.bookkeeping(columns))
    described = tuple(
        table.Column(name, table.NOMINAL, levels[index]) if levels else table.Column(name)
        for index, name in enumerate(names)
    )
    return Table.of(
        described,
        values,
        intervened=targets[:, None] == np.arange(len(names)),
        notes=tuple(remarks.notes),
        findings=tuple(Finding("suspect_column", (), sentence) for sentence in remarks.warnings),
    )


def _require_rows(rows: int) -> None:
    if rows < limits.MIN_ROWS:
        raise InputError(
            f"too few rows: the table has {rows} and needs at least {limits.MIN_ROWS}, one for "
            "each observation"
        )


def _check_for_targets(columns: list[Column], remarks: Remarks) -> None:
    """Catch a forgotten `target_column`, whose empty cells would pass for missing values."""
    for column in columns:
        if column.text is None or column.distinct > limits.MAX_COLUMNS:
            continue
        labels = pc.unique(column.text.filter(~column.missing)).to_pylist()
        if set(labels) <= {other.name for other in columns if other is not column}:
            name = quoted(column.name)
            if column.missing.any():
                raise InputError(
                    f"column {name} holds other columns' names: give it as `target_column` if "
                    "they are intervention targets, or leave it out with `ignore`"
                )
            remarks.warnings.append(
                f"{name} looks like a column of intervention targets, yet was used as a variable."
            )


def _complete_rows(
    columns: list[Column], places: Places, drop: bool, remarks: Remarks
) -> np.ndarray:
    gappy = [column for column in columns if column.missing.any()]
    complete = np.ones(len(places.numbers), bool)
    for column in gappy:
        if column.missing.all():
            raise InputError(
                f"column {quoted(column.name)} has only missing values: leave it out with `ignore`"
            )
        complete &= ~column.missing
    if not gappy:
        return complete
    where = listed(f"{quoted(column.name)} ({places.of(column.missing)})" for column in gappy)
    rows = counted(int((~complete).sum()), "row")
    if not drop:
        raise InputError(
            f"missing values in {where}: fill them in, leave out {rows} with `drop_missing`, "
            "or leave out columns with `ignore`"
        )
    if complete.sum() < limits.MIN_ROWS:
        raise InputError(
            f"too few rows: {complete.sum()} are complete and {limits.MIN_ROWS} are needed; "
            f"fill in {where}, or leave out columns with `ignore`"
        )
    remarks.notes.append(f"Dropped {rows} of {len(complete):,} for missing values in {where}.")
    return complete


def _check_values(columns: list[Column], places: Places) -> None:
    for column in columns:
        infinite = np.isinf(column.numbers)
        if infinite.any() and 2 * column.words.sum() < len(infinite):
            raise InputError(
                f"column {quoted(column.name)} is infinite in {places.of(infinite)}: correct it, "
                "or empty the cell and use `drop_missing`"
            )
    if constant := [quoted(column.name) for column in columns if column.distinct == 1]:
        subject, them = ("columns {} are", "them") if constant[1:] else ("column {} is", "it")
        raise InputError(
            f"{subject.format(listed(constant))} constant: leave {them} out with `ignore`"
        )
