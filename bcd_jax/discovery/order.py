"""`--method order`."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted
from bcd_jax.discovery import gaps, order_remarks
from bcd_jax.discovery.fitted_model import ModelBuilder
from bcd_jax.discovery.method import SAMPLES, Found, Task, disagreement
from bcd_jax.discovery.model_check import check_model
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders import exact
from bcd_jax.orders.infer import infer, order_sampler
from bcd_jax.tables.table import NOMINAL, Table

_PRIOR_ROWS = 1.0  # the usual choice for BDeu
_FEWEST_SWEEPS = 16  # of the chains, for each completed table


class Order(Options, kw_only=True):
    """The posterior from local evidence and a sum over orders."""

    sweeps: int = option(
        200, f"length of the chains, beyond {exact.MOST_VARIABLES} columns", checks.whole
    )
    equivalent_sample_size: float = option(
        _PRIOR_ROWS,
        "rows that BDeu's prior is worth, for a categorical table",
        functools.partial(checks.within, low=1e-6, high=1e6),
    )
    imputations: int = option(
        0,
        "completed tables to average over, if cells are missing; 0 chooses "
        f"{gaps.FEWEST_IMPUTATIONS} to {gaps.MOST_IMPUTATIONS}",
        functools.partial(checks.whole, least=0, most=SAMPLES),
    )

    def find(self, task: Task) -> Found:
        table = _prepared(task.table)
        task = dataclasses.replace(task, table=table)
        evidence = self._evidence(task)
        task = dataclasses.replace(task, known=_without_meaningless_spread(task, evidence))
        _require_few_parents(table.names, task.known, evidence)
        imputations = (
            (self.imputations or gaps.usual_imputations(table)) if table.gappy.any() else 0
        )

        builder, each = ModelBuilder(table), []
        for last in self._posteriors(task, evidence, imputations):
            builder.add(last.evidence, last.inferred.samples)
            each.append(last.inferred)
        found = gaps.pooled(each)
        samples = dict(zip(MOMENTS, found.samples, strict=True))
        graphs = task.graphs(samples, dict(zip(KINDS, found.probabilities, strict=True)))

        findings = list(order_remarks.findings(task, evidence, found))
        diagnostics: dict[str, object] = {"families": found.families, "exact": found.chains is None}
        if imputations:
            diagnostics["imputations"] = imputations
        if found.chains is not None:
            advice = "longer chains (the option sweeps) or prior knowledge may settle them"
            diagnostics["spread"], doubts = disagreement(
                table.names, found.chains, "chains", advice
            )
            findings += doubts
        if isinstance(last.evidence, RegressionEvidence):
            findings += check_model(last.table, task.known, last.evidence, graphs.selected)
        if table.kind == "categorical":  # whose columns have no mean or variance to speak of
            graphs = task.graphs(
                {"any": graphs.samples["any"]}, {"any": graphs.probabilities["any"]}
            )
        notes = list(order_remarks.notes(table, evidence, found, imputations))
        return Found(graphs, findings, notes, diagnostics, builder.model())

    def _evidence(self, task: Task) -> Evidence:
        """Counts where every column is nominal, and otherwise regressions."""
        table, asked_for_counts = task.table, self.equivalent_sample_size != _PRIOR_ROWS
        if all(column.kind == NOMINAL for column in table.columns) or (
            asked_for_counts and table.kind == "categorical"
        ):
            return CountEvidence(table, self.equivalent_sample_size, task.pool)
        if asked_for_counts:
            raise InputError(
                f"`equivalent_sample_size` is for categorical tables, and this one is "
                f"{table.kind}: leave it out, or set `kind` to categorical"
            )
        return task.regression

    def _posteriors(
        self, task: Task, evidence: Evidence, imputations: int
    ) -> Iterable[gaps.Completed]:
        """Of the table itself or, if it has gaps, of each way to fill them."""
        random = np.random.default_rng(task.seed)
        if imputations:
            sweeps = max(2 * self.sweeps // imputations, _FEWEST_SWEEPS)
            orders = order_sampler(random, task.known, sweeps, task.pool)
            return gaps.completed_posteriors(task, evidence, random, orders, imputations)
        orders = order_sampler(random, task.known, self.sweeps, task.pool)
        found = infer(evidence, task.known, random, orders, SAMPLES, task.say)
        return [gaps.Completed(task.table, evidence, found)]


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
            columns[index] = column._replace(levels=tuple(column.levels[code] for code in order))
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
