"""`--method order`."""

import functools
from concurrent.futures import Executor

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.findings import Finding
from bcd_jax.discovery import gaps, order_remarks
from bcd_jax.discovery.design import (
    COUNTS,
    FEWEST_IMPUTATIONS,
    MOST_IMPUTATIONS,
    MOST_SAMPLES,
    PRIOR_ROWS,
    REGRESSIONS,
    Design,
    make_design,
    make_evidence,
)
from bcd_jax.discovery.doubt.posterior import doubted
from bcd_jax.discovery.fitted_model import ModelBuilder, thinned
from bcd_jax.discovery.influences import with_influences
from bcd_jax.discovery.labels import regressions_fit_better
from bcd_jax.discovery.method import Found, Say, disagreement
from bcd_jax.discovery.model_check import check_model
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders import exact
from bcd_jax.tables.table import Table


class Order(Options, kw_only=True):
    """The posterior from local evidence and a sum over orders."""

    sweeps: int = option(
        200, f"length of the chains, beyond {exact.MOST_VARIABLES} columns", checks.whole
    )
    equivalent_sample_size: float = option(
        PRIOR_ROWS,
        "rows that BDeu's prior is worth, for a categorical table",
        functools.partial(checks.within, low=1e-6, high=1e6),
    )
    imputations: int = option(
        0,
        "completed tables to average over, if cells are missing; 0 chooses "
        f"{FEWEST_IMPUTATIONS} to {MOST_IMPUTATIONS}",
        functools.partial(checks.whole, least=0, most=MOST_SAMPLES),
    )
    plain: bool = option(
        False, "give the posterior that takes the model to be right, with no doubt", checks.switch
    )
    raw_scales: bool = option(
        False, "model skewed, positive columns as they are, not by their logarithms", checks.switch
    )

    def find(self, table: Table, known: Constraints, seed: int, pool: Executor, say: Say) -> Found:
        design = self.design(table, known, seed, pool, say)
        evidence, imputations = make_evidence(design, pool), design.imputations
        random = np.random.default_rng(seed)
        builder = ModelBuilder(design, evidence, imputations or 1)
        each, plain = [], []
        doubts: list[Finding] = []
        for last in gaps.posteriors(design, evidence, random, self.sweeps, say):
            inferred, for_effects = last.inferred, thinned(last.inferred.samples)
            plain.append(inferred.probabilities[-1])
            if design.recalibrate:
                say("weighing how far the model can be trusted")
                inferred, for_effects, doubts = doubted(
                    random, last.for_checks(design), design.known, design.dependence
                )
            builder.add(last.table.values, last.evidence, for_effects)
            each.append(inferred)
        found, model = gaps.pooled(each), builder.model(np.mean(plain, axis=0))
        samples = dict(zip(MOMENTS, found.samples, strict=True))
        graphs = GraphDistribution.from_samples(
            table.names, samples, dict(zip(KINDS, found.probabilities, strict=True)), known.before
        )

        findings = [*doubts, *order_remarks.findings(design, evidence, found)]
        diagnostics: dict[str, object] = {"families": found.families, "exact": found.chains is None}
        diagnostics |= {"model": design.model, "doubted": design.recalibrate}
        if imputations:
            diagnostics["imputations"] = imputations
        if found.chains is not None:
            advice = "longer chains (the option sweeps) or prior knowledge may settle them"
            diagnostics["spread"], unsettled = disagreement(
                table.names, found.chains, "chains", advice
            )
            findings += unsettled
        some_rows, checked, _ = last.for_checks(design)
        if isinstance(checked, RegressionEvidence):
            findings += check_model(
                some_rows, design.known, checked, graphs, findings, design.recalibrate
            )
        graphs = with_influences(graphs, last.table, model.commonest_first())
        if table.kind == "categorical":  # whose columns have no mean or variance to speak of
            graphs = graphs.union()
        notes = list(order_remarks.notes(design, evidence, found))
        return Found(graphs, findings, notes, diagnostics, model)

    def design(
        self, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
    ) -> Design:
        """For a table of labels, a trial fit chooses between counts and regressions."""
        options = {name: value for name, value in vars(self).items() if name != "sweeps"}
        design = make_design(table, known, seed=seed, **options)
        is_open = not self.plain and self.equivalent_sample_size == PRIOR_ROWS
        if is_open and design.model == COUNTS and regressions_fit_better(design, pool, say):
            return make_design(table, known, seed=seed, model=REGRESSIONS, **options)
        return design
