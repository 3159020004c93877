"""Families that may be much better than a graph's own, although no single step leads to them."""

import functools
import itertools

import numpy as np

from bcd_jax.mechanisms.families import Family, members
from bcd_jax.orders.catalogue import LocalScores

_HUB = 3  # children. Fewer are reached by turning one edge at a time


def leaps(scores: list[LocalScores], earlier: np.ndarray) -> list[Family]:
    """From the best graph in an order with these predecessors [child, N]."""
    graph = [local.best(earlier[child, None])[0] for child, local in enumerate(scores)]
    return turned_edges(graph) + turned_hubs(scores, graph, earlier) + without_proxies(graph)


def turned_edges(graph: list[Family]) -> list[Family]:
    """For each edge, families in which its cause follows its effect, whatever their forecasts.

    One has the cause's own parents too. Another has the effect's other parents: where two act only
    as a product, neither is a step towards both.
    """
    wanted = []
    for effect in graph:
        for cause in members(effect.parents):
            others = [one for one in members(effect.parents) if not graph[one].columns >> cause & 1]
            wanted.append(graph[cause]._replace(mean=graph[cause].mean | 1 << effect.child))
            if others:
                wanted.append(Family(cause, sum(1 << one for one in (effect.child, *others))))
    return wanted


def turned_hubs(
    scores: list[LocalScores], graph: list[Family], earlier: np.ndarray
) -> list[Family]:
    """For a variable with several children, families with them as its parents.

    An effect of many weak causes can pass for their common cause, and turning one edge at a time
    would never leave that. The children that lose least without it are tried first.
    """
    wanted = []
    for hub, family in enumerate(graph):
        children = [child for child, own in enumerate(graph) if own.parents >> hub & 1]
        if len(children) < _HUB:
            continue
        others = np.arange(len(scores)) != hub
        losses = [_loss(scores[child], earlier[child], others) for child in children]
        joined = itertools.accumulate(1 << children[place] for place in np.argsort(losses))
        wanted += [family._replace(mean=family.mean | mask) for mask in joined][_HUB - 1 :]
    return wanted


def _loss(local: LocalScores, earlier: np.ndarray, kept: np.ndarray) -> float:
    """Of a child's best family, if only some of its predecessors were kept."""
    with_all, with_fewer = local.best_log_scores(np.stack([earlier, earlier & kept]))
    return with_all - with_fewer


def without_proxies(graph: list[Family]) -> list[Family]:
    """Families with a parent's own causes in its place, and in that of all parents that share some.

    A sibling that sums up several true causes is a better first step than any one of them. Beside
    it, none of them gains much until all have taken over.
    """
    wanted = []
    for family in graph:
        parents = members(family.mean)
        proxies = [[one] for one in parents if (graph[one].mean & ~family.mean).bit_count() > 1]
        pairs = itertools.combinations(parents, 2)
        if siblings := [one for a, b in pairs if graph[a].mean & graph[b].mean for one in (a, b)]:
            proxies.append(siblings)
        wanted += [_bypassing(graph, family, some) for some in proxies]
    return wanted


def _bypassing(graph: list[Family], family: Family, proxies: list[int]) -> Family:
    for proxy in proxies:
        family = family._replace(mean=family.mean | graph[proxy].mean)
    return functools.reduce(Family.without, proxies, family)
