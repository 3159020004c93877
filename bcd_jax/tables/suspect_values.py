"""Findings about numbers that were not measured: codes, filled-in values, floors and ceilings."""

import re
from collections.abc import Iterator

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits, point_masses
from bcd_jax.tables.cells import RawColumn, is_number
from bcd_jax.tables.point_masses import ValueCounts
from bcd_jax.tables.sheet import Places, Remarks, all_listed
from bcd_jax.tables.table import CONTINUOUS, Table

# What surveys and loggers write: nines, which may end in 7 or 8 to give the reason, runs of 7 or
# 8, small negative numbers, and the limits of 16-bit and 32-bit integers.
_USUAL = re.compile(
    r"-?(9+[6-9]|9{2,}\.9+|7{2,}|8{2,}|3276[78]|214748364[78])|9|-[1-9]|-10{2,}|65535"
)
_MOST_CODES = 4
# Beyond a tail that falls off over a scale s, c values lie a gap g further out with a chance of
# about exp(-c g / s). Heavy tails pass this by far more often than e⁻⁸, but their last value is
# seldom a usual code: on simulated log-normal and count columns, about 1 in 1000 do both.
_SURPRISE = 8
_TAIL_SHARE = 0.1
# Any other code must be whole and repeated, and lie this many scales out.
_REPEATS = 3
_FAR = 5
# Zero may be a code, as in a blood pressure. In more rows than this it more likely means "none".
_MOST_ZEROS = 0.1
# A tail with this many rows at -1 would have about half as many at -2, and none 1 time in 150.
_ABRUPT = 10


def check(
    table: Table, columns: list[RawColumn], weights: np.ndarray, places: Places, remarks: Remarks
) -> dict[str, list[float]]:
    """Returns each column's likely codes for missing. With these `weights`, copies count once."""
    codes: dict[str, list[float]] = {}
    holders: dict[float, np.ndarray] = {}
    total = cells_with_codes = 0.0
    for column, cells, intervened in zip(table.columns, columns, table.intervened.T, strict=True):
        # An experimenter may well set a value many times, or far from the usual ones.
        if cells.text is not None or column.name in table.context:
            continue
        seen = ValueCounts.of(np.where(intervened, np.nan, cells.numbers), weights)
        is_code = np.isin(seen.values, _codes(seen))
        if is_code.any():
            codes[column.name] = seen.values[is_code].tolist()
            for code in codes[column.name]:
                holders[code] = holders.get(code, False) | (cells.numbers == code)
            cells_with_codes += seen.counts[is_code].sum()
            total += seen.counts.sum()
        if column.kind == CONTINUOUS:
            for message, share in _point_masses(cells, seen.pick(~is_code), places):
                remarks.warn("suspect_value", message, column.name, figure=share)
    if codes:
        share = float(cells_with_codes / total)
        message = _about_codes(holders, all_listed(map(quoted, codes)), share, places)
        remarks.warn("suspect_value", message, *codes, figure=share)
    return codes


def _codes(seen: ValueCounts) -> list[float]:
    """A code such as 999 can lie among the real values, and then shows only as a point mass."""
    codes = _codes_at_ends(seen)
    place = point_masses.lone_mass(seen)
    if place is not None and abs(value := seen.values[place]) >= 99 and _is_usual_code(value):
        codes.append(value)
    return codes


def _about_codes(holders: dict[float, np.ndarray], names: str, share: float, places: Places) -> str:
    """`holders` are the rows that hold each code."""
    marks = [places.mention(_written(code), holders[code]) for code in sorted(holders)]
    common = [mark for mark in marks if is_number(mark)]
    flag = f"use --missing={common[0]}" if common else "give it as --missing"
    return (
        f"In {names}, {listed(marks)} {'look like codes' if marks[1:] else 'looks like a code'} "
        f"for missing ({_percent(share)} of the cells). Read as a real value, a code gives false "
        f"edges and hides true ones. If it marks a gap, {flag}"
        f"{' and likewise for the others' if marks[1:] else ''}, or empty those cells if another "
        "column holds that number as a real value."
    )


