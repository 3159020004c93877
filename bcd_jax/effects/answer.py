"""What setting one column to one value in place of another does to an outcome."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import arrows, quoted
from bcd_jax.effects.measures import Change, Estimate, Measures, Outcome
from bcd_jax.effects.reach import Paths
from bcd_jax.effects.reality_check import Correction, reality_check
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.support import support_findings
from bcd_jax.effects.treatment import Treatment
from bcd_jax.graphs.metrics import SURE
from bcd_jax.tables.table import Column

_CURVE_POINTS = 10
_CURVE_DRAWS, _CURVE_DRAWS_OF_A_HUMP = 96, 64  # enough for a band in a figure
_LEAST_SHARE = 0.025  # of the graphs. A smaller mode lies outside a 95% interval
_LEAST_OPEN = 0.05  # for the edges, which are many, and for both directions of the path
_CORE = (0.05, 0.95)  # two modes are humps if these parts of them do not meet


class Mode(NamedTuple):
    """The graphs in which a condition holds, or all of them."""

    condition: str
    probability: float
    change: Change
    changes: Measures  # of each draw
    curve: Measures  # [fewer draws, points]


class Hump(NamedTuple):
    condition: str
    probability: float
    mean_change: Estimate | None
    sd_ratio: Estimate | None
    share_changes: dict[str, Estimate]


class Answer(NamedTuple):
    cause: Column
    outcome: Column
    values: np.ndarray  # [2]  as a table holds them
    points: np.ndarray  # of the curves, with those two among them
    seen: np.ndarray  # [2]  the cause's range, rounded outwards
    change: Change
    modes: list[Mode]  # two if the answer has two humps, and otherwise one
    path_probability: float
    findings: tuple[Finding, ...]

    @property
    def humps(self) -> tuple[Hump, ...]:
        modes = (mode for mode in self.modes if mode.condition)
        return tuple(Hump(mode.condition, mode.probability, *mode.change) for mode in modes)


def answer(
    simulator: Simulator,
    random: np.random.Generator,
    treatment: Treatment,
    values: np.ndarray,
    outcome: int,
    path_probability: float,
    findings: Sequence[Finding],
) -> Answer:
    """`path_probability` and `findings` are the posterior's."""
    watched, graphs = Outcome(simulator, outcome), np.arange(simulator.graphs)
    points = treatment.sweep(values, _CURVE_POINTS)
    correction = reality_check(simulator, random, treatment.index, outcome, points, values)

    def measure(graphs: np.ndarray, settings: np.ndarray) -> Measures:
        found = watched.measure(random, graphs, treatment.index, settings)
        return correction.applied(found, graphs, settings) if correction else found

    measures = measure(graphs, values)
    changes = measures.change(0, 1)

    def mode(condition: str, members: np.ndarray, draws: int) -> Mode:
        if len(points) > len(values):
            curve = measure(np.resize(random.permutation(members), draws), points)
        else:
            curve = measures.among(np.ix_(members, [values.tolist().index(x) for x in points]))
        own, share = changes.among(members), len(members) / len(graphs)
        return Mode(condition, share, Change.of(watched.column, own), own, curve)

    names = [column.name for column in simulator.model.columns]
    if humps := split(names, simulator.paths, treatment.index, outcome, changes.matrix()):
        sides = zip(humps.conditions, (humps.first, ~humps.first), strict=True)
        modes = [mode(words, graphs[side], _CURVE_DRAWS_OF_A_HUMP) for words, side in sides]
        modes.sort(key=lambda one: -one.probability)
    else:
        modes = [mode("", graphs, _CURVE_DRAWS)]
    found = Answer(
        cause=treatment.column,
        outcome=watched.column,
        values=values,
        points=points,
        seen=treatment.range,
        change=Change.of(watched.column, changes),
        modes=modes,
        path_probability=path_probability,
        findings=(),
    )
    own = *support_findings(simulator, treatment, values, outcome), *_doubts(found, correction)
    return found._replace(findings=(*own, *findings))


def _doubts(found: Answer, correction: Correction | None) -> Iterator[Finding]:
    pair = found.cause.name, found.outcome.name
    cause, outcome = map(quoted, pair)
    if correction:
        message = (
            f"The rows dispute what the fitted model says {cause} does to {outcome}, by "
            f"{correction.distance:.0f} standard errors, so the mean and the spread here are "
            "corrected by a plain regression. A long tail, or a few rows that respond strongly, "
            f"can do that: plot {outcome}. The probability of a path, the shares of levels and "
            "what-if rows are not corrected."
        )
        yield Finding("corrected_effect", pair, message, correction.distance)
    if found.humps:
        first, second = found.humps
        message = (
            f"The graphs disagree on whether {first.condition} ({first.probability:.0%}) or "
            f"{second.condition} ({second.probability:.0%}), and the effect depends on it. Read "
            "the two answers, not the one that pools them. Prior knowledge or an experiment can "
            "settle it."
        )
        yield Finding("two_answers", pair, message, second.probability)
    missed = correction is not None and found.path_probability < 0.5  # which says nothing, then
    if found.change.is_clear and found.path_probability < SURE and not missed:
        message = (
            f"The intervals hold if the table has every common cause of {cause} and {outcome}. "
            "Allowing for a hidden cause, a wrong model and a chance finding, there is a "
            f"{1 - found.path_probability:.0%} chance that no path leads from one to the other, "
            "and that the effect is nothing."
        )
        yield Finding("unsure_path", pair, message, found.path_probability)


class Split(NamedTuple):
    first: np.ndarray  # [graphs] bool, the graphs in the first mode
    conditions: tuple[str, str]  # what holds in each


def split(
    names: Sequence[str], paths: Paths, cause: int, outcome: int, changes: np.ndarray
) -> Split | None:
    """`changes` [graphs, measures] has one draw for each graph."""
    forward, backward = paths.leads[:, cause, outcome], paths.leads[:, outcome, cause]
    source, target = quoted(names[cause]), quoted(names[outcome])
    reverse = f"{target} leads to {source}"
    if backward.sum() < 0.9 * np.sum(~forward):
        reverse = f"{source} does not lead to {target}"
    by_path = Split(forward, (f"{source} leads to {target}", reverse))
    is_open = min(forward.mean(), backward.mean()) >= _LEAST_OPEN
    if is_open or (_minority(forward) >= _LEAST_SHARE and _distance(changes, forward) > 1):
        return by_path

    edges = np.argwhere(_minority(paths.edges) >= _LEAST_OPEN)
    distances = [_distance(changes, paths.edges[:, a, b]) for a, b in edges]
    if max(distances, default=0) <= 1:
        return None
    a, b = edges[np.argmax(distances)]
    has, edge = paths.edges[:, a, b], arrows(names[a], names[b])
    turned = paths.edges[:, b, a].sum() >= 0.9 * np.sum(~has)
    return Split(has, (edge, arrows(names[b], names[a]) if turned else f"there is no edge {edge}"))


def _minority(flags: np.ndarray) -> np.ndarray:
    share = flags.mean(axis=0)
    return np.minimum(share, 1 - share)


def _distance(changes: np.ndarray, first: np.ndarray) -> float:
    """Between two modes, in the measure that parts them best. Above 1, their cores do not meet."""
    one, other = (np.quantile(changes[mode], _CORE, axis=0) for mode in (first, ~first))
    apart, widths = np.abs((one - other).sum(axis=0)), np.ptp(one, axis=0) + np.ptp(other, axis=0)
    return float(np.max(apart / widths.clip(np.finfo(float).tiny * 1e9 + apart * 1e-9)))
