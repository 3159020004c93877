"""The columns that say whose a row is and when it was seen: its group and its time."""

import dataclasses
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted, words_of
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.dates import as_days, has_dates
from bcd_jax.tables.kinds import has_many_numbers, hides_numbers
from bcd_jax.tables.sheet import Remarks, RowMetadata
from bcd_jax.tables.table import Keys
from bcd_jax.tables.variables import has_identifier_name

_UNITS = {"store", "shop", "site", "school", "hospital", "clinic", "centre", "center", "firm"}
_UNITS |= {"household", "family", "village", "farm", "cluster", "group", "animal", "batch"}
_BIRTH = {"birth", "birthday", "birthdate", "born", "dob"}
# A label with more levels costs a regression more terms than all else, and cannot be an effect.
_MANY_LEVELS = 30
_ROUGH = 6.0  # standard errors by which the means at neighbouring codes differ beyond chance


def with_keys(
    columns: list[RawColumn],
    rows: RowMetadata,
    choices: Choices,
    exempt: Collection[str],
    remarks: Remarks,
) -> tuple[list[RawColumn], RowMetadata, Keys]:
    """The other columns, and the rows with their groups and times. No `exempt` one is guessed."""
    by_name = {cells.name: cells for cells in columns}
    time, group = (by_name.pop(name or "", None) for name in (choices.time, choices.group))
    open_ones = [cells for cells in by_name.values() if cells.name not in exempt]
    labels = [cells for cells in open_ones if _could_name_groups(cells, rows)]
    # A few dates are levels, unless each group has each of them at most once.
    dates = [
        by_name.pop(cells.name)
        for cells in filter(has_dates, open_ones)
        if cells.distinct > limits.FEW_VALUES
        or _telling_apart([group] if group else labels, _as_groups(cells))
    ]
    if time is None:
        usable = (cells for cells in dates if _BIRTH.isdisjoint(words_of(cells.name)))
        time = max(usable, key=lambda cells: cells.distinct, default=None)
    if unused := [quoted(cells.name) for cells in dates if cells is not time]:
        remarks.notes.append(f"Left out the dates in {listed(unused)}.")

    times = None
    if time is not None:
        with remarks.catching(time.name):
            times = _as_times(time, rows)
    if group is None and len(columns := list(by_name.values())) > 2:
        labels = [cells for cells in labels if cells.name in by_name]
        labels = [
            x for x in labels if x.name not in choices.context or _is_no_condition(x, columns)
        ]
        if group := _telling_apart(labels, times) or _naming_units(labels, columns):
            del by_name[group.name]
            remarks.notes.append(
                f"{quoted(group.name)} was taken for the group, since it repeats like the name of "
                "one. If it is a variable, keep it with --continuous or --nominal."
            )
    if len(by_name) < 2 and (dates or time or group) and not remarks.errors:
        remarks.stop("the table needs at least 2 columns beside its dates and its groups")
    groups = None if group is None else _as_groups(group)
    keys = Keys(
        group.name if group else None,
        time.name if time else None,
        has_dates=time is not None and has_dates(time),
        is_time_guessed=choices.time is None and choices.lags is None,
        lags=choices.lags,
    )
    rows = dataclasses.replace(rows, groups=groups, times=times)
    _check_series(keys, rows, remarks)
    if groups is not None and np.bincount(groups, rows.weights).max() < 2:
        remarks.refuse(f"no value of {quoted(keys.group or '')} repeats: leave out `group`")
    return list(by_name.values()), rows, keys


def _as_times(cells: RawColumn, rows: RowMetadata) -> np.ndarray:
    if has_dates(cells):
        return as_days(cells)
    wrong = cells.words | np.isinf(cells.numbers)
    if wrong.any() or cells.distinct < 2:
        problem = f"{quoted(cells.cell(wrong.argmax()))} in {rows.places.of(wrong)}"
        raise InputError(
            f"`time` needs dates or numbers, but {quoted(cells.name)} has "
            f"{problem if wrong.any() else 'no two different ones'}"
        )
    return cells.numbers


def _as_groups(cells: RawColumn) -> np.ndarray:
    """Codes from 0. A row without one is a group by itself."""
    codes, levels = cells.encode()
    return np.where(cells.missing, len(levels) + cells.missing.cumsum() - 1, codes).astype(int)


def _check_series(keys: Keys, rows: RowMetadata, remarks: Remarks) -> None:
    if keys.is_time_guessed or keys.lags == 0:
        return
    if rows.total != len(rows.weights):
        remarks.refuse("a series has a row for each step: leave out `weight_column`")
    elif rows.times is not None and (repeated := repeats(rows.times, rows.groups)).any():
        where = f"within a group of {quoted(keys.group)}" if keys.group else "in the table"
        remedy = "" if keys.group else "name the column that tells the series apart as `group`, "
        remarks.refuse(
            f"the time in {quoted(keys.time or '')} repeats {where}, in "
            f"{rows.places.of(repeated)}: {remedy}keep one row for each time, or set `lags` to 0 "
            "for trends and seasons alone"
        )


