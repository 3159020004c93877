"""Directed paths and cycles in boolean adjacency matrices."""

import numpy as np


def closure(graph: np.ndarray) -> np.ndarray:
    """Whether a path of at least one edge leads from each variable to each other: [..., d, d]."""
    if not graph.size:
        return np.array(graph, bool)
    variables = graph.shape[-1]
    bits = np.packbits(np.asarray(graph, bool), axis=-1).reshape(-1, variables, -(-variables // 8))
    for via in range(variables):  # Warshall's method, on the rows that reach `via`
        which, source = np.nonzero(bits[:, :, via // 8] & 128 >> via % 8)
        bits[which, source] |= bits[which, via]
    return np.unpackbits(bits, axis=-1, count=variables).view(bool).reshape(graph.shape)


def causal_order(graph: np.ndarray) -> list[int]:
    """The variables of a DAG, each after its causes: it has more ancestors than any of them."""
    return np.argsort(closure(graph).sum(axis=0), kind="stable").tolist()


def descendants(graphs: np.ndarray, source: int) -> np.ndarray:
    """The variables that `source` leads to, in each of many graphs: [S, d, d] → [S, d]."""
    reached = newest = graphs[:, source]
    while newest.any():
        which, parent = np.nonzero(newest)
        edge, child = np.nonzero(graphs[which, parent])
        newest = np.zeros_like(reached)
        newest[which[edge], child] = ~reached[which[edge], child]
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


def widest_detours(strengths: np.ndarray) -> np.ndarray:
    """For each link of a symmetric matrix, the weakest link on the strongest other path, or 0.

    Strongest paths lie in the maximum spanning forest, which Kruskal's method builds. A link that
    it leaves out closes a cycle, and is the weakest on the way around each other link of that.
    """
    detours, parent = np.zeros(strengths.shape), dict[int, int]()

    def way_to_root(node: int) -> list[int]:
        way = [node]
        while way[-1] in parent:
            way.append(parent[way[-1]])
        return way

    for a, b in sorted(np.argwhere(np.triu(strengths)).tolist(), key=lambda ab: -strengths[*ab]):
        from_a, from_b = way_to_root(a), way_to_root(b)
        if from_a[-1] != from_b[-1]:
            parent.update(zip(from_a, [b, *from_a], strict=False))  # hangs a's tree from b
        else:
            lower = list(set(from_a) ^ set(from_b))
            cycle = lower, [parent[node] for node in lower]
            detours[a, b] = strengths[cycle].min()
            detours[cycle] = np.maximum(detours[cycle], strengths[a, b])
    return np.maximum(detours, detours.T)
