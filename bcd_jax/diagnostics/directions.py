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

from bcd_jax.mechanisms.families import Family, as_flags, as_mask, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.score import MOST_CHECKED_ROWS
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


class RowScores:
    """Each row's part in the difference between two graphs."""

    def __init__(self, evidence: Evidence, checked: Evidence) -> None:
        """`checked` is the same evidence, or that of a sample of a long table's rows."""
        self._checked, self._used = checked, checked.used
        self._densities: dict[Family, np.ndarray] = {}
        # More rows do not make a slight misfit less of one, so they count as copies of these.
        self._copies = evidence.used.sum(dtype=float) / self._used.sum(dtype=float)
        self._copies *= np.sqrt(max(self._used.sum(axis=1).max() / MOST_CHECKED_ROWS, 1))

    def errors(self, graph: Sequence[Family], rivals: Sequence[Collection[Family]]) -> list[float]:
        """s, for each set of families that take the place of the graph's."""
        new = {one for rival in rivals for family in rival for one in (family, graph[family.child])}
        fitted = sorted(new.difference(self._densities))
        self._densities.update(zip(fitted, self._checked.row_log_densities(fitted), strict=True))
        return [self._error(graph, rival) for rival in rivals]

    def _error(self, graph: Sequence[Family], rival: Collection[Family]) -> float:
        weights = self._used[[family.child for family in rival]]
        each = [self._densities[graph[one.child]] - self._densities[one] for one in rival]
        differences, weights = np.sum(each * (weights > 0), axis=0), weights.max(axis=0)
        mean = differences @ weights / max(weights.sum(), 1)
        return float(self._copies * np.sqrt((differences - mean) ** 2 @ weights))


class _Rival(NamedTuple):
    """A graph, by the families in which it differs from the first."""

    families: dict[int, Family]
    turned: tuple[Edge, ...] = ()
    loss: float = 0.0
    error: float = 0.0

    @property
    def distance(self) -> float:
        return distance(self.loss, self.error)


def contests(
    cache: ScoreCache, graph: Sequence[Family], plain: np.ndarray, rows: RowScores
) -> Contests:
    """For the edges of a fitted `graph`, whose `plain` probabilities [N, N] are these."""
    turns, best, newest = _Turns(cache, graph, rows), dict[Edge, _Rival](), [_Rival({})]
    while newest:
        found = turns.measured([step for rival in newest for step in turns.after(rival, best)])
        for rival in found:
            edge = rival.turned[-1]
            best[edge] = min(best.get(edge, rival), rival, key=lambda one: one.distance)
        newest = [one for one in found if best[one.turned[-1]] is one and one.distance < _CHEAP]

    leads, errors = np.full(plain.shape, np.inf), np.zeros(plain.shape)
    for edge, rival in best.items():
        leads[edge], errors[edge] = max(rival.loss, 0), rival.error
    is_resolved = np.minimum(plain, plain.T) > _RESOLVED * (plain + plain.T)
    leads[is_resolved] = np.log(plain[is_resolved] / plain.T[is_resolved])
    return Contests(leads, errors)


class _Turns:
    def __init__(self, cache: ScoreCache, graph: Sequence[Family], rows: RowScores) -> None:
        self._cache, self._graph, self._rows = cache, graph, rows
        self._before = list(map(as_mask, cache.known.before.T))

    def after(self, rival: _Rival, best: dict[Edge, _Rival]) -> Iterator[tuple[_Rival, Edge]]:
        """The edges beside its last turn, which may still gain from it."""
        near = sum(1 << end for end in rival.turned[-1]) if rival.turned else -1
        for first in self._graph:
            parents = first.parents & rival.families.get(first.child, first).parents
            for cause in members(parents if near >> first.child & 1 else parents & near):
                edge = cause, first.child
                if edge not in best or best[edge].distance > rival.distance:
                    yield rival, edge

    def measured(self, steps: list[tuple[_Rival, Edge]]) -> list[_Rival]:
        """Those that make no cycle, and that the knowledge allows."""
        each = ((rival, edge, self._free_ends(rival, *edge)) for rival, edge in steps)
        plans = [(rival, edge, free) for rival, edge, free in each if free is not None]
        self._cache.fit(one for rival, edge, _ in plans for one in self._obvious(rival, *edge))
        rivals = list(filter(None, (self._turned(*plan) for plan in plans)))
        errors = self._rows.errors(self._graph, [rival.families.values() for rival in rivals])
        return [rival._replace(error=error) for rival, error in zip(rivals, errors, strict=True)]

    def _family(self, rival: _Rival, child: int) -> Family:
        return rival.families.get(child, self._graph[child])

    def _free_ends(self, rival: _Rival, cause: int, effect: int) -> np.ndarray | None:
        """[2, N]: what may come before each end once the edge is turned, if it can be."""
        if not self._cache.known.allowed[:, effect, cause].any():
            return None
        earlier = [self._family(rival, i).parents | own for i, own in enumerate(self._before)]
        earlier[effect] &= ~(1 << cause)
        after_cause, after_effect = _descendants(earlier, cause), _descendants(earlier, effect)
        if after_cause >> effect & 1:
            return None
        return ~as_flags([after_cause, after_cause | after_effect], len(earlier))

    def _obvious(self, rival: _Rival, cause: int, effect: int) -> list[Family]:
        """The search may have fitted better families for the two ends, but need not have these."""
        of_cause, of_effect = self._family(rival, cause), self._family(rival, effect)
        return [of_effect.without(cause), of_cause.with_mean_parents(1 << effect)]

    def _turned(self, rival: _Rival, edge: Edge, free: np.ndarray) -> _Rival | None:
        families, loss = dict(rival.families), rival.loss
        for end, own in zip(edge, free, strict=True):
            local = self._cache.of_child(end)
            logs = local.allowed(own[None])[0]
            if end == edge[0]:
                logs[~local.needs[:, edge[1]]] = -np.inf
            families[end] = local.families[logs.argmax()]
            loss += self._cache.log_score(self._family(rival, end)) - logs.max()
        return _Rival(families, (*rival.turned, edge), loss) if np.isfinite(loss) else None


def _descendants(earlier: Sequence[int], source: int) -> int:
    """With the source itself. `earlier` has each variable's parents."""
    found, grown = 0, 1 << source
    while grown != found:
        found = grown
        for child, parents in enumerate(earlier):
            if parents & grown:
                grown |= 1 << child
    return found
