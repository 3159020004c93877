"""Where the search looks beyond the orders that it has drawn.

Orders are drawn from the fitted families, so they stay where fits have been made. Two kinds of move
lead elsewhere. A *turn* reverses one edge. A *compound move* changes several edges at once, and
reaches families that may be much better than a graph's own although no single step leads to them.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags, members
from bcd_jax.orders.score_cache import LocalScores

_HUB = 3  # children. Fewer are reached by turning one edge at a time


class Turns(NamedTuple):
    """Each turn of an edge gives its two ends other predecessors: the effect, then the cause."""

    children: np.ndarray  # [2, turns]
    sets: np.ndarray  # [2, turns, N]
    handicaps: np.ndarray  # [turns]  nats that the best families of the two then lose together

    def handicaps_of_each_child(self) -> list[np.ndarray]:
        both = np.stack([self.handicaps] * 2)
        return [both[self.children == child] for child in range(self.sets.shape[-1])]

    def sets_of_each_child(self, within: float = np.inf) -> list[np.ndarray]:
        chosen = self.handicaps < within
        children, sets = self.children[:, chosen], self.sets[:, chosen]
        return [sets[children == child] for child in range(sets.shape[-1])]


def turns(scores: list[LocalScores], likely: np.ndarray, before: np.ndarray) -> Turns:
    """Of the best graphs in orders with these predecessors [orders, child, N]."""
    variables, only = len(scores), np.eye(len(scores), dtype=bool)
    best = [local.best(likely[:, child]) for child, local in enumerate(scores)]
    edges = np.stack([as_flags((one.parents for one in own), variables) for own in best], axis=-1)
    orders, causes, effects = np.nonzero(edges & ~before)

    # The effect loses the cause. The cause gains the effect, and the effect's predecessors other
    # than its own children and what is known to follow it.
    of_effects = likely[orders, effects] & ~only[causes]
    of_causes = of_effects & ~edges[orders, causes] & ~before[causes] | only[effects]
    children, sets = (
        np.stack([effects, causes]),
        np.stack([of_effects, of_causes | before.T[causes]]),
    )

    losses = np.zeros(children.shape)
    for child, local in enumerate(scores):
        own = children == child
        both = np.vstack([likely[orders[np.nonzero(own)[1]], child], sets[own]])
        now, turned = local.allowed(both).max(axis=1).reshape(2, -1)
        losses[own] = now - turned
    return Turns(children, sets, losses.sum(axis=0))


def every_set(before: np.ndarray) -> list[np.ndarray]:
    """[sets, N] for each child: all that could come before it."""
    sets = as_flags(range(2 ** len(before)), len(before))
    return [
        (sets[~sets[:, child]] | before[:, child]) & ~before[child] for child in range(len(before))
    ]


def best_graph(scores: list[LocalScores], earlier: np.ndarray) -> list[Family]:
    """In an order with these predecessors [child, N]."""
    return [local.best(earlier[child, None])[0] for child, local in enumerate(scores)]


def compound_moves(scores: list[LocalScores], earlier: np.ndarray) -> list[Family]:
    """From the best graph in an order with these predecessors [child, N]."""
    graph = best_graph(scores, earlier)
    return (
        with_effects_as_parents(graph)
        + turned_hubs(scores, graph, earlier)
        + without_proxies(graph)
    )


def with_effects_as_parents(graph: list[Family]) -> list[Family]:
    """For each edge, families in which its cause follows its effect, whatever their estimates.

    One has the cause's own parents too. Another has the effect's other parents: where two act only
    as a product, neither is a step towards both.
    """
    wanted = []
    for effect in graph:
        for cause in (causes := _variables(graph, effect.parents)):
            others = [one for one in causes if not graph[one].columns >> cause & 1]
            wanted.append(graph[cause].with_mean_parents(1 << effect.child))
            if others:
                parents = sum(1 << one for one in (effect.child, *others))
                alone = graph[cause].without(*_variables(graph, graph[cause].parents))
                wanted.append(alone.with_mean_parents(parents))
    return wanted


def _variables(graph: list[Family], parents: int) -> list[int]:
    """Those that have a family of their own, as terms do not."""
    return [parent for parent in members(parents) if parent < len(graph)]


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
        wanted += [family.with_mean_parents(mask) for mask in joined][_HUB - 1 :]
    return wanted


def _loss(local: LocalScores, earlier: np.ndarray, kept: np.ndarray) -> float:
    """Of a child's best family, if only some of its predecessors were kept."""
    with_all, with_fewer = local.allowed(np.stack([earlier, earlier & kept])).max(axis=1)
    return with_all - with_fewer


def without_proxies(graph: list[Family]) -> list[Family]:
    """Families with a parent's own causes in its place, and in that of all parents that share some.

    A sibling that sums up several true causes is a better first step than any one of them. Beside
    it, none of them gains much until all have taken over.
    """
    wanted = []
    for family in graph:
        parents = _variables(graph, family.mean)
        proxies = [[one] for one in parents if (graph[one].mean & ~family.mean).bit_count() > 1]
        pairs = itertools.combinations(parents, 2)
        if siblings := [one for a, b in pairs if graph[a].mean & graph[b].mean for one in (a, b)]:
            proxies.append(siblings)
        wanted += [_bypassing(graph, family, some) for some in proxies]
    return wanted


def _bypassing(graph: list[Family], family: Family, proxies: list[int]) -> Family:
    for proxy in proxies:
        family = family.with_mean_parents(graph[proxy].mean)
    return family.without(*set(proxies))
