"""From the evidence of families to edge probabilities and sampled graphs."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.orders import exact
from bcd_jax.orders.chains import Chains
from bcd_jax.orders.equivalence import even_out
from bcd_jax.orders.score_cache import LocalScores, ScoreCache
from bcd_jax.orders.search import OrderSampler, predecessors, search

_TRACE = 0.001


class Inferred(NamedTuple):
    """Matrices have a row for each cause. The first two have one for each term too."""

    probabilities: np.ndarray  # [3, N, N]  of the mean, variance and union graphs
    samples: np.ndarray  # [2, samples, N, N]
    chains: np.ndarray | None  # [chains, N, N]  each one's union graph; None if the sum is exact
    families: int  # how many were fitted
    support: set[Family]  # those that have more than a trace of the probability
    scales: list[np.ndarray]  # the probability of each column's scales, were it to have parents
    settled: bool = True  # whether the search for families came to an end by itself

    @property
    def best_scales(self) -> list[int]:
        return [int(own.argmax()) for own in self.scales]


def infer(
    cache: ScoreCache,
    random: np.random.Generator,
    orders: OrderSampler,
    samples: int,
    say: Callable[[str], None] = lambda words: None,
) -> Inferred:
    """The posterior with a uniform prior over the allowed orders."""
    settled = search(cache, orders, random, say)
    say("summing over orders")
    return summarise(cache, random, orders, samples)._replace(settled=settled)


def order_sampler(random: np.random.Generator, known: Constraints, sweeps: int) -> OrderSampler:
    if len(known.before) <= exact.MOST_VARIABLES:
        return exact.Exact(random)
    return Chains(random, known.before, sweeps)


def summarise(
    cache: ScoreCache,
    random: np.random.Generator,
    orders: OrderSampler,
    samples: int,
) -> Inferred:
    """The posterior over the graphs that the fitted families make."""
    scores = cache.local_scores()
    drawn, chances = orders.finish(scores, samples)
    earlier = predecessors(drawn)
    columns, sampled, scales, support = [], [], [], set[Family]()
    for child, local in enumerate(scores):
        parents = _parents(local, cache.columns)
        columns.append((chances[child] @ parents).swapaxes(0, 1))
        support.update(itertools.compress(local.families, chances[child].mean(axis=0) > _TRACE))
        weights = chances[child].mean(axis=0) * np.where(parents[2].any(axis=1), 1, _TRACE)
        own, count = [one.scale for one in local.families], len(cache.evidence.scales(child))
        scales.append(np.bincount(own, weights, count) / weights.sum())
        cumulative = local.given(earlier[:, child]).cumsum(axis=1)
        chosen = np.argmax(cumulative > random.random((samples, 1)) * cumulative[:, -1:], axis=1)
        sampled.append(parents[:2, chosen])
    of_chains = np.stack(columns, axis=-1).clip(0, 1)
    probabilities, graphs = of_chains.mean(axis=0), np.stack(sampled, axis=-1)
    if (reversible := cache.evidence.reversible).any():
        graphs[0], probabilities[::2] = even_out(
            random, graphs[0], probabilities[0], reversible, cache.known
        )
    chains = of_chains[:, 2, : cache.variables] if len(of_chains) > 1 else None
    return Inferred(probabilities, graphs, chains, len(cache), support, scales)


def _parents(local: LocalScores, columns: int) -> np.ndarray:
    """[3, families, columns], in the mean, variance and union graphs."""
    masks = zip(*(family.roles for family in local.families), strict=True)
    mean, variance = (as_flags(graph, columns) for graph in masks)
    return np.stack([mean, variance, mean | variance])
