"""A DAG from ENCO's beliefs, whatever the order of the columns."""

import numpy as np
from scipy import special

_MOST_FOR_EXACT_ORDER = 16
_MOST_FOR_EXACT_ORDER_IN_A_DRAW = 8  # there are thousands of draws


def draw_dag(
    random: np.random.Generator, gamma: np.ndarray, theta: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Draw each edge by σ(γ) and each direction by σ(θ), and turn those that close a cycle.

    No path leads against the transitive order `before`, of which θ must be certain.
    """
    for_gamma, for_theta = random.logistic(size=(2, *gamma.shape))
    exists, noise = gamma + for_gamma > 0, np.triu(for_theta, 1)
    # With the known order among the edges, a path against it is a cycle like any other.
    return exists & make_acyclic(
        exists | before, theta + noise - noise.T, _MOST_FOR_EXACT_ORDER_IN_A_DRAW
    )


def make_acyclic(
    exists: np.ndarray, theta: np.ndarray, exact_up_to: int = _MOST_FOR_EXACT_ORDER
) -> np.ndarray:
    """Turn each group of variables on cycles to the order that θ likes best.

    An edge between groups needs `exists` and θ > 0. Inside a group it needs `exists` and the order.
    """
    from scipy.sparse import csgraph  # here, so that the other methods start without it

    dag = exists & (theta > 0)
    _, groups = csgraph.connected_components(dag, connection="strong")
    for group in np.flatnonzero(np.bincount(groups) > 1):
        inside = np.ix_(groups == group, groups == group)
        place = np.argsort(best_order(special.log_expit(theta[inside]), exact_up_to))
        # With θ exactly 0 nothing is known of a pair, and only the column order could orient it.
        dag[inside] = exists[inside] & (place[:, None] < place) & (theta[inside] != 0)
    return dag


def best_order(scores: np.ndarray, exact_up_to: int = _MOST_FOR_EXACT_ORDER) -> list[int]:
    """An order with a high sum of scores[i, j] over i before j: the highest, if they are few."""
    return _exact(scores) if len(scores) <= exact_up_to else _by_moves(scores)


def _exact(scores: np.ndarray) -> list[int]:
    """Dynamic programming over the sets of variables that can come first."""
    bits = 1 << np.arange(len(scores))
    sets = np.arange(2 ** len(scores))
    members = (sets[:, None] & bits) > 0
    as_last = members @ (scores - np.diag(np.diag(scores)))
    best, last = np.zeros(len(sets)), np.zeros(len(sets), int)
    for size in range(1, len(scores) + 1):
        layer = sets[members.sum(axis=1) == size]
        totals = np.where(members[layer], best[layer[:, None] ^ bits] + as_last[layer], -np.inf)
        best[layer], last[layer] = totals.max(axis=1), totals.argmax(axis=1)
    order, remaining = [], sets[-1]
    while remaining:
        order.append(int(last[remaining]))
        remaining ^= bits[order[-1]]
    return order[::-1]


def _by_moves(scores: np.ndarray) -> list[int]:
    """Sort by net score, then make the best move of one variable until none helps."""
    lead = scores - scores.T
    order = np.argsort(-lead.sum(axis=1)).tolist()
    rounding = len(lead) * np.spacing(np.abs(lead).sum(axis=1).max())
    while True:
        # passed[i, p]: what variable i gives up by standing after the first p of the order.
        passed = np.pad(lead[np.ix_(order, order)].cumsum(axis=1), ((0, 0), (1, 0)))
        gains = np.diag(passed)[:, None] - passed
        source, slot = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains[source, slot] < 1e-9 + rounding:
            return order
        order.insert(slot - (slot > source), order.pop(source))
