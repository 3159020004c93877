"""Whether the rows can say what a column does at some value."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, quoted
from bcd_jax.effects.robustness import Confounder
from bcd_jax.effects.study import Study
from bcd_jax.effects.treatment import Treatment, spoken
from bcd_jax.mechanisms.marginal import quantile_ranks

_FEWEST_ROWS = 10  # at a level, or at and beyond a number
# A row hardly ever has a value if that is under a tenth as likely for it as for the average row.
# With two equal groups that is a propensity below 0.05.
_HARDLY = 0.1
MOST_APART = 0.2  # the share of such rows that gets a warning
_NEAR = 0.1  # in ranks, for a row to count as having a number
_MOST_STRATA, _IN_A_STRATUM = 20, 8  # of the propensity, and the rows at a value to expect in one


def outside_data(treatment: Treatment, values: Iterable[float]) -> Iterator[Finding]:
    return filter(None, (_outside(treatment, value) for value in values))


def poor_overlap(
    study: Study, treatment: Treatment, propensity: np.ndarray, measured: Sequence[Confounder]
) -> Iterator[Finding]:
    rows, values = study.rows, study.points[study.pair]
    own, apart = rows.values[:, study.cause], np.zeros(len(propensity), bool)
    ranks, of_propensity = quantile_ranks(own), quantile_ranks(propensity.round(9))
    for value in values:
        near = own == value
        if not treatment.column.levels:
            near = np.abs(ranks - ranks[np.abs(own - value).argmin()]) < _NEAR
        count = np.clip(rows.weights @ near // _IN_A_STRATUM, 1, _MOST_STRATA)
        strata = (of_propensity * count).astype(int)
        seen, sizes = (np.bincount(strata, rows.weights * which) for which in (near, True))
        apart |= (seen < _HARDLY * sizes * seen.sum() / sizes.sum())[strata]
    if measured and (share := float(np.average(apart, weights=rows.population))) >= MOST_APART:
        name, other = treatment.column.name, max(measured, key=lambda one: one.share_of_cause).name
        where = " or at ".join(spoken(treatment.column, value) for value in values)
        message = (
            f"{quoted(name)} follows earlier columns such as {quoted(other)} so closely that "
            f"{share:.0%} of the rows would hardly ever have it at {where}. For them the effect is "
            "extrapolated from unlike rows."
        )
        yield Finding("poor_overlap", (name, other), message, share)


def warn_outside_data(values: Mapping[Treatment, float]) -> None:
    """For a result that has no place for findings."""
    for finding in filter(None, map(_outside, values, values.values())):
        warnings.warn(finding.message, stacklevel=4)


def _outside(treatment: Treatment, value: float) -> Finding | None:
    name, seen, counts = quoted(treatment.column.name), *treatment.marginal
    if treatment.column.levels:
        rows, where = counts[seen == value].sum(), f"is {spoken(treatment.column, value)}"
    else:
        below, above = counts[seen <= value].sum(), counts[seen >= value].sum()
        rows, where = min(below, above), f"is {value:g} or {'less' if below < above else 'more'}"
    if rows >= min(_FEWEST_ROWS, counts.sum() / 10):
        return None
    if rows or treatment.column.levels:
        fact = f"{name} {where} in only {counted(int(rows), 'row')}."
    else:
        low, high = treatment.range
        fact = f"{value:g} lies outside the data: nearly all of {name} is from {low:g} to {high:g}."
    message = (
        f"{fact} The answer there rests on the model's shape and not on rows, so use a value "
        "that the data cover."
    )
    return Finding("outside_data", (treatment.column.name,), message, float(rows))
