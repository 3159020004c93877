"""Where the search starts: the best graph under a rough evidence that costs next to nothing.

This is a search over orders by reinsertion, as in BOSS (Andrews et al. 2023). Given its
predecessors, a child takes the best parent while one helps, and then drops those that no longer do.
Both steps are remembered, so an order is mostly scored by looking up earlier ones.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.additive import AdditiveEvidence
from bcd_jax.mechanisms.families import Family, as_flags, as_mask, members
from bcd_jax.orders.score_cache import ScoreCache

_MOST_SWEEPS = 10  # over all variables, of which three or four are usual
# Starts end once two reach the same peak, to within so many nats. A wide table has too many peaks.
_MOST_STARTS, _SAME_PEAK, _NARROW = 4, 3.0, 32
_PROGRESS = 1e-3  # nats, so that rounding cannot move a variable back and forth


def first_graph(
    evidence: AdditiveEvidence, cache: ScoreCache, random: np.random.Generator
) -> list[Family]:
    """A family for each child. The `cache` gives the prior and the knowledge."""
    parents, before = _Parents(evidence, cache), cache.known.before
    peaks: list[_Peak] = []
    for turn in range(_MOST_STARTS if len(before) <= _NARROW else 2):
        # Effects that mix the same causes can pass for their causes, so the reverse is tried too.
        places = -np.argsort(peaks[0].order) if turn == 1 else random.random(len(before))
        order = np.lexsort((places, before.sum(axis=0))).tolist()
        peaks.append(_climbed(parents, order, before, random))
        peaks.sort(reverse=True)
        if turn and peaks[0].log_score - peaks[1].log_score < _SAME_PEAK:
            break
    return [
        cache.smallest(child)._replace(
            mean=mean, scale=int(evidence.by_scale(child, mean).argmax())
        )
        for child, mean in sorted(zip(peaks[0].order, peaks[0].parents, strict=True))
    ]


class _Peak(NamedTuple):
    log_score: float
    order: list[int]
    parents: tuple[int, ...]  # of each variable in that order


def _climbed(
    parents: "_Parents", order: list[int], before: np.ndarray, random: np.random.Generator
) -> _Peak:
    for _ in range(_MOST_SWEEPS):
        old = list(order)
        for moved in random.permutation(len(order)).tolist():
            _reinsert(parents, order, moved, before)
        if order == old:
            break
    earlier = itertools.accumulate((1 << one for one in order), initial=0)
    log_scores, found = zip(*map(parents.best, order, earlier), strict=True)
    return _Peak(sum(log_scores), order, found)


def _reinsert(parents: "_Parents", order: list[int], moved: int, before: np.ndarray) -> None:
    """Put a variable at its best place among those that the knowledge leaves."""
    old = order.index(moved)
    order.remove(moved)
    first = 1 + np.flatnonzero(before[order, moved]).max(initial=-1)
    last = np.flatnonzero(before[moved, order]).min(initial=len(order))

    # Each step to the right gives the variable one more predecessor, which loses it as one.
    earlier, lost, scores = sum(1 << one for one in order[:first]), 0.0, []
    for passed in order[first:last]:
        scores.append(parents.best(moved, earlier)[0] + lost)
        lost += parents.best(passed, earlier)[0] - parents.best(passed, earlier | 1 << moved)[0]
        earlier |= 1 << passed
    scores.append(parents.best(moved, earlier)[0] + lost)
    is_better = max(scores) > scores[old - first] + _PROGRESS
    order.insert(first + int(np.argmax(scores)) if is_better else old, moved)


class _Parents:
    def __init__(self, evidence: AdditiveEvidence, cache: ScoreCache) -> None:
        self._evidence, self._most = evidence, cache.evidence.most_parents[0]
        self._prior, self._columns = cache.prior, cache.columns
        self._terms = (1 << cache.columns) - (1 << cache.variables)  # which come before all
        self._required = [cache.smallest(child).mean for child in range(cache.variables)]
        self._allowed = list(map(as_mask, cache.known.allowed[0].T))
        self._scores: dict[tuple[int, int], float] = {}
        self._additions: dict[tuple[int, int], list[int]] = {}
        self._shrunk: dict[tuple[int, int], tuple[float, int]] = {}

    def best(self, child: int, earlier: int) -> tuple[float, int]:
        """The log score and the parents, among these predecessors."""
        parents = self._required[child]
        while True:
            if (child, parents) not in self._additions:
                self._additions[child, parents] = self._helpful_additions(child, parents)
            for bit in self._additions[child, parents]:
                if bit & (earlier | self._terms):
                    parents |= bit
                    break
            else:
                return self._shrink(child, parents)

    def _score(self, child: int, parents: int) -> float:
        if (child, parents) not in self._scores:
            prior = self._prior.log_prior(Family(child, parents))
            self._scores[child, parents] = self._evidence.by_scale(child, parents).max() + prior
        return self._scores[child, parents]

    def _helpful_additions(self, child: int, parents: int) -> list[int]:
        """As bits, the best first."""
        family = Family(child, parents)
        if self._prior.priced(family)[0].bit_count() >= self._most:
            return []
        scores = self._evidence.with_each_column(child, parents) + self._prior.log_prior(family)
        scores += self._prior.log_odds(child, as_flags(family.roles, self._columns))[0]
        gains = scores - self._score(child, parents)
        bits = (1 << column for column in np.argsort(-gains)[: np.sum(gains > 0)].tolist())
        return [bit for bit in bits if bit & self._allowed[child] & ~parents]

    def _shrink(self, child: int, parents: int) -> tuple[float, int]:
        if (child, parents) not in self._shrunk:
            smaller = (parents ^ 1 << one for one in members(parents & ~self._required[child]))
            best = max([parents, *smaller], key=functools.partial(self._score, child))
            found = (
                (self._score(child, best), best) if best == parents else self._shrink(child, best)
            )
            self._shrunk[child, parents] = found
        return self._shrunk[child, parents]
