"""Which families to weigh, when there are too many to weigh them all.

A family matters only if it is near the best one that its child can have in a likely order. But
which orders are likely depends on the families. So the search alternates:

1. Draw orders from the posterior over the families so far.
2. List the sets of predecessors that each child has in them, and would have if one edge were
   turned around. The best family within such a set is a *leader*.
3. Weigh each leader's neighbours: one parent dropped or given another role, or one added that the
   leader's residuals make promising.

While it *explores*, it also follows orders from a flatter distribution and turns several edges of
one variable at once, to escape a poor start. When that finds little, it *completes* the likely
families with all of their neighbours, promising or not, since those carry the probabilities of the
weak edges.

The constants below trade time against the chance of a missed family, and were set on simulated
tables or for the reason given. None of them changes the score of a family.
"""

import itertools
from collections.abc import Callable

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags, as_mask
from bcd_jax.orders.catalogue import Catalogue, LocalScores, neighbours
from bcd_jax.orders.sampler import OrderSampler, predecessors

MOST_FOR_ALL_FAMILIES = 4  # variables, which have 256 families
_LIKELY_ORDERS, _FLAT_ORDERS = 4, 2  # in a round
_LIKELY_FAMILY = 0.05  # its probability in an order, from which all of its neighbours are weighed
_MOST_JOINING = 3  # with many rows, every relative of a missing parent looks promising
_HUB = 3  # children. Fewer are reached by turning one edge at a time
_QUIET_ROUNDS = 3  # in a row, which end a stage
_MOST_ROUNDS = 200  # a safeguard. A search that reaches it says so
# Another filling of a table's gaps moves a difference of log scores by a few nats.
_CONTENDING = 8.0


def search(catalogue: Catalogue, orders: OrderSampler, say: Callable[[str], None]) -> bool:
    """Grow the catalogue, and say whether it stopped growing before the rounds ran out."""
    variables = catalogue.variables
    if variables <= MOST_FOR_ALL_FAMILIES:
        every = itertools.product(range(variables), *[range(2**variables)] * 2)
        catalogue.add(itertools.starmap(Family, every))
        return True
    catalogue.add(map(catalogue.smallest, range(variables)))
    hints: dict[Family, list[int]] = {}
    rounds = iter(range(_MOST_ROUNDS))
    for exploring, few in ((True, variables), (False, variables // 2)):
        quiet = 0
        while quiet < _QUIET_ROUNDS:
            if next(rounds, None) is None:
                return False
            added = catalogue.add(_wanted(catalogue, orders, hints, exploring))
            say(f"{len(catalogue):,} sets of parents weighed")
            quiet = quiet + 1 if added <= few else 0
    return True


def contenders(catalogue: Catalogue, orders: OrderSampler) -> set[Family]:
    """The families that could lead if the table changed a little, and each child's smallest."""
    scores = catalogue.local_scores()
    likely = predecessors(orders.explore(scores, 2 * _LIKELY_ORDERS)[0])
    found = set(map(catalogue.smallest, range(catalogue.variables)))
    for local, sets in zip(
        scores, _predecessor_sets(scores, likely, likely[:0], catalogue.before), strict=True
    ):
        chances = local.given(sets)
        close = chances > np.exp(-_CONTENDING) * chances.max(axis=1, keepdims=True)
        found.update(itertools.compress(local.families, close.any(axis=0)))
    return found


def _wanted(
    catalogue: Catalogue, orders: OrderSampler, hints: dict[Family, list[int]], exploring: bool
) -> list[Family]:
    """One round's families. `hints` remembers each leader's promising parents."""
    scores = catalogue.local_scores()
    likely, flat = map(predecessors, orders.explore(scores, _LIKELY_ORDERS))
    flat = flat[: _FLAT_ORDERS if exploring else 0]
    leaders = _leaders(scores, _predecessor_sets(scores, likely, flat, catalogue.before))
    if new := [family for family in leaders if family not in hints]:
        hints.update(zip(new, catalogue.evidence.promising(new), strict=True))
    wanted = _turned_hubs(scores, likely[0]) if exploring else _around_the_likely(scores, likely)
    for family, sets in leaders.items():
        wanted += _extensions(family, hints[family], sets)
    return wanted


def _predecessor_sets(
    scores: list[LocalScores], likely: np.ndarray, flat: np.ndarray, before: np.ndarray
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
            sets[effect].append(without_cause)
            sets[cause].append(without_cause & ~edges[cause] | only[effect])
    return list(map(np.array, sets))


def _leaders(scores: list[LocalScores], sets: list[np.ndarray]) -> dict[Family, list[int]]:
    """The best family within each set, with the sets in which it leads, as masks."""
    leaders: dict[Family, list[int]] = {}
    for local, own in zip(scores, sets, strict=True):
        for family, flags in zip(local.best(own), own, strict=True):
            leaders.setdefault(family, []).append(as_mask(flags))
    return leaders


def _extensions(leader: Family, promising: list[int], sets: list[int]) -> list[Family]:
    """Its neighbours with the most promising newcomers overall, and with the best in each set."""
    newcomers = [1 << index for index in promising if not leader.parents >> index & 1]
    available = [bit for bit in newcomers if any(bit & earlier for earlier in sets)]
    best_in_each = {next((bit for bit in newcomers if bit & earlier), 0) for earlier in sets}
    # Two parents may help only together.
    together = leader._replace(mean=leader.mean | sum(available[:2]))
    # So may one parent's two roles, as where it stretches an effect that has a sharp lower end.
    stretching = (
        Family(leader.child, leader.mean | bit, leader.variance | bit) for bit in available[:1]
    )
    return [
        *neighbours(leader, sum({*available[:_MOST_JOINING], *best_in_each})),
        together,
        *stretching,
    ]


def _turned_hubs(scores: list[LocalScores], earlier: np.ndarray) -> list[Family]:
    """For a variable with several children in an order's best graph, families with them as parents.

    An effect of many weak causes can pass for their common cause, and turning one edge at a time
    would never leave that. The children that lose least without it are tried first.
    """
    graph = [local.best(earlier[None, child])[0] for child, local in enumerate(scores)]
    wanted = []
    for hub, family in enumerate(graph):
        children = [child for child, own in enumerate(graph) if own.parents >> hub & 1]
        if len(children) < _HUB:
            continue
        losses = []
        for child in children:
            both = np.stack([earlier[child]] * 2)
            both[1, hub] = False
            losses.append(np.subtract(*scores[child].best_log_scores(both)))
        joined = itertools.accumulate(1 << children[place] for place in np.argsort(losses))
        wanted += [family._replace(mean=family.mean | mask) for mask in joined][_HUB - 1 :]
    return wanted


def _around_the_likely(scores: list[LocalScores], likely: np.ndarray) -> list[Family]:
    wanted = []
    for child, local in enumerate(scores):
        is_likely = local.given(likely[:, child]) > _LIKELY_FAMILY  # [orders, families]
        for index in np.flatnonzero(is_likely.any(axis=0)):
            earlier = as_mask(likely[is_likely[:, index], child].max(axis=0))
            wanted += neighbours(local.families[index], earlier)
    return wanted
