"""The posterior over graphs for a table with missing cells, by data augmentation.

If cells are missing at random (whether one is missing may depend on the observed cells, but not on
the missing ones), then

    p(graph | observed) = ∫ p(graph | observed, missing) p(missing | observed) d missing

A Markov chain (Tanner and Wong 1987) draws from the second factor. It alternates between a graph
and its coefficients given the completed table, and the missing cells given those. The first factor
is the usual posterior, in which all families see the same rows. Its average over the chain's
completed tables is the answer, so an edge that rests on imputed values is as unsure as they are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bcd_jax.discovery.fitted_model import families_of
from bcd_jax.discovery.method import SAMPLES, Task
from bcd_jax.mechanisms.families import as_mask
from bcd_jax.mechanisms.imputation import first_guess, redraw
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.catalogue import Catalogue
from bcd_jax.orders.infer import Inferred, summarise
from bcd_jax.orders.sampler import OrderSampler
from bcd_jax.orders.search import contenders, search
from bcd_jax.tables.table import Table

# For each graph. Coefficients and cells lean on each other, so they need several turns to move.
_REFITS, _SWEEPS = 3, 2
FEWEST_IMPUTATIONS, MOST_IMPUTATIONS = 3, 16  # by default. Each costs about half a search
# With no more incomplete rows than this, the first guess hardly shapes the first graph.
_FEW_PERCENT, _DISCARDED = 10, 2


class Schedule(NamedTuple):
    discarded: int  # completed tables that may still show the first guess
    kept: int  # each gives an equal share of the samples

    @classmethod
    def of(cls, table: Table, imputations: int = 0) -> "Schedule":
        """One for each percent of incomplete rows (White, Royston and Wood 2011), within bounds."""
        percent = 100 * (1 - table.observed.all(axis=1).mean())
        kept = imputations or int(np.clip(round(percent), FEWEST_IMPUTATIONS, MOST_IMPUTATIONS))
        return cls(_DISCARDED if percent > _FEW_PERCENT else 0, kept)


def completed_posteriors(
    task: Task,
    evidence: Evidence,
    random: np.random.Generator,
    orders: OrderSampler,
    schedule: Schedule,
) -> Iterator[tuple[np.ndarray, Evidence, Inferred]]:
    """Each kept table's values, its evidence and its posterior."""
    table, known = task.table, task.known
    gappy = as_mask(table.gappy)
    values = first_guess(random, table)
    catalogue = Catalogue(evidence.completed(values), known)
    settled = search(catalogue, orders, task.say)
    shortlist, weighed = contenders(catalogue, orders), len(catalogue)
    found = summarise(catalogue, known, random, orders, 1)
    shares = [len(part) for part in np.array_split(np.arange(SAMPLES), schedule.kept)]

    for turn in range(-schedule.discarded, schedule.kept):
        task.say(f"filling the gaps, {turn + schedule.discarded + 1} of {sum(schedule)}")
        values = _impute(random, table, values, catalogue.evidence, found.samples[:, 0])
        catalogue = catalogue.renewed(evidence.completed(values), gappy)
        catalogue.add(shortlist)
        if turn == -1:
            # The first guess blurs sharp relations, so its search may have missed families.
            settled = search(catalogue, orders, task.say)
            shortlist, weighed = contenders(catalogue, orders), len(catalogue)
        found = summarise(catalogue, known, random, orders, shares[turn] if turn >= 0 else 1)
        if turn >= 0:
            yield values, catalogue.evidence, found._replace(families=weighed, settled=settled)


def _impute(
    random: np.random.Generator,
    table: Table,
    values: np.ndarray,
    evidence: Evidence,
    graphs: np.ndarray,
) -> np.ndarray:
    """New values for the gaps under these graphs [2, N, N]. `evidence` is that of `values`."""
    families = families_of(*graphs)
    for refit in range(_REFITS):
        fitted = (evidence.completed(values) if refit else evidence).mechanisms(families)
        mechanisms = [mechanism.drawn(random) for mechanism in fitted]
        for _ in range(_SWEEPS):
            values = redraw(random, table, values, mechanisms)
    return values


def pooled(each: list[Inferred]) -> Inferred:
    """The average over the completed tables."""
    chains = [found.chains for found in each if found.chains is not None]
    return each[-1]._replace(
        probabilities=np.mean([found.probabilities for found in each], axis=0),
        samples=np.concatenate([found.samples for found in each], axis=1),
        chains=np.mean(chains, axis=0) if chains else None,
    )
