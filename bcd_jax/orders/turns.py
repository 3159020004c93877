"""What a search has to weigh before it can tell whether edges had better be turned around."""

import itertools

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags, members
from bcd_jax.orders.catalogue import LocalScores

_HUB = 3  # children. Fewer are reached by turning one edge at a time


def predecessor_sets(
    scores: list[LocalScores],
    likely: np.ndarray,
    flat: np.ndarray,
    before: np.ndarray,
    dearest_turn: float,
) -> list[np.ndarray]:
    """Each child's [sets, N]: in these orders, and with one edge of a likely graph turned."""
    variables = len(scores)
    sets = [[*likely[:, child], *flat[:, child]] for child in range(variables)]
    best = [local.best(likely[:, child]) for child, local in enumerate(scores)]
    only = np.eye(variables, dtype=bool)
    for earlier, graph in zip(likely, zip(*best, strict=True), strict=True):
        edges = as_flags((family.parents for family in graph), variables).T
        for cause, effect in np.argwhere(edges & ~before):
            # The effect loses the cause. The cause gains the effect, and the effect's
            # predecessors other than its own children.
            without_cause = earlier[effect] & ~only[cause]
            turned = {effect: without_cause, cause: without_cause & ~edges[cause] | only[effect]}
            if np.isinf(dearest_turn) or _loss(scores, earlier, turned) < dearest_turn:
                for child, flags in turned.items():
                    sets[child].append(flags)
    return list(map(np.array, sets))


def _loss(scores: list[LocalScores], earlier: np.ndarray, changed: dict[int, np.ndarray]) -> float:
    """Of the best graph in an order [child, N], if some children had other predecessors."""
    return sum(
        np.subtract(*scores[child].best_log_scores(np.stack([earlier[child], flags])))
        for child, flags in changed.items()
    )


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
    """For a variable with several children in an order's best graph, families with them as parents.

    An effect of many weak causes can pass for their common cause, and turning one edge at a time
    would never leave that. The children that lose least without it are tried first.
    """
    wanted = []
    for hub, family in enumerate(graph):
        children = [child for child, own in enumerate(graph) if own.parents >> hub & 1]
        if len(children) < _HUB:
            continue
        others = np.arange(len(scores)) != hub
        losses = [_loss(scores, earlier, {child: earlier[child] & others}) for child in children]
        joined = itertools.accumulate(1 << children[place] for place in np.argsort(losses))
        wanted += [family._replace(mean=family.mean | mask) for mask in joined][_HUB - 1 :]
    return wanted
