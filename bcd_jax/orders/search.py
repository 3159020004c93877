"""Which families to weigh, when there are too many to weigh them all.

A family matters only if it is near the best one that its child can have in a likely order. But
which orders are likely depends on the families. So the search alternates:

1. Draw orders from the posterior over the families so far.
2. List the sets of predecessors that each child has in them, and would have if one edge were
   turned around. The best family within such a set is a *leader*.
3. Forecast the scores of each leader's neighbours, which have a parent more, less or in another
   role. For each set, weigh the neighbour that is likeliest to beat its leader.

While it *explores*, it also follows orders from a flatter distribution and turns several edges of
one variable at once, to escape a poor start. When that finds little, it *completes* the likely
orders with every family whose forecast is not negligible, since those carry the probabilities of
the weak edges. A long table is searched on a sample of its rows first, and then completed on all.

The constants below trade time against the chance of a missed family, and were set on simulated
tables or for the reason given. None of them changes the score of a family.
"""

import itertools
from collections.abc import Callable

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.orders.catalogue import Catalogue, LocalScores
from bcd_jax.orders.prospects import NEGLIGIBLE, Prospects
from bcd_jax.orders.sampler import OrderSampler, predecessors

MOST_FOR_ALL_FAMILIES = 4  # variables, which have 256 families
_LIKELY_ORDERS, _FLAT_ORDERS = 4, 2  # in a round
_LIKELY_FAMILY = 0.05  # its probability in an order, from which its neighbours are forecast too
_HOPEFUL = 1.5  # nats by which a forecast may trail a leader, and still be tried against it
_HUB = 3  # children. Fewer are reached by turning one edge at a time
_QUIET_ROUNDS = 3  # in a row, which end a stage
_QUIET = 0.4  # new families for each variable, up to which a round is quiet
_MOST_ROUNDS = 200  # a safeguard. A search that reaches it says so
# Another filling of a table's gaps moves a difference of log scores by a few nats.
_CONTENDING = 8.0
_ON_A_SAMPLE = 1.0  # nats. On all rows, the forecasts find the weak edges for less


def search(catalogue: Catalogue, orders: OrderSampler, say: Callable[[str], None]) -> bool:
    """Grow the catalogue, and say whether it stopped growing before the rounds ran out."""
    variables = catalogue.variables
    if variables <= MOST_FOR_ALL_FAMILIES:
        every = itertools.product(range(variables), *[range(2**variables)] * 2)
        catalogue.add(itertools.starmap(Family, every))
        return True
    catalogue.add(map(catalogue.smallest, range(variables)))
    stages: tuple[bool, ...] = (True, False)
    if (sample := catalogue.abridged()) is not None:
        search(sample, orders, lambda words: say(f"on a sample of the rows, {words}"))
        catalogue.add(contenders(sample, orders, within=_ON_A_SAMPLE))
        stages = (False,)
    prospects = [Prospects(catalogue, child) for child in range(variables)]
    rounds = iter(range(_MOST_ROUNDS))
    for exploring in stages:
        quiet = 0
        while quiet < _QUIET_ROUNDS:
            if next(rounds, None) is None:
                return False
            added = catalogue.add(_wanted(catalogue, orders, prospects, exploring))
            stage = "stage 1 of 2, exploring" if exploring else "stage 2 of 2, completing"
            say(
                f"{stage}: {len(catalogue):,} sets of parents weighed, {added:,} in the last "
                f"round (it ends at {int(_QUIET * variables)} a round)"
            )
            quiet = quiet + 1 if added <= _QUIET * variables else 0
    return True


def contenders(
    catalogue: Catalogue, orders: OrderSampler, within: float = _CONTENDING
) -> set[Family]:
    """The families that could lead if the table changed a little, and each child's smallest."""
    scores = catalogue.local_scores()
    likely = predecessors(orders.explore(scores, 2 * _LIKELY_ORDERS)[0])
    found = set(map(catalogue.smallest, range(catalogue.variables)))
    for local, sets in zip(
        scores, _predecessor_sets(scores, likely, likely[:0], catalogue.before), strict=True
    ):
        chances = local.given(sets)
        close = chances > np.exp(-within) * chances.max(axis=1, keepdims=True)
        found.update(itertools.compress(local.families, close.any(axis=0)))
    return found


def _wanted(
    catalogue: Catalogue, orders: OrderSampler, prospects: list[Prospects], exploring: bool
) -> list[Family]:
    """One round's families."""
    scores = catalogue.local_scores()
    likely, flat = map(predecessors, orders.explore(scores, _LIKELY_ORDERS))
    flat = flat[: _FLAT_ORDERS if exploring else 0]
    sets = _predecessor_sets(scores, likely, flat, catalogue.before)
    _look_around(catalogue, scores, sets, prospects, exploring)
    wanted = _turned_hubs(scores, likely[0]) if exploring else []
    for local, own, ahead in zip(scores, sets, prospects, strict=True):
        leads = ahead.leads(local.log_scores, own, local.best_log_scores(own))
        top = leads.max(axis=1, keepdims=True, initial=-np.inf)
        chosen = (leads == top) & (top > -_HOPEFUL)
        if not exploring:  # but not around a leader that is about to be clearly beaten
            chosen[:_LIKELY_ORDERS] |= ((leads > -NEGLIGIBLE) & (top < NEGLIGIBLE))[:_LIKELY_ORDERS]
        wanted += ahead.take(chosen.any(axis=0))
    return wanted


def _look_around(
    catalogue: Catalogue,
    scores: list[LocalScores],
    sets: list[np.ndarray],
    prospects: list[Prospects],
    exploring: bool,
) -> None:
    """Add the neighbours of new leaders to the prospects, and in the end of all likely families."""
    new: dict[Family, int] = {}
    for local, own, ahead in zip(scores, sets, prospects, strict=True):
        chances = local.given(own)
        places = set(chances.argmax(axis=1).tolist())
        if not exploring:
            places.update(np.nonzero(chances[:_LIKELY_ORDERS] > _LIKELY_FAMILY)[1].tolist())
        new |= {local.families[place]: place for place in sorted(places - ahead.looked_around)}
    forecasts = catalogue.evidence.forecasts(list(new))
    for (family, place), forecast in zip(new.items(), forecasts, strict=True):
        prospects[family.child].look_around(place, family, forecast)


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
