"""All that `--method order` settles before it searches: rows, evidence and allowed edges."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted
from bcd_jax.discovery.dependence import Dependence, row_dependence
from bcd_jax.discovery.method import Task
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.score import TRUSTED_ROWS
from bcd_jax.tables.design import design_factors
from bcd_jax.tables.duplicates import copies
from bcd_jax.tables.table import NOMINAL, Table

_FEWEST_CELLS = 6  # of a design. Two columns that were split at their medians can balance four


class Setting(NamedTuple):
    task: Task
    evidence: Evidence
    dependence: Dependence
    worth: np.ndarray  # [rows]  what each counts for in the evidence
    factors: tuple[str, ...]  # of a designed grid, which get no causes
    doubting: bool  # whether the posterior allows for a wrong model, which needs regressions

    @property
    def surplus_rows(self) -> float:
        """See `Prior`."""
        return max(float(self.worth.sum()) - TRUSTED_ROWS, 0) if self.doubting else 0

    @classmethod
    def of(cls, task: Task, evidence_of: Callable[[Task], Evidence], plain: bool) -> Self:
        has_counts = task.table.observations > len(task.table.values)
        task = dataclasses.replace(task, table=(table := _prepared(task.table)))
        evidence, dependence = evidence_of(task), row_dependence(table)
        regressions = isinstance(evidence, RegressionEvidence)
        shares = np.ones(len(table.values))
        if doubting := regressions and not plain:
            shares = (shares if has_counts else 1 / copies(table)) / dependence.typical
            evidence = evidence.on_rows(shares)
        factors = _factors(table) if regressions else ()
        known = _without_meaningless_spread(task, evidence)
        known = known._replace(
            allowed=known.allowed & (~np.isin(table.names, factors) | known.required[2])
        )
        _require_few_parents(table.names, known, evidence)
        task = dataclasses.replace(task, known=known)
        return cls(task, evidence, dependence, table.weights * shares, factors, doubting)


def _factors(table: Table) -> tuple[str, ...]:
    names = design_factors(table)
    columns = (table.values[:, table.names.index(name)] for name in names)
    cells = math.prod(len(np.unique(column[~np.isnan(column)])) for column in columns)
    return names if cells >= _FEWEST_CELLS else ()


def _prepared(table: Table) -> Table:
    """With a row for each observation if there are gaps, since each gets values of its own.

    Nominal levels are numbered as they first appear. The model treats them alike in any case, but
    now not even the random numbers depend on their names.
    """
    table = table if table.observed.all() else table.written_out()
    columns, values = list(table.columns), table.values.copy()
    for index, column in enumerate(columns):
        if column.kind == NOMINAL:
            seen = np.flatnonzero(table.observed[:, index])
            codes, first = values[seen, index].astype(int), np.full(len(column.levels), len(values))
            np.minimum.at(first, codes, seen)
            order = np.argsort(first)
            values[seen, index] = np.argsort(order)[codes]
            levels = tuple(column.levels[code] for code in order)
            columns[index] = column._replace(levels=levels, places=tuple(order.tolist()))
    return dataclasses.replace(table, columns=tuple(columns), values=values)


def _without_meaningless_spread(task: Task, evidence: Evidence) -> Constraints:
    """The shares of a nominal column's levels, or of a yes and a no, say all there is to say."""
    known = task.known
    mean, variance = known.allowed
    if task.table.kind == "categorical":
        # The knowledge speaks of one graph, but an ordinal effect may still spread out.
        variance = mean
    needed = known.required[1] | (known.required[2] & ~mean)
    for cause, effect in np.argwhere(needed & ~evidence.has_spread):
        if len(task.table.columns[effect].levels) > 2:
            raise InputError(
                f"the knowledge requires {quoted(task.table.names[cause])} to move the variance of "
                f"{quoted(task.table.names[effect])}, which is nominal: leave out the kind of edge"
            )
    return known._replace(allowed=np.stack([mean, variance & (evidence.has_spread | needed)]))


def _require_few_parents(names: Sequence[str], known: Constraints, evidence: Evidence) -> None:
    mean, variance, either = known.required
    open_kind = either & ~mean & ~variance
    graphs = (
        mean | (open_kind & known.allowed[0]),
        variance | (open_kind & ~known.allowed[0]),
    )
    for graph, most in zip(graphs, evidence.most_parents, strict=True):
        for child in np.flatnonzero(graph.sum(axis=0) > most).tolist():
            raise InputError(
                f"the knowledge requires {graph[:, child].sum()} parents of one kind for "
                f"{quoted(names[child])}, and this method allows {most}"
            )
