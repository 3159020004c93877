"""`--method order`."""

import functools
from collections.abc import Iterable

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax.discovery import gaps, order_remarks
from bcd_jax.discovery.doubt.posterior import doubted
from bcd_jax.discovery.fitted_model import ModelBuilder, thinned
from bcd_jax.discovery.influences import with_influences
from bcd_jax.discovery.labels import regressions_fit_better
from bcd_jax.discovery.method import SAMPLES, Found, Task, disagreement
from bcd_jax.discovery.model_check import check_model
from bcd_jax.discovery.order_setting import Setting
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.learners.base import Options, option
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders import exact
from bcd_jax.orders.infer import infer, order_sampler
from bcd_jax.tables.table import NOMINAL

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
    plain: bool = option(
        False, "give the posterior that takes the model to be right, with no doubt", checks.switch
    )
    raw_scales: bool = option(
        False, "model skewed, positive columns as they are, not by their logarithms", checks.switch
    )

    def find(self, task: Task) -> Found:
        setting = self.setting(task)
        task, table = setting.task, setting.task.table
        imputations = (
            (self.imputations or gaps.usual_imputations(table)) if table.gappy.any() else 0
        )
        random, builder = np.random.default_rng(task.seed), ModelBuilder(setting, imputations or 1)
        each, plain = [], []
        doubts: list[Finding] = []
        for last in self.posteriors(setting, random, imputations):
            inferred, for_effects = last.inferred, thinned(last.inferred.samples)
            plain.append(inferred.probabilities[-1])
            if setting.doubting:
                task.say("weighing how far the model can be trusted")
                inferred, for_effects, doubts = doubted(
                    random, last.for_checks(), task.known, setting.dependence
                )
            builder.add(last.table.values, last.evidence, for_effects)
            each.append(inferred)
        found, model = gaps.pooled(each), builder.model(np.mean(plain, axis=0))
        samples = dict(zip(MOMENTS, found.samples, strict=True))
        graphs = task.graphs(samples, dict(zip(KINDS, found.probabilities, strict=True)))

        findings = [*doubts, *order_remarks.findings(setting, found)]
        diagnostics: dict[str, object] = {"families": found.families, "exact": found.chains is None}
        diagnostics["doubted"] = setting.doubting
        if imputations:
            diagnostics["imputations"] = imputations
        if found.chains is not None:
            advice = "longer chains (the option sweeps) or prior knowledge may settle them"
            diagnostics["spread"], unsettled = disagreement(
                table.names, found.chains, "chains", advice
            )
            findings += unsettled
        some_rows, evidence, _ = last.for_checks()
        if isinstance(evidence, RegressionEvidence):
            findings += check_model(
                some_rows, task.known, evidence, graphs, findings, setting.doubting
            )
        graphs = with_influences(graphs, last.table, model.commonest_first())
        if table.kind == "categorical":  # whose columns have no mean or variance to speak of
            graphs = graphs.union()
        notes = list(order_remarks.notes(setting, found, imputations))
        return Found(graphs, findings, notes, diagnostics, model)

    def setting(self, task: Task) -> Setting:
        setting = Setting.of(task, self._evidence, self.plain)
        is_open = not self.plain and self.equivalent_sample_size == _PRIOR_ROWS
        if is_open and not setting.doubting and regressions_fit_better(setting):
            return Setting.of(task, lambda own: own.regression(self.raw_scales), self.plain)
        return setting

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
        return task.regression(self.raw_scales)

    def posteriors(
        self, setting: Setting, random: np.random.Generator, imputations: int = 0
    ) -> Iterable[gaps.Completed]:
        """The plain one of the table itself or, if it has gaps, of each way to fill them."""
        task = setting.task
        if imputations:
            sweeps = max(2 * self.sweeps // imputations, _FEWEST_SWEEPS)
            orders = order_sampler(random, task.known, sweeps)
            return gaps.completed_posteriors(setting, random, orders, imputations)
        orders = order_sampler(random, task.known, self.sweeps)
        found = infer(
            setting.evidence, task.known, random, orders, SAMPLES, task.say, setting.surplus_rows
        )
        return [gaps.Completed(task.table, setting.evidence, found)]
