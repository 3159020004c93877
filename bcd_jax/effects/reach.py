"""How far an intervention reaches in each of a model's graphs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure


class Paths(NamedTuple):
    """The model's graphs. Matrices [graphs, N, N] have a row for each cause."""

    edges: np.ndarray
    leads: np.ndarray  # by edges
    precedes: np.ndarray  # by edges and the known order
    earliness: np.ndarray  # [N]  1 for a column that can have no causes, -1 for no effects, or 0

    @classmethod
    def of(cls, edges: np.ndarray, known: Constraints) -> Self:
        before, allowed = known.before, known.allowed[0] | known.allowed[1]
        leads = closure(edges)
        precedes = closure(edges | before) if before.any() else leads
        return cls(edges, leads, precedes, 1 * allowed.any(axis=1) - allowed.any(axis=0))


class Reach(NamedTuple):
    """For some draws, each of which is a graph and an order of the columns that suits it."""

    edges: np.ndarray  # [draws, N, N]
    ranks: np.ndarray  # [draws, N]  each column's place in the order
    is_cause: np.ndarray  # [N]
    led_to: np.ndarray  # [draws, N]  by edges from the causes
    between: np.ndarray  # [draws, N]  after a cause, and wanted or on the way to what is

    @classmethod
    def of(
        cls,
        random: np.random.Generator,
        paths: Paths,
        graphs: np.ndarray,
        causes: Sequence[int],
        wanted: Sequence[int],
    ) -> Self:
        edges, leads, columns = (
            paths.edges[graphs],
            paths.leads[graphs],
            np.arange(len(paths.earliness)),
        )
        ranks = _random_ranks(random, paths.precedes[graphs], paths.earliness)
        is_cause = np.isin(columns, causes)
        after_a_cause = ranks > ranks[:, causes].min(axis=1, keepdims=True)
        on_the_way = np.isin(columns, wanted) | leads[:, :, wanted].any(axis=2)
        between = after_a_cause & on_the_way & ~is_cause
        return cls(edges, ranks, is_cause, leads[:, causes].any(axis=1), between)

    def in_order(self, draw: int) -> list[int]:
        """Its columns `between`."""
        order = self.ranks[draw].argsort()
        return order[self.between[draw, order]].tolist()


def _random_ranks(
    random: np.random.Generator, precedes: np.ndarray, earliness: np.ndarray
) -> np.ndarray:
    """Each column comes at a random time, or with the last of those that precede it."""
    luck = random.random(precedes.shape[:2], np.float32) + (1 - earliness).astype(np.float32)
    earlier = np.broadcast_to(luck[:, :, None], precedes.shape)
    times = np.maximum(luck, earlier.max(axis=1, where=precedes, initial=0))
    return np.lexsort((precedes.sum(axis=1), times)).argsort(axis=1)
