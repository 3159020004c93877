"""Findings about numbers that were not measured: codes, filled-in values, floors and ceilings."""

from collections.abc import Iterator

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import point_masses
from bcd_jax.tables.cells import Cells, is_number
from bcd_jax.tables.missing_codes import is_usual_code, missing_codes
from bcd_jax.tables.point_masses import ValueCounts
from bcd_jax.tables.sheet import Places, Remarks, all_listed
from bcd_jax.tables.table import CONTINUOUS, Table


def check(
    table: Table, columns: list[Cells], weights: np.ndarray, places: Places, remarks: Remarks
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
    codes = missing_codes(seen)
    place = point_masses.lone_mass(seen)
    if place is not None and abs(value := seen.values[place]) >= 99 and is_usual_code(value):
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


def _point_masses(cells: Cells, seen: ValueCounts, places: Places) -> Iterator[tuple[str, float]]:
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
