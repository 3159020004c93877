"""One graph of each kind, chosen from the edge probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np

from bcd_jax.graphs.paths import closure

# Rounding error depends on the order of the columns, so smaller differences count as ties.
TIE_DECIMALS = 6


def select(
    names: Sequence[str],
    probabilities: Mapping[str, np.ndarray],
    before: np.ndarray | None = None,
    within_a_step: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """A DAG for each kind of edge. They share an order, and "any" is the union of the others.

    An edge belongs to each kind that has more than half of its probability, and at least to the
    likelier kind. Of a series, only the edges `within_a_step` are a DAG, and any other is selected
    if it is likelier than not.
    """
    if within_a_step is None:
        union = _select_union(names, probabilities["any"], before)
    else:
        union = _select_union(names, within_a_step, before) | (probabilities["any"] > 0.5)
    if "mean" not in probabilities:
        return {"any": union}
    mean, variance, half = np.round(
        [probabilities["mean"], probabilities["variance"], probabilities["any"] / 2], TIE_DECIMALS
    )
    return {
        "mean": union & ((mean > half) | (mean >= variance)),
        "variance": union & ((variance > half) | (variance > mean)),
        "any": union,
    }


def _select_union(
    names: Sequence[str], probability: np.ndarray, before: np.ndarray | None
) -> np.ndarray:
    """Each pair's likeliest state, which has the least expected SHD, as far as a DAG allows.

    Edges are taken by falling probability, and then by name. One that would close a cycle, with
    those taken or with the known order `before`, is left out.
    """
    forward, absent = np.round([probability, 1 - probability - probability.T], TIE_DECIMALS)
    wanted = np.argwhere((forward > absent) & (forward >= forward.T)).tolist()
    wanted.sort(key=lambda edge: (-forward[*edge], names[edge[0]], names[edge[1]]))
    graph = np.zeros(probability.shape, bool)
    reach = closure(graph if before is None else before) | np.eye(len(names), dtype=bool)
    for cause, effect in wanted:
        if not reach[effect, cause]:
            graph[cause, effect] = True
            reach[reach[:, cause]] |= reach[effect]
    return graph
