"""Which families to weigh, when there are too many to weigh them all.

A family matters only if it is near the best one that its child can have in a likely order. But
which orders are likely depends on the families. So the search alternates:

1. Draw orders from the posterior over the families so far.
2. List the sets of predecessors that each child has in them, and would have if one edge were
   turned around. The best family within such a set is a *leader*.
3. Forecast the scores of each leader's neighbours, which have a parent more, less or in another
   role. For each set, weigh the neighbour that is likeliest to beat its leader.

While it *explores*, it also follows orders from a flatter distribution and makes *leaps* of several
edges at once, to escape a poor start. When that finds little, it *completes* the likely
orders with every family whose forecast is not negligible, since those carry the probabilities of
the weak edges. A long table is searched on a sample of its rows first, and then completed on all.

The constants below trade time against the chance of a missed family, and were set on simulated
tables or for the reason given. None of them changes the score of a family.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.orders.catalogue import Catalogue, LocalScores
from bcd_jax.orders.leaps import leaps
from bcd_jax.orders.places import places_around
from bcd_jax.orders.prospects import NEGLIGIBLE, Prospects
from bcd_jax.orders.sampler import OrderSampler, predecessors

MOST_FOR_ALL_FAMILIES = 4  # variables, which have 256 families
_MOST_FOR_ALL_SETS = 7  # variables, for which it is cheap to explore every order
_LIKELY_ORDERS, _FLAT_ORDERS = 4, 2  # in a round
_LIKELY_FAMILY = 0.05  # its probability in an order, from which its neighbours are forecast too
_HOPEFUL = 1.5  # nats by which a forecast may trail a leader, and still be tried against it
# A small gain cannot rescue a place that is far behind. So a forecast there has to be higher by
# this share of the place's handicap, up to a clear gain.
_ASKED_SHARE = 0.3
_FLAT_HANDICAP = 20.0  # nats, taken for every place in a flat order
# Leaps wait until only this share of the children expect a clear gain from a step. Until then the
# graph that they start from is gone a round later.
_CALM = 0.1
# A stage ends when this many rounds in a row have each added so few families for each variable.
_QUIET_ROUNDS, _QUIET = 3, 0.4
_TAKEN_OVER = 0.9  # unless those of the last one have this much of some child's probability
# A flat posterior never runs out of families to try. So a stage also ends when those of this many
# rounds together have so little of the probability.
_RECENT_ROUNDS, _SETTLED = 4, 0.02
_MOST_ROUNDS = 200  # a safeguard. A search that reaches it says so
# Another filling of a table's gaps moves a difference of log scores by a few nats.
_CONTENDING = 8.0
_ON_A_SAMPLE = 1.0  # nats. On all rows, the forecasts find the weak edges for less


class _Stage(NamedTuple):
    name: str
    exploring: bool
    dearest_turn: float = np.inf  # nats. An edge that costs more to turn is left as it is


_EXPLORING = _Stage("exploring", True)
_COMPLETING = _Stage("completing", False, dearest_turn=20.0)
# The sample has tried every turn, and more rows hardly ever overrule odds of 20,000 to 1.
_ON_ALL_ROWS = _Stage("completing on all rows", False, dearest_turn=10.0)


def search(catalogue: Catalogue, orders: OrderSampler, say: Callable[[str], None]) -> bool:
    """Grow the catalogue, and say whether it stopped growing before the rounds ran out."""
    variables, sample = catalogue.variables, catalogue.abridged()
    if variables <= MOST_FOR_ALL_FAMILIES and sample is None:
        every = itertools.product(range(variables), *[range(2**variables)] * 2)
        catalogue.add(itertools.starmap(Family, every))
        return True
    stages = [_EXPLORING, _COMPLETING]
    if sample is not None:
        search(sample, orders, lambda words: say(f"on a sample of the rows, {words}"))
        found = contenders(sample, orders, _ON_A_SAMPLE, _ON_ALL_ROWS.dearest_turn)
        say(f"weighing the sample's {len(found):,} best sets of parents on all rows")
        catalogue.add(found)
        stages = [_ON_ALL_ROWS]
    catalogue.add(map(catalogue.smallest, range(variables)))
    prospects = [Prospects(catalogue, child) for child in range(variables)]
    rounds = iter(range(_MOST_ROUNDS))
    for number, stage in enumerate(stages, 1):
        sizes: list[list[int]] = []  # of each child's list, at the start of each round
        while True:
            if next(rounds, None) is None:
                return False
            scores = catalogue.local_scores()
            likely, flat = map(predecessors, orders.explore(scores, _LIKELY_ORDERS))
            sizes.append([len(local.families) for local in scores])
            recent = _held_by_the_recent(scores, likely, sizes, _RECENT_ROUNDS).mean()
            is_moving = _held_by_the_recent(scores, likely, sizes, rounds=1).max() > _TAKEN_OVER
            words = f"{stage.name} ({number} of {len(stages)}), {len(catalogue):,} sets of parents"
            left = f"; the newest hold {recent:.0%}, and under {_SETTLED:.0%} ends this"
            say(words + (left if len(sizes) > _RECENT_ROUNDS else ""))
            if recent < _SETTLED or (_is_quiet(sizes) and not is_moving):
                break
            catalogue.add(_wanted(catalogue, scores, likely, flat, prospects, stage))
    return True


def _held_by_the_recent(
    scores: list[LocalScores], likely: np.ndarray, sizes: list[list[int]], rounds: int
) -> np.ndarray:
    """Each child's probability of a family that the last rounds have added, or 1 at the start."""
    if len(sizes) <= rounds:
        return np.ones(len(scores))
    each = zip(scores, likely.swapaxes(0, 1), sizes[-1 - rounds], strict=True)
    return np.array([local.given(sets)[:, old:].sum(axis=1).mean() for local, sets, old in each])


