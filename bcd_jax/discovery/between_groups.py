"""The edges of columns that are constant within groups or dates, from a table with a row for each.

That table has those columns, and the mean and the log spread of every other. Edges among the means
are found too, so that they cannot pass for others, but are not reported: a group is their cause.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery import series, shocks
from bcd_jax.discovery.groups import Groups, lines
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.influence import Influences
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import Column, Table

_FEWEST_GROUPS = 8  # with fewer, no edge could outweigh its prior
_MOST_SHARES = 3  # of a column of labels


class Between(NamedTuple):
    table: Table  # with a row for each group
    owners: np.ndarray  # [its columns]  the variable that each stems from
    is_spread: np.ndarray  # [its columns]
    constant: np.ndarray  # [variables]  those whose edges it is for
    units: str  # what its rows are


# It gives the graphs, and their samples [2, S, parents, N].
Search = Callable[[Table, Constraints], tuple[GraphDistribution, np.ndarray]]


def of_the_groups(table: Table) -> Between:
    return _between(table, lambda own: own, "groups")


def of_the_dates(table: Table) -> Between:
    """A series, if the table is one, and has enough dates for its lags."""
    by_date = shocks.by_date(table)
    found = _between(by_date, lambda own: shocks.within_groups(table, own), "times")
    first, keys = Groups(by_date).first, table.keys._replace(group=None, is_time_guessed=False)
    if table.times is None:  # A variable that counts the dates in even steps has no causes.
        steps = np.diff(np.sort(found.table.values, axis=0), axis=0)
        counts = np.isclose(steps, np.median(steps, axis=0)).mean(axis=0) > 0.5
        counts &= (steps > 0).all(axis=0)
        context = (*found.table.context, *np.compress(counts, found.table.names).tolist())
        return found._replace(table=dataclasses.replace(found.table, context=context))
    dates = dataclasses.replace(found.table, times=table.times[first], keys=keys)
    is_series = series.steps_of(dates) is not None
    lags = min(table.lags, max(len(first) - MIN_ROWS, 0)) if is_series else 0
    return found._replace(table=dataclasses.replace(dates, keys=keys._replace(lags=lags)))


def with_edges_between(
    between: Between, names: tuple[str, ...], known: Constraints, samples: np.ndarray, find: Search
) -> tuple[np.ndarray, Influences, list[Finding]]:
    """The graphs [2, S, parents, N] with those edges, their influences, and findings."""
    (table, owners, is_spread, constant, units), findings = between, []
    if (count := len(table.values)) < MIN_ROWS:
        shown = tuple(np.compress(constant, names).tolist())
        message = (
            f"Only {count} {units} show {listed(map(quoted, shown))}, which none of them varies "
            "in. So the table says little or nothing of the edges there."
        )
        findings.append(Finding("few_rows", shown, message, count))
    if count < _FEWEST_GROUPS or len(owners) < 2:
        required = known.required[:, None] & (constant | constant[:, None])
        found = np.stack([required[2] & ~required[1] | required[0], required[1]])
        return _merged(samples, found[:, :, None], known), {}, findings

    among = _known_between(known, owners, is_spread, constant)
    has_causes = ~np.isin(table.names, table.context) | is_spread | among.required[-1]
    graphs, drawn = find(table, among._replace(allowed=among.allowed & has_causes))
    shape = *drawn.shape[:2], (table.keys.lags or 0) + 1, len(owners), len(owners)
    mean, variance = drawn[:, :, : shape[2] * shape[3]].reshape(shape)
    own = np.float32(owners[:, None] == np.arange(len(names)))
    found = own.T @ np.stack([mean & ~is_spread, variance | mean & is_spread]) @ own > 0
    allowed = known.allowed | np.eye(len(names), dtype=bool)  # A column may follow its own past.
    found &= (constant | constant[:, None]) & allowed[:, None, None]

    influences = {}
    by_chance = sorted(graphs.influences, key=lambda edge: graphs.probabilities[edge[0]][edge[1:]])
    for kind, cause, effect in by_chance:
        one = graphs.influences[kind, cause, effect]
        if is_spread[effect]:
            kind, one = kind.replace("mean", "variance"), one._replace(moment="variance")
        if constant[owners[cause]] or constant[owners[effect]]:
            influences[kind, int(owners[cause]), int(owners[effect])] = one
    return _merged(samples, found, known), influences, findings


def _merged(samples: np.ndarray, found: np.ndarray, known: Constraints) -> np.ndarray:
    """With the edges `found` [2, draws, lags, N, N], but for any that would close a cycle."""
    size, merged = len(known.before), samples.copy()
    found = found[:, np.arange(samples.shape[1]) % found.shape[1]]
    leads = closure(np.any(samples[:, :, :size] | found[:, :, 0], axis=0) | known.before)
    found[:, :, 0] &= ~leads.mT | known.required[-1]
    merged[:, :, : found.shape[2] * size] |= found.reshape(*samples.shape[:2], -1, size)
    return merged


def _between(table: Table, net: Callable[[np.ndarray], np.ndarray], units: str) -> Between:
    """`net` takes from a column's lines what the other grouping explains."""
    groups, each = Groups(table), []
    for index, column in enumerate(table.columns):
        if not table.varying[index]:
            values = np.full(len(groups.sizes), np.nan)
            np.fmin.at(values, groups.of_rows, table.values[:, index])
            each.append((column, values, index, False))
            continue
        own = net(lines(table, index)[:, : 1 if column.has_order else _MOST_SHARES])
        means = groups.means(own)
        each += [(Column(f"{column.name} {i}"), x, index, False) for i, x in enumerate(means.T)]
        if not column.has_only_shares and groups.sizes.min() > 1:
            squares = groups.sums((own - means[groups.of_rows])[:, 0] ** 2)
            variances = squares / (groups.counts(own[:, 0]) - 1).clip(1)
            logs = np.log(variances + variances.mean() / 20 + 1e-6).round(6)
            each.append((Column(f"{column.name} spread"), logs, index, True))
    each = [
        one
        for one in each
        if np.nanmax(one[1]) - np.nanmin(one[1]) > 1e-9 or one[0] in table.columns
    ]
    columns, values, owners, is_spread = zip(*each, strict=True)
    context = tuple(
        one.name for one, i in zip(columns, owners, strict=True) if table.names[i] in table.context
    )
    was_set = (groups.means(1.0 * table.intervened) > 0.5)[:, owners]
    weights = None if table.sampling_weights is None else groups.means(table.sampling_weights)
    between = Table.of(
        columns,
        np.column_stack(values),
        context=context,
        intervened=was_set,
        sampling_weights=weights,
    )
    return Between(between, np.array(owners), np.array(is_spread), ~table.varying, units)


def _known_between(
    known: Constraints, owners: np.ndarray, is_spread: np.ndarray, constant: np.ndarray
) -> Constraints:
    """A spread has no effects, and may follow its own column's mean."""
    before, allowed, required = (own[..., owners[:, None], owners] for own in known[:3])
    allowed = np.where(is_spread, [allowed[1], allowed[1] & False], allowed)
    allowed[0] |= (owners[:, None] == owners) & is_spread
    is_first = np.append(True, np.diff(owners) > 0)
    required &= np.outer(is_first, is_first) & (constant[owners] | constant[owners, None])
    return Constraints(before, allowed & ~is_spread[:, None], required)
