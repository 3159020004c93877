"""Sampled graphs, changed as little as it takes for their edges to have new probabilities.

Each pair of variables is settled in turn, for all samples at once. The samples are ranked by how
well a link suits them, and then a direction, and the wanted share of them gets it. So every graph
stays a DAG that keeps the knowledge, and paths and effects agree with the edge probabilities.
"""

from collections.abc import Iterator

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE

# How much each thing counts for a direction. Each outweighs all those after it, and luck, which is
# below 1. A new collider would claim an independence that the table has not shown.
_IMPOSSIBLE, _NEW_COLLIDER, _AS_BEFORE = 8, 4, 1
# Samples share their luck in this many groups. That is enough for pairs to look independent, and
# it bounds the number of different families, each of which needs a fit.
_LUCK_GROUPS = 50


def redraw(
    random: np.random.Generator, samples: np.ndarray, wanted: np.ndarray, known: Constraints
) -> np.ndarray:
    """Mean and variance graphs [2, S, N, N], whose union has the `wanted` probabilities [N, N].

    They are met to 1 / S, except where no distribution over DAGs that is this near has them.
    """
    old = samples[0] | samples[1]
    count, link = len(old), wanted + wanted.T
    linked = np.zeros_like(old)
    pairs = list(_connected_order(wanted, least=0.5 / count))
    for a, b in pairs:
        merit = (old[:, a, b] | old[:, b, a]) + _luck(random, count)
        kept = _top(merit, round(count * link[a, b]))
        linked[:, a, b] = linked[:, b, a] = kept

    new, paths = np.zeros_like(old), _Paths(known.before, count)
    allowed = known.allowed[0] | known.allowed[1]

    def objection(rows: np.ndarray, cause: int, effect: int) -> np.ndarray:
        apart = new[rows, :, effect] & ~linked[rows, :, cause]
        as_before = old[rows, :, effect] & old[rows, cause, effect, None]
        return (
            _IMPOSSIBLE * (paths.leads(rows, effect, cause) | ~allowed[cause, effect])
            + _NEW_COLLIDER * (apart & ~as_before).any(axis=1)
            + _AS_BEFORE * old[rows, effect, cause]
        )

    for a, b in pairs:
        rows = np.flatnonzero(linked[:, a, b])
        against = objection(rows, a, b), objection(rows, b, a)
        merit = against[1] - against[0] + _luck(random, count)[rows]
        forward = _top(merit, round(len(rows) * wanted[a, b] / link[a, b]))
        can_forward, can_back = (one < _IMPOSSIBLE for one in against)
        forward = can_forward & (forward | ~can_back)
        for cause, effect, chosen in ((a, b, forward), (b, a, can_back & ~forward)):
            new[rows[chosen], cause, effect] = True
            paths.add(rows[chosen], cause, effect)
    return _with_kinds(new, samples, known)


def _luck(random: np.random.Generator, count: int) -> np.ndarray:
    return np.resize(random.random(_LUCK_GROUPS), count)


def _top(merit: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` with the most merit."""
    chosen = np.zeros(len(merit), bool)
    chosen[np.argsort(-merit, kind="stable")[:count]] = True
    return chosen


def _connected_order(wanted: np.ndarray, least: float) -> Iterator[tuple[int, int]]:
    """The pairs whose link has at least this probability, the likeliest edges first.

    Sure edges go first, so that no cycle forces them. Among the other likely links, one that
    touches an earlier one goes next. A chain is then directed from one place outwards, and its
    parts do not meet head to head.
    """
    link, lead = wanted + wanted.T, np.maximum(wanted, wanted.T)
    pairs = sorted(np.argwhere(np.triu(link > least)).tolist(), key=lambda pair: -lead[*pair])
    likely = [(a, b) for a, b in pairs if link[a, b] > 0.5]
    touched: set[int] = set()
    while likely:
        ready = (pair for pair in likely if lead[pair] > SURE or touched.intersection(pair))
        likely.remove(pair := next(ready, likely[0]))
        touched.update(pair)
        yield pair
    yield from ((a, b) for a, b in pairs if link[a, b] <= 0.5)


class _Paths:
    """Each variable's descendants in each of many growing graphs, as bits. It is one of them."""

    def __init__(self, before: np.ndarray, count: int) -> None:
        start = np.packbits(before | np.eye(len(before), dtype=bool), axis=1, bitorder="little")
        self._bits = np.tile(start, (count, 1, 1))

    def leads(self, graphs: np.ndarray, source: int | slice, target: int) -> np.ndarray:
        return self._bits[graphs, source, target // 8] >> target % 8 & 1 > 0

    def add(self, graphs: np.ndarray, cause: int, effect: int) -> None:
        place, ancestor = np.nonzero(self.leads(graphs, slice(None), cause))
        self._bits[graphs[place], ancestor] |= self._bits[graphs[place], effect]


def _with_kinds(union: np.ndarray, old: np.ndarray, known: Constraints) -> np.ndarray:
    """A turned edge keeps its kinds, as far as they are allowed. Any other moves the mean."""
    mean, variance = (old | old.swapaxes(2, 3)) & known.allowed[:, None] & union
    kindless = union & ~mean & ~variance
    return np.stack([mean | kindless & known.allowed[0], variance | kindless & ~known.allowed[0]])
