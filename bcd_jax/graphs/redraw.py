"""Sampled graphs, changed as little as it takes for their edges to have new probabilities.

Each pair of variables is settled in turn, for all samples at once. The samples are ranked by how
well a link suits them, and then a direction, and the wanted share of them gets it. So every graph
stays a DAG that keeps the knowledge, and paths and effects agree with the edge probabilities.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE

# How much each thing counts for a direction. Each outweighs all those after it, and luck decides
# ties. A new collider would claim an independence that the table has not shown.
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
    count, variables = samples.shape[1:3]
    link, allowed = wanted + wanted.T, known.allowed[0] | known.allowed[1]
    old, linked, new = (_Sets(count, variables) for _ in range(3))  # parents, neighbours, parents
    old.add_all(*np.unravel_index(np.flatnonzero(samples), samples.shape)[1:])
    pairs, rows_of_pairs = list(_connected_order(wanted, least=0.5 / count)), []
    for a, b in pairs:
        had_it = old.has(slice(None), a, b) | old.has(slice(None), b, a)
        rows = np.flatnonzero(_top(had_it, _luck(random, count), round(count * link[a, b])))
        linked.add(rows, a, b)
        linked.add(rows, b, a)
        rows_of_pairs.append(rows)

    redrawn, paths = np.zeros(samples.shape, bool), _Paths(known.before, count)

    def objection(rows: np.ndarray, cause: int, effect: int) -> np.ndarray:
        apart = new.bits[effect, rows] & ~linked.bits[cause, rows]
        as_before = old.bits[effect, rows] * old.has(rows, cause, effect)[:, None]
        return (
            _IMPOSSIBLE * (paths.has(rows, cause, effect) | ~allowed[cause, effect])
            + _NEW_COLLIDER * (apart & ~as_before).any(axis=1)
            + _AS_BEFORE * old.has(rows, effect, cause)
        )

    for (a, b), rows in zip(pairs, rows_of_pairs, strict=True):
        against = objection(rows, a, b), objection(rows, b, a)
        share = round(len(rows) * wanted[a, b] / link[a, b])
        forward = _top(against[1] - against[0], _luck(random, count)[rows], share)
        can_forward, can_back = (one < _IMPOSSIBLE for one in against)
        forward = can_forward & (forward | ~can_back)
        for cause, effect, chosen in ((a, b, rows[forward]), (b, a, rows[can_back & ~forward])):
            if len(chosen):
                new.add(chosen, cause, effect)
                paths.add_edge(chosen, cause, effect)
                kinds = samples[:, chosen, a, b] | samples[:, chosen, b, a]
                redrawn[:, chosen, cause, effect] = _allowed_kinds(
                    kinds, known.allowed[:, cause, effect]
                )
    return redrawn


def thinned(
    random: np.random.Generator, lagged: np.ndarray, present: np.ndarray, real: np.ndarray
) -> np.ndarray:
    """Graphs [2, S, lags, N, N] in which each pair keeps all of its lags in a `real` share.

    Those are first the samples in which it acts within a step too, in the graphs `present`.
    """
    count, kept = lagged.shape[1], lagged.copy()
    for cause, effect in np.argwhere(real < 1):
        merit = present[..., cause, effect].max(axis=0)
        chosen = _top(merit, _luck(random, count), round(count * real[cause, effect]))
        kept[:, ~chosen, :, cause, effect] = False
    return kept


def _luck(random: np.random.Generator, count: int) -> np.ndarray:
    """The rank of each sample's group."""
    ranks = random.random(_LUCK_GROUPS).argsort().argsort()
    return ranks[np.arange(count) % _LUCK_GROUPS]


def _top(merit: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` with the most merit, and among equals the most luck."""
    keys = (merit * _LUCK_GROUPS + luck).astype(np.int16)  # which NumPy sorts in linear time
    chosen = np.zeros(len(merit), bool)
    chosen[np.argsort(-keys, kind="stable")[:count]] = True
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
    touching = defaultdict(list)
    for place, pair in enumerate(likely):
        for end in pair:
            touching[end].append(place)
    # A link waits behind all others until it is sure, or touches one that has gone.
    queue = [(bool(lead[pair] <= SURE), place) for place, pair in enumerate(likely)]
    gone = set()
    while queue:
        if (place := heapq.heappop(queue)[1]) not in gone:
            gone.add(place)
            yield likely[place]
            for end in likely[place]:
                for other in touching.pop(end, ()):
                    heapq.heappush(queue, (False, other))
    yield from ((a, b) for a, b in pairs if link[a, b] <= 0.5)


class _Sets:
    """A set of variables for each variable in each of many graphs, as bits [N, graphs, words]."""

    def __init__(self, count: int, variables: int) -> None:
        self.bits = np.zeros((variables, count, -(-variables // 64)), np.uint64)

    def has(self, graphs: np.ndarray | slice, member: int, owner: int | slice) -> np.ndarray:
        return self.bits[owner, graphs, member // 64] & np.uint64(1 << member % 64) > 0

    def add(self, graphs: np.ndarray, member: int, owner: int) -> None:
        self.bits[owner, graphs, member // 64] |= np.uint64(1 << member % 64)

    def add_all(self, graphs: np.ndarray, members: np.ndarray, owners: np.ndarray) -> None:
        bits = np.uint64(1) << (members % 64).astype(np.uint64)
        np.bitwise_or.at(self.bits, (owners, graphs, members // 64), bits)


class _Paths(_Sets):
    """Each variable's descendants in each of many growing graphs. It is one of them."""

    def __init__(self, before: np.ndarray, count: int) -> None:
        super().__init__(1, len(before))
        owners, members = np.nonzero(before | np.eye(len(before), dtype=bool))
        self.add_all(np.zeros_like(owners), members, owners)
        self.bits = self.bits.repeat(count, axis=1)

    def add_edge(self, graphs: np.ndarray, cause: int, effect: int) -> None:
        graphs = graphs[~self.has(graphs, effect, cause)]
        ancestor, place = np.nonzero(self.has(graphs, cause, slice(None)))
        self.bits[ancestor, graphs[place]] |= self.bits[effect, graphs[place]]


def _allowed_kinds(kinds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """An edge keeps those of its old kinds [2, graphs] that are allowed, or else moves the mean."""
    kinds = kinds & allowed[:, None]
    kinds[0 if allowed[0] else 1] |= ~kinds.any(axis=0)
    return kinds
