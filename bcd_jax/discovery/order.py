"""`--method order`: design → family scores → graphs → recalibration → checks → result."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.diagnostics.dependence import dependent_rows
from bcd_jax.diagnostics.recalibration import recalibrate
from bcd_jax.diagnostics.residuals import check_model
from bcd_jax.discovery import gaps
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
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.redraw import redraw
from bcd_jax.mechanisms.families import families_of
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.infer import Inferred
from bcd_jax.orders.score import TRUSTED_ROWS
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import NOMINAL, Table

_CHECKED_IMPUTATIONS = 4  # one from each chain. Checks cost several fits for each edge
_CLEARLY = 5.0  # nats, or odds of 150 to 1, by which regressions must beat counts
_TRIED_GRAPHS = 32  # among which a likely one is found for that comparison


def find(
    options: OrderOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> Result:
    design, random, posteriors = _plain_posteriors(options, table, known, seed, pool, say)
    last, fills = _pooled(design, posteriors)
    inferred = last.inferred
    checked = [one.for_checks(design) for one in _imputed(design, last, fills)]
    regressions = [(t, e) for t, e, _ in checked if isinstance(e, RegressionEvidence)]

    findings: list[Finding] = []
    graphs = _distribution(design, inferred.samples, inferred.probabilities)
    plain_links = graphs.link_probabilities
    # These come first, since a redrawn graph may lack a parent without which a sign turns.
    families = commonest_families(graphs)
    confounded = np.zeros_like(plain_links, bool)
    if design.recalibrate:
        say("weighing how far the model can be trusted")
        wanted, confounded, findings = recalibrate(
            regressions, graphs, design.known, design.dependence
        )
        graphs = _distribution(design, redraw(random, inferred.samples, wanted, design.known))
        families += commonest_families(graphs)
    findings += _findings(design, last.evidence, inferred, graphs)

    diagnostics = {
        "families": inferred.families,
        "exact": inferred.chains is None,
        "model": design.model,
        "doubted": design.recalibrate,
    }
    if design.imputations:
        diagnostics["imputations"] = design.imputations
    if inferred.chains is not None:
        advice = "longer chains (the option sweeps) or prior knowledge may settle them"
        spread, unsettled = disagreement(table.names, inferred.chains, "chains", advice)
        diagnostics["spread"], findings = spread, findings + unsettled
    if regressions:
        findings += check_model(regressions, design.known, graphs, findings, design.recalibrate)

    # An edge that only a long table shows needs all of its rows for a sign.
    is_long = len(design.checked_rows) < len(design.table.values)
    whole = _imputed(design, last, fills) if is_long else checked
    fitted = ((one.table, one.evidence) for one in whole)
    graphs = with_influences(graphs, fitted, families)
    return Result(
        # The columns of a categorical table have no mean or variance to speak of.
        graphs=graphs.union() if table.kind == "categorical" else graphs,
        method="order",
        config={},
        findings=tuple(findings),
        notes=tuple(_notes(design, last.evidence, inferred)),
        diagnostics=diagnostics,
        plain=PlainLinks(plain_links, confounded),
    )


def _plain_posteriors(
    options: OrderOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> tuple[Design, np.random.Generator, Iterator[gaps.Completed]]:
    """One for each imputation. Labels start again with regressions, if those fit them better."""
    settings = {name: value for name, value in vars(options).items() if name != "sweeps"}
    is_open = not options.plain and options.equivalent_sample_size == PRIOR_ROWS
    for model in None, REGRESSIONS:
        design = make_design(table, known, seed=seed, model=model, **settings)
        random, evidence = np.random.default_rng(seed), make_evidence(design, pool)
        posteriors = gaps.posteriors(design, evidence, random, options.sweeps, say)
        first = next(posteriors)
        if not (
            is_open and design.model == COUNTS and _regressions_fit_better(design, first, pool)
        ):
            break
    # An iterator lets go of the first, and of its evidence, once it has been used.
    return design, random, itertools.chain(iter([first]), posteriors)


def _regressions_fit_better(design: Design, counts: gaps.Completed, pool: Executor) -> bool:
    """Than counts, for a table of labels, on the graph that the counts themselves like best.

    Without experiments, directions rest on colliders, which need a family with two parents. Counts
    pay for every combination of the parents' levels. With a few thousand rows that price outweighs
    the evidence of a collider, and decides where it goes: a sure, wrong direction. A regression
    pays for each parent once, and for their interaction only as far as the table shows one.

    Counts remain the better model of sharp rules, and they alone give equivalent graphs the same
    evidence. They stay where experiments or many rows make them safe, and for too many levels.
    """
    table = design.table
    most_levels = max(len(column.levels) for column in table.columns)
    if table.intervened.any() or table.observations > TRUSTED_ROWS or most_levels > MOST_CLASSES:
        return False
    samples = counts.inferred.samples
    tried = samples[:, :: max(samples.shape[1] // _TRIED_GRAPHS, 1)]
    graphs = [families_of(*graph) for graph in tried.swapaxes(0, 1)]
    best = max(graphs, key=lambda families: counts.evidence.log_evidence(families).sum())
    if all(family.parents.bit_count() < 2 for family in best):
        return False
    regressions = regression_evidence(design, pool).completed(counts.table.values)
    gain = regressions.log_evidence(best).sum() - counts.evidence.log_evidence(best).sum()
    return bool(gain > _CLEARLY)


def _pooled(
    design: Design, posteriors: Iterator[gaps.Completed]
) -> tuple[gaps.Completed, list[np.ndarray]]:
    """The last imputation with the posterior of all, and the filled cells of a few others."""
    kept = np.linspace(0, design.imputations - 1, _CHECKED_IMPUTATIONS).astype(int)
    each, fills = [], []
    for turn, last in enumerate(posteriors):
        each.append(last.inferred)
        if turn in kept and turn < design.imputations - 1:
            fills.append(last.table.values[~design.table.observed])
    return last._replace(inferred=gaps.pooled(each)), fills


def _imputed(
    design: Design, last: gaps.Completed, fills: Sequence[np.ndarray]
) -> Iterator[gaps.Completed]:
    """The last imputation, and then earlier ones again, of which only the cells were kept."""
    yield last
    for cells in fills:
        values = design.table.values.copy()
        values[~design.table.observed] = cells
        table = dataclasses.replace(last.table, values=values)
        yield last._replace(table=table, evidence=last.evidence.completed(values))


def _distribution(
    design: Design, samples: np.ndarray, probabilities: np.ndarray | None = None
) -> GraphDistribution:
    """From samples [2, S, N, N], and probabilities [3, N, N] that are better than their shares."""
    return GraphDistribution.from_samples(
        design.table.names,
        dict(zip(MOMENTS, samples, strict=True)),
        None if probabilities is None else dict(zip(KINDS, probabilities, strict=True)),
        design.known.before,
    )


def _notes(design: Design, evidence: Evidence, found: Inferred) -> Iterator[str]:
    yield from _about_the_model(design.table, evidence)
    if design.factors:
        yield (
            f"The levels of {listed(map(quoted, design.factors))} are combined too evenly for "
            "chance, so they were taken as the factors of a designed experiment, with no causes."
        )
    if design.recalibrate:
        yield (
            "The probabilities allow for the model being wrong, as far as simulated tables show "
            "how that looks. The option plain gives those that take it to be right."
        )
    else:
        yield (
            "The probabilities take the model to be right. A hidden cause, a noisy measurement or "
            "rows that depend on each other can make a wrong edge look sure."
        )
    if design.surplus_rows:
        yield (
            "So many rows would turn the slightest misfit into an edge. So an edge needs a "
            "correlation of about 0.015, and a cause of the mean counts for the variance too only "
            "if it moves the spread by about 5%. The option plain has no such limits."
        )
    if design.imputations:
        yield (
            f"The probabilities are an average over {counted(design.imputations, 'draw')} of the "
            "missing cells. That is valid if a cell's being missing depends only on observed cells."
        )
    how = "summed exactly" if found.chains is None else f"sampled by {len(found.chains)} chains"
    yield f"{found.families:,} sets of parents were weighed, and orders were {how}."


def _findings(
    design: Design, evidence: Evidence, found: Inferred, graphs: GraphDistribution
) -> Iterator[Finding]:
    yield from dependent_rows(design.table, design.dependence, design.recalibrate)
    yield from _about_the_targets(design.table, evidence)
    yield from _about_the_search(design, evidence, found.settled, graphs)
    if design.table.gappy.any():
        yield from _seldom_together(design.table)


def _about_the_model(table: Table, evidence: Evidence) -> Iterator[str]:
    if not isinstance(evidence, RegressionEvidence):
        return
    if all(column.kind == NOMINAL for column in table.columns):
        yield (
            "The labels were modelled by regressions, which fit this table clearly better than "
            "counts of every combination of levels. The option plain keeps to the counts."
        )
        return
    pairs = zip(table.names, evidence.models, strict=True)
    if skewed := [quoted(name) for name, model in pairs if model.logarithmic]:
        yield (
            f"Logarithms were taken of {listed(skewed)}, for being positive and skewed. Mean and "
            "variance edges there are about the logarithms. The option raw_scales turns this off."
        )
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


def _about_the_targets(table: Table, evidence: Evidence) -> Iterator[Finding]:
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


def _about_the_search(
    design: Design, evidence: Evidence, settled: bool, graphs: GraphDistribution
) -> Iterator[Finding]:
    if not settled:
        yield Finding(
            "not_converged",
            (),
            "The search for parents was still finding new candidates when it stopped, so "
            "edges may be missing or too sure. Fewer columns or prior knowledge would help.",
        )
    if isinstance(evidence, RegressionEvidence) and evidence.unfitted:
        children = sorted({family.child for family in evidence.unfitted})
        names = tuple(design.table.names[child] for child in children)
        yield Finding(
            "unfitted",
            names,
            f"{counted(len(evidence.unfitted), 'set')} of causes for {listed(map(quoted, names))} "
            "could not be fitted, and had to be left out, so edges there may be missing. Group the "
            "labels of causes that have dozens, or look for extreme values in these columns.",
            float(len(evidence.unfitted)),
        )
    most = np.array(evidence.most_parents)[:, None, None]
    parents = np.stack([graphs.samples[moment].sum(axis=1, dtype=np.int16) for moment in MOMENTS])
    limited = (parents == most) & (design.known.allowed.sum(axis=1)[:, None] > most)
    usually = limited.any(axis=0).mean(axis=0) > 0.5
    if full := tuple(design.table.names[index] for index in np.flatnonzero(usually)):
        yield Finding(
            "parent_limit",
            full,
            f"The search stopped at its limit on the number of parents for "
            f"{listed(map(quoted, full))}.",
        )


def _seldom_together(table: Table) -> Iterator[Finding]:
    """Pairs of columns on whose link the table has next to nothing to say."""
    observed = table.observed.astype(np.float32)
    pairs = np.argwhere(np.triu((observed.T * np.float32(table.weights)) @ observed < MIN_ROWS, 1))
    if len(pairs):
        which = listed(f"{quoted(table.names[i])} – {quoted(table.names[j])}" for i, j in pairs)
        yield Finding(
            "many_gaps",
            tuple(table.names[index] for index in np.unique(pairs)),
            f"Fewer than {MIN_ROWS} rows hold both of {which}, so the table can neither show nor "
            "rule out an edge there, whatever its probability.",
        )
