"""Which families to fit, when there are too many to fit them all.

A family matters only if it is near the best one that its child can have in a likely order. But
which orders are likely depends on the families. So the search is lazy: one fit gives estimates for
all of a family's neighbours, and a fit replaces an estimate only once it could matter. A round is:

1. Draw orders from the posterior over the fitted families.
2. Test each child's best fitted family in those orders, which lists its neighbours.
3. Fit the few whose estimates could beat it.

From the graph of `start.py`, the search first *climbs*, with one fit a round for each child.
When that slows down, it also tries the moves of `moves.py`. Once the best graph stays the same, it
*completes* the posterior with every family whose estimate is not negligible, since those carry the
probabilities of the weak edges. A long table is searched on a sample of its rows, and then
completed on all.

The constants below trade time against the chance of a missed family. None of them changes the score
of a family.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from scipy import special

from bcd_jax.mechanisms.families import Family
from bcd_jax.orders import moves
from bcd_jax.orders.score_cache import NEGLIGIBLE, LocalScores, ScoreCache
from bcd_jax.orders.start import first_graph

_MOST_TO_FIT_ALL = 256  # families, as many as 4 variables have on one scale each
_MOST_ROWS_TO_FIT_ALL = 2**21  # over all of them
_MOST_FOR_ALL_SETS = 7  # variables, for which it is cheap to climb in every order
_MOST_ROUNDS = 200  # of a stage, as a safeguard. A search that reaches it says so

_CLIMBING_ORDERS = 4  # in a round
_HOPEFUL = 1.0  # nats by which an estimate may trail the best fit, and still be tried against it
# Turns wait until only this share of the children expect a clear gain from a step. Until then the
# graph that they start from is gone a round later.
_CALM = 0.3
# A turn is refined only by steps that promise this share of what it still lacks.
_OF_A_HANDICAP = 0.2
_PROGRESS, _PATIENCE = 1.0, 3  # the climb ends after so many rounds that gain under so many nats

_COMPLETING_ORDERS, _COMPLETING_FITS = 8, 6
_LIKELY = 0.1  # a family's probability, from which its neighbours are listed too
# A flat posterior never runs out of families to try. So completing ends when the last round's have
# little of the probability on average, and have taken over no child's.
_SETTLED, _TAKEN_OVER = 0.05, 0.9
_DEAREST_TURN = 10.0  # nats. More rows or another imputation hardly overrule odds of 20,000 to 1
_ON_A_SAMPLE = 1.0  # nats from a best family. On all rows, the tests find the weak edges for less

Say = Callable[[str], None]


class OrderSampler(Protocol):
    """Draws orders from the posterior that the local scores give. An order lists the variables."""

    def explore(self, scores: list[LocalScores], count: int) -> np.ndarray:
        """Orders [count, N], cheaply."""

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [chains, families]."""


def predecessors(orders: np.ndarray) -> np.ndarray:
    """[orders, child, N]: what comes before each child."""
    places = np.argsort(orders)
    return places[:, None, :] < places[:, :, None]


def search(cache: ScoreCache, orders: OrderSampler, random: np.random.Generator, say: Say) -> bool:
    """Fill the cache, and say whether the search came to an end before the rounds ran out."""
    variables, some_rows = cache.variables, cache.evidence.abridged(random)
    smallest = [
        cache.smallest(child)._replace(scale=scale)
        for child in range(variables)
        for scale in range(len(cache.evidence.scales(child)))
    ]
    cache.fit(smallest)
    few = _every_family(cache, smallest)
    if few or some_rows is None:
        cache.fit(few)
        if not few and (additive := cache.evidence.additive()):
            say("finding where to start")
            cache.fit(first_graph(additive, cache, random))
        settled = _climb(cache, orders, say)
    else:
        sample = cache.on_a_sample = ScoreCache(some_rows, cache.known)
        settled = search(sample, orders, random, lambda words: say(f"on some rows, {words}"))
        found = contenders(sample, orders, _ON_A_SAMPLE)
        say(f"fitting the best {len(found):,} sets of parents on all rows")
        # The sample only roughly shows where a step is.
        cache.fit(one for one in found if not one.steps)
        cache.fit(cache.evidence.with_best_steps([one for one in found if one.steps]))
    return _complete(cache, orders, say) and settled


