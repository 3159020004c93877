"""The signs that adjusting cannot give an effect, and an instrument's estimate in its place."""

from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import arrows, listed, quoted
from bcd_jax.effects.measures import Curve, Response, as_responses, of_two_levels
from bcd_jax.effects.study import Study
from bcd_jax.effects.support import MOST_APART
from bcd_jax.effects.treatment import spoken
from bcd_jax.graphs.paths import descendants
from bcd_jax.tables.disclosure import without_rare_names
from bcd_jax.tables.table import Table

NOT_IDENTIFIED = "not_identified"
_SIGNIFICANT = 2.58  # standard errors, or p = 0.01
_STRONG = 10  # the F of an instrument, below which its estimate is biased (Staiger and Stock 1997)
_FEWEST_MISSED = 10  # rows that should have had a value, for none of them to be no accident


class Obstacle(NamedTuple):
    finding: Finding
    response: Response | None = None  # what can be said all the same
    adjusted: tuple[int, ...] = ()


def obstacle(study: Study, findings: tuple[Finding, ...]) -> Obstacle | None:
    """`findings` are the posterior's."""
    if finding := unlike_units(study.model.table, study.cause, study.outcome):
        return Obstacle(finding)
    if study.is_set:
        return None
    if study.is_ruled_out:
        return _forbidden_link(study, findings)
    return _by_instruments(study) or _forbidden_link(study, findings) or _never_offered(study)


def unlike_units(table: Table, cause: int, outcome: int) -> Finding | None:
    if table.varying[outcome] or not table.varying[cause]:
        return None
    pair = table.names[cause], table.names[outcome]
    message = (
        f"{quoted(pair[1])} has one value for each group, and {quoted(pair[0])} has several, so "
        "there is no estimate. Ask this of a table with one row for each group."
    )
    return Finding(NOT_IDENTIFIED, pair, message)


def _instruments(study: Study) -> list[int]:
    """The earlier columns that the knowledge lets act on the cause, but not on the outcome."""
    allowed, edges = study.model.known.allowed.max(axis=0), study.order.edges.copy()
    edges[:, :, [study.cause, *study.adjusted]] = False
    return [
        column
        for column in study.adjusted
        if allowed[column, study.cause]
        and not (study.model.possible[study.cause, column] or allowed[column, study.outcome])
        and descendants(edges, column)[:, study.outcome].mean() < 0.5
    ]


def _by_instruments(study: Study) -> Obstacle | None:
    """Two-stage least squares, if the instruments go with the outcome beyond the cause.

    That is Hausman's test: a hidden cause of the two would open such a path through the cause.
    """
    if not (instruments := _instruments(study)):
        return None
    fits, cause, rows = study.regressions, study.cause, study.rows
    others = [column for column in study.adjusted if column not in instruments]
    treated = fits.residuals(fits.rooted(study.treated), others)
    moved = treated - fits.residuals(treated, study.adjusted)
    standard = list(map(rows.standard, as_responses(study.column, rows.values[:, study.outcome])))
    responses = fits.rooted(np.array([own for own, *_ in standard]))
    tried = responses[:1] if study.column.has_order else responses
    distance = max(abs(fits.test(one, moved, [cause, *others])) for one in tried)
    strength = fits.test(treated, moved, others) ** 2 / len(fits.functions(*instruments))
    if distance < _SIGNIFICANT or strength < _SIGNIFICANT:
        return None

    names = [study.model.columns[column].name for column in (cause, study.outcome, *instruments)]
    source, target, which = quoted(names[0]), quoted(names[1]), listed(map(quoted, names[2:]))
    fact = (
        f"By the knowledge, {which} can reach {target} only through {source}, and then the table "
        "shows a hidden cause of those two."
    )
    column = study.model.columns[cause]
    if strength < _STRONG or not column.has_order:
        why = "too weak" if column.has_order else "no guide to a cause with several labels"
        message = f"{fact} As an instrument it is {why}, so there is no estimate."
        return Obstacle(Finding(NOT_IDENTIFIED, tuple(names), message, distance))

    amounts, population = column.as_numbers(study.points), rows.population / rows.population.sum()
    first, second = amounts[study.pair]
    places = (amounts - first) / (second - first) - study.treated @ population
    curves = []
    for left, (own, centre, spread) in zip(
        fits.residuals(responses, others), standard, strict=True
    ):
        slope = moved @ left / (moved @ treated)
        influence = moved * (left - slope * treated) / (moved @ treated)
        influences = np.outer(places, influence * fits.inflation(others) ** 0.5) + own * population
        line = Curve(slope * places, rows.covariance(influences), rows.freedom(influence))
        curves.append(line.scaled(centre, spread))
    response = Response(curves[0], None, curves[1:])
    if not study.column.has_order:
        response = Response(None, None, curves)
    elif study.column.has_only_shares:
        response = of_two_levels(study.column, curves[0], 0.01)._replace(log_spread=None)
    message = (
        f"{fact} So this is the instrument's estimate: a straight line, for the rows whose "
        f"{source} follows {which}."
    )
    return Obstacle(Finding("instrument", tuple(names), message, distance), response, tuple(others))


