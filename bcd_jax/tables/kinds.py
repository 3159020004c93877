"""Whether each column is continuous, ordinal or nominal."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import Cells
from bcd_jax.tables.measurements import has_many_numbers, hides_numbers
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Remarks, all_listed
from bcd_jax.tables.table import COLUMN_KINDS, CONTINUOUS, NOMINAL, ORDINAL

_FOR_ALL = {"continuous": CONTINUOUS, "categorical": NOMINAL}


class Kinds(NamedTuple):
    of: dict[str, str]
    guessed: list[str]  # the columns of a few whole numbers, which could be of any kind


def asked_kind(name: str, asked: Mapping[str, str], table_kind: str) -> str | None:
    return asked.get(name) or _FOR_ALL.get(table_kind)


def choose_kinds(
    columns: list[Cells],
    asked: Mapping[str, str],
    table_kind: str,
    context: Collection[str],
    rows: Rows,
) -> Kinds:
    """What was asked for a column goes first, then for the table, then its type, then its cells."""
    kinds = {
        cells.name: asked_kind(cells.name, asked, table_kind) or cells.stated for cells in columns
    }
    undecided = [cells for cells in columns if kinds[cells.name] is None]
    kinds |= {cells.name: CONTINUOUS for cells in undecided if has_many_numbers(cells, rows)}
    measured = CONTINUOUS in kinds.values()
    for cells in undecided:
        if kinds[cells.name] is None and cells.words.any():
            meant_as_numbers = cells.name not in context and _is_miswritten(cells, measured, rows)
            kinds[cells.name] = CONTINUOUS if meant_as_numbers else NOMINAL
    # Beside measurements, whole numbers tend to be counts or ratings. Among levels alone they
    # tend to be codes, as in the tables that bnlearn and ENCO write.
    usual = ORDINAL if {CONTINUOUS, ORDINAL} & set(kinds.values()) else NOMINAL
    guessed = [cells.name for cells in columns if kinds[cells.name] is None and cells.text is None]
    return Kinds({name: kind or usual for name, kind in kinds.items()}, guessed)


def _is_miswritten(cells: Cells, beside_measurements: bool, rows: Rows) -> bool:
    """Whether text stands for a measurement. A few doses such as "10 mg" are levels."""
    too_many = cells.distinct > min(limits.MAX_LEVELS, rows.count(~cells.missing) - 1)
    many = cells.distinct > limits.FEW_VALUES
    return many and (beside_measurements or too_many) and hides_numbers(cells)


def describe(columns: list[Cells], kinds: Kinds, remarks: Remarks) -> None:
    for kind in COLUMN_KINDS:
        names = [name for name in kinds.of if kinds.of[name] == kind and name not in kinds.guessed]
        if names:
            shown = (listed if kind == CONTINUOUS else all_listed)(map(quoted, names))
            remarks.notes.append(f"Read as {kind}: {shown}.")
    if kinds.guessed:
        kind = kinds.of[kinds.guessed[0]]
        other = "--nominal for labels" if kind == ORDINAL else "--ordinal for ratings or counts"
        remarks.notes.append(
            f"Read as {kind}, having at most {limits.FEW_VALUES} different whole numbers: "
            f"{all_listed(map(quoted, kinds.guessed))}. Use {other}, or --continuous for "
            "measurements."
        )
    switches = [c for c in columns if c.text is not None and not c.words.any()]
    if names := [quoted(cells.name) for cells in switches if kinds.of[cells.name] != NOMINAL]:
        remarks.notes.append(f"True and false in {listed(names)} were read as 1 and 0.")
