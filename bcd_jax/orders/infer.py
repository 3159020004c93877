"""From the evidence of families to edge probabilities and sampled graphs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import as_flags
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders import exact
from bcd_jax.orders.catalogue import Catalogue, LocalScores
from bcd_jax.orders.chains import Chains
from bcd_jax.orders.equivalence import even_out
from bcd_jax.orders.sampler import OrderSampler, predecessors
from bcd_jax.orders.search import search


class Inferred(NamedTuple):
    """Matrices have a row for each cause."""

    probabilities: np.ndarray  # [3, N, N]  of the mean, variance and union graphs
    samples: np.ndarray  # [2, samples, N, N]
    chains: np.ndarray | None  # [chains, N, N]  each one's union graph; None if the sum is exact
    families: int  # how many were weighed
    settled: bool = True  # whether the search for families came to an end by itself


def infer(
    evidence: Evidence,
    known: Constraints,
    random: np.random.Generator,
    orders: OrderSampler,
    samples: int,
    say: Callable[[str], None] = lambda words: None,
    surplus_rows: float = 0,
) -> Inferred:
    """The posterior with a uniform prior over the allowed orders."""
    catalogue = Catalogue(evidence, known, surplus_rows)
    settled = search(catalogue, orders, say)
    say("summing over orders")
    return summarise(catalogue, known, random, orders, samples)._replace(settled=settled)


def order_sampler(random: np.random.Generator, known: Constraints, sweeps: int) -> OrderSampler:
    if len(known.before) <= exact.MOST_VARIABLES:
        return exact.Exact(random)
    return Chains(random, known.before, sweeps)


def summarise(
    catalogue: Catalogue,
    known: Constraints,
    random: np.random.Generator,
    orders: OrderSampler,
    samples: int,
) -> Inferred:
    """The posterior over the graphs that the catalogue's families make."""
    scores = catalogue.local_scores()
    drawn, chances = orders.finish(scores, samples)
    earlier = predecessors(drawn)
    columns, sampled = [], []
    for child, local in enumerate(scores):
        parents = _parents(local)
        columns.append(np.einsum("cf,kfn->ckn", chances[child], parents))
        cumulative = local.given(earlier[:, child]).cumsum(axis=1)
        chosen = np.argmax(cumulative > random.random((samples, 1)) * cumulative[:, -1:], axis=1)
        sampled.append(parents[:2, chosen])
    of_chains = np.stack(columns, axis=-1).clip(0, 1)
    probabilities, graphs = of_chains.mean(axis=0), np.stack(sampled, axis=-1)
    if (reversible := catalogue.evidence.reversible).any():
        graphs[0], probabilities[::2] = even_out(
            random, graphs[0], probabilities[0], reversible, known
        )
    chains = of_chains[:, 2] if len(of_chains) > 1 else None
    return Inferred(probabilities, graphs, chains, len(catalogue))


def _parents(local: LocalScores) -> np.ndarray:
    """[3, families, N], in the mean, variance and union graphs."""
    _, *masks = zip(*local.families, strict=True)
    mean, variance = (as_flags(graph, local.needs.shape[1]) for graph in masks)
    return np.stack([mean, variance, mean | variance])
