"""Columns of 0 and 1 that are the levels of one variable."""

import math
from typing import NamedTuple

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import Table, sample_of

_SWITCHES = {("0", "1"), ("false", "true"), ("no", "yes")}
# The chance that independent columns never meet, shared among a table's pairs of switches.
_FALSE_ALARMS = 1e-3
# The chance that one further column does, which only adds a name to a true finding.
_FALSE_MEMBERS = 0.01
# A sample rules out most pairs, and those that remain are tried on every row.
_SAMPLE_ROWS = 5000


class Dummies(NamedTuple):
    names: tuple[str, ...]
    complete: bool  # every row has one of them, so the reference level is among them


def find(table: Table) -> list[Dummies]:
    """Sets of columns that are never 1 together, although chance would often have them so."""
    switches = [
        position
        for position, column in enumerate(table.columns)
        if tuple(level.casefold() for level in column.levels) in _SWITCHES
    ]
    if len(switches) < 2:
        return []
    ones = (sample_of(table, _SAMPLE_ROWS)[:, switches] == 1).astype(float)
    apart = ones.T @ ones == 0
    # The commonest come first, as they give the most evidence for the rarer ones.
    waiting = [int(i) for i in np.argsort(-ones.sum(axis=0), kind="stable")]
    found = []
    while waiting:
        first = waiting.pop(0)
        partners = [switches[i] for i in waiting if apart[first, i]]
        members, log_chance = _grow(table, switches[first], partners)
        if log_chance < math.log(_FALSE_ALARMS / math.comb(len(switches), 2)):
            waiting = [i for i in waiting if switches[i] not in members]
            complete = not (table.values[:, members].sum(axis=1) == 0).any()
            found.append(Dummies(tuple(table.names[i] for i in sorted(members)), complete))
    return found


def report(found: list[Dummies], table: Table, remarks: Remarks) -> None:
    for names, complete in found:
        if set(names) <= set(table.context):
            continue
        how = "Exactly one of {} is" if complete else "At most one of {} is"
        remarks.warn(
            "suspect_column",
            f"{how.format(listed(map(quoted, names)))} set in each row, so they look like dummies "
            "of one variable. They exclude each other by construction, and an edge between them "
            "means nothing. Replace them with one column that names the level.",
            *names,
        )


def _grow(table: Table, first: int, partners: list[int]) -> tuple[list[int], float]:
    """The columns that join the first, and the log of the chance that they all would."""
    members, log_chance = [first], 0.0
    taken = table.values[:, first] == 1
    for partner in partners:
        ones = table.values[:, partner] == 1
        if (taken & ones).any():
            continue
        shared = table.observed[:, first] & table.observed[:, partner]
        counts = (int(table.weights[rows & shared].sum()) for rows in (shared, taken, ones))
        log_miss = _log_chance_of_missing(*counts)
        if log_miss < math.log(_FALSE_MEMBERS):
            members.append(partner)
            log_chance += log_miss
            taken |= ones
    return members, log_chance


def _log_chance_of_missing(rows: int, taken: int, drawn: int) -> float:
    """That random rows all miss the taken ones: C(rows − taken, drawn) / C(rows, drawn)."""

    def log_draws(available: int) -> float:
        return math.lgamma(available + 1) - math.lgamma(available - drawn + 1)

    return log_draws(rows - taken) - log_draws(rows)
