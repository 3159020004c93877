"""Which of a sheet's columns are variables: all but an index, the targets and those ignored."""

import collections
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted, require_known
from bcd_jax.tables import limits
from bcd_jax.tables.cells import is_blank
from bcd_jax.tables.sheet import Remarks, Sheet
from bcd_jax.tables.targets import read_targets

# What GraphML cannot hold, and a lone carriage return, which CSV writers leave unquoted.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]|\r(?!\n)")


def choose_variables(
    sheet: Sheet, target_column: object, ignored: Collection[str], remarks: Remarks
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """The cells of the columns to learn from, and each row's target among them."""
    named = _named_columns(sheet, remarks)
    cells = dict(named)
    require_known(ignored, cells, "`ignore` names a column that the table lacks")
    target = None if target_column is None else str(target_column)
    if target is not None:
        require_known([target], cells, "`target_column` names a column that the table lacks")
    for name, count in collections.Counter(name for name, _ in named).items():
        if count > 1 and name not in ignored:
            raise InputError(
                f"{count} columns are called {quoted(name)}: rename or delete the duplicates"
            )
    others = [name for name, _ in named if name != target]
    kept = [name for name in others if name not in ignored]
    _require_variables(kept)

    targets = np.full(len(sheet.places.numbers), -1) if sheet.targets is None else sheet.targets
    if target is not None:
        if sheet.targets is not None:
            raise InputError("this file has its own targets: leave out `target_column`")
        targets = read_targets(target, cells[target], others, sheet.places, remarks)
    if ignored:
        remarks.notes.append(f"Left out {listed(map(quoted, dict.fromkeys(ignored)))} as asked.")
    if lost := [quoted(others[i]) for i in np.unique(targets) if i >= 0 and others[i] in ignored]:
        remarks.warnings.append(
            f"Rows whose target is left out ({listed(lost)}) count as having no intervention."
        )
    # The last entry is the one that -1 picks.
    positions = [kept.index(name) if name in kept else -1 for name in others] + [-1]
    return {name: cells[name] for name in kept}, np.array(positions, np.int32)[targets]


def _named_columns(sheet: Sheet, remarks: Remarks) -> list[tuple[str, pa.ChunkedArray]]:
    """The columns, without an index or the empty ones that spreadsheets leave at the edges."""
    named: list[tuple[str, pa.ChunkedArray]] = []
    for number, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True), 1):
        # The second is what pandas calls an index that it has written and read back.
        if name and not re.fullmatch(r"Unnamed: 0(\.\d+)?", name):
            named.append((name, cells))
        elif is_blank(cells):
            continue
        elif named:
            raise InputError(f"column {number} has values but no name: name it, or delete it")
        else:
            remarks.notes.append(f"Column {number} has no name and was left out as an index.")
    return named


def _require_variables(names: list[str]) -> None:
    if len(names) < 2:
        found = f"only the column {quoted(names[0])}" if names else "no columns"
        raise InputError(
            f"the table has {found} to learn from and needs at least 2: check what is ignored, "
            "and that commas, tabs, semicolons, bars or spaces separate the cells"
        )
    if len(names) > limits.MAX_VARIABLES:
        raise InputError(
            f"the table has {len(names)} columns and the limit is {limits.MAX_VARIABLES}: "
            "leave some out with `ignore`"
        )
    for name in filter(_UNWRITABLE.search, names):
        raise InputError(f"column {quoted(name)} has a control character in its name: rename it")
