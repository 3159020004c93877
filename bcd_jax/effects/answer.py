"""What setting one column to one value in place of another does to an outcome."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import quoted
from bcd_jax.effects import support
from bcd_jax.effects.identification import obstacle
from bcd_jax.effects.lasting import reverse_probability
from bcd_jax.effects.measures import (
    Change,
    Estimate,
    Measures,
    Mixture,
    Response,
    as_responses,
    turn,
)
from bcd_jax.effects.model import Model
from bcd_jax.effects.robustness import Confounder, Robustness, confounders, robustness
from bcd_jax.effects.study import Study
from bcd_jax.effects.subgroups import Subgroups, check_by, subgroups
from bcd_jax.effects.treatment import Treatment
from bcd_jax.effects.what_if import moved_by
from bcd_jax.graphs.metrics import SURE
from bcd_jax.mechanisms.families import at_any_lag, members
from bcd_jax.tables.table import CALENDAR, Column, Table

CURVE_POINTS = 10
_LEAST_HUMP = 0.05  # of the graphs
_CORE = (0.05, 0.95)  # two modes are humps if these parts of them do not meet
_SPOILS_AN_ADJUSTMENT = ("suspect_value", "suspect_column", "derived_column", "many_gaps")
_ABOUT_THE_GRAPH = ("unsure_direction", "poor_fit", "parent_limit", "unfitted", "identifier")
_SPOILS_ALL = ("suspect_layout", "suspect_targets", "duplicate_rows")
_END_OF_A_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z'])(?=(?:[^']*'[^']*')*[^']*$)")


class Mode(NamedTuple):
    """The graphs in which a condition holds, or all of them."""

    condition: str
    probability: float
    change: Change
    changes: Measures  # [draws]
    curve: Measures  # [draws, points]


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
    path_probability: float
    reverse_probability: float
    is_ruled_out: bool  # by the knowledge
    change: Change = Change(None, None, {})
    modes: Sequence[Mode] = ()  # two humps, one answer, or none if the effect is not identified
    adjusted_for: tuple[str, ...] = ()
    robustness: Robustness | None = None
    confounders: Sequence[Confounder] = ()
    turn: tuple[float, bool] | None = None  # a point at which the mean turns, and whether upwards
    subgroups: Subgroups | None = None
    findings: tuple[Finding, ...] = ()
    steps: Sequence[Change] = ()  # of a series, from that of the change to the one of the headline

    @property
    def humps(self) -> tuple[Hump, ...]:
        modes = (mode for mode in self.modes if mode.condition)
        return tuple(Hump(mode.condition, mode.probability, *mode.change) for mode in modes)


def answer(
    random: np.random.Generator,
    study: Study,
    treatment: Treatment,
    by: Treatment | None,
    findings: tuple[Finding, ...],
    is_confounded: bool,
) -> Answer:
    """`findings` are the posterior's, and so is the word that the pair looks confounded."""
    names, cause, outcome = study.model.table.names, study.cause, study.outcome
    if by:
        check_by(study, by.index)
    found = Answer(
        cause=treatment.column,
        outcome=study.column,
        values=study.points[study.pair],
        points=study.points,
        seen=treatment.range,
        path_probability=study.model.graphs.path_probability(cause, outcome),
        reverse_probability=study.order.reverse_probability,
        is_ruled_out=study.is_ruled_out,
    )
    own = list(support.outside_data(treatment, found.values))
    if blocked := obstacle(study, findings):
        if blocked.response:
            mode = _mode(study, "", [(1, blocked.response)])
            adjusted = tuple(names[column] for column in blocked.adjusted)
            found = found._replace(change=mode.change, modes=[mode], adjusted_for=adjusted)
        others = [one for one in findings if one.code != "contradicted_knowledge"]
        return found._replace(findings=(blocked.finding, *own, *_bearing_on(found, others)))

    estimates = [study.estimated(random, one.columns) for one in study.sets]
    mixture = study.mixture(estimates)
    if is_confounded and not study.is_set:
        real = study.model.graphs.link_probabilities[cause, outcome].clip(0.55)
        mixture = [*mixture, (1 / real - 1, mixture[0][1].flat())]
    whole = _mode(study, "", mixture)
    found = found._replace(change=whole.change, modes=_humps(study, mixture) or [whole])
    if not study.is_ruled_out:
        place, change = _most_moved(_mode(study, "", mixture[:1]).change)
        response = as_responses(study.column, study.rows.values[:, outcome])[place]
        measured, mean = confounders(study, response), mixture[0][1].mean
        where = turn(mean) if mean and treatment.column.has_order else None
        found = found._replace(
            adjusted_for=_names(study.model.table, cause, study.adjusted),
            robustness=robustness(change, estimates[0].fragility[place], measured),
            confounders=measured,
            turn=where and (study.points[where[0]], where[1]),
            subgroups=subgroups(random, study, by) if by else None,
        )
        own = own or list(support.poor_overlap(study, treatment, estimates[0].propensity, measured))
    return found._replace(
        findings=(*_doubts(found, study.is_set), *own, *_bearing_on(found, findings))
    )


