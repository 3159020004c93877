"""Deals one list of weights to a graph's edges so that R² rises along them, or falls, or neither.

R² is that of a column's linear regression on all the others (Reisach et al. 2023). No change of
units moves it, so it has to be turned through the mechanisms. In the model every variable is

    x_j = (Σ_i w_ij x_i + noise_j) / its standard deviation,

with noise of variance 1. Variables are numbered in causal order.
"""

import numpy as np

# Alone, the weakest gives a correlation of 0.37 and the strongest one of 0.87.
_WEAKEST, _STRONGEST = 0.4, 1.8
# Paths that cancel would hide an edge. This is about 5 standard errors in 1000 rows.
_FAINTEST_CORRELATION = 0.15
# A gap in log(1 − R²) that such a table shows.
_CLEAR_GAP = 0.1
_ROUNDS, _CANDIDATES, _SWAPS = 12, 48, 3


def first_weights(graph: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One for each edge, in the order of `np.nonzero`."""
    sizes = random.permutation(np.geomspace(_WEAKEST, _STRONGEST, graph.sum()))
    return sizes * random.choice([-1, 1], len(sizes))


def deal(
    graph: np.ndarray, weights: np.ndarray, lean: int, random: np.random.Generator
) -> np.ndarray:
    """The same weights on other edges, by hill climbing. Returns a matrix, row = cause.

    With a `lean` of 1 R² rises along as many edges as it can, with −1 it falls, and with 0 it does
    each equally often.
    """
    for _ in range(_ROUNDS):
        candidates = _neighbours(weights, random)
        weights = candidates[_misfit(graph, candidates, lean).argmin()]
    return _as_matrices(graph, weights[None])[0]


def loadings(weights: np.ndarray) -> np.ndarray:
    """[..., variable, noise]: each variable as a sum of noises, from weights [..., d, d]."""
    result = np.zeros(weights.shape) + np.eye(weights.shape[-1])
    for effect in range(weights.shape[-1]):
        row = result[..., effect, :] + (weights[..., None, :, effect] @ result)[..., 0, :]
        result[..., effect, :] = row / np.linalg.norm(row, axis=-1, keepdims=True)
    return result


def _neighbours(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The weights themselves, and copies in which a few have changed places."""
    candidates = np.tile(weights, (_CANDIDATES, 1))
    for swap in range(_SWAPS):
        rows = np.arange(1 + swap * _CANDIDATES // _SWAPS, _CANDIDATES)
        one, other = random.integers(len(weights), size=(2, len(rows)))
        candidates[rows, one], candidates[rows, other] = (
            candidates[rows, other],
            candidates[rows, one],
        )
    return candidates


def _as_matrices(graph: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    matrices = np.zeros((len(candidates), *graph.shape))
    matrices[:, graph] = candidates
    return matrices


def _misfit(graph: np.ndarray, candidates: np.ndarray, lean: int) -> np.ndarray:
    """In edges: those by which a candidate misses the lean, and those that it hides."""
    causes, effects = np.nonzero(graph)
    mixing = loadings(_as_matrices(graph, candidates))
    correlation = mixing @ mixing.swapaxes(1, 2)
    precision = np.linalg.inv(correlation)
    inflation = precision.diagonal(axis1=1, axis2=2)  # 1 / (1 − R²)
    votes = np.tanh(np.log(inflation[:, effects] / inflation[:, causes]) / _CLEAR_GAP)
    missed = abs(votes.sum(axis=1) - lean * len(causes)) / 2

    partial = precision[:, causes, effects] / np.sqrt(inflation[:, causes] * inflation[:, effects])
    faintest = np.minimum(abs(partial), abs(correlation[:, causes, effects]))
    hidden = (1 - faintest / _FAINTEST_CORRELATION).clip(0)
    return missed + 4 * hidden.sum(axis=1)
