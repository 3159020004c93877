"""The edges of columns that are constant within groups, from a table with one row for each group.

That table has those columns, and the mean and the log spread of every other. Edges among the means
are found too, so that they cannot pass for others, but are not reported: a group is their cause.
"""

from collections.abc import Callable

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.groups import Groups, lines
from bcd_jax.discovery.result import Result
from bcd_jax.graphs.influence import Influences
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import Column, Table

_FEWEST_GROUPS = 8  # with fewer, no edge could outweigh its prior
_MOST_SHARES = 3  # of a column of labels


def with_edges_between_groups(
    table: Table,
    known: Constraints,
    samples: np.ndarray,
    find: Callable[[Table, Constraints], Result],
) -> tuple[np.ndarray, Influences, list[Finding]]:
    """The graphs [2, S, parents, N] with those edges, their influences, and findings."""
    constant, count, findings = ~table.varying, len(Groups(table).sizes), []
    if count < MIN_ROWS:
        names = tuple(np.compress(constant, table.names).tolist())
        message = (
            f"Only {count} groups show {listed(map(quoted, names))}, which no group varies in. "
            "So the table says little or nothing of the edges there."
        )
        findings.append(Finding("few_rows", names, message, count))
    if count < _FEWEST_GROUPS:
        required = known.required[:, None] & (constant | constant[:, None])
        found = np.stack([required[2] & ~required[1] | required[0], required[1]])
        return _merged(samples, found, known), {}, findings

    between, owners, is_spread = _of_the_groups(table)
    graphs = find(between, _known_between(known, owners, is_spread, constant)).graphs
    mean, variance = (graphs.samples.get(kind, graphs.samples["any"]) for kind in MOMENTS)
    variance = variance & ("variance" in graphs.kinds)
    own = np.float32(owners[:, None] == np.arange(table.variables))
    found = own.T @ np.stack([mean & ~is_spread, variance | mean & is_spread]) @ own > 0
    found &= (constant | constant[:, None]) & known.allowed[:, None]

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
    size, merged = len(known.before), samples.copy()
    found = found[:, np.arange(samples.shape[1]) % found.shape[1]]
    leads = closure(np.any(samples[:, :, :size] | found, axis=0) | known.before)
    merged[:, :, :size] |= found & (~leads.mT | known.required[-1])
    return merged


def _of_the_groups(table: Table) -> tuple[Table, np.ndarray, np.ndarray]:
    """With the variable that each of its columns stems from, and whether it is a spread."""
    groups, each = Groups(table), []
    for index, column in enumerate(table.columns):
        if not table.varying[index]:
            values = np.full(len(groups.sizes), np.nan)
            np.fmin.at(values, groups.of_rows, table.values[:, index])
            each.append((column, values, index, False))
            continue
        own = lines(table, index)[:, : 1 if column.has_order else _MOST_SHARES]
        means = groups.means(own)
        each += [(Column(f"{column.name} {i}"), x, index, False) for i, x in enumerate(means.T)]
        if not column.has_only_shares and groups.sizes.min() > 1:
            squares = groups.sums((own - means[groups.of_rows])[:, 0] ** 2)
            variances = squares / (groups.counts(own[:, 0]) - 1).clip(1)
            logs = np.log(variances + variances.mean() / 20).round(6)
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
    return between, np.array(owners), np.array(is_spread)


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
