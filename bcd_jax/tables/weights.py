"""The column that says how many times each row was seen."""

import math
import re

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells, interpret
from bcd_jax.tables.problems import Problems
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Places, Remarks
from bcd_jax.tables.table import CONTINUOUS, Table

_COUNT_NAME = re.compile(r"(?i)counts?|freq|frequency|frequencies")


def read_weights(
    name: str, column: pa.ChunkedArray, places: Places, problems: Problems
) -> np.ndarray | None:
    """[rows] int64, or None if the column has a problem."""
    for cells in interpret({name: column}, (), places, Remarks(), problems):
        counts = cells.numbers
        wrong = ~cells.missing & ~(np.isfinite(counts) & (counts >= 0) & (counts == counts.round()))
        if cells.missing.any():
            problems.add(
                f"the `weight_column` {quoted(name)} has no value in {places.of(cells.missing)}: "
                "give each row its count, which may be 0",
                name,
            )
        if wrong.any():
            problems.add(
                f"the `weight_column` {quoted(name)} has {quoted(cells.cell(wrong.argmax()))} in "
                f"{places.of(np.flatnonzero(wrong)[:1])}: it must hold how many times each row "
                "was seen, as whole numbers from 0, not shares or survey weights",
                name,
            )
        elif np.nansum(counts.clip(max=2 * limits.MAX_OBSERVATIONS)) > limits.MAX_OBSERVATIONS:
            problems.add(
                f"the counts in {quoted(name)} add up to more than the limit of "
                f"{limits.MAX_OBSERVATIONS:,}: give `weight_column` the counts of a sample",
                name,
            )
        if name not in problems:
            return counts.astype(np.int64)
    return None


def advice_for_few_rows(columns: list[Cells]) -> str:
    """The end of the error for a short table, if one of its columns may hold counts."""
    counts = [cells.name for cells in columns if _holds_counts(cells)]
    named = [name for name in counts if _COUNT_NAME.fullmatch(name) or name.lower() == "n"]
    if not named:
        return ""
    return f"; if {quoted(named[0])} says how often each row was seen, give it as `weight_column`"


def warn_of_counts(table: Table, columns: list[Cells], rows: Rows, remarks: Remarks) -> None:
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


def _holds_counts(cells: Cells) -> bool:
    return cells.text is None and cells.whole and bool((cells.numbers >= 0).all())
