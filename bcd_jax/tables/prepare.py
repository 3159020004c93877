"""From a sheet of cells to a table that the learners can trust."""

import dataclasses

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import quoted
from bcd_jax.tables import (
    duplicates,
    gaps,
    limits,
    relations,
    silent,
    summaries,
    suspect_columns,
    suspect_values,
    targets,
)
from bcd_jax.tables.cells import RawColumn, interpret, join_alike, keep_apart
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.keys import with_keys
from bcd_jax.tables.kinds import asked_kind, choose_kinds, describe_kinds, encode
from bcd_jax.tables.ratings import with_labels, with_ratings
from bcd_jax.tables.sheet import Remarks, RowMetadata, Sheet
from bcd_jax.tables.table import Table
from bcd_jax.tables.units import without_unit
from bcd_jax.tables.variables import choose_variables, with_codes_as_labels, without_identifiers
from bcd_jax.tables.weights import advice_for_few_rows, refuse_survey_weights, warn_of_counts


def prepare(sheet: Sheet, choices: Choices, remarks: Remarks) -> Table:
    """Check a sheet, or raise one InputError with every problem and its way out."""
    if choices.weight_column is None:
        summaries.refuse_matrix(sheet)
    sheet = summaries.without_labelled_totals(sheet, remarks)
    stored, rows, asked, orders = choose_variables(sheet, choices, remarks)
    table_kind, seen = _table_kind(choices.kind, sheet.kind, remarks), tuple(sheet.names)
    for name in [name for name in stored if name != choices.group]:
        kind = asked_kind(name, asked, table_kind)
        stored[name] = without_unit(name, stored[name], kind, choices.missing, remarks)
    columns = interpret(stored, choices.missing, rows.places, remarks)
    columns = [
        keep_apart(c, stored[c.name], asked_kind(c.name, asked, table_kind), rows.places, remarks)
        for c in map(join_alike, columns)
    ]
    # The text of a large file takes more memory than everything that follows.
    del sheet, stored
    pa.default_memory_pool().release_unused()
    if choices.weight_column is None:
        columns, rows = summaries.without_sums(columns, rows, remarks)
    _require_rows(columns, rows, remarks)

    exempt = set(asked).union(*rows.targets)
    wanted = exempt.union(choices.context, filter(None, (choices.time, choices.group)))
    columns = silent.without(silent.emptiness, columns, wanted, rows, remarks)
    columns = silent.without_free_text(columns, wanted, remarks)
    columns, rows, keys = with_keys(columns, rows, choices, exempt, remarks)
    context = tuple(name for name in choices.context if name in {cells.name for cells in columns})
    named = {*asked, *context}
    targets.check_forgotten(columns, named, remarks)
    columns = [cells for cells in columns if cells.name not in remarks.refused]
    columns = with_codes_as_labels(without_identifiers(columns, wanted, rows, remarks), wanted)

    columns, rows = gaps.drop_empty(columns, rows, remarks)
    if choices.missing_as_level:
        with_gaps = choose_kinds(columns, asked, table_kind, choices.context, rows)
        columns = gaps.make_levels(columns, with_gaps.of, choices, orders, remarks)
    columns = silent.without(silent.sameness, columns, wanted, rows, remarks)
    columns, rows = gaps.drop_empty(columns, rows, remarks)
    _check_width(len(columns), remarks)
    if choices.drop_missing:
        columns, rows = gaps.drop_incomplete(columns, rows, remarks)
        columns = silent.without(silent.sameness, columns, wanted, rows, remarks)
    else:
        gaps.keep_gaps(columns, rows, remarks)

    kinds = choose_kinds(columns, asked, table_kind, choices.context, rows)
    kinds = with_labels(columns, with_ratings(columns, kinds, rows), rows, remarks)
    describe_kinds(columns, kinds, remarks)
    _check_values([cells for cells in columns if cells.name not in remarks.refused], rows, remarks)
    table = encode(columns, kinds, orders, named, rows, remarks)
    of_rows = {name: getattr(rows, name) for name in ("sampling_weights", "groups", "times")}
    table = dataclasses.replace(table, context=context, keys=keys, seen=seen, **of_rows)
    if choices.weight_column is not None:
        refuse_survey_weights(table, choices, remarks)
    columns = [cells for cells in columns if cells.name not in remarks.refused]
    targets.check_free_rows(table, remarks)
    copies = duplicates.copies(table)
    duplicates.report(copies, remarks)
    codes = suspect_values.check(table, columns, table.weights / copies, rows.places, remarks)
    relations.check(table, codes, remarks)
    remarks.raise_errors()

    suspect_columns.check(table, columns, rows, remarks)
    if choices.weight_column is None:
        warn_of_counts(table, columns, rows, remarks)
    return dataclasses.replace(table, notes=tuple(remarks.notes), findings=tuple(remarks.findings))


def _table_kind(asked: str, stored: str | None, remarks: Remarks) -> str:
    kind = stored if stored and asked == "auto" else asked
    if kind != "auto":
        why = "that was asked for" if kind == asked else "the file stores it so"
        remarks.notes.append(f"The table is treated as {kind} because {why}.")
    return kind


def _require_rows(columns: list[RawColumn], rows: RowMetadata, remarks: Remarks) -> None:
    if rows.total < limits.MIN_ROWS:
        remarks.stop(
            f"too few rows: the table has {rows.total} and needs at least {limits.MIN_ROWS}, one "
            f"for each observation{advice_for_few_rows(columns)}"
        )


def _check_width(variables: int, remarks: Remarks) -> None:
    if variables > limits.MAX_VARIABLES:
        remarks.refuse(
            f"the table has {variables} columns and the limit is {limits.MAX_VARIABLES}: "
            "leave some out with `ignore`"
        )


def _check_values(columns: list[RawColumn], rows: RowMetadata, remarks: Remarks) -> None:
    for cells in columns:
        infinite = np.isinf(cells.numbers)
        # Among words, "Inf" is a level like any other.
        if infinite.any() and 2 * rows.count(cells.words) < rows.count(~cells.missing):
            remarks.refuse(
                f"column {quoted(cells.name)} is infinite in {rows.places.of(infinite)}: correct "
                "it, empty the cell, or give its text as `missing`",
                cells.name,
            )
