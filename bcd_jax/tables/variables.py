"""Which columns are variables: all but targets, weights, identifiers and those ignored."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bcd_jax._base.wording import listed, quoted, require_known, words_of
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn, is_blank
from bcd_jax.tables.choices import Choices, split_ordinal
from bcd_jax.tables.kinds import has_many_numbers, hides_numbers
from bcd_jax.tables.sheet import Remarks, RowMetadata, Sheet
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL
from bcd_jax.tables.targets import TargetColumn
from bcd_jax.tables.weights import with_weights

# What GraphML cannot hold, and a lone carriage return, which CSV writers leave unquoted.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]|\r(?!\n)")
# The second is what pandas calls an index that it has written and read back.
_NO_NAME = re.compile(r"|Unnamed: 0(\.\d+)?")

IDENTIFIER = "identifier"

_ID_WORDS = {"id", "uid", "uuid", "guid", "seqn", "identifier"}
# "Index" and "number" count only alone or after a unit of study: a price index is a measurement.
_UNIT = (
    "row|record|case|subj|subject|participant|patient|person|respondent|user|customer|sample|obs"
    "|observation|serial"
)
_ID_NAME = re.compile(rf"({_UNIT})?(id|index|idx|key|no|nr|num|number|names?)|{_UNIT}|pid|eid")
_CODE_NAME = re.compile(r"(.* )?(code|zip|zipcode|postcode|plz|fips|naics|icd)")
# A few repeats, from rows that were entered twice, do not make an identifier a measurement.
_NEARLY_ALL = 0.9


class Variables(NamedTuple):
    cells: dict[str, pa.ChunkedArray]
    rows: RowMetadata
    kinds: dict[str, str]  # that were asked for by name
    orders: dict[str, tuple[str, ...]]  # of levels, as given with `ordinal`


def choose_variables(sheet: Sheet, choices: Choices, remarks: Remarks) -> Variables:
    """The columns to learn from, without the rows that were seen 0 times."""
    named = _named_columns(sheet, remarks)
    cells, names = dict(named), [name for name, _ in named]
    orders = dict(split_ordinal(entry, cells) for entry in choices.ordinal)
    asked = {NOMINAL: choices.nominal, ORDINAL: list(orders), CONTINUOUS: choices.continuous}
    _check_arguments(choices, asked, cells, remarks)
    others = [name for name in names if name not in _roles(choices).values()]
    kept = [name for name in others if name not in choices.ignore]
    _check_names(names, kept, choices.ignore, remarks)

    rows, seen = with_weights(_plain_rows(sheet), cells, choices, remarks)
    if not seen.all():
        cells = {name: cells[name].filter(seen) for name in cells}
    if (target := choices.target_column) is not None and sheet.targets is not None:
        remarks.refuse("this file has its own targets: leave out `target_column`")
    elif target in cells and target not in remarks.refused:
        column = TargetColumn(target, cells[target], choices.no_target, _is_numbered_by_r(sheet))
        with remarks.catching(target):
            rows = column.read(others, rows, remarks)
    _remark_on_ignored(choices.ignore, rows, remarks)
    kinds = {name: kind for kind in asked for name in asked[kind]}
    return Variables({n: cells[n] for n in kept if n not in remarks.refused}, rows, kinds, orders)


def _named_columns(sheet: Sheet, remarks: Remarks) -> list[tuple[str, pa.ChunkedArray]]:
    """The columns, without an index or the empty ones that spreadsheets leave at the edges."""
    named: list[tuple[str, pa.ChunkedArray]] = []
    for number, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True), 1):
        if not _NO_NAME.fullmatch(name):
            named.append((name, cells))
        elif is_blank(cells):
            continue
        elif named:
            remarks.refuse(
                f"column {number} has values but no name: name it, delete it, or give `header` if "
                "the names are in another row"
            )
        else:
            remarks.notes.append(f"Column {number} has no name and was left out as an index.")
    return named


def _is_numbered_by_r(sheet: Sheet) -> bool:
    first = [str(cell) for cell in sheet.columns[0][:3].to_pylist()]
    return bool(_NO_NAME.fullmatch(sheet.names[0])) and first == ["1", "2", "3"]


def _roles(choices: Choices) -> dict[str, str]:
    """The columns that are about the rows, and no variables."""
    roles = "target_column", "weight_column", "sampling_weights"
    return {role: name for role in roles if (name := getattr(choices, role)) is not None}


def _check_arguments(
    choices: Choices, kinds: dict[str, list[str]], names: Collection[str], remarks: Remarks
) -> None:
    """Each name in an argument is a column's, and no two arguments contradict each other."""
    keys = {role: name for role in ("time", "group") if (name := getattr(choices, role))}
    taken = {role: [name] for role, name in (_roles(choices) | keys).items()}
    uses = {"context": choices.context, "missing_as_level": choices.named_for_gap_level}
    arguments = {"ignore": choices.ignore, **taken, **kinds, **uses}
    for argument, given in arguments.items():
        with remarks.catching():
            require_known(given, names, f"`{argument}` names a column that the table lacks")
    exclusive = [
        *((aside, use) for aside in ("ignore", *taken) for use in (*kinds, *uses)),
        *((NOMINAL, ORDINAL), (NOMINAL, CONTINUOUS), (ORDINAL, CONTINUOUS)),
        (ORDINAL, "missing_as_level"),
        *itertools.combinations(taken, 2),
        *(("ignore", role) for role in keys),
    ]
    for first, second in exclusive:
        if both := [n for n in arguments.get(first, ()) if n in arguments.get(second, ())]:
            remarks.refuse(
                f"`{first}` and `{second}` both name {listed(map(quoted, both))}: choose one",
                *both,
            )


