"""Findings about numbers that were not measured: codes, filled-in values, floors and ceilings."""

from collections.abc import Iterator

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import piles
from bcd_jax.tables.cells import Cells
from bcd_jax.tables.missing_codes import is_usual_code, missing_codes
from bcd_jax.tables.sheet import Remarks, all_listed
from bcd_jax.tables.table import CONTINUOUS, Table
from bcd_jax.tables.tallies import Tally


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
        tally = Tally.of(np.where(intervened, np.nan, cells.numbers), weights)
        is_code = np.isin(tally.values, _codes(tally))
        if is_code.any():
            codes[column.name] = tally.values[is_code].tolist()
            cells_with_codes += tally.counts[is_code].sum()
            total += tally.counts.sum()
        if column.kind == CONTINUOUS:
            for message, share in _piles(quoted(column.name), tally.pick(~is_code)):
                remarks.warn("suspect_value", message, column.name, figure=share)
    if codes:
        share = float(cells_with_codes / total)
        remarks.warn("suspect_value", _about_codes(codes, share), *codes, figure=share)
    return codes


def _codes(tally: Tally) -> list[float]:
    """A code such as 999 can also lie among the real values, and then shows only as a pile."""
    codes = missing_codes(tally)
    place = piles.lone_pile(tally)
    if place is not None and abs(value := tally.values[place]) >= 99 and is_usual_code(value):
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


def _piles(name: str, tally: Tally) -> Iterator[tuple[str, float]]:
    """Messages, each with the share of the column's cells that it is about."""
    shares = tally.counts / tally.counts.sum()
    place = piles.lone_pile(tally) or piles.off_the_grid(tally)
    if place and (centre := piles.centre_at(tally, place)):
        message = (
            f"In {name}, {_percent(shares[place])} of the cells hold "
            f"{_written(tally.values[place])}, which is the column's {centre}, as if gaps had been "
            "filled in. Filled cells ignore the other columns, and so give false edges that pass "
            "this one by. Use the table with its gaps, or empty those cells: incomplete rows are "
            "kept."
        )
        yield message, float(shares[place])
    for found, end, extreme, limit, reading in (
        (piles.has_floor(tally), 0, "lowest", "floor", "at most"),
        (piles.has_ceiling(tally), -1, "highest", "ceiling", "at least"),
    ):
        if found:
            value = _written(tally.values[end])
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
