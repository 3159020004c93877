"""`--method order`."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery import gaps
from bcd_jax.discovery.fitted_model import ModelBuilder
from bcd_jax.discovery.method import SAMPLES, Found, Task, disagreement
from bcd_jax.discovery.model_check import check_model
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.mechanism import Evidence, FittedModel
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders import exact
from bcd_jax.orders.infer import Inferred, infer, order_sampler
from bcd_jax.tables.limits import MIN_ROWS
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
        task = dataclasses.replace(task, table=_prepared(task.table))
        evidence = self._evidence(task)
        names = task.table.names
        task = dataclasses.replace(task, known=_without_meaningless_spread(task, evidence))
        _require_few_parents(names, task.known, evidence)
        found, model, complete, evidence = self._infer(task, evidence)
        graphs = task.graphs(
            dict(zip(MOMENTS, found.samples, strict=True)),
            dict(zip(KINDS, found.probabilities, strict=True)),
        )

        findings = list(_doubts_about_the_targets(task.table, evidence))
        diagnostics: dict[str, object] = {"families": found.families, "exact": found.chains is None}
        if found.chains is not None:
            advice = "longer chains (the option sweeps) or prior knowledge may settle them"
            diagnostics["spread"], doubts = disagreement(names, found.chains, "chains", advice)
            findings += doubts
        findings += _doubts_about_the_search(task, evidence, found)
        if isinstance(evidence, RegressionEvidence):
            findings += check_model(complete, task.known, evidence, graphs.selected)

        notes = list(_about_the_model(task.table, evidence))
        if not task.table.observed.all():
            diagnostics["imputations"] = kept = self._imputations(task.table)
            findings += gaps.seldom_together(task.table)
            notes.append(
                f"The probabilities are an average over {kept} draws of the missing cells. That is "
                "valid if a cell's being missing depends only on cells that are observed."
            )
        how = "summed exactly" if found.chains is None else f"sampled by {len(found.chains)} chains"
        notes.append(f"{found.families:,} sets of parents were weighed, and orders were {how}.")
        if task.table.kind == "categorical":  # whose columns have no mean or variance to speak of
            graphs = task.graphs(
                {"any": graphs.samples["any"]}, {"any": graphs.probabilities["any"]}
            )
        return Found(graphs, findings, notes, diagnostics, model)

    def _imputations(self, table: Table) -> int:
        return self.imputations or gaps.usual_imputations(table)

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

    def _infer(
        self, task: Task, evidence: Evidence
    ) -> tuple[Inferred, FittedModel, Table, Evidence]:
        """The posterior and its mechanisms; and for checks a complete table and its evidence."""
        table, random, builder = (
            task.table,
            np.random.default_rng(task.seed),
            ModelBuilder(task.table),
        )
        if table.observed.all():
            orders = order_sampler(random, task.known, self.sweeps, task.pool)
            found = infer(evidence, task.known, random, orders, SAMPLES, task.say)
            builder.add(evidence, found.samples)
            return found, builder.model(), table, evidence
        imputations = self._imputations(table)
        sweeps = max(2 * self.sweeps // imputations, _FEWEST_SWEEPS)
        orders, each = order_sampler(random, task.known, sweeps, task.pool), []
        for values, completed, found in gaps.completed_posteriors(
            task, evidence, random, orders, imputations
        ):
            builder.add(completed, found.samples)
            each.append(found)
            table = dataclasses.replace(table, values=values)
        return gaps.pooled(each), builder.model(), table, completed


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


def _about_the_model(table: Table, evidence: Evidence) -> Iterator[str]:
    if isinstance(evidence, CountEvidence):
        return
    effects = [column for column in table.columns if column.name not in table.context]
    spreadless = {
        name for name, has in zip(table.names, evidence.has_spread, strict=True) if not has
    }
    if shown := [quoted(column.name) for column in effects if column.name in spreadless]:
        yield f"Edges into {listed(shown)} move the levels' shares, and count as mean edges."
    for column in effects:
        if column.kind == NOMINAL and len(column.levels) > MOST_CLASSES:
            yield (
                f"As an effect, {quoted(column.name)} is modelled by its {MOST_CLASSES - 1} "
                "commonest levels and the rest together. As a cause, every level counts."
            )


def _doubts_about_the_targets(table: Table, evidence: Evidence) -> Iterator[Finding]:
    if not table.intervened.any() and evidence.reversible.any():
        yield Finding(
            "unsure_direction",
            (),
            "No row has an intervention, so graphs with the same independences fit equally well: "
            "A → B cannot be told from B → A unless other edges or prior knowledge force it. Such "
            "graphs share their probability evenly.",
        )
    free_rows = table.weights @ ~table.intervened
    if unseen := tuple(table.names[index] for index in np.flatnonzero(free_rows < MIN_ROWS)):
        yield Finding(
            "few_rows",
            unseen,
            f"Fewer than {MIN_ROWS} rows are without an intervention on "
            f"{listed(map(quoted, unseen))}, so the table says little or nothing of the causes "
            "there.",
        )


def _doubts_about_the_search(task: Task, evidence: Evidence, found: Inferred) -> Iterator[Finding]:
    if not found.settled:
        yield Finding(
            "not_converged",
            (),
            "The search for parents was still finding new candidates when it stopped, so "
            "edges may be missing or too sure. Fewer columns or prior knowledge would help.",
        )
    most = np.array(evidence.most_parents)[:, None, None]
    limited = (found.samples.sum(axis=2) == most) & (task.known.allowed.sum(axis=1)[:, None] > most)
    usually = limited.any(axis=0).mean(axis=0) > 0.5
    if full := tuple(task.table.names[index] for index in np.flatnonzero(usually)):
        yield Finding(
            "parent_limit",
            full,
            f"The search stopped at its limit on the number of parents for "
            f"{listed(map(quoted, full))}.",
        )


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