def _check_names(
    names: list[str], kept: list[str], ignored: Collection[str], remarks: Remarks
) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1 and name not in ignored:
            remarks.refuse(
                f"{count} columns are called {quoted(name)}: rename or delete the duplicates", name
            )
    for name in filter(_UNWRITABLE.search, kept):
        remarks.refuse(
            f"column {quoted(name)} has a control character in its name: rename it", name
        )
    if len(kept) < 2:
        found = f"only the column {quoted(kept[0])}" if kept else "no columns"
        remarks.stop(
            f"the table has {found} to learn from and needs at least 2: check what is ignored, "
            "and that commas, tabs, semicolons, bars or spaces separate the cells"
        )


def _plain_rows(sheet: Sheet) -> RowMetadata:
    count = len(sheet.places.numbers)
    rows = RowMetadata(sheet.places, np.ones(count, np.int64), np.zeros(count, int), (frozenset(),))
    if sheet.targets is None:
        return rows
    targets = (frozenset(), *(frozenset([name]) for name in sheet.names))
    return dataclasses.replace(rows, experiment=sheet.targets + 1, targets=targets)


def _remark_on_ignored(ignored: list[str], rows: RowMetadata, remarks: Remarks) -> None:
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


def without_identifiers(
    columns: list[RawColumn], exempt: Collection[str], rows: RowMetadata, remarks: Remarks
) -> list[RawColumn]:
    """The other columns. If fewer than two would remain, the table is read as it is."""
    found = {c.name: c for c in columns if c.name not in exempt and _is_identifier(c, rows)}
    if len(columns) - len(found) < 2:
        return columns
    for name, cells in found.items():
        remedy = ""
        if cells.text is None:
            remedy = " If it is a measurement, keep it with --continuous."
        elif cells.distinct <= limits.MAX_LEVELS:
            remedy = " If these are levels, keep it with --nominal."
        remarks.warn(
            IDENTIFIER,
            f"{quoted(name)} looks like names or identifiers, with {cells.distinct:,} different "
            f"values, and was left out.{remedy}",
            name,
            figure=cells.distinct / rows.count(~cells.missing),
        )
    return [cells for cells in columns if cells.name not in found]


def _is_identifier(cells: RawColumn, rows: RowMetadata) -> bool:
    values = rows.count(~cells.missing)
    # A handful of values differ by chance, and stated levels in an order are no names.
    if 2 * cells.distinct <= limits.MIN_ROWS or cells.order:
        return False
    if has_identifier_name(cells.name) and cells.whole and cells.distinct >= _NEARLY_ALL * values:
        return True
    if _holds_codes(cells) and cells.distinct > limits.MAX_LEVELS:
        return True
    many = cells.distinct > limits.MAX_LEVELS or 2 * cells.distinct > values
    if not (many and cells.words.any()):
        return False
    return not (has_many_numbers(cells, rows) or hides_numbers(cells))


def with_codes_as_labels(columns: list[RawColumn], exempt: Collection[str]) -> list[RawColumn]:
    """Whole numbers under a name such as zip_code have no order and no size."""
    return [
        dataclasses.replace(cells, stated=NOMINAL)
        if cells.name not in exempt and _holds_codes(cells) and cells.distinct > 2
        else cells
        for cells in columns
    ]


def _holds_codes(cells: RawColumn) -> bool:
    words = words_of(cells.name)
    named = _CODE_NAME.fullmatch(" ".join(words)) and "of" not in words  # not lines of code
    return bool(named) and cells.text is None and cells.whole and not cells.stated


def has_identifier_name(name: str) -> bool:
    words = words_of(name)
    return name == "#" or bool(_ID_WORDS & set(words) or _ID_NAME.fullmatch("".join(words)))
