"""`--method order`: design → family scores → graphs → recalibration → checks → result."""

import dataclasses
import math
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax.diagnostics.contradictions import contradicted_knowledge
from bcd_jax.diagnostics.directions import Comparison, contests
from bcd_jax.diagnostics.recalibration import recalibrate
from bcd_jax.diagnostics.residuals import check_model
from bcd_jax.discovery import gaps, remarks
from bcd_jax.discovery.between_groups import of_the_dates, of_the_groups, with_edges_between
from bcd_jax.discovery.design import (
    COUNTS,
    PRIOR_ROWS,
    REGRESSIONS,
    Design,
    Say,
    make_design,
    make_evidence,
    regression_evidence,
)
from bcd_jax.discovery.influences import commonest_families, with_influences
from bcd_jax.discovery.options import OrderOptions
from bcd_jax.discovery.restarts import disagreement
from bcd_jax.discovery.result import PlainLinks, Result
from bcd_jax.discovery.shocks import are_crossed
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.influence import Influences
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.redraw import redraw, thinned
from bcd_jax.graphs.selection import select
from bcd_jax.mechanisms.families import Family, families_of, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.infer import Inferred
from bcd_jax.orders.score_cache import ScoreCache
from bcd_jax.tables.limits import MAX_ROWS
from bcd_jax.tables.table import CALENDAR, CONTINUOUS, VOLATILITY, Table

_CHECKED_IMPUTATIONS = 4  # one from each chain. Checks cost several fits for each edge
_CLEARLY = 5.0  # nats, or odds of 150 to 1, by which regressions must beat counts
_FOR_A_SURPLUS_ROW = 0.01  # further nats: that counts cannot misfit matters more with more rows
_TRIED_GRAPHS = 32  # among which a likely one is found for that comparison


class Plain(NamedTuple):
    """The posterior that takes the model to be right, with what was fitted for it."""

    design: Design
    inferred: Inferred
    graphs: GraphDistribution
    selected: list[Family]  # that graph's families, each in its best form
    cache: ScoreCache  # of the last imputation
    table: Table  # that imputation
    fills: list[np.ndarray]  # the filled cells of a few earlier ones

    def imputed(self) -> Iterator[tuple[Table, Evidence]]:
        """The last imputation, and then those others. Mechanisms get the likeliest scales."""
        evidence = self.cache.evidence.on_scales(self.inferred.best_scales)
        yield self.table, evidence
        for cells in self.fills:
            values = self.table.values.copy()
            values[~self.design.table.observed] = cells
            yield dataclasses.replace(self.table, values=values), evidence.completed(values)

    def checked(self) -> list[tuple[Table, Evidence]]:
        """A long table is judged on a sample of its rows."""
        if len(rows := self.design.checked_rows) == len(self.table.values):
            return list(self.imputed())
        return [(table.take(rows), evidence.take(rows)) for table, evidence in self.imputed()]


