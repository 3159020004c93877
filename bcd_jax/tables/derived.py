"""Findings about columns that seem to have been computed from others."""

from collections.abc import Mapping, Sequence

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables.formulas import LOGARITHM, SUM, Formula, formulas
from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import CONTINUOUS, Table, sample_of

# A formula holds in every row, so this many show it, and the cost does not grow with the table.
_SAMPLE_ROWS = 1000


def check(table: Table, codes: Mapping[str, Sequence[float]], remarks: Remarks) -> None:
    """`codes` are the values in each column that seem to stand for missing."""
    numeric = [i for i, c in enumerate(table.columns) if c.kind == CONTINUOUS or c.amounts]
    columns = [table.columns[i] for i in numeric]
    measured = np.array([c.kind == CONTINUOUS and c.name not in table.context for c in columns])
    if len(columns) < 2 or not measured.any():
        return
    sample = sample_of(table, _SAMPLE_ROWS)[:, numeric]
    for column, values in zip(columns, sample.T, strict=True):
        values[:] = column.as_numbers(values)
        values[np.isin(values, codes.get(column.name, ()))] = np.nan
    names = [column.name for column in columns]
    reported = {found.columns[0] for found in remarks.findings if found.code == "derived_column"}
    known = [position for position, name in enumerate(names) if name in reported]
    for formula in formulas(sample, measured, known):
        name = names[formula.column]
        remarks.warn(
            "derived_column",
            f"{quoted(name)} is very nearly {_described(formula, names)}, so one of these columns "
            "seems to have been computed from the rest. A formula reads equally well in every "
            "direction, and the edges among them can be sure and wrong. Leave the computed column "
            "out with --ignore.",
            name,
            *(names[source] for source in formula.terms),
            figure=formula.left,
        )


def _described(formula: Formula, names: list[str]) -> str:
    sources = [quoted(names[source]) for source in formula.terms]
    if formula.form == LOGARITHM:
        return f"a logarithm of {sources[0]}"
    if formula.form == SUM:
        return f"a {'linear combination' if sources[1:] else 'rescaled copy'} of {listed(sources)}"
    above, below = [], []
    for source, exponent in zip(sources, formula.terms.values(), strict=True):
        power = round(2 * abs(exponent)) / 2
        factor = source if power == 1 else f"{source}^{power:g}"
        if exponent > 0:
            above.append(factor)
        else:
            below.append(factor)
    return f"proportional to {' / '.join([' × '.join(above) or '1', *below])}"
