"""Which of a sheet's columns are variables: all but an index, targets, counts and those ignored."""

import collections
import dataclasses
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import counted, listed, quoted, require_known
from bcd_jax.tables import limits
from bcd_jax.tables.cells import is_blank
from bcd_jax.tables.choices import Choices, split_ordinal
from bcd_jax.tables.problems import Problems
from bcd_jax.tables.rows import Rows
from bcd_jax.tables.sheet import Remarks, Sheet
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL
from bcd_jax.tables.targets import TargetColumn
from bcd_jax.tables.weights import read_weights

# What GraphML cannot hold, and a lone carriage return, which CSV writers leave unquoted.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]|\r(?!\n)")
# The second is what pandas calls an index that it has written and read back.
_NO_NAME = re.compile(r"|Unnamed: 0(\.\d+)?")


class Variables(NamedTuple):
    cells: dict[str, pa.ChunkedArray]
    rows: Rows
    kinds: dict[str, str]  # that were asked for by name
    orders: dict[str, tuple[str, ...]]  # of levels, as given with `ordinal`


def choose_variables(
    sheet: Sheet, choices: Choices, remarks: Remarks, problems: Problems
) -> Variables:
    """The columns to learn from, without the rows that were seen 0 times."""
    named = _named_columns(sheet, remarks, problems)
    cells, names = dict(named), [name for name, _ in named]
    orders = dict(split_ordinal(entry, cells) for entry in choices.ordinal)
    asked = {NOMINAL: choices.nominal, ORDINAL: list(orders), CONTINUOUS: choices.continuous}
    _check_arguments(choices, asked, cells, problems)
    others = [name for name in names if name not in (choices.target_column, choices.weight_column)]
    kept = [name for name in others if name not in choices.ignore]
    _check_names(names, kept, choices.ignore, problems)

    rows = _weighted_rows(sheet, cells, choices.weight_column, problems)
    if not (seen := rows.weights > 0).all():
        remarks.notes.append(f"Dropped {counted(int((~seen).sum()), 'row')} with a count of 0.")
        rows, cells = rows.keep(seen), {name: cells[name].filter(seen) for name in cells}
    if choices.weight_column is not None:
        remarks.notes.append(
            f"By the counts in {quoted(choices.weight_column)}, the table's "
            f"{len(rows.weights):,} rows stand for {rows.total:,} observations."
        )
    if (target := choices.target_column) is not None and sheet.targets is not None:
        problems.add("this file has its own targets: leave out `target_column`")
    elif target in cells and target not in problems:
        column = TargetColumn(target, cells[target], choices.no_target, _is_numbered_by_r(sheet))
        with problems.catching(target):
            rows = column.read(others, rows, remarks)
    _remark_on_ignored(choices.ignore, rows, remarks)
    kinds = {name: kind for kind in asked for name in asked[kind]}
    return Variables({n: cells[n] for n in kept if n not in problems}, rows, kinds, orders)


def _named_columns(
    sheet: Sheet, remarks: Remarks, problems: Problems
) -> list[tuple[str, pa.ChunkedArray]]:
    """The columns, without an index or the empty ones that spreadsheets leave at the edges."""
    named: list[tuple[str, pa.ChunkedArray]] = []
    for number, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True), 1):
        if not _NO_NAME.fullmatch(name):
            named.append((name, cells))
        elif is_blank(cells):
            continue
        elif named:
            problems.add(
                f"column {number} has values but no name: name it, delete it, or give `header` if "
                "the names are in another row"
            )
        else:
            remarks.notes.append(f"Column {number} has no name and was left out as an index.")
    return named


def _is_numbered_by_r(sheet: Sheet) -> bool:
    first = [str(cell) for cell in sheet.columns[0][:3].to_pylist()]
    return bool(_NO_NAME.fullmatch(sheet.names[0])) and first == ["1", "2", "3"]


def _check_arguments(
    choices: Choices, kinds: dict[str, list[str]], names: Collection[str], problems: Problems
) -> None:
    """Each name in an argument is a column's, and no two arguments contradict each other."""
    roles = {"target_column": choices.target_column, "weight_column": choices.weight_column}
    taken = {role: [name] for role, name in roles.items() if name is not None}
    uses = {"context": choices.context, "missing_as_level": choices.named_for_gap_level}
    arguments = {"ignore": choices.ignore, **taken, **kinds, **uses}
    for argument, given in arguments.items():
        with problems.catching():
            require_known(given, names, f"`{argument}` names a column that the table lacks")
    exclusive = [
        *((aside, use) for aside in ("ignore", *taken) for use in (*kinds, *uses)),
        *((NOMINAL, ORDINAL), (NOMINAL, CONTINUOUS), (ORDINAL, CONTINUOUS)),
        (ORDINAL, "missing_as_level"),
        ("target_column", "weight_column"),
    ]
    for first, second in exclusive:
        if both := [n for n in arguments.get(first, ()) if n in arguments.get(second, ())]:
            problems.add(
                f"`{first}` and `{second}` both name {listed(map(quoted, both))}: choose one",
                *both,
            )


def _check_names(
    names: list[str], kept: list[str], ignored: Collection[str], problems: Problems
) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1 and name not in ignored:
            problems.add(
                f"{count} columns are called {quoted(name)}: rename or delete the duplicates", name
            )
    for name in filter(_UNWRITABLE.search, kept):
        problems.add(f"column {quoted(name)} has a control character in its name: rename it", name)
    if len(kept) < 2:
        found = f"only the column {quoted(kept[0])}" if kept else "no columns"
        problems.stop(
            f"the table has {found} to learn from and needs at least 2: check what is ignored, "
            "and that commas, tabs, semicolons, bars or spaces separate the cells"
        )


def _weighted_rows(
    sheet: Sheet, cells: dict[str, pa.ChunkedArray], weight_column: str | None, problems: Problems
) -> Rows:
    count = len(sheet.places.numbers)
    rows = Rows(sheet.places, np.ones(count, np.int64), np.zeros(count, int), (frozenset(),))
    if sheet.targets is not None:
        targets = (frozenset(), *(frozenset([name]) for name in sheet.names))
        rows = dataclasses.replace(rows, experiment=sheet.targets + 1, targets=targets)
    if weight_column is None:
        return rows
    weights = None
    if weight_column in cells and weight_column not in problems:
        weights = read_weights(weight_column, cells[weight_column], sheet.places, problems)
    if weights is None:
        # The table will be refused. These counts keep "too few rows" from being a second reason.
        weights = np.full(count, limits.MIN_ROWS)
    return dataclasses.replace(rows, weights=weights)


def _remark_on_ignored(ignored: list[str], rows: Rows, remarks: Remarks) -> None:
    if not ignored:
        return
    remarks.notes.append(f"Left out {listed(map(quoted, ignored))} as asked.")
    targets = {name for code in np.unique(rows.experiment) for name in rows.targets[code]}
    if lost := [name for name in ignored if name in targets]:
        remarks.warn(
            "suspect_targets",
            f"Rows whose target is left out ({listed(map(quoted, lost))}) count as having no "
            "intervention on it.",
            *lost,
        )
