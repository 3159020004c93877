"""The columns that time and groups add to a table, and that can only be parents.

They are each variable's lags and its past volatility, the trend and the seasons, each date's
shocks, and each group's levels and spreads. Linear tests say which are worth a search.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, quoted
from bcd_jax.discovery import series, shocks
from bcd_jax.discovery.between_groups import of_the_dates
from bcd_jax.discovery.groups import Groups, lines, spread_of_the_others
from bcd_jax.discovery.panels import Panel
from bcd_jax.graphs.knowledge import Constraints, TermRows
from bcd_jax.mechanisms.imputation import first_guess, smooth_features
from bcd_jax.mechanisms.marginal import normal_scores
from bcd_jax.tables.limits import MAX_CELLS, MAX_VARIABLES, MIN_ROWS
from bcd_jax.tables.sheet import all_listed
from bcd_jax.tables.table import (
    CALENDAR,
    LAG,
    LEVEL,
    SHOCK,
    SPREAD,
    VOLATILITY,
    Column,
    Table,
    Term,
)

_MOST_LAGS = 7  # that are tried, so that a week fits
_MOST_LAGGED = 100  # columns, beyond which a search gets slow. Two lags are tried in any case
_ROWS_A_LAGGED = 6  # for each such column
_TESTED_ROWS = 20_000
_FALSE_ALARMS = 0.005  # over all tests of the lags, and again of the calendar
_UNFIXED = 1 / 3  # of a column's variance. Smooth curves leave less than that of one step
_BY_CHANCE, _CLEARLY = 5.0, 3.0  # nats, of the best of a few bends, and of a lead beyond that

Added = tuple[Term, Column, np.ndarray]


class Expanded(NamedTuple):
    table: Table
    shares: np.ndarray  # [rows]  of each one's weight, that the groups' levels leave
    notes: tuple[str, ...]


def with_terms(random: np.random.Generator, table: Table) -> Expanded:
    """A series comes in its order, and without the first steps, which have no past."""
    keys, notes = table.keys, []
    if keys.time or keys.lags is not None:
        ordered = series.in_order(table)
        steps = series.steps_of(ordered)
        lagged = _with_lags(random, ordered, steps, _lags(random, ordered, steps))
        calendar = list(_calendar(_with_levels(random, lagged)))
        timed = _with_shocks(_with(lagged, calendar))
        if timed.terms or not keys.is_time_guessed:
            notes = [_about_the_time(table, lagged, calendar, is_even=steps is not None)]
            table = timed
        else:
            notes = [f"The rows do not depend on {quoted(keys.time or '')}, so it was left out."]
            table = dataclasses.replace(table, keys=keys._replace(time=None), times=None)
    else:
        table = _with_shocks(table)
    notes += [] if table.dates is None else [_about_the_dates(table)]
    table = _with_levels(random, table)
    table, shares = _with_anomalies(table), _shares(table)
    if anomalies := [
        table.names[one.owner] for one in table.terms if one.is_anomaly and one.lag == 1
    ]:
        notes.append(
            f"The past of {all_listed(map(quoted, anomalies))} acts by how far it was from what is "
            "usual for its time and its group."
        )
    notes += [] if table.groups is None else [_about_the_groups(table)]
    return Expanded(_with(table, list(_spreads(table))), shares, tuple(notes))


def with_edges_of_terms(known: Constraints, table: Table, has_spread: np.ndarray) -> Constraints:
    """With a row for each term. What is known of a pair holds for all of its lags."""
    if not table.terms and table.groups is None:
        return known
    variables, varies = table.variables, table.varying_freely
    allowed, free = np.zeros((2, 2, len(table.columns), variables), bool)
    required = np.zeros((3, *allowed.shape[1:]), bool)
    # A column that is constant within groups or dates gets its edges from a table of those.
    allowed[:, :variables] = known.allowed & np.outer(varies, varies)
    required[:, :variables] = known.required & np.outer(varies, varies)
    explained = varies & ~np.isin(table.names[:variables], table.context)
    for place, (role, owner, *_) in enumerate(table.terms, variables):
        own = np.arange(variables) == owner
        if role == LAG:
            allowed[:, place], free[0, place] = allowed[:, owner] | own & explained, own
        elif role in (SPREAD, VOLATILITY):
            allowed[1, place] = free[1, place] = own & explained
        elif role == SHOCK:
            allowed[0, place] = free[0, place] = required[::2, place] = own & explained
        else:
            allowed[0, place], allowed[1, place] = explained, explained
            free[0, place], required[::2, place] = True, own & explained
    allowed[1, variables:] &= has_spread[:variables]
    return Constraints(known.before, allowed, required, TermRows(table.lags, free))


def _with(table: Table, added: Sequence[Added]) -> Table:
    """Lags keep their places. Any other term is left out if it is constant."""
    added = [one for one in added if one[0].role == LAG or np.ptp(one[2]) > 1e-9]
    if not added:
        return table
    terms, columns, values = zip(*added, strict=True)
    return dataclasses.replace(
        table,
        columns=table.columns + columns,
        values=np.column_stack([table.values, *values]),
        intervened=np.pad(table.intervened, ((0, 0), (0, len(added)))),
        terms=table.terms + terms,
    )


def _lags(random: np.random.Generator, table: Table, steps: np.ndarray | None) -> int:
    """The longest one: as given, or the last at which some column clearly acts on some other."""
    keys, (rows, variables) = table.keys, table.values.shape
    if keys.lags == 0 or (steps is None and keys.is_time_guessed):
        return 0
    if steps is None:
        raise InputError(
            f"the steps of {quoted(keys.time or '')} are too uneven for lags: average the rows "
            "over equal periods, or set `lags` to 0 for trends and seasons alone"
        )
    ages = steps - steps[series.first_rows(table)]
    if keys.lags or not keys.is_time_guessed:
        _require_room(table, ages, keys.lags or 1)
    if keys.lags:
        return keys.lags
    # Half of a typical series is left to explain.
    most = min(_MOST_LAGS, max(_MOST_LAGGED // variables, 2), int(np.median(ages)))
    most = min(most, min(rows, _TESTED_ROWS) // (_ROWS_A_LAGGED * variables))
    most = min(most, MAX_VARIABLES // variables - 1)
    least = int(not keys.is_time_guessed)
    if most <= least or _usable(table, ages, most).sum() < MIN_ROWS:
        return least
    some = np.arange(min(rows, _TESTED_ROWS))
    tried = _with_levels(random, _with_lags(random, table.take(some), steps[some], most))
    calendar = [_features(*one) for one in series.calendar(tried)]
    given = np.vstack([*calendar, *_of_terms(tried, LEVEL), np.ones(len(tried.values))])
    scores = _scores(tried)[: (most + 1) * variables].reshape(most + 1, variables, -1)
    if (dated := _dated(tried, given)).dates is not None:  # A shock would pass for any lag.
        scores = np.array([shocks.within_dates(dated, x[~dated.is_shared].T).T for x in scores])
        if dated.shared:
            least = max(least, _lags_of_dates(random, of_the_dates(dated).table))
    found = (
        lag
        for lag in range(most, least, -1)
        if scores.size and _acts(scores[: lag + 1], given, most)
    )
    return next(found, min(least, most))


def _lags_of_dates(random: np.random.Generator, dates: Table) -> int:
    keys = dates.keys._replace(is_time_guessed=True, lags=None)
    return _lags(random, dataclasses.replace(dates, keys=keys), series.steps_of(dates))


def _with_shocks(table: Table) -> Table:
    dated = _dated(table, np.vstack(_baseline(table)))
    return table if dated.dates is None else _with(dated, list(shocks.levels(dated)))


def _dated(table: Table, given: np.ndarray) -> Table:
    """With its dates, if they bring shocks beyond the `given` functions and the columns' past."""
    dated, place = shocks.with_dates(table)
    if dated.dates is None or len(dated.shared) > (place is not None):
        return dated
    scores = _scores(table)
    if place is not None:
        given = np.vstack([given, smooth_features(table, table.values, place)])
    given = np.vstack([given, scores[table.places_of(LAG)][: len(table.values) // 2]])
    now, given = (shocks.within_groups(table, x.T).T for x in (scores[: table.variables], given))
    left = _residuals(now[dated.varying_freely], given)
    return dated if shocks.show_shocks(dated, left.T) else table


def _require_room(table: Table, ages: np.ndarray, lags: int) -> None:
    if (usable := _usable(table, ages, lags).sum()) < MIN_ROWS:
        which = "the series are" if table.groups is not None else "the series is"
        raise InputError(
            f"{which} too short for {counted(lags, 'lag')}, which leave {counted(usable, 'row')} "
            f"to explain where {MIN_ROWS} are needed: lower `lags`"
        )
    if (width := (lags + 1) * table.variables) > min(2 * MAX_VARIABLES, MAX_CELLS // len(ages)):
        raise InputError(
            f"{counted(lags, 'lag')} make {width:,} columns of {len(ages):,} rows, which is too "
            "many: lower `lags`, or `ignore` some columns"
        )


def _usable(table: Table, ages: np.ndarray, lags: int) -> np.ndarray:
    """The rows that have a past. A group's level takes one more."""
    usable = ages >= lags
    if table.groups is None:
        return usable
    return usable & (np.bincount(table.groups, usable)[table.groups] > 1)


def _with_lags(
    random: np.random.Generator, table: Table, steps: np.ndarray | None, lags: int
) -> Table:
    """A gap in the past is drawn from the rest of its row, so that it costs no other row."""
    if steps is None or not lags:
        return table
    added = [
        (Term(LAG, owner, lag), column._replace(name=f"{column.name} at lag {lag}"), values)
        for lag in range(1, lags + 1)
        for owner, (column, values) in enumerate(
            zip(table.columns, series.earlier(table.values, steps, lag).T, strict=True)
        )
    ]
    ages = steps - steps[series.first_rows(table)]
    lagged = _with(table, added).take(_usable(table, ages, lags))
    if (seen := lagged.observed.sum(axis=0)).min() < MIN_ROWS / 2:
        raise InputError(
            f"too few rows have a value of {quoted(lagged.names[seen.argmin()])}: lower `lags`, or "
            "leave the column out with `ignore`"
        )
    if lagged.gappy[table.variables :].any():
        filled = first_guess(random, lagged, curved=False)
        filled[:, : table.variables] = lagged.values[:, : table.variables]
        lagged = dataclasses.replace(lagged, values=filled)
    return lagged


def _with_levels(random: np.random.Generator, table: Table) -> Table:
    if table.groups is None or not table.varying_freely.any():
        return table
    panel, owners = _as_panel(table)
    levels = panel.levels(random) if table.lags else panel.groups.means(panel.now)
    added = [
        (Term(LEVEL, owner), Column(f"the group's level of {table.names[owner]}"), own)
        for owner, own in zip(owners, levels[panel.groups.of_rows].T, strict=True)
    ]
    return _with(table, added)


def _as_panel(table: Table) -> tuple[Panel, list[int]]:
    """With the variable that each of its lines stems from."""
    groups, owners = Groups(table), np.flatnonzero(table.varying_freely).tolist()
    # A cell that was set says nothing of its group, and like a gap gets the group's mean.
    each = [np.where(table.intervened[:, [i]], np.nan, lines(table, i)) for i in owners]
    now = np.hstack(each)
    means = groups.means(now)
    means = np.where(np.isnan(means), np.nan_to_num(means).mean(axis=0), means)
    now = np.where(np.isnan(now), means[groups.of_rows], now)
    past = [lines(table, place) for owner in owners for place in table.places_of(LAG, owner)]
    past += [own.T for own in _of_terms(table, CALENDAR) + _of_terms(table, SHOCK)]
    panel = Panel(groups, now, np.hstack([now[:, :0], *past]))
    return panel, np.repeat(owners, [own.shape[1] for own in each]).tolist()


def _shares(table: Table) -> np.ndarray:
    shares = np.ones(len(table.values))
    for codes in table.groups, table.dates:
        shares *= 1 if codes is None else 1 - 1 / np.bincount(codes, table.weights)[codes]
    if table.groups is None or not (table.lags and table.varying_freely.any()):
        return shares
    inflation = _as_panel(table)[0].inflation(table.values[:, table.places_of(LEVEL)])
    return np.minimum(shares, 1 / inflation)


def _spreads(table: Table) -> Iterator[Added]:
    """Of what each number's own past leaves: in the recent past, and in the rest of its group."""
    groups = None if table.groups is None else Groups(table)
    for owner in np.flatnonzero(table.varying_freely).tolist() if groups or table.lags else ():
        if table.columns[owner].has_only_shares:
            continue
        values, name = lines(table, owner)[:, 0], table.names[owner]
        if table.lags:
            seen, past = ~np.isnan(values), table.places_of(LAG, owner)
            given = [*(lines(table, place).T for place in past), *_baseline(table)]
            values[seen] = _residuals(values[None, seen], np.vstack(given)[:, seen])[0]
            column = Column(f"the past volatility of {name}")
            yield Term(VOLATILITY, owner), column, series.past_volatility(table, values)
        if groups and groups.sizes.max() > 3:
            column = Column(f"the group's spread of {name}")
            yield Term(SPREAD, owner), column, spread_of_the_others(groups, values)


def _with_anomalies(table: Table) -> Table:
    """With a number's lags less their usual values, if its effects clearly bend along those.

    Demand follows the temperature itself, but a price may follow how unusual the harvest was.
    Straight effects are the same either way.
    """
    size, baseline = table.variables, np.vstack(_baseline(table))
    if not table.lags or len(baseline) == 1 or table.dates is not None:
        return table
    scores, values, terms = _scores(table), table.values.copy(), list(table.terms)
    given = np.vstack([baseline, scores[table.places_of(LAG)][: len(values) // 2]])
    left = _residuals(scores[:size], given)
    sizes = np.array(list(map(normal_scores, abs(left))))

    def gain(lagged: np.ndarray) -> float:
        own = np.array(list(map(normal_scores, lagged)))
        bends = np.vstack([abs(own), own**2, np.tanh(2 * own)])
        of_means = _shared(_residuals(bends, given), left)
        of_spreads = _shared(_residuals(np.vstack([own, bends]), baseline[:1]), sizes)
        nats = len(values) * np.hstack([of_means.max(axis=0), of_spreads.max(axis=0)]) / 2
        return float(np.sum((nats - _BY_CHANCE).clip(0)))

    numbers = [not column.levels for column in table.columns[:size]]
    for owner in np.flatnonzero(table.varying_freely & numbers).tolist():
        places = table.places_of(LAG, owner)
        as_they_are = values[:, places].T
        anomalies = _residuals(as_they_are, baseline) + as_they_are.mean()
        if gain(anomalies) > gain(as_they_are) + _CLEARLY:
            values[:, places] = anomalies.T
            for place in places:
                terms[place - size] = terms[place - size]._replace(is_anomaly=True)
    return dataclasses.replace(table, values=values, terms=tuple(terms))


def _baseline(table: Table) -> list[np.ndarray]:
    """The functions from which a column's usual value for a row's time and group is fitted."""
    return [np.ones((1, len(table.values))), *_of_terms(table, CALENDAR), *_of_terms(table, LEVEL)]


def _calendar(table: Table) -> Iterator[Added]:
    """Those that the mean or the spread of some column follows, beyond all other terms.

    And those that nearly fix a column, as the trend does a law that came in once. An effect of that
    column would take on a trend that is too faint to show by itself.
    """
    each, scores = list(series.calendar(table)), _scores(table)
    features = [_features(*one) for one in each]
    now, given = scores[: table.variables], [np.ones(len(table.values))]
    given += [*scores[table.places_of(LAG)][: len(now.T) // 2], *_of_terms(table, LEVEL)]
    for (column, values), own in zip(each, features, strict=True):
        others = np.vstack([*given, *(one for one in features if one is not own)])
        left = _residuals(now, np.vstack([others, own]))
        targets = np.vstack([now, list(map(normal_scores, abs(left)))])
        before, after = (
            np.sum(_residuals(targets, x) ** 2, axis=1) for x in (others, np.vstack([others, own]))
        )
        freedom = max(len(now.T) - len(others) - len(own), 1)
        ratios = (before - after) / len(own) / (after + 1e-6) * freedom
        chance = special.fdtrc(len(own), freedom, ratios.max())
        unfixed = _residuals(now, np.vstack([given[0], own])).var(axis=1)
        fixes = (unfixed < _UNFIXED * now.var(axis=1)).any() and freedom > _ROWS_A_LAGGED * len(own)
        if fixes or chance < _FALSE_ALARMS / len(each) / len(targets):
            yield Term(CALENDAR), column, values


def _acts(scores: np.ndarray, given: np.ndarray, lags_tried: int) -> bool:
    """Whether the last lag of `scores` [lags, N, rows] moves a mean or a spread by itself."""
    now, variables = scores[0], scores.shape[1]
    past = np.concatenate([scores[1:], scores[1:] ** 2], axis=1)
    others = np.vstack([given, *past[:-1]])
    tried, left = _residuals(past[-1], others), _residuals(now, others)
    targets = np.vstack([left, list(map(normal_scores, abs(_residuals(left, tried))))])
    targets = _residuals(targets, others)
    weights = np.linalg.solve(tried @ tried.T + 1e-3 * np.eye(len(tried)), tried)
    freedom = max(len(now.T) - len(others) - len(tried), 1)
    noise = _residuals(targets, tried).T ** 2 * len(now.T) / freedom
    # The first allows for a changing spread, but is too small if a few rows have most weight.
    variances = np.maximum(weights**2 @ noise, np.outer(np.sum(weights**2, 1), noise.mean(axis=0)))
    squares = (weights @ targets.T) ** 2 / (variances + 1e-12)
    if len(past) > 1:  # A column's past volatility holds all of its earlier lags.
        squares[:, variables:] *= np.tile(1 - np.eye(variables), (2, 1))
    return bool(
        special.fdtrc(1, freedom, squares.max()) < _FALSE_ALARMS / squares.size / lags_tried
    )


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared correlations of centred functions."""
    return (first @ second.T) ** 2 / (np.outer(np.sum(first**2, 1), np.sum(second**2, 1)) + 1e-9)


def _residuals(targets: np.ndarray, given: np.ndarray) -> np.ndarray:
    gram = given @ given.T + 1e-6 * np.eye(len(given))
    return targets - np.linalg.solve(gram, given @ targets.T).T @ given


def _scores(table: Table) -> np.ndarray:
    """[columns, rows], with 0 in the gaps. A label stands for whether it is the commonest."""
    each = (
        table.values[:, index] if column.has_order else lines(table, index)[:, :1].sum(axis=1)
        for index, column in enumerate(table.columns)
    )
    return np.array(list(map(normal_scores, each)))


def _features(column: Column, values: np.ndarray) -> np.ndarray:
    return smooth_features(Table.of((column,), values[:, None]), values[:, None], 0)


def _of_terms(table: Table, role: str) -> list[np.ndarray]:
    """The functions [functions, rows] of each."""
    each = (smooth_features(table, table.values, place) for place in table.places_of(role))
    return [own if role == CALENDAR else own[:1] for own in each]


def _about_the_time(given: Table, table: Table, calendar: Sequence[Added], is_even: bool) -> str:
    keys, names = given.keys, [f"the {column.name}" for _, column, _ in calendar]
    words = f"The rows were put in the order of {quoted(keys.time)}." if keys.time else ""
    if given.times is not None and (undated := int(np.isnan(given.times).sum())):
        words += f" That leaves out {counted(undated, 'row')} without a time."
    if table.lags:
        how = "as asked" if keys.lags else "beyond which the rows show none"
        words += f" Edges act within a step or up to lag {table.lags}, {how}."
    elif not is_even:
        words += " Its times repeat or are uneven, so there are no lags."
    trend = f"Each column may follow {all_listed(names)}." if names else "No trend or season shows."
    return f"{words} {trend}".strip()


def _about_the_dates(table: Table) -> str:
    words = "Rows of one time share its shocks, so edges are found among those rows."
    if table.shared:
        words += (
            f" Those of {all_listed(map(quoted, table.shared))} are found between times, with one "
            "row for each."
        )
    return words


def _about_the_groups(table: Table) -> str:
    words = (
        f"Each of the {len(Groups(table).sizes):,} groups in {quoted(table.keys.group or '')} has "
        "its own level in every column, so edges are found within groups."
    )
    if names := [quoted(table.names[index]) for index in np.flatnonzero(~table.varying)]:
        words += f" Those of {all_listed(names)} are found between them, with one row for each."
    return words