def answer_over_time(
    model: Model,
    treatment: Treatment,
    outcome: int,
    values: np.ndarray,
    responses: Sequence[Response],
    findings: tuple[Finding, ...],
) -> Answer:
    """From the `responses` at those two values, one for each step."""
    cause, column, size = treatment.index, model.as_outcome(outcome), model.table.variables
    each = [Measures.changes([(1, response)], 0, 1) for response in responses]
    steps = [Change.of(column, changes) for changes in each]
    families, lags = model.families(model.roles[:, 0], (cause, outcome)), model.table.lags
    moved = moved_by([cause], families, lags, outcome)
    causes = {one for family in moved for one in members(at_any_lag(family.parents, size, lags))}
    others = sorted(causes.intersection(range(size)) - {cause, *(one.child for one in moved)})
    found = Answer(
        cause=treatment.column,
        outcome=column,
        values=values,
        points=values,
        seen=treatment.range,
        path_probability=model.graphs.path_probability(cause, outcome),
        reverse_probability=reverse_probability(model, cause, outcome),
        is_ruled_out=not model.possible[cause, outcome],
        change=steps[-1],
        modes=[Mode("", 1, steps[-1], each[-1], Measures.along([(1, responses[-1])], 2))],
        adjusted_for=_names(model.table, cause, others),
        steps=steps,
    )
    own = (
        *_doubts(found, treatment.column.name in model.table.context),
        *support.outside_data(treatment, values),
    )
    return found._replace(findings=(*own, *_bearing_on(found, findings)))


def _names(table: Table, cause: int, adjusted: Sequence[int]) -> tuple[str, ...]:
    """With the group's and the time's, if those were adjusted for."""
    group = table.keys.group if table.varying[cause] else None
    is_timed = table.places_of(CALENDAR) or (table.dates is not None and not table.is_shared[cause])
    time = table.keys.time if is_timed else None
    return (*(table.names[one] for one in adjusted), *filter(None, (group, time)))


def _mode(study: Study, condition: str, mixture: Mixture) -> Mode:
    changes, share = Measures.changes(mixture, *study.pair), sum(own for own, _ in mixture)
    curve = Measures.along(mixture, len(study.points))
    return Mode(condition, min(share, 1), Change.of(study.column, changes), changes, curve)


def _humps(study: Study, mixture: Mixture) -> list[Mode]:
    """The answers with and without the most disputed column, if they are far apart."""
    if study.disputed is None or study.is_ruled_out:
        return []
    name, cause = (quoted(study.model.columns[one].name) for one in (study.disputed, study.cause))
    parts = list(zip(study.sets, mixture, strict=False))
    modes = [
        _mode(study, f"{name} comes {word} {cause}", [p for s, p in parts if s.has_disputed == has])
        for word, has in [("before", True), ("after", False)]
    ]
    modes.sort(key=lambda one: -one.probability)
    one, other = (np.quantile(mode.changes.matrix(), _CORE, axis=0) for mode in modes)
    are_apart = (one[0] > other[1]).any() or (other[0] > one[1]).any()
    return modes if are_apart and modes[1].probability >= _LEAST_HUMP else []


def _most_moved(change: Change) -> tuple[int, Estimate]:
    """The mean, or else the share that changes most, with its place among the responses."""
    figures = [change.mean_change] if change.mean_change else change.share_changes.values()
    return max(enumerate(figures), key=lambda pair: abs(pair[1].estimate))


def _doubts(found: Answer, is_set: bool) -> Iterator[Finding]:
    pair = found.cause.name, found.outcome.name
    cause, outcome = map(quoted, pair)
    if found.is_ruled_out:
        return
    if (reverse := found.reverse_probability) > 1 - SURE:
        within, then = (" within a step", "less") if found.steps else ("", "nothing")
        message = (
            f"The figures hold only if {cause} comes before {outcome}{within}. In {reverse:.0%} of "
            f"the graphs {outcome} comes first, and setting {cause} would then do {then} to it."
        )
        yield Finding("unsure_order", pair, message, reverse)
    elif found.change.is_clear and found.path_probability < SURE and not is_set:
        message = (
            f"The interval holds if the table has every common cause of {cause} and {outcome}. "
            "The graphs ask more of an edge, since they test every pair and allow for hidden "
            f"causes, so only {found.path_probability:.0%} of them have a path."
        )
        yield Finding("unsure_path", pair, message, found.path_probability)
    if found.humps:
        first, second = found.humps
        message = (
            f"The effect depends on whether {first.condition} ({first.probability:.0%}) or "
            f"{second.condition} ({second.probability:.0%}). Read the two answers, or settle that "
            "with prior knowledge."
        )
        yield Finding("two_answers", pair, message, second.probability)


def _bearing_on(found: Answer, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Those of the posterior that could make this effect wrong, in their first two sentences."""
    pair = {found.cause.name, found.outcome.name}
    for finding in findings:
        used = pair.union(found.adjusted_for if finding.code in _SPOILS_AN_ADJUSTMENT else ())
        is_general = finding.code in _SPOILS_ALL or not finding.columns
        if finding.code not in _ABOUT_THE_GRAPH and (is_general or used & set(finding.columns)):
            yield finding._replace(message=" ".join(_END_OF_A_SENTENCE.split(finding.message)[:2]))
