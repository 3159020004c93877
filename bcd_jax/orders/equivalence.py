"""Even odds among graphs that the data cannot tell apart.

A uniform prior over orders favours the graphs that fit many orders. Of the five ways to direct a
chain of five without a collider, it gives one end edge 15/16 where the data give 4/5. That would
be a sure answer with no ground. So each sampled graph walks through its equivalence class, in
which the walk's distribution is uniform. The class as a whole keeps its probability.

The walk turns *covered* edges, whose two ends have the same other parents. Such turns keep the
independences, and reach every graph that has them (Chickering 1995).
"""

import numpy as np

from bcd_jax.graphs.knowledge import Constraints

# Sweeps over the edges. The source of a chain of n walks at random, and needs about n² of them.
_SWEEPS, _DISCARDED = 60, 30


def even_out(
    random: np.random.Generator,
    graphs: np.ndarray,
    probabilities: np.ndarray,
    reversible: np.ndarray,
    known: Constraints,
) -> tuple[np.ndarray, np.ndarray]:
    """New graphs [S, N, N] and edge probabilities. Only `reversible` edges [N, N] are turned."""
    free = reversible & known.allowed[0] & known.allowed[0].T
    sample, cause, effect = np.nonzero(graphs & free)
    if not len(sample):
        return graphs, probabilities
    parents = graphs.swapaxes(1, 2).copy()
    # An edge's number within its graph. One edge of every graph is tried at a time.
    number = np.arange(len(sample)) - sample.searchsorted(sample)
    turns = [np.flatnonzero(number == index) for index in range(number.max() + 1)]
    ends, forward = np.stack([cause, effect]), np.zeros(probabilities.shape)
    ever_covered = np.zeros(probabilities.shape, bool)
    for sweep in range(_SWEEPS):
        for edges in turns:
            graph, (tail, head) = sample[edges], ends[:, edges]
            covered = _can_turn(parents, graph, tail, head, known.before)
            ever_covered[tail[covered], head[covered]] = True
            if sweep >= _DISCARDED:
                # Counting the odds, and not the outcome, takes noise out of the average.
                np.add.at(forward, (tail, head), 1 - covered / 2)
                np.add.at(forward, (head, tail), covered / 2)
            turned = covered & (random.random(len(edges)) < 0.5)
            graph, tail, head = graph[turned], tail[turned], head[turned]
            parents[graph, head, tail], parents[graph, tail, head] = False, True
            ends[:, edges[turned]] = head, tail
    evened = (probabilities + probabilities.T) * forward / (forward + forward.T).clip(1)
    return parents.swapaxes(1, 2), np.where(ever_covered | ever_covered.T, evened, probabilities)


def _can_turn(
    parents: np.ndarray, graph: np.ndarray, tail: np.ndarray, head: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Whether each edge tail → head is covered, and its reverse would keep the known order."""
    covered = np.sum(parents[graph, tail] ^ parents[graph, head], axis=1) == 1
    if before.any():
        asked = np.flatnonzero(covered)
        covered[asked] = ~_has_detour(parents, graph[asked], tail[asked], head[asked], before)
    return covered


def _has_detour(
    parents: np.ndarray, graph: np.ndarray, tail: np.ndarray, head: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Whether other edges and known orders lead from the tail to the head, searching backwards."""
    edges = np.arange(len(graph))
    reached = parents[graph, head] | before.T[head]
    reached[edges, tail] = False
    newest = reached.copy()
    while newest.any():
        edge, variable = np.nonzero(newest)
        searching, starts = np.unique(edge, return_index=True)
        earlier = parents[graph[edge], variable] | before.T[variable]
        newest[searching] = np.logical_or.reduceat(earlier, starts) & ~reached[searching]
        reached |= newest
    return reached[edges, tail]
