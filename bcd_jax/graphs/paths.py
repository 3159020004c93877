"""Directed paths and cycles in boolean adjacency matrices."""

import numpy as np


def closure(graph: np.ndarray) -> np.ndarray:
    """Whether a path of at least one edge leads from each variable to each other: [..., d, d]."""
    reach = np.array(graph, bool, order="C")
    for via in range(reach.shape[-1]):
        reach |= reach[..., via, None] & reach[..., None, via, :]
    return reach


def causal_order(graph: np.ndarray) -> list[int]:
    """The variables of a DAG, each after its causes: it has more ancestors than any of them."""
    return np.argsort(closure(graph).sum(axis=0), kind="stable").tolist()


def descendants(graphs: np.ndarray, source: int) -> np.ndarray:
    """The variables that `source` leads to, in each of many graphs: [S, d, d] → [S, d]."""
    reached = newest = graphs[:, source]
    while newest.any():
        newest = (newest[:, :, None] & graphs).any(axis=1) & ~reached
        reached = reached | newest
    return reached


def shortest_cycle(graph: np.ndarray) -> list[int]:
    """The variables along a shortest cycle, with the first again at the end. Empty for a DAG.

    >>> shortest_cycle(np.array([[0, 1, 0], [0, 0, 1], [0, 1, 0]], bool))
    [1, 2, 1]
    """
    if not closure(graph).diagonal().any():
        return []
    from scipy.sparse import csgraph

    steps, previous = csgraph.shortest_path(np.ascontiguousarray(graph), return_predecessors=True)
    # An edge last → first closes the shortest path from first to last.
    first, last = divmod(int(np.where(graph.T, steps, np.inf).argmin()), len(graph))
    backwards = [first, last]
    while backwards[-1] != first:
        backwards.append(int(previous[first, backwards[-1]]))
    return backwards[::-1]