def _every_family(cache: ScoreCache, smallest: list[Family]) -> list[Family]:
    """If there are so few that fitting them all costs about as little as a search."""
    allowed = cache.known.allowed[:, :, [family.child for family in smallest]]
    count, rows = np.sum(2.0 ** allowed.sum(axis=(0, 1)).clip(max=50)), cache.evidence.used.shape[1]
    if count > _MOST_TO_FIT_ALL or count * rows > _MOST_ROWS_TO_FIT_ALL:
        return []

    def subsets(flags: np.ndarray) -> list[int]:
        each = ((0, 1 << int(one)) for one in np.flatnonzero(flags))
        return list(map(sum, itertools.product(*each)))

    return [
        family.with_parents(*roles)
        for family, own in zip(smallest, np.moveaxis(allowed, -1, 0), strict=True)
        for roles in itertools.product(*map(subsets, own))
    ]


def _climb(cache: ScoreCache, orders: OrderSampler, say: Say) -> bool:
    best = at_last_compound_moves = -np.inf
    stale_rounds = 0
    for _ in range(_MOST_ROUNDS):
        say(f"searching (1 of 2), {len(cache):,} sets of parents")
        fitted = cache.local_scores()
        likely = predecessors(orders.explore(fitted, _CLIMBING_ORDERS))
        sets = likely.swapaxes(0, 1)
        total = sum(local.allowed(own).max(axis=1) for local, own in zip(fitted, sets, strict=True))
        stale_rounds = 0 if np.max(total) > best + _PROGRESS else stale_rounds + 1
        best = max(best, np.max(total))

        _test_the_best(cache, sets)
        wanted, is_climbing = [], []
        for local, own in zip(cache.with_estimates(), sets, strict=True):
            leads = _leads(local, own)
            wanted += _leading(local, leads, -_HOPEFUL)[:1]
            is_climbing.append(leads[0].max() > NEGLIGIBLE)
        if cache.variables <= _MOST_FOR_ALL_SETS:
            wanted += _wanted_elsewhere(cache, moves.every_set(cache.known.before), NEGLIGIBLE)
        elif stale_rounds or np.mean(is_climbing) <= _CALM:
            turns = moves.turns(cache.with_estimates(), likely[:1], cache.known.before)
            # None is ruled out, since estimates of large changes are too far off for that.
            least = [
                NEGLIGIBLE + _OF_A_HANDICAP * own.clip(0) for own in turns.handicaps_of_each_child()
            ]
            wanted += _wanted_elsewhere(cache, turns.sets_of_each_child(), least)
        new = cache.fit(wanted)

        if stale_rounds and best > at_last_compound_moves + _PROGRESS:
            at_last_compound_moves = best
            scores = cache.local_scores()
            # Estimates favour other scales, on which they see no variance edges and no long tails.
            rescaled = (
                one for one in moves.best_graph(scores, likely[0]) if one.scale and one.mean
            )
            raw = [twin for one in rescaled for twin in one.on_scale(0) if cache.allows(twin)]
            new += cache.fit(moves.compound_moves(scores, likely[0]) + raw)
            cache.estimate_around(raw)
        if stale_rounds >= (_PATIENCE if new else 1):
            return True
    return False