def repeats(times: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows whose time an earlier row of their group has."""
    groups = np.zeros(len(times)) if groups is None else groups
    order, found = np.lexsort((times, groups)), np.zeros(len(times), bool)
    found[order[1:]] = (np.diff(times[order]) == 0) & (np.diff(groups[order]) == 0)
    return found


def _telling_apart(labels: list[RawColumn], times: np.ndarray | None) -> RawColumn | None:
    """The coarsest that names the series which share these times, if there are several."""
    if times is None or repeats(times, None).mean() < 1 / 3:
        return None
    apart = [cells for cells in labels if not repeats(times, _as_groups(cells)).any()]
    return min(apart, key=lambda cells: cells.distinct, default=None)


def _naming_units(labels: list[RawColumn], columns: list[RawColumn]) -> RawColumn | None:
    """The finest of those that its name, its many words or its effects show to be no variable."""
    many = [one for one in labels if one.distinct > limits.FEW_VALUES and _is_evenly_used(one)]
    named = [cells for cells in many if _names_a_unit(cells.name)]
    worded = [cells for cells in many if cells.words.any() and cells.distinct > _MANY_LEVELS]
    found = named or worded
    if many and not found:
        rows = _without_copies(columns)
        found = [cells for cells in many if _are_codes(cells, columns, rows & ~cells.missing)]
    return max(found, key=lambda cells: cells.distinct, default=None)


def _without_copies(columns: list[RawColumn]) -> np.ndarray:
    """Copies would make any value look like a group. Rows of few values recur by chance."""
    copies = pd.DataFrame({cells.name: cells.numbers for cells in columns}).duplicated().to_numpy()
    return ~copies | (sum(cells.distinct > limits.FEW_VALUES for cells in columns) < 2)


def _could_name_groups(cells: RawColumn, rows: RowMetadata) -> bool:
    """Most rows share their label or their whole number with another."""
    if cells.order or not 2 <= cells.distinct <= 0.7 * rows.total or cells.missing.mean() > 0.25:
        return False
    if not cells.words.any():
        return cells.whole and not np.isinf(cells.numbers).any()
    return not (has_many_numbers(cells, rows) or hides_numbers(cells))


def _is_no_condition(cells: RawColumn, columns: list[RawColumn]) -> bool:
    """Of a `context` column. A few labels can stay a variable, unless they fix another column."""
    if cells.distinct > limits.MAX_LEVELS or not cells.words.any():
        return True
    codes = _as_groups(cells)
    pairs = (codes * len(codes) + _as_groups(other) for other in columns if other is not cells)
    return any(len(np.unique(own)) <= codes.max() + 1 for own in pairs)


def _names_a_unit(name: str) -> bool:
    unit = re.sub("(code|no|nr|num|number|name)$", "", "".join(words_of(name)))
    return has_identifier_name(name) or unit in _UNITS


def _is_evenly_used(cells: RawColumn) -> bool:
    """A count or a measurement has thin tails, as names and codes do not."""
    if cells.words.any() or "id" in words_of(cells.name):
        return True
    sizes, fifth = np.bincount(_as_groups(cells)[~cells.missing]), cells.distinct // 5
    return bool(2.5 * min(sizes[:fifth].mean(), sizes[-fifth:].mean()) > sizes.mean())


def _are_codes(cells: RawColumn, columns: list[RawColumn], rows: np.ndarray) -> bool:
    """Whether other columns jump from each whole number to the next.

    Along a measurement, neighbouring means differ by chance and a little more. Between codes they
    differ as much as any two do.
    """
    if cells.words.any():
        return False
    codes = _as_groups(cells)[rows]
    sizes = np.bincount(codes)
    for other in columns:
        if other is cells or other.words.any():
            continue
        ranks = np.unique(other.numbers[rows], return_inverse=True)[1]
        means = np.bincount(codes, ranks) / sizes
        noise = np.sum((ranks - means[codes]) ** 2) / max(len(codes) - len(sizes), 1)
        steps = np.diff(means) ** 2
        # The median of χ² is 0.455, and a few thresholds leave it alone.
        excess = np.median(steps / (1 / sizes[1:] + 1 / sizes[:-1])) / (0.455 * noise or np.inf)
        if excess > 1 + _ROUGH * np.sqrt(7 / len(steps)) and steps.mean() > means.var():
            return True
    return False
