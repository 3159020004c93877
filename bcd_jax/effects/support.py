"""Whether the rows can say what a column does at some value."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.effects.model import Model
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.treatment import Treatment, spoken
from bcd_jax.graphs.metrics import SURE
from bcd_jax.graphs.paths import descendants
from bcd_jax.mechanisms.families import members
from bcd_jax.mechanisms.nominal import MOST_CLASSES

_FEWEST_ROWS = 10  # at a level, or at and beyond a number
# A row hardly ever has a value if that is under a tenth as likely for it as for the average row.
# With two equal groups that is a propensity below 0.05.
_HARDLY = 0.1
# The share of such rows that gets a warning. It matters most where the graph shows confounding.
_MOST_APART, _MOST_APART_UNCONFOUNDED = 0.2, 0.6
_MOST_REDUCED = 0.025  # of the graphs. Fewer cannot move the end of a 95% interval far


def support_findings(
    simulator: Simulator, treatment: Treatment, values: np.ndarray, outcome: int
) -> Iterator[Finding]:
    outside = [_outside(treatment, value) for value in values]
    yield from filter(None, outside)
    inside = [value for value, finding in zip(values, outside, strict=True) if not finding]
    paths, cause = simulator.paths, treatment.index
    yield from _reduced_families(simulator)
    if (cause, outcome) in simulator.left_out and paths.leads[:, cause, outcome].mean() < SURE:
        pair = treatment.column.name, simulator.model.columns[outcome].name
        message = (
            f"{listed(map(quoted, pair))} have too many levels between them to look for a weak "
            "edge. So an interval at zero does not rule out a small effect. Group their levels."
        )
        yield Finding("many_levels", pair, message)
    between = (paths.leads[:, cause] & paths.leads[:, :, outcome]).mean(axis=0)
    yield from _pooled_levels(simulator.model, np.flatnonzero(between > 1 - SURE).tolist())
    if paths.precedes[:, outcome, cause].mean() < SURE:  # or the effect is nothing anyway
        confounded = _confounded(paths.edges, cause, outcome).mean() > 1 - SURE
        yield from _poor_overlap(
            simulator, treatment, inside, _MOST_APART if confounded else _MOST_APART_UNCONFOUNDED
        )


def _reduced_families(simulator: Simulator) -> Iterator[Finding]:
    model = simulator.model
    has_one = np.isin(model.of_graphs, list(simulator.reduced))
    if (share := float(has_one.any(axis=1).mean())) >= _MOST_REDUCED:
        names = tuple(model.columns[child].name for child in np.flatnonzero(has_one.any(axis=0)))
        message = (
            f"In {share:.0%} of the graphs, {listed(map(quoted, names))} could not be fitted on "
            "all causes at once, and some were left out. What they carry or confound may be "
            "missing from the effect. Group the levels of causes that have many."
        )
        yield Finding("poor_fit", names, message, share)


def _pooled_levels(model: Model, mediators: list[int]) -> Iterator[Finding]:
    for index in mediators:
        if pooled := model.effects[index].pooled:
            name = model.columns[index].name
            message = (
                f"The effect passes through {quoted(name)}, whose {len(pooled)} rarest levels are "
                "modelled together. What passes between those levels is left out. Group its "
                f"levels into at most {MOST_CLASSES}, or leave it out of the table."
            )
            yield Finding("many_levels", (name,), message, len(pooled))


def _confounded(edges: np.ndarray, cause: int, outcome: int) -> np.ndarray:
    """For each graph, whether something leads to the cause, and to the outcome by another way."""
    backwards = edges.swapaxes(1, 2) & (np.arange(edges.shape[1]) != cause)
    return (descendants(backwards, cause) & descendants(backwards, outcome)).any(axis=1)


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
        f"{fact} The answer there rests on the model's shape and not on rows, and is less sure "
        "than it looks. Use a value that the data cover."
    )
    return Finding("outside_data", (treatment.column.name,), message, float(rows))


def _poor_overlap(
    simulator: Simulator, treatment: Treatment, values: list[float], most: float
) -> Iterator[Finding]:
    """By the cause's commonest mechanism, which gives each row's propensity for a value."""
    model, population = simulator.model, simulator.model.population
    place = int(np.bincount(model.of_graphs[:, treatment.index]).argmax())
    # An experiment on the cause gives its values to rows of every sort.
    was_set = population.counts @ population.intervened[:, treatment.index] >= _FEWEST_ROWS
    if was_set or not model.families[place].parents:
        return
    mechanism, rows = simulator.mechanism_and_rows(place)
    weights = simulator.population / simulator.population.sum()
    apart = np.zeros(len(rows), bool)
    for value in values:
        rows[:, treatment.index] = _nearest(treatment, value)
        logs = mechanism.log_density(rows).astype(float)
        density = np.exp(logs - logs.max())
        apart |= density < _HARDLY * (density @ weights)
    if (share := float(apart @ weights)) >= most:
        name = quoted(treatment.column.name)
        parents = [model.columns[parent].name for parent in members(mechanism.family.parents)]
        where = " or at ".join(spoken(treatment.column, value) for value in values)
        message = (
            f"{name} follows {listed(map(quoted, parents))} so closely that {share:.0%} of the "
            f"rows would hardly ever have it at {where}. For them the effect is extrapolated "
            f"from unlike rows. Compare nearer values, or intervene on {name}."
        )
        yield Finding("poor_overlap", (treatment.column.name, *parents), message, share)


def _nearest(treatment: Treatment, value: float) -> float:
    """A mechanism may give a density only to the values that occur."""
    return treatment.marginal.values[np.abs(treatment.marginal.values - value).argmin()]