def find(
    options: OrderOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> Result:
    return _find(options, table, known, seed, pool, say)[0]


def _find(
    options: OrderOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> tuple[Result, np.ndarray]:
    """With its samples [2, S, parents, N], which tell their lags."""

    def search(between: Table, known: Constraints) -> tuple[GraphDistribution, np.ndarray]:
        result, samples = _find(options, between, known, seed, pool, say)
        return result.graphs, samples

    plain, random = plain_posterior(options, table, known, seed, pool, say)
    design, inferred, graphs, selected, cache, *_ = plain
    checked, samples, size = plain.checked(), inferred.samples, table.variables
    evidence = checked[0][1]
    comparison = Comparison(evidence, selected, design.known, checked[0][0].groups)

    findings: list[Finding] = []
    # These come first, since a redrawn graph may lack a parent without which a sign turns.
    families, confounded = commonest_families(samples), np.zeros((size, size), bool)
    if design.recalibrate:
        say("weighing how far the model can be trusted")
        chances = inferred.probabilities[-1, :size]
        directions = contests(comparison, cache, chances).chances()
        # Such a column is nearly always laid out in advance, which its model does not know.
        directions = np.where(are_crossed(table), directions.clip(max=0.5), directions)
        wanted, real, confounded, findings = recalibrate(
            checked, cache.evidence, selected, chances, directions, design.known, design.dependence
        )
        samples = _redrawn(random, samples, wanted, real, design.known)
        graphs, families = _distribution(design, samples), families + commonest_families(samples)
    findings += remarks.findings(design, cache.evidence, inferred.settled, samples)
    findings += contradicted_knowledge(design.table, known, cache, comparison, design.dependence)
    influences: Influences = {}
    further = [] if table.varying.all() else [of_the_groups(table)]
    for between in further + ([of_the_dates(design.table)] if design.table.shared else []):
        samples, own, about = with_edges_between(between, table.names, known, samples, search)
        graphs, findings = _distribution(design, samples), findings + about
        influences = {**influences, **own}

    names = zip(table.columns, evidence.effects, strict=False)
    scales = {column.name: effect.name for column, effect in names if column.kind == CONTINUOUS}
    diagnostics = {
        "families": inferred.families,
        "exact": inferred.chains is None,
        "model": design.model,
        "doubted": design.recalibrate,
        "scales": scales,
    }
    if design.table.times is not None or design.table.lags:
        seasons = (design.table.names[place] for place in design.table.places_of(CALENDAR))
        diagnostics |= {"lags": design.table.lags, "calendar": list(seasons)}
    if design.imputations:
        diagnostics["imputations"] = design.imputations
    if inferred.chains is not None:
        advice = "longer chains (the option sweeps) or prior knowledge may settle them"
        spread, unsettled = disagreement(table.names, inferred.chains, "chains", advice)
        diagnostics["spread"], findings = spread, findings + unsettled
    if regressions := [(t, e) for t, e in checked if isinstance(e, RegressionEvidence)]:
        whole = selected if design.table.terms else ()
        in_a_step = known if whole else design.known
        findings += check_model(regressions, in_a_step, graphs, findings, design.recalibrate, whole)

    # An edge that only a long table shows needs all of its rows for a sign.
    is_long = len(design.checked_rows) < len(design.table.values)
    graphs = with_influences(graphs, plain.imputed() if is_long else checked, families)
    graphs = graphs._replace(influences={**graphs.influences, **influences})
    shown = np.tile(graphs.selected["any"], (design.table.lags + 1, 1))
    stepped = [
        (family.child, parent, cut)
        for family in selected
        for parent, cut, partner, _ in family.steps
        if partner < 0 and parent < len(shown) and shown[parent, family.child]
    ]
    result = Result(
        # The columns of a categorical table have no mean or variance to speak of.
        graphs=graphs.union() if table.kind == "categorical" else graphs,
        method="order",
        config={},
        findings=tuple(findings),
        notes=tuple(remarks.notes(design, evidence, inferred, scales, stepped)),
        diagnostics=diagnostics,
        plain=PlainLinks(plain.graphs.link_probabilities, confounded),
    )
    return result, samples


def plain_posterior(
    options: OrderOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> tuple[Plain, np.random.Generator]:
    """Of all imputations together. Labels start again with regressions, if those fit better."""
    settings = {name: value for name, value in vars(options).items() if name != "sweeps"}
    is_open = not options.plain and options.equivalent_sample_size == PRIOR_ROWS
    for model in None, REGRESSIONS:
        design = make_design(table, known, seed=seed, model=model, **settings)
        random = np.random.default_rng(seed)
        posteriors = gaps.posteriors(
            design, make_evidence(design, pool), random, options.sweeps, say
        )
        last = next(posteriors)
        if not (is_open and design.model == COUNTS and _regressions_fit_better(design, last, pool)):
            break

    kept = np.linspace(0, design.imputations - 1, _CHECKED_IMPUTATIONS).astype(int)
    each, fills = [last.inferred], []
    for turn, following in enumerate(posteriors):
        if turn in kept:
            fills.append(last.table.values[~design.table.observed])
        last = following
        each.append(last.inferred)
    inferred = gaps.pooled(each)
    graphs = _distribution(design, inferred.samples, inferred.probabilities)
    selected = last.cache.in_best_form(_selected(design, inferred), inferred.best_scales)
    return Plain(design, inferred, graphs, selected, last.cache, last.table, fills), random


def _regressions_fit_better(design: Design, counts: gaps.Completed, pool: Executor) -> bool:
    """Than counts, for a table of labels, on the graph that the counts themselves like best.

    Without experiments, directions rest on colliders, which need a family with two parents. Counts
    pay for every combination of the parents' levels. With a few thousand rows that price outweighs
    the evidence of a collider, and decides where it goes: a sure, wrong direction. A regression
    pays for each parent once, and for their interaction only as far as the table shows one.

    Counts remain the better model of sharp rules, and they alone give equivalent graphs the same
    evidence. They stay where experiments make them safe, and for too many levels.
    """
    table, evidence = design.table, counts.cache.evidence
    levels = [len(column.levels) for column in table.columns]
    if table.intervened.any() or table.observations > MAX_ROWS or max(levels) > MOST_CLASSES:
        return False
    samples = counts.inferred.samples
    tried = samples[:, :: max(samples.shape[1] // _TRIED_GRAPHS, 1)]
    graphs = [families_of(*graph) for graph in tried.swapaxes(0, 1)]
    best = max(graphs, key=lambda families: evidence.log_evidence(families).sum())

    # Regressions can save no more than the price of the cells in the tables of several parents.
    several = [family for family in best if family.parents.bit_count() > 1]
    cells = sum(math.prod(levels[i] for i in members(family.columns)) for family in several)
    needed = _CLEARLY + _FOR_A_SURPLUS_ROW * design.surplus_rows
    if cells * np.log(table.observations) < needed:
        return False
    regressions = regression_evidence(design, pool).completed(counts.table.values)
    return bool(regressions.log_evidence(best).sum() - evidence.log_evidence(best).sum() > needed)


def _distribution(
    design: Design, samples: np.ndarray, probabilities: np.ndarray | None = None
) -> GraphDistribution:
    """From samples [2, S, parents, N], and probabilities that are better than their shares."""
    table, size = design.table, design.table.variables
    names, before = table.names[:size], design.known.before
    if table.lags:
        by_lag = _by_lag(samples, table.lags).copy()
        for place in table.places_of(VOLATILITY):  # A column's past volatility is shown at lag 1.
            by_lag[:, :, 1] |= samples[:, :, place, None] & np.eye(size, dtype=bool)
        return GraphDistribution.of_a_series(names, by_lag, before)
    chances = (
        None if probabilities is None else dict(zip(KINDS, probabilities[:, :size], strict=True))
    )
    graphs = dict(zip(MOMENTS, samples[:, :, :size], strict=True))
    return GraphDistribution.from_samples(names, graphs, chances, before)


def _by_lag(graphs: np.ndarray, lags: int) -> np.ndarray:
    """A view [..., lags from 0, N, N] of graphs [..., parents, N]."""
    size = graphs.shape[-1]
    return graphs[..., : (lags + 1) * size, :].reshape(*graphs.shape[:-2], lags + 1, size, size)


def _selected(design: Design, inferred: Inferred) -> list[Family]:
    """The selected graph within a step, with the likely terms. A likely pair gets its best lag."""
    size, lags, chances = design.table.variables, design.table.lags, inferred.probabilities
    chosen = chances[:2] > 0.5
    within = dict(zip(KINDS, chances[:, :size], strict=True))
    graphs = select(design.table.names[:size], within, design.known.before)
    chosen[:, :size] = [graphs[moment] for moment in MOMENTS]
    if lags:
        is_likely = _by_lag(inferred.samples, lags).any(axis=2).mean(axis=1) > 0.5
        lacking = is_likely & ~_by_lag(chosen, lags).any(axis=1)
        best = 1 + _by_lag(chances[:2], lags)[:, 1:].argmax(axis=1)
        roles, causes, effects = np.nonzero(lacking)
        chosen[roles, best[lacking] * size + causes, effects] = True
    return families_of(*chosen)


def _redrawn(
    random: np.random.Generator,
    samples: np.ndarray,
    wanted: np.ndarray,
    real: np.ndarray,
    known: Constraints,
) -> np.ndarray:
    size, redrawn = len(wanted), samples.copy()
    present = redraw(random, samples[:, :, :size], wanted, known.within_a_step())
    by_lag = _by_lag(redrawn, known.lags)
    # An edge that is required at some lag stays in the samples that have it within a step.
    by_lag[:, :, 0] = np.where(
        known.required[-1, :size] & (known.lags > 0), by_lag[:, :, 0], present
    )
    if known.lags:
        by_lag[:, :, 1:] = thinned(random, by_lag[:, :, 1:], present, real)
    return redrawn
