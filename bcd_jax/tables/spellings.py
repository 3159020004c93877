"""Which spellings are one level: not the sections 1.1 and 1.10, but those that print alike."""

import dataclasses
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells, as_number, as_strings
from bcd_jax.tables.sheet import Places, Remarks
from bcd_jax.tables.table import NOMINAL, ORDINAL

_SPACES = str.maketrans("\xa0\u202f", "  ")


def join_alike(cells: Cells) -> Cells:
    """One level for labels that differ only in their kind of space or in how accents are coded."""
    if cells.text is None or cells.distinct > 2 * limits.MAX_LEVELS:
        return cells
    labels = sorted(pc.unique(cells.text).drop_null().to_pylist())
    seen = {label: unicodedata.normalize("NFC", label).translate(_SPACES) for label in labels}
    # The plain spelling names the level if it occurs, so that a user can type it.
    chosen = {seen[label]: seen[label] if seen[label] in seen else label for label in labels}
    if len(chosen) == len(labels):
        return cells
    joined = pa.array([chosen[seen[label]] for label in labels])
    return dataclasses.replace(
        cells, text=pc.take(joined, pc.index_in(cells.text, pa.array(labels)))
    )


def keep_apart(
    cells: Cells, stored: pa.ChunkedArray, kind: str | None, places: Places, remarks: Remarks
) -> Cells:
    """As text if the column has levels. With no `kind` it stays numbers, and gets a finding."""
    if cells.text is not None or cells.whole or cells.distinct > limits.MAX_LEVELS:
        return cells
    text = pc.if_else(cells.missing, None, as_strings(cells.name, stored))
    if not (twins := _twins(pc.unique(text).drop_null().to_pylist())):
        return cells
    as_text = Cells(cells.name, np.full(len(text), np.nan), cells.missing, text)
    if pa.types.is_dictionary(stored.type) and kind in (None, NOMINAL, ORDINAL):
        order = as_strings(cells.name, stored.unify_dictionaries().chunk(0).dictionary).to_pylist()
        stated = ORDINAL if stored.type.ordered else NOMINAL
        return dataclasses.replace(as_text, stated=stated, order=tuple(order))
    if kind in (NOMINAL, ORDINAL):
        return as_text
    # Measurements that were typed by hand differ in their zeros too, but seldom repeat.
    if kind is None and 4 * cells.distinct <= len(text):
        holders = (pc.equal(text, label).fill_null(False).to_numpy() for label in twins)
        # Either spelling gives the other away, so the rarer one decides.
        shown = places.mention(listed(map(quoted, twins)), min(holders, key=np.count_nonzero))
        remarks.warn(
            "suspect_value",
            f"In {quoted(cells.name)}, spellings that differ by zeros at the end ({shown}) were "
            "read as one number. If they are labels, keep them apart with --nominal.",
            cells.name,
        )
    return cells


def _twins(labels: list[str]) -> tuple[str, ...]:
    """Two labels of which one adds zeros to the other's fraction. 1 and 1.0 are the same."""
    for label in sorted(labels):
        for other in sorted(labels):
            longer = other != label and other.rstrip("0") == label.rstrip("0")
            if longer and as_number(label) == as_number(other) and as_number(label) % 1:
                return label, other
    return ()