def _is_quiet(sizes: list[list[int]]) -> bool:
    """Whether the last rounds have found hardly anything to weigh."""
    added = np.diff(np.mean(sizes[-1 - _QUIET_ROUNDS :], axis=1))
    return len(added) == _QUIET_ROUNDS and bool(added.max() <= _QUIET)


def contenders(
    catalogue: Catalogue,
    orders: OrderSampler,
    within: float = _CONTENDING,
    dearest_turn: float = np.inf,
) -> set[Family]:
    """The families that could lead if the table changed a little, and each child's smallest."""
    scores = catalogue.local_scores()
    likely = predecessors(orders.explore(scores, 2 * _LIKELY_ORDERS)[0])
    found = set(map(catalogue.smallest, range(catalogue.variables)))
    for local, places in zip(scores, places_around(scores, likely, catalogue.before), strict=True):
        chances = local.given(places.within(dearest_turn).sets)
        close = chances > np.exp(-within) * chances.max(axis=1, keepdims=True)
        found.update(itertools.compress(local.families, close.any(axis=0)))
    return found


def _wanted(
    catalogue: Catalogue,
    scores: list[LocalScores],
    likely: np.ndarray,
    flat: np.ndarray,
    prospects: list[Prospects],
    stage: _Stage,
) -> list[Family]:
    """One round's families, from the predecessors [orders, child, N] in likely and flat orders."""
    exploring = stage.exploring
    flat = flat[: _FLAT_ORDERS if exploring else 0]
    if exploring and catalogue.variables <= _MOST_FOR_ALL_SETS:
        flat = _every_set(catalogue.before)
    places = [
        own.within(stage.dearest_turn).plus(flat[:, child], _FLAT_HANDICAP)
        for child, own in enumerate(places_around(scores, likely, catalogue.before))
    ]
    _look_around(catalogue, scores, [own.sets for own in places], prospects, exploring)
    wanted, climbing = [], []
    for local, (sets, handicaps), ahead in zip(scores, places, prospects, strict=True):
        leads = ahead.leads(local.log_scores, sets, local.best_log_scores(sets))
        top = leads.max(axis=1, keepdims=True, initial=-np.inf)
        asked = np.minimum(_ASKED_SHARE * handicaps[:, None], NEGLIGIBLE) - _HOPEFUL
        chosen = (leads == top) & (top > asked)
        if not exploring:  # but not around a leader that is about to be clearly beaten
            chosen[:_LIKELY_ORDERS] |= ((leads > -NEGLIGIBLE) & (top < NEGLIGIBLE))[:_LIKELY_ORDERS]
        wanted += ahead.take(chosen.any(axis=0))
        climbing.append(top[0, 0] > NEGLIGIBLE)
    if exploring and np.mean(climbing) <= _CALM:
        wanted += leaps(scores, likely[0])
    return wanted


def _every_set(before: np.ndarray) -> np.ndarray:
    """[sets, child, N]: all that could come before each child."""
    sets = as_flags(range(2 ** len(before)), len(before))[:, None]
    return (sets | before.T) & ~before & ~np.eye(len(before), dtype=bool)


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
