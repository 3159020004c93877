"""Sets of columns that seem to share a source: one that the table lacks, or measures with error.

Such a source makes each correlation among them a product of two loadings. A graph can match that
only with links between nearly all of them. So a set is judged by how much better one factor fits
its normal scores than the best tree of links does, which has about as many parameters.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax.mechanisms.marginal import quantile_ranks, standardise
from bcd_jax.tables.table import CONTINUOUS, Table

_LEAST_LOADING = 0.4  # the usual bound for counting an item towards a scale
_LEAST_UNIQUE = 0.002  # of a column's variance, so that the matrices can be inverted
_ITERATIONS = 12
_MOST_COLUMNS = 30  # of a set, which bounds the time

_STANDARD_ERRORS = 1.75  # from each of the two slopes, so that chance passes both in under 4%
_LEAST_CORRELATION = 0.3  # below it, any bend in a real edge passes too


class Source(NamedTuple):
    columns: list[int]
    gain: float  # of one factor over a tree, in nats a row


def shared_sources(table: Table, graph: np.ndarray) -> list[Source]:
    """Each is grown from a triangle of the graph, the strongest first, and no two overlap."""
    usable = np.array([one.has_order and one.name not in table.context for one in table.columns])
    linked = (graph | graph.T) & np.outer(usable, usable)
    linked_to = [set(np.flatnonzero(row).tolist()) for row in linked]
    triangles = [
        [a, b, c]
        for a, b in np.argwhere(np.triu(linked)).tolist()
        for c in linked_to[a] & linked_to[b]
        if c > b
    ]
    if not triangles:
        return []
    scores = special.ndtri([quantile_ranks(column, table.weights) for column in table.values.T])
    covariances = np.cov(scores, aweights=table.weights)
    spreads = np.sqrt(covariances.diagonal()).clip(1e-9)
    correlations = covariances / np.outer(spreads, spreads) * (1 - _LEAST_UNIQUE)
    np.fill_diagonal(correlations, 1)

    found, taken = [], set[int]()
    for source in sorted(_judged(correlations, triangles), key=lambda one: -one.gain):
        if source.gain <= 0 or not taken.isdisjoint(source.columns):
            continue
        while larger := _grown(correlations, source, linked, taken):
            source = larger
        found.append(source._replace(columns=sorted(source.columns)))
        taken.update(source.columns)
    return found


def _grown(
    correlations: np.ndarray, source: Source, linked: np.ndarray, taken: set[int]
) -> Source | None:
    """With the best further column that raises its gain, or that has two links into it.

    Two items of a scale may be more alike than the rest, and a tree then gains on the factor.
    """
    links = linked[source.columns].sum(axis=0)
    beside = set(np.flatnonzero(links).tolist()).difference(taken, source.columns)
    larger = _judged(correlations, [[*source.columns, one] for one in sorted(beside)])
    better = [one for one in larger if one.gain > source.gain * (links[one.columns[-1]] < 2)]
    has_room = len(source.columns) < _MOST_COLUMNS
    return max(better, key=lambda one: one.gain) if better and has_room else None


def _judged(correlations: np.ndarray, sets: list[list[int]]) -> list[Source]:
    """Sets of one size. Those with a column that hardly follows the factor are left out."""
    if not sets:
        return []
    places = np.array(sets)
    own = correlations[places[:, :, None], places[:, None]]
    loadings, log_det = _loadings(own), np.linalg.slogdet(own)[1]
    implied = loadings[:, :, None] * loadings[:, None]
    implied[:, *np.diag_indices(len(sets[0]))] = 1
    # Each is the Kullback-Leibler divergence of a normal distribution from the sample's.
    traces = np.trace(np.linalg.solve(implied, own), axis1=1, axis2=2)
    of_factor = (np.linalg.slogdet(implied)[1] - log_det + traces - len(sets[0])) / 2
    of_tree = -log_det / 2 - _best_trees(-np.log1p(-(own**2).clip(max=1 - 1e-9)) / 2)
    sources = map(Source, sets, (of_tree - of_factor).tolist())
    return list(itertools.compress(sources, np.abs(loadings).min(axis=1) >= _LEAST_LOADING))


def _loadings(correlations: np.ndarray) -> np.ndarray:
    """[sets, columns], at the peak of the likelihood, by Lawley's iteration."""
    unique = 1 / np.linalg.inv(correlations).diagonal(axis1=1, axis2=2)
    for _ in range(_ITERATIONS):
        roots = np.sqrt(unique)
        sizes, directions = np.linalg.eigh(correlations / roots[:, :, None] / roots[:, None])
        loadings = roots * directions[..., -1] * np.sqrt((sizes[:, -1:] - 1).clip(0))
        unique = (1 - loadings**2).clip(_LEAST_UNIQUE / 2)
    return np.sign(loadings) * np.sqrt(1 - unique)


def _best_trees(weights: np.ndarray) -> np.ndarray:
    """The weight of the heaviest spanning tree of each matrix, by Prim's method."""
    each, inside = np.arange(len(weights)), np.zeros(weights.shape[:2], bool)
    reach, total = weights[:, 0].copy(), np.zeros(len(weights))
    inside[:, 0] = True
    for _ in range(weights.shape[1] - 1):
        nearest = np.where(inside, -1, reach).argmax(axis=1)
        total += reach[each, nearest]
        inside[each, nearest], reach = True, np.maximum(reach, weights[each, nearest])
    return total


def confounded_pairs(table: Table, graph: np.ndarray) -> np.ndarray:
    """Among the edges [N, N] between two numbers that have no other causes and were never set."""
    numbers = np.array([column.kind == CONTINUOUS for column in table.columns])
    numbers &= ~table.intervened.any(axis=0)
    parents = graph.sum(axis=0)
    lone = graph & np.outer(numbers & (parents == 0), numbers & (parents == 1))
    found = np.zeros_like(graph)
    for pair in np.argwhere(lone):
        columns = np.array(list(map(standardise, table.values.T[pair])))
        found[*pair] = looks_confounded(columns, table.weights)
    return found


def looks_confounded(pair: np.ndarray, weights: np.ndarray) -> bool:
    """For two columns [2, rows] with no other causes in the table.

    If x = a h + e and y = b h + e', with independent parts, then only h enters the mixed third
    moments, and E[x y²] / E[x² y] = b / a. A linear edge x → y would make that ratio the slope of
    y on x, and y → x the inverse slope of x on y. A hidden cause puts it strictly between the two.
    If h is not skewed, nothing shows.
    """

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    def beyond_slope(cause: np.ndarray, effect: np.ndarray) -> float:
        """E[x y × residual] in standard errors, allowing for the slope's having been fitted."""
        product = cause * effect - correlation
        terms = (product - cause * mean(product * cause)) * (effect - correlation * cause)
        return mean(terms) * np.sqrt(weights.sum() / max(mean(terms**2) - mean(terms) ** 2, 1e-12))

    x, y = ((one - mean(one)) / np.sqrt(mean((one - mean(one)) ** 2)) for one in pair)
    # Signs are chosen so that the correlation and the shared skewness are positive.
    y = y * np.sign(mean(x * y))
    x, y = np.sign(mean(x * y * (x + y))) * np.stack([x, y])
    if (correlation := mean(x * y)) < _LEAST_CORRELATION:
        return False
    if min(beyond_slope(x, y), beyond_slope(y, x)) < _STANDARD_ERRORS:
        return False
    # A bent edge can pass so far. But h would also skew both columns, x by E[x² y]² / E[x y²].
    return all(mean(a**3) * mean(a * b * b) > mean(a * a * b) ** 2 / 2 for a, b in ((x, y), (y, x)))
