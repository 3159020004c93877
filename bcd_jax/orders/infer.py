"""From a score to edge probabilities and graph samples."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Score, as_flags
from bcd_jax.orders import exact
from bcd_jax.orders.catalogue import Catalogue, Shelf
from bcd_jax.orders.chains import Chains
from bcd_jax.orders.search import Orders, search


class Inferred(NamedTuple):
    """Matrices have a row for each cause."""

    probabilities: np.ndarray  # [3, N, N]  of the mean, variance and union graphs
    samples: np.ndarray  # [2, samples, N, N]
    chains: np.ndarray | None  # [chains, N, N]  each one's union graph; None if the sum is exact
    families: int  # how many were scored
    settled: bool  # whether the search for families came to an end by itself


def infer(
    score: Score,
    constraints: Constraints,
    seed: int,
    pool: Executor,
    samples: int = 1000,
    sweeps: int = 200,
    say: Callable[[str], None] = lambda words: None,
    use_chains: bool = False,
) -> Inferred:
    """The posterior with a uniform prior over the allowed orders."""
    random = np.random.default_rng(seed)
    catalogue = Catalogue(score, constraints)
    use_chains |= catalogue.variables > exact.MOST_VARIABLES
    orders: Orders = (
        Chains(random, constraints.before, sweeps, pool) if use_chains else exact.Exact(random)
    )
    settled = search(catalogue, orders, say)
    say("summing over orders")
    shelves = catalogue.shelves()
    drawn, shares = orders.finish(shelves, samples)
    places = np.argsort(drawn)
    columns, sampled = [], []
    for child, shelf in enumerate(shelves):
        graphs = _parents(shelf)
        columns.append(np.einsum("cf,kfn->ckn", shares[child], graphs))
        cumulative = shelf.given(places < places[:, child, None]).cumsum(axis=1)
        chosen = np.argmax(cumulative > random.random((samples, 1)) * cumulative[:, -1:], axis=1)
        sampled.append(graphs[:2, chosen])
    each = np.stack(columns, axis=-1).clip(0, 1)
    chains = each[:, 2] if use_chains else None
    return Inferred(each.mean(axis=0), np.stack(sampled, axis=-1), chains, len(catalogue), settled)


def _parents(shelf: Shelf) -> np.ndarray:
    """[3, families, N], in the mean, variance and union graphs."""
    _, *masks = zip(*shelf.families, strict=True)
    mean, variance = (as_flags(graph, shelf.needs.shape[1]) for graph in masks)
    return np.stack([mean, variance, mean | variance])
