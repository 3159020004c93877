"""How sure each direction is, given how much it hangs on the very rows that were drawn.

Where the model is wrong, both directions misfit, and one of them wins by many nats that another
sample would not repeat. Averaging the posterior over resampled tables allows for that (Huggins and
Miller 2023), and needs no refits. With D the log-odds of a direction, and s the standard error of
the difference in log-likelihood between the best graph each way,

    P(direction) = Φ(D / √((c s)² + 1.7²))

Where both graphs fit every row alike, that is the plain probability, since Φ(D / 1.7) ≈ σ(D).

The best graph the other way may differ in many edges: a chain of straight lines is cheap to turn as
a whole, and dear in the middle. So edges are turned one after another, as long as that stays cheap.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, as_flags, as_mask, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.score import MOST_CHECKED_ROWS, Prior
from bcd_jax.orders.score_cache import ScoreCache

# c, which would be 1 if a wrong model erred only by the luck of the rows. Of the values that
# `benchmarks.fit_recalibration` tries on simulated tables, this one has the best Brier score.
CAUTION = 2.0
_LOGISTIC = 1.7
_CHEAP = 2.0  # standard errors, beyond which a turn leads to no others
_RESOLVED = 0.01  # of a link. Below that, the sampled orders say little about a direction's odds

Edge = tuple[int, int]


class Contests(NamedTuple):
    """[N, N], of each edge of a graph against its reverse. An infinite lead has no rival."""

    leads: np.ndarray  # D
    errors: np.ndarray  # s

    def chances(self, caution: float = CAUTION) -> np.ndarray:
        return special.ndtr(distance(self.leads, self.errors, caution))


def distance(lead: Any, error: Any, caution: float = CAUTION) -> Any:
    return lead / np.hypot(caution * error, _LOGISTIC)


class Comparison:
    """Of a graph with rivals that differ in a few families, on the rows that are checked.

    More rows do not make a slight misfit less of one, so a long table says what its sample does.
    """

    def __init__(
        self,
        evidence: Evidence,
        graph: Sequence[Family],
        known: Constraints,
        groups: np.ndarray | None = None,
    ) -> None:
        """With the rows' `groups`, another sample would have other groups."""
        self._groups = groups
        self.graph, self._evidence, self._prior = graph, evidence, Prior(known)
        self._used = evidence.used[: len(graph)]
        self._densities: dict[Family, np.ndarray] = {}
        # A table of counts can stand for more rows than it has.
        self._copies = max(self._used.sum(axis=1).max() / MOST_CHECKED_ROWS, 1)

    def gains(self, families: Sequence[Family]) -> np.ndarray:
        """Of the log score, were each to take the place of the graph's."""
        if not families:
            return np.zeros(0)
        both = [*families, *(self.graph[family.child] for family in families)]
        logs = self._prior.log_scores(both, self._evidence.log_evidence(both))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.subtract(*logs.reshape(2, -1)), nan=-np.inf, neginf=-np.inf)

    def errors(self, rivals: Sequence[Collection[Family]]) -> list[float]:
        """s, for each set of families."""
        new = {family for rival in rivals for family in rival}
        fitted = sorted(new.union(self.graph[one.child] for one in new).difference(self._densities))
        self._densities.update(zip(fitted, self._evidence.row_log_densities(fitted), strict=True))
        return list(map(self._error, rivals))

    def _error(self, rival: Collection[Family]) -> float:
        weights = self._used[[family.child for family in rival]]
        each = [self._densities[self.graph[one.child]] - self._densities[one] for one in rival]
        differences, weights = np.sum(each * (weights > 0), axis=0), weights.max(axis=0)
        mean = differences @ weights / max(weights.sum(), 1)
        variance = (differences - mean) ** 2 @ weights
        if self._groups is not None:
            sums = np.bincount(self._groups, (differences - mean) * weights)
            variance = max(variance, sums @ sums)
        return float(np.sqrt(self._copies * variance))


class _Rival(NamedTuple):
    """A graph, by the families in which it differs from the first."""

    families: dict[int, Family]
    turned: tuple[int, ...] = ()  # the last edge
    loss: float = 0.0
    error: float = 0.0

    @property
    def distance(self) -> float:
        return distance(self.loss, self.error)


