"""The posterior over graphs for a table with missing cells, by data augmentation.

If cells are missing at random (whether one is missing may depend on the observed cells, but not on
the missing ones), then

    p(graph | observed) = ∫ p(graph | observed, missing) p(missing | observed) d missing

A Markov chain (Tanner and Wong 1987) draws from the second factor. It alternates between a graph
and its coefficients given the completed table, and the missing cells given those. The first factor
is the usual posterior, in which all families see the same rows. Its average over the chain's
completed tables is the answer, so an edge that rests on imputed values is as unsure as they are.

Cells that are drawn under an edge support that edge, so a chain is slow to give one up. Several
short chains are therefore run, and each starts without the edges that only its first guess shows.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bcd_jax.discovery.design import Design, percent_incomplete
from bcd_jax.mechanisms.families import Family, as_mask, families_of, members
from bcd_jax.mechanisms.imputation import first_guess, impute
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.infer import Inferred, infer, order_sampler, summarise
from bcd_jax.orders.score_cache import ScoreCache
from bcd_jax.orders.search import OrderSampler, contenders, search
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import Table

_FEWEST_SWEEPS = 16  # of the chains of orders, for each imputation
_CHAIN_LENGTH = 4  # completed tables. A chain that is stuck then has a quarter of the say
_CONTENDING = 8.0  # nats. Another imputation moves a difference of log scores by a few
_UNPRUNED = 2  # imputations. Later ones fit only the families that had some probability in these
_FEW_PERCENT = 10  # of incomplete rows, up to which the first guess hardly shapes the search


class Completed(NamedTuple):
    """A table without gaps, and its posterior."""

    table: Table
    cache: ScoreCache
    inferred: Inferred


def posteriors(
    design: Design,
    evidence: Evidence,
    random: np.random.Generator,
    sweeps: int,
    say: Callable[[str], None] = lambda words: None,
) -> Iterator[Completed]:
    """The plain posterior of the table itself or, if it has gaps, of each imputation."""
    known = design.known
    if design.imputations:
        sweeps = max(2 * sweeps // design.imputations, _FEWEST_SWEEPS)
        yield from _imputed(design, evidence, random, order_sampler(random, known, sweeps), say)
    else:
        orders = order_sampler(random, known, sweeps)
        cache = ScoreCache(evidence, known, design.surplus_rows)
        yield Completed(design.table, cache, infer(cache, random, orders, design.samples, say))


def _imputed(
    design: Design,
    evidence: Evidence,
    random: np.random.Generator,
    orders: OrderSampler,
    say: Callable[[str], None],
) -> Iterator[Completed]:
    """Each has an equal share of the samples."""
    table, known, imputations = design.table, design.known, design.imputations
    values = first_guess(random, table)
    cache = ScoreCache(evidence.completed(values), known, design.surplus_rows)
    settled = search(cache, orders, random, say)
    shortlist, fitted = contenders(cache, orders, _CONTENDING), len(cache)

    def rescored(values: np.ndarray) -> ScoreCache:
        renewed = cache.renewed(evidence.completed(values), as_mask(table.gappy))
        renewed.fit(shortlist)
        return renewed

    families: list[Family] = []
    kept = set(map(cache.smallest, range(cache.variables)))
    for turn, samples in enumerate(np.array_split(np.arange(design.samples), imputations)):
        say(f"filling the gaps, {turn + 1} of {imputations}")
        if turn % _CHAIN_LENGTH == 0:
            if turn:
                values = first_guess(random, table)
                cache = rescored(values)
            found = summarise(cache, random, orders, 1)
            start = cache.evidence.on_scales(found.best_scales).in_form(
                families_of(*found.samples[:, 0])
            )
            families = [_supported(family, table, cache) for family in start]
            # A chain's start may lack an edge that the earlier imputations have come to support.
            kept.update(families)
            shortlist.update(families)
        values = impute(
            random, table, values, cache.evidence.on_scales(found.best_scales), families
        )
        cache = rescored(values)
        if turn == 0 and percent_incomplete(table) > _FEW_PERCENT:
            # The first guess blurs sharp relations, so its search may have missed families.
            settled = search(cache, orders, random, say)
            shortlist, fitted = shortlist | contenders(cache, orders, _CONTENDING), len(cache)
        found = summarise(cache, random, orders, len(samples))
        families = families_of(*found.samples[:, 0])
        kept |= found.support
        if turn + 1 == _UNPRUNED:
            shortlist = set(kept)
        found = found._replace(families=fitted, settled=settled)
        yield Completed(dataclasses.replace(table, values=values), cache, found)


def _supported(family: Family, table: Table, cache: ScoreCache) -> Family:
    """Without the parents that lower its score on the rows in which all of it is observed.

    Those rows may be a biased sample, but this is only where a chain starts.
    """

    def rows_of(family: Family) -> np.ndarray:
        return np.all(table.observed[:, members(family.columns)], axis=1)

    while not (rows := rows_of(family)).all():
        smaller = [family.without(parent) for parent in members(family.parents)]
        smaller = list(filter(cache.allows, smaller))
        if not smaller:
            break
        if table.weights @ rows < MIN_ROWS:
            # Too few to judge, so the parent that costs most rows goes.
            family = max(smaller, key=lambda one: rows_of(one).sum())
            continue
        rivals = [family, *smaller]
        log_evidence = cache.evidence.on_rows(rows).log_evidence(rivals)
        best = rivals[np.argmax(cache.prior.log_scores(rivals, log_evidence))]
        if best == family:
            break
        family = best
    return family


def pooled(each: list[Inferred]) -> Inferred:
    """The average over the completed tables."""
    chains = [found.chains for found in each if found.chains is not None]
    return each[-1]._replace(
        probabilities=np.mean([found.probabilities for found in each], axis=0),
        samples=np.concatenate([found.samples for found in each], axis=1),
        scales=[np.mean(own, axis=0) for own in zip(*(one.scales for one in each), strict=True)],
        chains=np.mean(chains, axis=0) if chains else None,
    )
