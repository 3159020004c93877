"""Columns that say nothing, or nothing that the others do not."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.tables import limits, linear
from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import CONTINUOUS, Table

# Two columns that are not the same nearly always differ within this many rows of each level.
_PROBE_ROWS = 50


def check(table: Table, dummies: Sequence[Sequence[str]], remarks: Remarks) -> None:
    """Relations within a set of `dummies` are left to the finding that names the set."""
    _check_free_rows(table, remarks)
    twins = list(_same_levels(table))
    for first, second in twins:
        if _is_copy(table, first, second) and table.names[second] not in remarks.refused:
            _add_duplicate(table.names[first], table.names[second], remarks)
    if any(column.kind == CONTINUOUS for column in table.columns):
        _check_numbers(table, dummies, remarks)
    for first, second in twins:
        pair = table.names[first], table.names[second]
        if _within_one(pair, dummies):
            continue
        how = "but for the names of their levels"
        if table.columns[first].levels == table.columns[second].levels:
            how = "but for the order of their levels or for their gaps"
        remarks.warn(
            "derived_column",
            f"{listed(map(quoted, pair))} are the same {how}, so their edges cannot be told apart.",
            *pair,
        )


def _within_one(names: Sequence[str], groups: Sequence[Sequence[str]]) -> bool:
    return any(set(names) <= set(group) for group in groups)


def _check_free_rows(table: Table, remarks: Remarks) -> None:
    """A measurement's own spread can only be learned where it was not set."""
    for position in np.flatnonzero(table.intervened.any(axis=0)):
        name, kind, *_ = table.columns[position]
        if kind != CONTINUOUS:
            continue
        free = table.observed[:, position] & ~table.intervened[:, position]
        count, values = int(table.weights[free].sum()), table.values[free, position]
        if count < limits.MIN_ROWS:
            problem = f"is the target in all but {counted(count, 'row')}"
            problem += f", and {limits.MIN_ROWS} are needed"
        elif values.min() == values.max():
            problem = "is constant in the rows where it is not the target"
        else:
            continue
        remarks.refuse(
            f"column {quoted(name)} {problem}: add rows, or leave it out with `ignore`", name
        )


def _same_levels(table: Table) -> Iterator[tuple[int, int]]:
    """Pairs of columns whose levels match one to one in the rows that hold both."""
    sizes = [len(column.levels) for column in table.columns]
    matched: set[int] = set()
    for first, levels in enumerate(sizes):
        later = [i for i in range(first + 1, len(sizes)) if sizes[i] == levels and i not in matched]
        if not (levels and later):
            continue
        codes = table.values[:, first].copy()
        picked = [np.flatnonzero(codes == code)[:_PROBE_ROWS] for code in range(levels)]
        probe = table.values[np.concatenate(picked)].T
        for second in later:
            if (
                _matching_levels(probe[first], probe[second], levels) is not None
                and _matching_levels(codes, table.values[:, second], levels) == levels
                and _shared_rows(table, [first, second]) >= limits.MIN_ROWS
            ):
                matched.add(second)
                yield first, second


def _matching_levels(first: np.ndarray, second: np.ndarray, levels: int) -> int | None:
    """How many pairs of levels occur, or None if a level occurs with two others."""
    pairs = first * levels + second
    seen = np.bincount(pairs[~np.isnan(pairs)].astype(int), minlength=levels**2) > 0
    seen = seen.reshape(levels, levels)
    count = np.count_nonzero(seen)
    one_to_one = count == np.count_nonzero(seen.any(axis=0)) == np.count_nonzero(seen.any(axis=1))
    return int(count) if one_to_one else None


def _is_copy(table: Table, first: int, second: int) -> bool:
    differ = np.abs(table.values[:, first] - table.values[:, second]) > 0
    same = table.columns[first].levels == table.columns[second].levels and not differ.any()
    return same and _is_beyond_chance(table, [first, second])


def _shared_rows(table: Table, columns: Sequence[int]) -> int:
    return int(table.weights[table.observed[:, columns].all(axis=1)].sum())


def _is_beyond_chance(table: Table, columns: Sequence[int]) -> bool:
    """Levels can agree in the few rows that gaps leave, where measurements would not."""
    if any(table.columns[i].kind == CONTINUOUS for i in columns):
        return True
    fullest = max(_shared_rows(table, [i]) for i in columns)
    return 2 * _shared_rows(table, columns) >= fullest


def _add_duplicate(first: str, second: str, remarks: Remarks) -> None:
    remarks.refuse(
        f"column {quoted(second)} is a duplicate of {quoted(first)}: leave one of them out with "
        "`ignore`",
        second,
    )


def _check_numbers(table: Table, dummies: Sequence[Sequence[str]], remarks: Remarks) -> None:
    """Copies and linear relations among the columns whose values are amounts."""
    numeric = [
        position
        for position, column in enumerate(table.columns)
        if (column.kind == CONTINUOUS or column.amounts) and column.name not in remarks.refused
    ]
    # With the context first, a relation that ends at a context column holds no other kind.
    numeric.sort(key=lambda position: table.names[position] not in table.context)
    if len(numeric) < 2:
        return
    names = [table.names[position] for position in numeric]
    values = np.empty((len(table.values), len(numeric)), order="F")
    originals: dict[bytes, str] = {}
    for name, position, numbers in zip(names, numeric, values.T, strict=True):
        numbers[:] = table.columns[position].as_numbers(table.values[:, position])
        first = originals.setdefault(hashlib.sha256(numbers.tobytes()).digest(), name)
        if first != name:
            _add_duplicate(first, name, remarks)

    reported = set(table.context)
    for column, sources, left in linear.relations(values, table.weights):
        name, others = names[column], [names[i] for i in sources]
        if (
            name in reported
            or name in remarks.refused
            or any(other in remarks.refused for other in others)
        ):
            continue
        if _within_one([name, *others], dummies):
            continue
        relation = "a linear combination of" if len(sources) > 1 else "a rescaled copy of"
        relation += f" {listed(map(quoted, others))}"
        involved = [numeric[i] for i in (*sources, column)]
        if left < linear.EXACT and _is_beyond_chance(table, involved):
            remarks.refuse(
                f"column {quoted(name)} is {relation}: leave one of them out with `ignore`", name
            )
        else:
            reported.add(name)
            remarks.warn(
                "derived_column",
                f"{quoted(name)} is very nearly {relation}. If it was computed, leave it out.",
                name,
                *others,
                figure=left,
            )
