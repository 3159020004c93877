"""What setting one column to one value in place of another does to an outcome."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import quoted
from bcd_jax.effects.humps import split
from bcd_jax.effects.measures import Change, Estimate, Measures
from bcd_jax.effects.outcome import Outcome
from bcd_jax.effects.reality_check import Correction, reality_check
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.support import support_findings
from bcd_jax.effects.values import Dial
from bcd_jax.graphs.metrics import SURE
from bcd_jax.tables.table import Column

_CURVE_POINTS = 10
_CURVE_DRAWS, _CURVE_DRAWS_OF_A_HUMP = 96, 64  # enough for a band in a figure


class Camp(NamedTuple):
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
    seen: np.ndarray  # [2]  the cause's least and largest value
    change: Change
    camps: list[Camp]  # two if the answer has two humps, and otherwise one
    path_probability: float
    findings: tuple[Finding, ...]

    @property
    def humps(self) -> tuple[Hump, ...]:
        camps = (camp for camp in self.camps if camp.condition)
        return tuple(Hump(camp.condition, camp.probability, *camp.change) for camp in camps)


def answer(
    simulator: Simulator,
    random: np.random.Generator,
    dial: Dial,
    values: np.ndarray,
    outcome: int,
    path_probability: float,
    findings: Sequence[Finding],
) -> Answer:
    """`path_probability` and `findings` are the posterior's."""
    watched, graphs = Outcome(simulator, outcome), np.arange(simulator.graphs)
    points = dial.sweep(values, _CURVE_POINTS)
    correction = reality_check(simulator, random, dial.index, outcome, points, values)

    def measure(graphs: np.ndarray, settings: np.ndarray) -> Measures:
        found = watched.measure(random, graphs, dial.index, settings)
        return correction.applied(found, graphs, settings) if correction else found

    measures = measure(graphs, values)
    changes = measures.change(0, 1)

    def camp(condition: str, members: np.ndarray, draws: int) -> Camp:
        if len(points) > len(values):
            curve = measure(np.resize(random.permutation(members), draws), points)
        else:
            curve = measures.among(np.ix_(members, [values.tolist().index(x) for x in points]))
        own, share = changes.among(members), len(members) / len(graphs)
        return Camp(condition, share, Change.of(watched.column, own), own, curve)

    names = [column.name for column in simulator.model.columns]
    if humps := split(names, simulator.paths, dial.index, outcome, changes.matrix()):
        sides = zip(humps.conditions, (humps.first, ~humps.first), strict=True)
        camps = [camp(words, graphs[side], _CURVE_DRAWS_OF_A_HUMP) for words, side in sides]
        camps.sort(key=lambda one: -one.probability)
    else:
        camps = [camp("", graphs, _CURVE_DRAWS)]
    found = Answer(
        cause=dial.column,
        outcome=watched.column,
        values=values,
        points=points,
        seen=dial.marginal.values[[0, -1]],
        change=Change.of(watched.column, changes),
        camps=camps,
        path_probability=path_probability,
        findings=(),
    )
    own = *support_findings(simulator, dial, values, outcome), *_doubts(found, correction)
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