def contests(comparison: Comparison, cache: ScoreCache, plain: np.ndarray) -> Contests:
    """For the edges of a graph, whose `plain` probabilities [N, N] came from this cache."""
    turns, best, newest = _Turns(comparison, cache), dict[tuple[int, ...], _Rival](), [_Rival({})]
    while newest:
        found = turns.measured([step for rival in newest for step in turns.after(rival, best)])
        for rival in found:
            earlier = best.get(rival.turned, rival)
            best[rival.turned] = min(earlier, rival, key=lambda one: one.distance)
        newest = [one for one in found if best[one.turned] is one and one.distance < _CHEAP]

    leads, errors = np.full(plain.shape, np.inf), np.zeros(plain.shape)
    for edge, rival in best.items():
        leads[edge], errors[edge] = max(rival.loss, 0), rival.error
    is_resolved = np.minimum(plain, plain.T) > _RESOLVED * (plain + plain.T)
    leads[is_resolved] = np.log(plain[is_resolved] / plain.T[is_resolved])
    return Contests(leads, errors)


class _Turns:
    def __init__(self, comparison: Comparison, cache: ScoreCache) -> None:
        self._comparison, self._graph, self._cache = comparison, comparison.graph, cache
        self._gains: dict[Family, float] = {}
        self._before = list(map(as_mask, cache.known.before.T))
        # A long table's search has turned its edges on a sample of the rows.
        self._fitted = [one.local_scores() for one in (cache, cache.on_a_sample) if one is not None]

    def after(
        self, rival: _Rival, best: dict[tuple[int, ...], _Rival]
    ) -> Iterator[tuple[_Rival, Edge]]:
        """The edges beside its last turn, which may still gain from it."""
        near = sum(1 << end for end in rival.turned) if rival.turned else -1
        for first in self._graph:
            parents = first.parents & rival.families.get(first.child, first).parents
            parents &= (1 << len(self._graph)) - 1  # A term cannot be turned.
            for cause in members(parents if near >> first.child & 1 else parents & near):
                edge = cause, first.child
                if edge not in best or best[edge].distance > rival.distance:
                    yield rival, edge

    def measured(self, steps: list[tuple[_Rival, Edge]]) -> list[_Rival]:
        """Those that make no cycle, and that the knowledge allows."""
        each = [(rival, edge, self._candidates(rival, *edge)) for rival, edge in steps]
        tried = sorted({family for *_, ends in each for own in ends for family in own})
        self._gains.update(zip(tried, self._comparison.gains(tried), strict=True))

        rivals = []
        for rival, edge, ends in each:
            if ends and all(ends):
                best = (max(own, key=self._gains.__getitem__) for own in ends)
                families = rival.families | dict(zip(edge, best, strict=True))
                loss = -sum(self._gains[family] for family in families.values())
                rivals += [_Rival(families, edge, loss)] if np.isfinite(loss) else []
        errors = self._comparison.errors([rival.families.values() for rival in rivals])
        return [rival._replace(error=error) for rival, error in zip(rivals, errors, strict=True)]

    def _family(self, rival: _Rival, child: int) -> Family:
        return rival.families.get(child, self._graph[child])

    def _candidates(self, rival: _Rival, cause: int, effect: int) -> list[list[Family]]:
        """For each end once the edge is turned: the obvious family, and the search's best ones."""
        earlier = [self._family(rival, i).parents | own for i, own in enumerate(self._before)]
        earlier[effect] = earlier[effect] & ~(1 << cause) | self._before[effect]
        after_cause, after_effect = _descendants(earlier, cause), _descendants(earlier, effect)
        if after_cause >> effect & 1 or not self._cache.known.allowed[:, effect, cause].any():
            return []
        free = ~as_flags([after_cause, after_cause | after_effect], len(earlier))
        of_cause = [self._family(rival, cause).with_mean_parents(1 << effect)]
        of_effect = [self._family(rival, effect).without(cause)]
        for scores in self._fitted:
            of_effect += scores[effect].best(free[1:])
            logs = np.where(
                scores[cause].needs[:, effect], scores[cause].allowed(free[:1]), -np.inf
            )
            of_cause += [scores[cause].families[logs.argmax()]] * bool(logs.max() > -np.inf)
        return [list(filter(self._cache.allows, own)) for own in (of_cause, of_effect)]


def _descendants(earlier: Sequence[int], source: int) -> int:
    """With the source itself. `earlier` has each variable's parents."""
    found, grown = 0, 1 << source
    while grown != found:
        found = grown
        for child, parents in enumerate(earlier):
            if parents & grown:
                grown |= 1 << child
    return found
