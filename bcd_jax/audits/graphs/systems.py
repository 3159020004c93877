"""The causal systems behind an audit's tables. Variables are numbered in causal order."""

import numpy as np
from scipy import special

from bcd_jax.audits.graphs import weights

LEANS = {"opposing": -1, "balanced": 0, "agreeing": 1}

# Standard deviations lie between this and its inverse. Balanced ones are closer, or they would
# drown the other bias of a method that follows two.
_WIDEST_SCALE = {"opposing": 4.0, "balanced": 1.5, "agreeing": 4.0}
# Of the pull of a parent's state, in log-odds. Alone, the weakest copies it in 77% of the rows.
_PULLS = 1.2, 2.0
_RAREST_LEVEL = 0.08  # beside the commonest of its state


def random_graph(variables: int, random: np.random.Generator) -> np.ndarray:
    """A path through all variables in a random order, with some more edges across it.

    It is connected, because two columns linked only to each other tie in R². It has few ends and
    no hubs, because no weights give an end a higher R² than its neighbour.
    """
    path = random.permutation(variables)
    graph = np.zeros((variables, variables), bool)
    graph[path[:-1], path[1:]] = True
    graph = np.triu(graph | graph.T)
    free = np.argwhere(np.triu(~graph, 1))
    more = random.choice(free, random.integers(variables // 4, variables // 2 + 1), replace=False)
    graph[*more.T] = True
    return graph


def ranks(graph: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """For each lean, a rank for each variable: it falls along all edges, half of them or none."""
    causes, effects = np.nonzero(graph)
    rising = np.arange(len(graph))
    shuffled = random.permuted(np.tile(rising, (64, 1)), axis=1)
    excess = np.sign(shuffled[:, effects] - shuffled[:, causes]).sum(axis=1)
    return {
        "opposing": rising[::-1],
        "balanced": shuffled[abs(excess).argmin()],
        "agreeing": rising,
    }


def linear_rows(graph: np.ndarray, rows: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    """For each lean of R², standardised rows from the same noise and the same list of weights.

    The noise is not normal, so the rows determine every direction.
    """
    first = weights.first_weights(graph, random)
    dealt = {name: weights.deal(graph, first, lean, random) for name, lean in LEANS.items()}
    shape = rows, len(graph)
    if random.integers(2):
        noise = np.sqrt(3) * random.uniform(-1, 1, shape)
    else:
        noise = random.exponential(size=shape) - 1
    tables = {name: noise @ weights.loadings(matrix).T for name, matrix in dealt.items()}
    return {name: values / values.std(axis=0) for name, values in tables.items()}


def scales(graph: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """For each lean of the scale, the standard deviations. No two tie."""
    steps = (np.arange(len(graph)) + random.uniform(0.2, 0.8, len(graph))) / len(graph)
    return {
        lean: _WIDEST_SCALE[lean] ** (2 * steps[rank] - 1)
        for lean, rank in ranks(graph, random).items()
    }


def categorical_rows(
    graph: np.ndarray, rows: int, categories: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """For each lean of entropy, codes from 0 that depend on each other in exactly the same way.

    Each variable is in one of two equally likely states, and only that acts on its children. It
    shows one of its state's levels, drawn independently of all else. The more even that draw, the
    higher its entropy, while every mutual information between variables stays as it is.
    """
    variables = len(graph)
    pulls = graph * random.uniform(*_PULLS, graph.shape) * random.choice([-1, 1], graph.shape)
    states = np.zeros((rows, variables))
    for effect in range(variables):
        chance = special.expit(states @ pulls[:, effect])
        states[:, effect] = np.where(random.random(rows) < chance, 1, -1)
    draws = random.random((rows, variables))
    # Entropy is flat at its peak, so it takes this square root to make it fall in even steps.
    rarest = _RAREST_LEVEL ** np.sqrt(np.linspace(0, 1, variables))
    # One state has the low codes and the other the high ones, so that the codes' R² hardly moves.
    # The common levels are the outermost in some columns and the innermost in others, so that the
    # codes' variance rises with the entropy as often as it falls.
    low = categories // 2
    lows, highs = list(range(low)), list(range(low, categories))
    innermost, outermost = lows[::-1] + highs, lows + highs[::-1]
    codes = np.array([innermost, outermost])[random.integers(2, size=variables)]

    def shown(rank: np.ndarray) -> np.ndarray:
        in_low, in_high = (_level(draws, rarest[rank], count) for count in (low, categories - low))
        return codes[np.arange(variables), np.where(states < 0, in_low, low + in_high)]

    return {lean: shown(rank) for lean, rank in ranks(graph, random).items()}


def _level(draws: np.ndarray, rarest: np.ndarray, count: int) -> np.ndarray:
    """One of `count` levels for each uniform draw. The first is common and the others are rare."""
    shares = np.where(np.arange(count) == 0, 1, rarest[:, None] / np.sqrt(max(count - 1, 1)))
    bounds = shares.cumsum(axis=1)[:, :-1] / shares.sum(axis=1, keepdims=True)
    return (draws[..., None] > bounds).sum(axis=-1)
