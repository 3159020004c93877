"""Findings about numbers that were not measured: codes, filled-in values, floors and ceilings."""

from collections.abc import Iterator

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import point_masses
from bcd_jax.tables.cells import Cells
from bcd_jax.tables.missing_codes import is_usual_code, missing_codes
from bcd_jax.tables.point_masses import ValueCounts
from bcd_jax.tables.sheet import Remarks, all_listed
from bcd_jax.tables.table import CONTINUOUS, Table


def check(
    table: Table, columns: list[Cells], weights: np.ndarray, remarks: Remarks
) -> dict[str, list[float]]:
    """Returns each column's likely codes for missing. With these `weights`, copies count once."""
    codes: dict[str, list[float]] = {}
    total = cells_with_codes = 0.0
    for column, cells, intervened in zip(table.columns, columns, table.intervened.T, strict=True):
        # An experimenter may well set a value many times, or far from the usual ones.
        if cells.text is not None or column.name in table.context:
            continue
        seen = ValueCounts.of(np.where(intervened, np.nan, cells.numbers), weights)
        is_code = np.isin(seen.values, _codes(seen))
        if is_code.any():
            codes[column.name] = seen.values[is_code].tolist()
            cells_with_codes += seen.counts[is_code].sum()
            total += seen.counts.sum()
        if column.kind == CONTINUOUS:
            for message, share in _point_masses(quoted(column.name), seen.pick(~is_code)):
                remarks.warn("suspect_value", message, column.name, figure=share)
    if codes:
        share = float(cells_with_codes / total)
        remarks.warn("suspect_value", _about_codes(codes, share), *codes, figure=share)
    return codes


def _codes(seen: ValueCounts) -> list[float]:
    """A code such as 999 can lie among the real values, and then shows only as a point mass."""
    codes = missing_codes(seen)
    place = point_masses.lone_mass(seen)
    if place is not None and abs(value := seen.values[place]) >= 99 and is_usual_code(value):
        codes.append(value)
    return codes


def _about_codes(codes: dict[str, list[float]], share: float) -> str:
    marks = [_written(code) for code in sorted({code for some in codes.values() for code in some})]
    subject = "values {} look like codes" if marks[1:] else "value {} looks like a code"
    return (
        f"The {subject.format(listed(marks))} for missing in {all_listed(map(quoted, codes))} "
        f"({_percent(share)} of the cells). Read as a real value, a code gives false edges and "
        f"hides true ones. If it marks a gap, use --missing={marks[0]}"
        f"{' and likewise for the others' if marks[1:] else ''}, or empty those cells if another "
        "column holds that number as a real value."
    )


def _point_masses(name: str, seen: ValueCounts) -> Iterator[tuple[str, float]]:
    """Messages, each with the share of the column's cells that it is about."""
    shares = seen.counts / seen.counts.sum()
    place = point_masses.lone_mass(seen) or point_masses.off_the_grid(seen)
    if place and (centre := point_masses.centre_at(seen, place)):
        message = (
            f"In {name}, {_percent(shares[place])} of the cells hold "
            f"{_written(seen.values[place])}, which is the column's {centre}, as if gaps had been "
            "filled in. Filled cells ignore the other columns, and so give false edges that pass "
            "this one by. Use the table with its gaps, or empty those cells: incomplete rows are "
            "kept."
        )
        yield message, float(shares[place])
    for found, end, extreme, limit, reading in (
        (point_masses.has_floor(seen), 0, "lowest", "floor", "at most"),
        (point_masses.has_ceiling(seen), -1, "highest", "ceiling", "at least"),
    ):
        if found:
            value = _written(seen.values[end])
            message = (
                f"In {name}, {_percent(shares[end])} of the cells hold the {extreme} value, "
                f"{value}, which looks like a {limit}. As an effect, --method order treats it as "
                f'"{reading} {value}". A {limit} in a cause can still leave false links among its '
                "effects, so use values without the limit if you have them."
            )
            yield message, float(shares[end])


def _written(value: float) -> str:
    return f"{value + 0.0:.12g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
