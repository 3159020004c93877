"""From a sheet of cells to a table that the learners can trust."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import (
    derived,
    dummies,
    duplicates,
    encoding,
    gaps,
    identifiers,
    limits,
    redundancy,
    spellings,
    suspect_numbers,
    suspects,
    targets,
    totals,
    unsure_kinds,
    weights,
)
from bcd_jax.tables.cells import Cells, interpret
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.kinds import Kinds, asked_kind, choose_kinds, describe
from bcd_jax.tables.matrices import refuse_matrix
from bcd_jax.tables.problems import Problems
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Remarks, Sheet
from bcd_jax.tables.table import CONTINUOUS, ORDINAL, Column, Table
from bcd_jax.tables.variables import choose_variables


def prepare(sheet: Sheet, choices: Choices, remarks: Remarks) -> Table:
    """Check a sheet, or raise one InputError with every problem and its way out."""
    if choices.weight_column is None:
        refuse_matrix(sheet)
    problems = Problems()
    sheet = totals.without_labelled(sheet, remarks)
    stored, rows, asked, orders = choose_variables(sheet, choices, remarks, problems)
    columns = interpret(stored, choices.missing, rows.places, remarks, problems)
    table_kind = _table_kind(choices.kind, sheet.kind, remarks)
    columns = [
        spellings.keep_apart(
            c, stored[c.name], asked_kind(c.name, asked, table_kind), rows.places, remarks
        )
        for c in map(spellings.join_alike, columns)
    ]
    # The text of a large file takes more memory than everything that follows.
    del sheet, stored
    if choices.weight_column is None:
        columns, rows = totals.without_sums(columns, rows, remarks)
    _require_rows(columns, rows, problems)

    named = {*asked, *choices.context}
    targets.check_forgotten(columns, named, remarks, problems)
    columns = [cells for cells in columns if cells.name not in problems]
    columns = identifiers.leave_out(columns, named.union(*rows.targets), rows, remarks)
    _check_width(len(columns), problems)

    columns, rows = gaps.drop_empty(columns, rows, remarks, problems)
    if choices.missing_as_level:
        with_gaps = choose_kinds(columns, asked, table_kind, choices.context, rows)
        columns = gaps.make_levels(columns, with_gaps.of, choices, orders, remarks, problems)
    if choices.drop_missing:
        columns, rows = gaps.drop_incomplete(columns, rows, remarks, problems)
    else:
        gaps.keep_gaps(columns, rows, remarks, problems)

    kinds = choose_kinds(columns, asked, table_kind, choices.context, rows)
    describe(columns, kinds, remarks)
    _check_values([cells for cells in columns if cells.name not in problems], rows, problems)
    table = _encode(columns, kinds, orders, named, rows, remarks, problems)
    table = dataclasses.replace(table, context=tuple(choices.context))
    dummy_sets = dummies.find(table)
    redundancy.check(table, [found.names for found in dummy_sets], remarks, problems)
    problems.require_none()

    suspects.check(table, columns, rows, remarks)
    if choices.weight_column is None:
        weights.warn_of_counts(table, columns, rows, remarks)
    dummies.report(dummy_sets, table, remarks)
    copies = duplicates.copies(table)
    duplicates.report(copies, remarks)
    codes = suspect_numbers.check(table, columns, table.weights / copies, rows.places, remarks)
    derived.check(table, codes, remarks)
    unsure_kinds.check(table, [name for name in kinds.guessed if name not in codes], remarks)
    return dataclasses.replace(table, notes=tuple(remarks.notes), findings=tuple(remarks.findings))


def _table_kind(asked: str, stored: str | None, remarks: Remarks) -> str:
    kind = stored if stored and asked == "auto" else asked
    if kind != "auto":
        why = "that was asked for" if kind == asked else "the file stores it so"
        remarks.notes.append(f"The table is treated as {kind} because {why}.")
    return kind


def _require_rows(columns: list[Cells], rows: Rows, problems: Problems) -> None:
    if rows.total < limits.MIN_ROWS:
        problems.stop(
            f"too few rows: the table has {rows.total} and needs at least {limits.MIN_ROWS}, one "
            f"for each observation{weights.advice_for_few_rows(columns)}"
        )


def _check_width(variables: int, problems: Problems) -> None:
    if variables > limits.MAX_VARIABLES:
        problems.add(
            f"the table has {variables} columns and the limit is {limits.MAX_VARIABLES}: "
            "leave some out with `ignore`"
        )


def _check_values(columns: list[Cells], rows: Rows, problems: Problems) -> None:
    for cells in columns:
        infinite = np.isinf(cells.numbers)
        # Among words, "Inf" is a level like any other.
        if infinite.any() and 2 * rows.count(cells.words) < rows.count(~cells.missing):
            problems.add(
                f"column {quoted(cells.name)} is infinite in {rows.places.of(infinite)}: correct "
                "it, empty the cell, or give its text as `missing`",
                cells.name,
            )
    constant = [c for c in columns if c.distinct == 1 and c.name not in problems]
    if names := [cells.name for cells in constant]:
        subject, them = ("columns {} are", "them") if names[1:] else ("column {} is", "it")
        ticked = any(cells.missing.any() for cells in constant)
        problems.add(
            f"{subject.format(listed(map(quoted, names)))} constant: leave {them} out with "
            f"`ignore`{', or use `missing_as_level` if a gap means no' if ticked else ''}",
            *names,
        )


def _encode(
    columns: list[Cells],
    kinds: Kinds,
    orders: Mapping[str, Sequence[str]],
    named: Collection[str],
    rows: Rows,
    remarks: Remarks,
    problems: Problems,
) -> Table:
    """A table of the columns that have no problem."""
    values = np.empty((len(rows.weights), len(columns)))
    encoded: list[Column] = []
    for cells in columns:
        if cells.name in problems:
            continue
        with problems.catching(cells.name):
            kind = kinds.of[cells.name]
            if kind != CONTINUOUS:
                encoding.require_few_levels(cells, cells.name in named, rows)
            if kind == CONTINUOUS:
                column, codes = encoding.as_continuous(cells, rows)
            elif kind == ORDINAL:
                column, codes = encoding.as_ordinal(
                    cells, orders.get(cells.name, ()), rows, remarks
                )
            else:
                column, codes = encoding.as_nominal(cells)
            values[:, len(encoded)] = codes
            encoded.append(column)
    intervened = rows.intervened([column.name for column in encoded])
    return Table(tuple(encoded), values[:, : len(encoded)], intervened, rows.weights)
