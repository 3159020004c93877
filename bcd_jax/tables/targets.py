"""The column that says which variable was set by the experimenter in each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, unknown
from bcd_jax.tables.cells import ABSENT, as_strings
from bcd_jax.tables.sheet import Places, Remarks


def read_targets(
    column: str, cells: pa.ChunkedArray, names: list[str], places: Places, remarks: Remarks
) -> np.ndarray:
    """Each row's position in `names`, or -1, from names or from bnlearn's column numbers."""
    text = as_strings(column, cells)
    distinct = pc.unique(text)
    rows = pc.index_in(text, distinct).to_numpy()
    labels = distinct.to_pylist()

    none = dict.fromkeys(ABSENT, -1)
    by_name = none | {name.strip(): position for position, name in enumerate(names)}
    by_number = none | {str(number): number - 1 for number in range(len(names) + 1)}
    named, numbered = (
        [known.get(label, known.get(label.removesuffix(".0"))) for label in labels]
        for known in (by_name, by_number)
    )
    if None not in named:
        if None not in numbered and named != numbered and -1 not in named:
            raise InputError(
                f"the targets in {quoted(column)} could be the columns' names or their numbers "
                "from 1: give the columns names that are not numbers"
            )
        return np.array(named, np.int32)[rows]
    if None not in numbered:
        remarks.notes.append(
            f"The targets in {quoted(column)} were read as column numbers: 0 is none, "
            f"1 is {quoted(names[0])}, and so on."
        )
        return np.array(numbered, np.int32)[rows]

    numbers = numbered.count(None) < named.count(None)
    wrong = (numbered if numbers else named).index(None)
    where = f"the target in {places.of(np.flatnonzero(rows == wrong)[:1])}"
    if numbers:
        raise InputError(
            f"{where} is {quoted(labels[wrong])}: `target_column` must hold column numbers from 1 "
            f"to {len(names)}, or 0 for none"
        )
    raise InputError(
        f"{where} is {unknown(labels[wrong], names)}: `target_column` must hold one column's "
        "name, or nothing in rows without an intervention"
    )
