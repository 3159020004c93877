"""Columns that can say nothing about causes: empty and constant ones, and free text.

They are left out with a note, unless the user has named them.
"""

from collections.abc import Callable, Collection

import pyarrow.compute as pc

from bcd_jax._base.wording import counted, listed, quoted, words_of
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn
from bcd_jax.tables.dates import has_dates
from bcd_jax.tables.sheet import Remarks, RowMetadata

_REMARKS = {"remark", "remarks", "comment", "comments", "notes", "memo"}
_WORDS_OF_A_SENTENCE = 3

Reason = Callable[[RawColumn, RowMetadata], str | None]


def without(
    reason: Reason,
    columns: list[RawColumn],
    named: Collection[str],
    rows: RowMetadata,
    remarks: Remarks,
) -> list[RawColumn]:
    """The columns against which there is no such reason."""
    reasons = {cells.name: why for cells in columns if (why := reason(cells, rows))}
    kept = [cells for cells in columns if cells.name not in reasons]
    if reasons and len(kept) < 2:
        each = listed(f"{quoted(name)} {why}" for name, why in reasons.items())
        remarks.stop(f"the table needs at least 2 columns to learn from, but {each}")
    for name, why in reasons.items():
        if name in named:
            remarks.refuse(f"column {quoted(name)} {why}: leave it out with `ignore`", name)
        else:
            remarks.notes.append(f"Left out {quoted(name)}, which {why}.")
    return kept


def emptiness(cells: RawColumn, rows: RowMetadata) -> str | None:
    return "has only missing values" if cells.missing.all() else None


def sameness(cells: RawColumn, rows: RowMetadata) -> str | None:
    if (values := rows.count(~cells.missing)) < min(limits.MIN_ROWS, rows.total):
        return f"has only {counted(values, 'value')} and needs at least {limits.MIN_ROWS}"
    if cells.distinct == 1:
        ticked = " (if a gap means no, use --missing-as-level)"
        return "is constant" + ticked * bool(cells.missing.any())
    return None


def is_free_text(cells: RawColumn) -> bool:
    """Text under a name such as Remarks, or phrases of which most were written only once."""
    if cells.text is None or cells.stated or 2 * cells.words.sum() <= (~cells.missing).sum():
        return False
    if _REMARKS.intersection(words_of(cells.name)[-1:]):
        return True
    texts, counts = pc.value_counts(cells.text.drop_null()).flatten()
    is_once = counts.to_numpy() == 1
    if is_once.sum() <= max(limits.FEW_VALUES, len(counts) / 2) or has_dates(cells):
        return False
    gaps = pc.count_substring(texts.filter(is_once), " ").to_numpy()
    return bool(gaps.mean() + 1 >= _WORDS_OF_A_SENTENCE)


def without_free_text(
    columns: list[RawColumn], named: Collection[str], remarks: Remarks
) -> list[RawColumn]:
    found = [cells.name for cells in columns if cells.name not in named and is_free_text(cells)]
    if not found or len(columns) - len(found) < 2:
        return columns
    remarks.notes.append(f"Left out the free text in {listed(map(quoted, found))}.")
    return [cells for cells in columns if cells.name not in found]
