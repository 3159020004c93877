"""The weights of rows: counts, which add evidence, and a survey's weights, which add none."""

import dataclasses
import math
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import counted, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn, interpret
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Places, Remarks, RowMetadata
from bcd_jax.tables.table import CONTINUOUS, Table

_COUNT_NAME = re.compile(r"(?i)counts?|freq|frequency|frequencies")
_FEWEST_SURVEYED = 100  # rows. A shorter table could be a grid of doses with their counts
_MOST_SINGLES = 0.05  # of the observations, for none of the rows to look seen just once
_TO_SURVEYS = "if these are a survey's weights, give them as `sampling_weights`"


def with_weights(
    rows: RowMetadata, cells: Mapping[str, pa.ChunkedArray], choices: Choices, remarks: Remarks
) -> tuple[RowMetadata, np.ndarray]:
    """The rows whose weight is above 0, and their mask."""
    are_counts, everything = choices.weight_column is not None, np.ones(len(rows.weights), bool)
    if (name := choices.weight_column if are_counts else choices.sampling_weights) is None:
        return rows, everything
    if are_counts and choices.sampling_weights is not None:
        remarks.refuse("give `weight_column` for counts or `sampling_weights`, and not both")
    weights = None
    if name in cells and name not in remarks.refused:
        weights = _read(name, cells[name], are_counts, rows.places, remarks)
    if weights is None:
        # The table will be refused. These counts keep "too few rows" from being a second reason.
        return dataclasses.replace(rows, weights=rows.weights * limits.MIN_ROWS), everything

    if are_counts:
        places = dataclasses.replace(rows.places, counts=weights.astype(np.int64))
        rows = dataclasses.replace(rows, places=places, weights=weights.astype(np.int64))
    else:
        rows = dataclasses.replace(rows, sampling_weights=weights)
    if not (seen := weights > 0).all():
        what = "count" if are_counts else "weight"
        remarks.notes.append(f"Dropped {counted(int((~seen).sum()), 'row')} with a {what} of 0.")
    shares = weights / (weights.max() or 1)
    worth = shares.sum() ** 2 / (shares @ shares or 1)
    if not are_counts and worth < limits.MIN_ROWS <= seen.sum():
        remarks.refuse(
            f"the weights in {quoted(name)} are so uneven that the table is worth {worth:.0f} "
            f"rows, and it needs {limits.MIN_ROWS}: trim the largest of them"
        )
    remarks.notes.append(
        f"By the counts in {quoted(name)}, the table's {seen.sum():,} rows stand for "
        f"{rows.total:,} observations."
        if are_counts
        else f"With the sampling weights in {quoted(name)}, the table's {seen.sum():,} rows are "
        f"worth {worth:,.0f} of a simple random sample."
    )
    return rows.keep(seen), seen


def _read(
    name: str, column: pa.ChunkedArray, are_counts: bool, places: Places, remarks: Remarks
) -> np.ndarray | None:
    """None if the column has a problem."""
    errors_only = dataclasses.replace(remarks, notes=[], findings=[])
    subject = f"the `{'weight_column' if are_counts else 'sampling_weights'}` {quoted(name)}"
    for cells in interpret({name: column}, (), places, errors_only):
        weights, rule = cells.numbers, "it must hold numbers from 0"
        wrong = ~cells.missing & ~(np.isfinite(weights) & (weights >= 0))
        if are_counts:
            wrong |= ~cells.missing & (weights != weights.round())
            rule = "it must hold how many times each row was seen, as whole numbers from 0; "
            rule += _TO_SURVEYS
        if cells.missing.any():
            remarks.refuse(
                f"{subject} has no value in {places.of(cells.missing)}: give each row its "
                f"{'count' if are_counts else 'weight'}, which may be 0",
                name,
            )
        total = np.nansum(weights.clip(max=2 * limits.MAX_OBSERVATIONS))
        if wrong.any():
            cell, where = cells.cell(wrong.argmax()), places.of(np.flatnonzero(wrong)[:1])
            remarks.refuse(f"{subject} has {quoted(cell)} in {where}: {rule}", name)
        elif are_counts and total > limits.MAX_OBSERVATIONS:
            remarks.refuse(
                f"the counts in {quoted(name)} add up to more than the limit of "
                f"{limits.MAX_OBSERVATIONS:,}: give `weight_column` the counts of a sample or, "
                f"{_TO_SURVEYS}",
                name,
            )
        if name not in remarks.refused:
            return weights
    return None


def refuse_survey_weights(table: Table, choices: Choices, remarks: Remarks) -> None:
    """Whole numbers that cannot be counts of the rows beside them.

    Counted rows of fine measurements are mostly seen once, and counted labels are listed once.
    """
    rows, values = len(table.values), np.nan_to_num(table.values, nan=np.inf)
    if rows < _FEWEST_SURVEYED or np.sum(table.weights == 1) > _MOST_SINGLES * table.observations:
        return
    distinct = [len(np.unique(column)) for column in values.T]
    is_fine = max(distinct) > rows / 2 or math.prod(distinct) > 1000 * table.observations
    is_fine &= any(column.kind == CONTINUOUS for column in table.columns)
    patterns = len(np.unique(np.hstack([values, table.intervened]), axis=0))
    if is_fine or (5 * patterns < rows and not choices.ignore):
        why = "each row has measurements of its own" if is_fine else "the same row recurs often"
        remarks.refuse(
            f"the numbers in {quoted(str(choices.weight_column))} do not look like counts, since "
            f"{why}, and would make all far too sure: {_TO_SURVEYS}"
        )


def advice_for_few_rows(columns: list[RawColumn]) -> str:
    """The end of the error for a short table, if one of its columns may hold counts."""
    counts = [cells.name for cells in columns if _holds_counts(cells)]
    named = [name for name in counts if _COUNT_NAME.fullmatch(name) or name.lower() == "n"]
    if not named:
        return ""
    return f"; if {quoted(named[0])} says how often each row was seen, give it as `weight_column`"


def warn_of_counts(
    table: Table, columns: list[RawColumn], rows: RowMetadata, remarks: Remarks
) -> None:
    """Point out a column of whole numbers beside patterns of levels that never repeat."""
    for position, cells in enumerate(columns):
        others = table.columns[:position] + table.columns[position + 1 :]
        if any(other.kind == CONTINUOUS for other in others) or not _holds_counts(cells):
            continue
        possible = math.prod(len(other.levels) for other in others) * len(rows.targets)
        # Twenty rows or more, drawn freely, all but never fill half of the patterns once each.
        crowded = table.columns[position].kind == CONTINUOUS and possible <= 2 * rows.total
        if not (crowded or _COUNT_NAME.fullmatch(cells.name)):
            continue
        codes = np.nan_to_num(np.delete(table.values, position, axis=1), nan=-1).astype(np.int8)
        patterns = zip(map(bytes, codes), rows.experiment, strict=True)
        if len(set(patterns)) == rows.total:
            remarks.warn(
                "suspect_column",
                f"{quoted(cells.name)} looks like counts of patterns, as no two rows agree in the "
                "other columns, yet was used as a variable. If it says how often each row was "
                "seen, give it as --weight-column.",
                cells.name,
            )


def _holds_counts(cells: RawColumn) -> bool:
    return cells.text is None and cells.whole and bool((cells.numbers >= 0).all())