def _point_masses(
    cells: RawColumn, seen: ValueCounts, places: Places
) -> Iterator[tuple[str, float]]:
    """Messages, each with the share of the column's cells that it is about."""
    name, shares = quoted(cells.name), seen.counts / seen.counts.sum()

    def value(place: int) -> str:
        return places.mention(_written(seen.values[place]), cells.numbers == seen.values[place])

    place = point_masses.lone_mass(seen) or point_masses.off_the_grid(seen)
    if place and (centre := point_masses.centre_at(seen, place)):
        message = (
            f"In {name}, {_percent(shares[place])} of the cells hold {value(place)}, which is the "
            f"column's {centre}, as if gaps had been filled in. Filled cells ignore the other "
            "columns, and so give false edges that pass this one by. Use the table with its gaps, "
            "or empty those cells: incomplete rows are kept."
        )
        yield message, float(shares[place])
    for found, end, extreme, limit, reading in (
        (point_masses.has_floor(seen), 0, "lowest", "floor", "at most"),
        (point_masses.has_ceiling(seen), -1, "highest", "ceiling", "at least"),
    ):
        if found:
            message = (
                f"In {name}, {_percent(shares[end])} of the cells hold the {extreme} value, "
                f"{value(end)}, which looks like a {limit}. As an effect, --method order treats it "
                f'as "{reading} {value(end)}". A {limit} in a cause can still leave false links '
                "among its effects, so use values without the limit if you have them."
            )
            yield message, float(shares[end])


def _written(value: float) -> str:
    return f"{value + 0.0:.12g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _codes_at_ends(column: ValueCounts) -> list[float]:
    """The values at either end that stand apart from the others as only a code would."""
    low, high = _codes_at_start(column), _codes_at_start(column.reversed())
    return sorted({*low, *high})


def _is_usual_code(value: float) -> bool:
    return bool(_USUAL.fullmatch(f"{value:.12g}"))


def _codes_at_start(column: ValueCounts) -> list[float]:
    # Two values must remain, or a switch written as -1 and 1 would have a code.
    most = min(_MOST_CODES, len(column.values) - 2)
    for count in range(most, 0, -1):
        ends, rest = column.pick(slice(count)), column.pick(slice(count, None))
        if all(map(_is_usual_code, ends.values)):
            found = _stand_apart(ends, rest) or _are_the_only_negatives(ends, rest)
        else:
            found = count == 1 and ends.whole and _is_repeated_far_out(ends, rest)
        if found:
            return list(ends.values.tolist())
    return []


def _stand_apart(ends: ValueCounts, rest: ValueCounts) -> bool:
    gap, step = abs(rest.values[0] - ends.values[-1]), abs(rest.values[1] - rest.values[0])
    # Levels such as 1, 3 and 9 widen by design, and the codes of answers follow one another.
    if len(rest.values) <= limits.FEW_VALUES and step != 1 and gap <= _FAR * step:
        return False
    together = ends.counts[np.abs(ends.values - ends.values[-1]) <= gap].sum()
    return bool(together * (gap - step) > _SURPRISE * _tail_scale(rest))


def _are_the_only_negatives(ends: ValueCounts, rest: ValueCounts) -> bool:
    """Among amounts, -1 is no further from 0 than 1 is, but it has the wrong sign."""
    if ends.values.max() >= 0 or rest.values.min() < 0 or len(rest.values) <= limits.FEW_VALUES:
        return False
    if not rest.whole or rest.values.min() >= _FAR:
        return True
    # A tail that merely crosses zero thins out on its way there, and does not stop abruptly.
    rises = ends.counts[-1] >= max(_REPEATS, 2 * rest.counts[0] + 1)
    return bool(rises or (len(ends.values) == 1 and ends.counts[0] >= _ABRUPT))


def _is_repeated_far_out(ends: ValueCounts, rest: ValueCounts) -> bool:
    if ends.counts[0] < _REPEATS or len(rest.values) <= limits.FEW_VALUES:
        return False
    if ends.values[0] == 0 and ends.counts[0] > _MOST_ZEROS * rest.counts.sum():
        return False
    gap = abs(rest.values[0] - ends.values[0])
    middle_half = abs(rest.quantile(0.75) - rest.quantile(0.25))
    return bool(gap > max(_FAR * _tail_scale(rest), middle_half))


def _tail_scale(column: ValueCounts) -> float:
    """The mean distance by which the first values exceed the rest, and at least one step."""
    edge = max(int(np.searchsorted(column.counts.cumsum(), _TAIL_SHARE * column.counts.sum())), 1)
    return float(abs(column.pick(slice(edge)).mean() - column.values[edge]))
