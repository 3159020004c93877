"""Rows at the end of a table that sum up the others."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Remarks, Sheet

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "avg", "median"}
# These count only beside one of the above, since Max may be a person and SD a state.
_OTHERS = {"count", "n", "sd", "std", "stdev", "min", "minimum", "max", "maximum"}
# Totals are often rounded.
_TOLERANCE = 1e-3


def without_labelled(sheet: Sheet, remarks: Remarks) -> Sheet:
    """Leave out the last rows if each has a label such as "Total", in any column of the sheet."""
    end, labels = len(sheet.places.numbers), list[str]()
    while end > limits.MIN_ROWS and (label := _label(sheet, end - 1)):
        end, labels = end - 1, [label, *labels]
    if _SUMMARIES.isdisjoint(map(_plain, labels)):
        return sheet
    kept = np.arange(len(sheet.places.numbers)) < end
    remarks.warn(
        "suspect_layout",
        f"Left out {sheet.places.of(~kept)}, labelled as a total or another summary of the other "
        "rows. To keep an observation, change its label.",
    )
    columns = [cells[:end] for cells in sheet.columns]
    return dataclasses.replace(sheet, columns=columns, places=sheet.places.keep(kept))


def _plain(label: str) -> str:
    return label.casefold().strip(": ")


def _label(sheet: Sheet, row: int) -> str | None:
    """A cell that names a summary and is no level, as "average" can be."""
    for cells in sheet.columns:
        if pa.types.is_primitive(cells.type) or not isinstance(text := cells[row].as_py(), str):
            continue
        named = _plain(text) in _SUMMARIES | _OTHERS
        if named and pc.index(cells.cast(pa.string()), text).as_py() == row:
            return text
    return None


def without_sums(columns: list[Cells], rows: Rows, remarks: Remarks) -> tuple[list[Cells], Rows]:
    """Leave out a last row whose numbers are mostly the sums of those above, whatever its label."""
    numbers = [cells.numbers for cells in columns if np.isfinite(cells.numbers[-1:]).any()]
    sums = sum(map(_ends_with_sum, numbers))
    if sums < 2 or 2 * sums <= len(numbers):
        return columns, rows
    kept = np.arange(len(rows.weights)) < len(rows.weights) - 1
    said = f"Left out {rows.places.of(~kept)}, which holds the totals of the other rows."
    remarks.warn("suspect_layout", said)
    return [cells.keep(kept) for cells in columns], rows.keep(kept)


def _ends_with_sum(numbers: np.ndarray) -> bool:
    above = np.nan_to_num(numbers[:-1])
    with np.errstate(all="ignore"):
        return bool(np.count_nonzero(above) > 2 and abs(above.sum() / numbers[-1] - 1) < _TOLERANCE)
