"""Prior knowledge that the table clearly speaks against. The result keeps to it all the same."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import arrows, listed
from bcd_jax.diagnostics.dependence import Dependence
from bcd_jax.diagnostics.directions import Comparison, Edge, distance
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.families import Family, at_all_lags, graph_of
from bcd_jax.orders.score_cache import ScoreCache
from bcd_jax.tables.table import Table

_CLEAR = 10.0  # nats beyond an edge's price: odds of 20,000 to 1
_CLEARLY_TURNED = 2.33  # the bagged probability of the reverse edge is then 0.99
_NO_TRACE = -3.0  # nats: odds of 20 to 1 against an edge, before its prior


def contradicted_knowledge(
    table: Table,
    known: Constraints,
    cache: ScoreCache,
    comparison: Comparison,
    dependence: Dependence,
) -> Iterator[Finding]:
    """`comparison` is that of the selected graph."""
    graph = comparison.graph
    forbidden = ~known.allowed.any(axis=0) & ~np.eye(len(graph), dtype=bool)
    # The conditions of an experiment may be combined in any way.
    context, varies = np.isin(table.names[: len(graph)], table.context), table.varying_freely
    # The rows repeat a column that a group or a date fixes, and would make too much of it.
    forbidden &= ~np.outer(context, context) & np.outer(varies, varies)
    missed = _missed(cache, comparison, forbidden, dependence)
    # Turning an edge can stand in for a forbidden one, which is then the better thing to name.
    missing_one = np.isin(np.arange(len(graph)), [effect for _, effect in missed])
    turned = _turned(comparison, forbidden & ~missing_one[:, None])
    complaints = {
        "The knowledge forbids {}, but those columns go together beyond all that the graph "
        "explains. Either the edge exists, or they share a cause that the table lacks.": missed,
        "The knowledge directs {}, but the table fits the reverse far better.": turned,
        "The knowledge requires {}, of which the table shows no trace.": _idle(cache, graph),
    }
    for message, found in complaints.items():
        if edges := [(table.names[cause], table.names[effect]) for cause, effect in found]:
            yield Finding(
                "contradicted_knowledge",
                tuple(dict.fromkeys(itertools.chain(*edges))),
                message.format(listed(itertools.starmap(arrows, edges)))
                + " The result keeps to the knowledge, so check it.",
            )


def _missed(
    cache: ScoreCache, comparison: Comparison, forbidden: np.ndarray, dependence: Dependence
) -> list[Edge]:
    """For each column, the forbidden parent that it misses most. Its descendants are none."""
    graph = comparison.graph
    open_ones = forbidden & ~closure(graph_of(graph) | cache.known.before).T
    families = list(itertools.compress(graph, open_ones.any(axis=0)))
    edges, rivals = [], []
    for family, tests in zip(families, cache.evidence.score_tests(families), strict=True):
        tests = np.where(open_ones[:, family.child], tests[:, : len(graph)], -np.inf)
        role, cause = map(int, np.unravel_index(tests.argmax(), tests.shape))
        if tests[role, cause] > _CLEAR:
            edges.append((cause, family.child))
            mean, variance = (own | (role == i) << cause for i, own in enumerate(family.roles))
            rivals.append(family.with_parents(mean, variance))
    gains = zip(edges, comparison.gains(rivals), strict=True)
    found = [edge for edge, gain in gains if gain > _CLEAR * dependence.overall[edge]]
    return [edge for edge in found if edge[::-1] not in found or edge[0] < edge[1]]


def _turned(comparison: Comparison, forbidden: np.ndarray) -> list[Edge]:
    """Among the edges that could be turned by themselves."""
    edges = graph_of(graph := comparison.graph)
    has_detour = np.float32(edges) @ closure(edges) > 0
    tried = [(a, b) for a, b in np.argwhere(edges & forbidden.T & ~has_detour).tolist()]
    rivals = [(graph[a].with_mean_parents(1 << b), graph[b].without(a)) for a, b in tried]
    leads = comparison.gains(list(itertools.chain(*rivals))).reshape(-1, 2).sum(axis=1)
    better = np.flatnonzero(leads > _CLEAR)
    errors = np.array(comparison.errors([rivals[index] for index in better]))
    return [tried[index] for index in better[distance(leads[better], errors) > _CLEARLY_TURNED]]


def _idle(cache: ScoreCache, graph: Sequence[Family]) -> list[Edge]:
    required = [(a, b) for a, b in np.argwhere(cache.known.required[2, : len(graph)]).tolist()]
    lags = functools.partial(at_all_lags, variables=len(graph), lags=cache.known.lags)
    with_them = cache.evidence.log_evidence([graph[b] for _, b in required])
    without = cache.evidence.log_evidence([graph[b].without(*lags(a)) for a, b in required])
    return list(itertools.compress(required, with_them < without + _NO_TRACE))
