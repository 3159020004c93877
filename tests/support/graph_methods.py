"""Graph methods whose biases are known, for the audit to find."""

import functools

import numpy as np
from scipy import stats

from bcd_jax.audits.graph_data import Simulation

CUES = {
    "scale": lambda table: table.to_numpy().var(axis=0),
    "r2": lambda table: 1 - 1 / np.linalg.inv(np.corrcoef(table.to_numpy().T)).diagonal(),
    "entropy": lambda table: -np.array([entropy(column) for column in table.to_numpy().T]),
    "column_order": lambda table: np.arange(table.shape[1]),
}


def entropy(column):
    return stats.entropy(np.histogram(column, 20)[0])


def in_order_of(numbers):
    """Every edge from a lower number to a higher one, with ties in the order of the columns."""
    ranks = stats.rankdata(numbers, "ordinal")
    return ranks[:, None] < ranks


def sort_and_regress(table, numbers):
    """Weights in the columns' own units, of the earlier columns that matter."""
    values, order = table.to_numpy(float), np.argsort(numbers)
    values, weights = values - values.mean(axis=0), np.zeros((len(order),) * 2)
    for place, effect in enumerate(order[1:], 1):
        causes = order[:place]
        found = np.linalg.lstsq(values[:, causes], values[:, effect])[0]
        matters = abs(found) * values[:, causes].std(axis=0) > 0.1 * values[:, effect].std()
        weights[causes, effect] = found * matters
    return weights


def by_independent_residuals(table):
    """Finds the causes of a linear system: a root is independent of what it leaves of the rest."""
    values, places = stats.zscore(table.to_numpy()), np.zeros(table.shape[1])
    left = list(range(table.shape[1]))

    def without(root):
        return values - np.outer(values[:, root], values[:, root] @ values / len(values))

    def dependence(root):
        cause, rest = values[:, root], stats.zscore(without(root)[:, np.setdiff1d(left, root)])
        return sum((((cause**power) @ rest) ** 2).sum() / 4**power for power in (2, 3))

    for place in range(1, table.shape[1]):
        left.remove(root := min(left, key=dependence))
        places[left] = place
        values[:, left] = stats.zscore(without(root)[:, left])
    return sort_and_regress(table, places)


@functools.cache
def knowing_the_truth(variables, data="continuous", runs=20, seed=0):
    """Looks up the true graph of each table of that audit."""
    simulation, truths = Simulation.checked(variables, data, None, None, seed), {}
    for run in range(runs):
        graph, tables = simulation.run(run)
        for values, places, _ in tables.values():
            truths[values[0, :20].tobytes()] = graph[np.ix_(places.argsort(), places.argsort())]
    return lambda table: truths[table.to_numpy()[:20].tobytes()].copy()