def _forbidden_link(study: Study, findings: tuple[Finding, ...]) -> Obstacle | None:
    """Between the cause and the outcome, or a column on the way. It may be a hidden cause."""
    known, names, cause = study.model.known, study.model.table.names, study.cause
    on_the_way = descendants(study.order.edges.swapaxes(1, 2), study.outcome).mean(axis=0) > 0.5
    on_the_way[study.adjusted], on_the_way[cause], on_the_way[study.outcome] = False, False, True
    forbidden = on_the_way & ~known.allowed[:, cause].any(axis=0) & ~known.before[:, cause]
    for finding in findings:
        if finding.code == "contradicted_knowledge" and names[cause] in finding.columns:
            for other in np.flatnonzero(
                forbidden & np.isin(names[: len(forbidden)], finding.columns)
            ):
                message = (
                    f"The knowledge forbids {arrows(names[cause], names[other])}, yet the two go "
                    "together as if a hidden cause linked them, so there is no estimate. Add that "
                    "cause as a column, or allow the edge if it may be real."
                )
                return Obstacle(Finding(NOT_IDENTIFIED, (names[cause], names[other]), message))
    return None


def _never_offered(study: Study) -> Obstacle | None:
    """A level of the cause never occurs in a large group of rows, whose outcome differs anyway."""
    rows, fits, table = study.rows, study.regressions, study.model.table
    if not table.columns[study.cause].has_only_shares:
        return None  # A number has a curve, along which the effect carries over.
    responses = as_responses(study.column, rows.values[:, study.outcome])
    responses = [fits.rooted(rows.standard(one)[0]) for one in responses]
    for column in (one for one in study.adjusted if table.columns[one].levels):
        codes = rows.values[:, column].astype(int)
        sizes = np.bincount(codes, rows.weights) / rows.weights.sum()
        given = [study.cause, *(one for one in study.adjusted if one != column)]
        for value in study.points[study.pair]:
            seen = np.bincount(codes, rows.weights * (rows.values[:, study.cause] == value))
            never = (seen == 0) & (sizes * seen.sum() >= _FEWEST_MISSED)
            if sizes @ never < MOST_APART:
                continue
            group = fits.rooted(1.0 * never[codes])
            # A cause that the group fixes leaves nothing to test, and nothing to compare.
            is_fixed = np.sum(fits.residuals(group, given[:1]) ** 2) < 1e-6
            if is_fixed or any(
                abs(fits.test(one, group, given)) > _SIGNIFICANT for one in responses
            ):
                return Obstacle(_no_overlap(study, column, value, never, float(sizes @ never)))
    return None


def _no_overlap(
    study: Study, column: int, value: float, never: np.ndarray, share: float
) -> Finding:
    cause, other = (without_rare_names(study.model.table, one) for one in (study.cause, column))
    where = listed(spoken(other, code) for code in np.flatnonzero(never).tolist())
    message = (
        f"{quoted(cause.name)} is never {spoken(cause, value)} where {quoted(other.name)} is "
        f"{where}, so nothing shows what it would do to that {share:.0%} of the rows. If "
        f"{quoted(other.name)} acts only through {quoted(cause.name)}, as an invitation does, "
        f"forbid {arrows(other.name, study.column.name)} to use it as an instrument."
    )
    return Finding(NOT_IDENTIFIED, (cause.name, other.name), message, share)