def _complete(cache: ScoreCache, orders: OrderSampler, say: Say) -> bool:
    """Fit the families that may have some of the probability, around those that have."""
    earlier: set[Family] = set()
    for _ in range(_MOST_ROUNDS):
        fitted = cache.local_scores()
        likely = predecessors(orders.explore(fitted, _COMPLETING_ORDERS))
        sets = likely.swapaxes(0, 1)
        chances = {
            family: chance
            for local, own in zip(fitted, sets, strict=True)
            for family, chance in zip(local.families, local.given(own).mean(axis=0), strict=True)
        }
        recent = np.zeros(cache.variables)
        for family, chance in chances.items():
            recent[family.child] += 0 if family in earlier else chance
        if recent.mean() < _SETTLED and recent.max() < _TAKEN_OVER:
            return True
        held = f"the newest hold {recent.mean():.0%}"
        say(f"completing (2 of 2), {len(cache):,} sets of parents; {held}")
        earlier = set(chances)

        cache.estimate_around(family for family, chance in chances.items() if chance > _LIKELY)
        _test_the_best(cache, sets)
        turns = moves.turns(cache.with_estimates(), likely[:2], cache.known.before)
        turned = turns.sets_of_each_child(within=NEGLIGIBLE)
        wanted = _wanted_elsewhere(cache, turned, -_HOPEFUL)
        for local, own in zip(cache.with_estimates(), sets, strict=True):
            # Each against the best fit alone, so that one wild estimate cannot hide the others.
            hoped = special.expit(_leads(local, own)).mean(axis=0)
            top = np.argsort(-hoped)[:_COMPLETING_FITS]
            wanted += [local.families[place] for place in top[hoped[top] > np.exp(-NEGLIGIBLE)]]
        if not cache.fit(wanted):
            return True
    return False


def contenders(cache: ScoreCache, orders: OrderSampler, within: float) -> set[Family]:
    """The families that could lead if scores moved by so many nats, and each child's smallest."""
    scores = cache.local_scores()
    likely = predecessors(orders.explore(scores, _COMPLETING_ORDERS))
    turns = moves.turns(scores, likely, cache.known.before)
    turned = turns.sets_of_each_child(within=_DEAREST_TURN)
    found = set(map(cache.smallest, range(cache.variables)))
    for child, local in enumerate(scores):
        logs = local.allowed(np.vstack([likely[:, child], turned[child]]))
        close = logs > logs.max(axis=1, keepdims=True) - within
        found.update(itertools.compress(local.families, close.any(axis=0)))
    return found


def _test_the_best(cache: ScoreCache, sets: Iterable[np.ndarray]) -> None:
    """List the neighbours of each child's best fitted family, for each of its sets [sets, N]."""
    best = []
    for local, own in zip(cache.with_estimates(), sets, strict=True):
        logs = np.where(local.is_fitted, local.allowed(own), -np.inf)
        best += [local.families[place] for place in logs.argmax(axis=1)]
    cache.estimate_around(best)


def _wanted_elsewhere(cache: ScoreCache, sets: Sequence[np.ndarray], least: Any) -> list[Family]:
    """The best estimate in each of these sets of each child, if it leads by so much.

    `least` is one number, or for each child one for each set.
    """
    _test_the_best(cache, sets)
    bounds = [least] * len(sets) if np.isscalar(least) else least
    each = zip(cache.with_estimates(), sets, bounds, strict=True)
    return [one for local, own, bound in each for one in _leading(local, _leads(local, own), bound)]


def _leads(local: LocalScores, sets: np.ndarray) -> np.ndarray:
    """[sets, families]: by how much each estimate beats the best fitted family of a set."""
    logs = local.allowed(sets)
    best = logs.max(axis=1, keepdims=True, where=local.is_fitted, initial=-np.inf)
    return np.where(local.is_fitted, -np.inf, logs - best)


def _leading(local: LocalScores, leads: np.ndarray, least: Any) -> list[Family]:
    """The best estimate of each set, if it leads by so much."""
    places = leads.argmax(axis=1)[leads.max(axis=1) > least]
    return [local.families[place] for place in dict.fromkeys(places.tolist())]
