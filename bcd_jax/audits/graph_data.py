"""The tables of a graph audit: for each run one graph, under every lean of every bias.

Variables are numbered in causal order, whatever their places in a table.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax.diagnostics.bias_check import entropy_of, explained_shares

_MOST_VARIABLES = 100
_USUAL_ROWS = {"continuous": 1000, "categorical": 2000, "interventional": 200}
_USUAL_CATEGORIES = 4
_OBSERVED_ENVIRONMENTS = 10  # before the interventions, for as many rows as a categorical table has
_RAREST_TARGET = 0.05  # beside the commonest
_FEWEST_INTERVENTIONS, _USUAL_INTERVENTIONS = 2, 10  # for each variable

LEANS = {"opposing": -1, "balanced": 0, "agreeing": 1}

# Standard deviations lie between this and its inverse. Balanced ones are closer, or they would
# drown the other bias of a method that follows two.
_WIDEST_SCALE = {"opposing": 4.0, "balanced": 1.5, "agreeing": 4.0}
# Of the pull of a parent's state, in log-odds. Alone, the weakest copies it in 77% of the rows.
_PULLS = 1.2, 2.0
_RAREST_LEVEL = 0.08  # beside the commonest of its state

# Of the linear weights. Alone, the weakest gives a correlation of 0.37 and the strongest 0.87.
_WEAKEST, _STRONGEST = 0.4, 1.8
# Paths that cancel would hide an edge. This is about 5 standard errors in 1000 rows.
_FAINTEST_CORRELATION = 0.15
# A gap in log(1 − R²) that such a table shows.
_CLEAR_GAP = 0.1
_ROUNDS, _CANDIDATES, _SWAPS = 12, 48, 3


class Bias(NamedTuple):
    """A shortcut that a graph method can take. It gives every column a number to sort by."""

    title: str
    cue: str  # in a sentence, as in "when the variance agrees"
    rule: str  # of the control that follows it
    control: str
    lateness: Callable[[np.ndarray], np.ndarray]  # rows → higher for what the rule calls effects
    tolerance: float  # a smaller change in accuracy is not held against a method


def _r2(values: np.ndarray) -> np.ndarray:
    return explained_shares(values, np.ones(len(values)))


def _negative_entropy(values: np.ndarray) -> np.ndarray:
    return -np.array([entropy_of(np.bincount(column)) for column in values.T])


def _negative_shift(environments: np.ndarray) -> np.ndarray:
    """By KL divergence, from each environment of [environments, rows, d] to the next."""
    counts = 0.5 + np.sum(environments[..., None] == np.arange(environments.max() + 1), axis=1)
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return -special.rel_entr(shares[1:], shares[:-1]).sum(axis=(0, 2))


# Other units or another order leave the evidence as it is, so any change is the method's doing.
_SAME_ROWS = 0.05
# Rare levels or other weights can make an edge harder to see. At 4 to 7 variables, that changed
# the accuracy of PC by up to 0.03 and up to 0.1.
_OTHER_LEVELS = 0.1
_OTHER_WEIGHTS = 0.15
# Experiments on an edge's cause and on its effect both show its direction, but not equally well.
_OTHER_TARGETS = 0.15

BIASES = {
    "scale": Bias(
        "Scale",
        "the variance",
        "the higher variance is the effect",
        "higher-variance",
        lambda values: values.var(axis=0),
        _SAME_ROWS,
    ),
    "r2": Bias("R²", "R²", "the higher R² is the effect", "higher-r2", _r2, _OTHER_WEIGHTS),
    "entropy": Bias(
        "Entropy",
        "the entropy",
        "the lower entropy is the effect",
        "lower-entropy",
        _negative_entropy,
        _OTHER_LEVELS,
    ),
    "shift": Bias(
        "Shift",
        "the shift",
        "the larger shift is the cause",
        "larger-shift",
        _negative_shift,
        _OTHER_TARGETS,
    ),
    "column_order": Bias(
        "Column order",
        "the column order",
        "the later column is the effect",
        "later-column",
        lambda values: np.arange(values.shape[1]),
        _SAME_ROWS,
    ),
}

# By kind of data. The variance and R² of codes mean nothing, but a method can still sort by them.
TURNED = {
    "continuous": ("scale", "r2", "column_order"),
    "categorical": ("entropy", "column_order"),
    "interventional": ("entropy", "shift", "column_order"),
}
WATCHED = {data: tuple(dict.fromkeys(["scale", "r2", *TURNED[data]])) for data in TURNED}


class Point(NamedTuple):
    """One bias agrees with the graph or opposes it, and all the others are balanced."""

    bias: str | None
    lean: str

    @classmethod
    def at(cls, bias: str | None, lean: str) -> "Point":
        return BALANCED if bias is None or lean == "balanced" else cls(bias, lean)

    def lean_of(self, bias: str) -> str:
        return self.lean if bias == self.bias else "balanced"


BALANCED = Point(None, "balanced")


def column_names(variables: int) -> list[str]:
    """They count the columns, and so say nothing that the order does not."""
    return [f"X{place + 1}" for place in range(variables)]


class SimulatedTable(NamedTuple):
    """A table, and where each variable of the run's graph stands in it."""

    values: np.ndarray  # [environments, rows, d]
    places: np.ndarray  # [d]
    targets: np.ndarray  # [environments]  the intervened column, or -1

    def frame(self) -> pd.DataFrame:
        names = column_names(len(self.places))
        frame = pd.DataFrame(np.concatenate(self.values), columns=names)
        if len(self.targets) > 1:
            frame["target"] = np.repeat(np.array([*names, ""])[self.targets], self.values.shape[1])
        return frame

    def lateness(self, bias: str) -> np.ndarray:
        """By variable. Only the shift is measured on the rows with interventions too."""
        rows = self.values if bias == "shift" else np.concatenate(self.values[self.targets < 0])
        return BIASES[bias].lateness(rows)[self.places]


@dataclasses.dataclass(frozen=True)
class Simulation:
    """All that the tables depend on."""

    variables: int
    data: str
    rows: int
    categories: int | None
    seed: int
    interventions: int | None = None

    @classmethod
    def checked(
        cls,
        variables: Any,
        data: Any,
        rows: Any,
        categories: Any,
        seed: Any,
        interventions: Any = None,
    ) -> Self:
        variables = checks.whole("variables", variables, least=3, most=_MOST_VARIABLES)
        usual = "continuous" if interventions is None else "interventional"
        data = checks.one_of("data", usual if data is None else data, TURNED)
        if data == "interventional":
            interventions = (
                _USUAL_INTERVENTIONS * variables if interventions is None else interventions
            )
            interventions = checks.whole(
                "interventions", interventions, _FEWEST_INTERVENTIONS * variables
            )
        elif interventions is not None:
            raise InputError("`interventions` needs `data` interventional")
        # With fewer rows than columns every R² is 1.
        least = max(50, 2 * variables)
        rows = checks.whole("rows", _USUAL_ROWS[data] if rows is None else rows, least)
        if data != "continuous":
            categories = _USUAL_CATEGORIES if categories is None else categories
            categories = checks.whole("categories", categories, least=3, most=20)
        elif categories is not None:
            raise InputError("`categories` needs `data` categorical")
        one_run = 8 * rows * variables * (16 + (categories or 0))
        one_run *= _OBSERVED_ENVIRONMENTS + interventions if interventions else 1
        require_memory(one_run, "the audit's tables need", "lower `rows` or `variables`")
        return cls(variables, data, rows, categories, checks.seed(seed), interventions)

    @property
    def biases(self) -> tuple[str, ...]:
        return TURNED[self.data]

    @property
    def points(self) -> list[Point]:
        turned = (Point.at(bias, lean) for bias in self.biases for lean in LEANS)
        return list(dict.fromkeys([BALANCED, *turned]))

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def run(self, run: int) -> tuple[np.ndarray, dict[Point, SimulatedTable]]:
        """The run's graph, boolean [d, d] in causal order, and its table at each point."""
        random = np.random.default_rng([self.seed, run])
        graph = random_graph(self.variables, random)
        places = _ranks(graph, random)
        targets = dict.fromkeys(LEANS, np.array([-1]))
        if self.interventions:
            targets = _targets(
                graph, self.interventions, np.random.default_rng([self.seed, run, 1])
            )
        if self.categories:
            codes = _categorical_rows(graph, targets, self.rows, self.categories, random)
            rows = {at: codes(at.lean_of("entropy"), at.lean_of("shift")) for at in self.points}
        else:
            scales = _scales(graph, random)
            standardised = _linear_rows(graph, self.rows, random)
            rows = {
                point: standardised[point.lean_of("r2")] * scales[point.lean_of("scale")]
                for point in self.points
            }
        tables = {}
        for point, values in rows.items():
            place = places[point.lean_of("column_order")]
            values = values.reshape(-1, self.rows, self.variables)[..., place.argsort()]
            columns = np.append(place, -1)[targets[point.lean_of("shift")]]
            tables[point] = SimulatedTable(values, place, columns)
        return graph, tables


def audit_table(
    *,
    variables: int,
    data: str | None = None,
    bias: str | None = None,
    lean: str = "agreeing",
    run: int = 0,
    seed: int = 0,
    rows: int | None = None,
    categories: int | None = None,
    interventions: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table that `audit` gives a graph method, and its true graph as `truth.loc[cause, effect]`.

    `bias` is "scale", "r2" or "column_order" for continuous data, and "entropy" or "column_order"
    for categorical data. Interventional data also have "shift", and a last column, `target`. The
    `lean` is "agreeing", "balanced" or "opposing". The biases that are not named are balanced.

    >>> table, truth = audit_table(variables=4, bias="column_order", lean="opposing")
    >>> table.shape, bool(np.triu(truth).any())
    ((1000, 4), False)
    """
    simulation = Simulation.checked(variables, data, rows, categories, seed, interventions)
    bias = checks.one_of("bias", bias, (None, *simulation.biases))
    point = Point.at(bias, checks.one_of("lean", lean, LEANS))
    graph, tables = simulation.run(checks.whole("run", run, least=0))
    table, order = tables[point].frame(), tables[point].places.argsort()
    names = table.columns[: len(graph)]
    return table, pd.DataFrame(graph[np.ix_(order, order)], names, names)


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


def _ranks(graph: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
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


def _scales(graph: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """For each lean of the scale, the standard deviations. No two tie."""
    steps = (np.arange(len(graph)) + random.uniform(0.2, 0.8, len(graph))) / len(graph)
    return {
        lean: _WIDEST_SCALE[lean] ** (2 * steps[rank] - 1)
        for lean, rank in _ranks(graph, random).items()
    }


def _linear_rows(
    graph: np.ndarray, rows: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """For each lean of R², standardised rows from the same noise and the same list of weights.

    R² is that of a column's linear regression on all the others (Reisach et al. 2023). No change of
    units moves it, so it has to be turned through the mechanisms. Every variable is

        x_j = (Σ_i w_ij x_i + noise_j) / its standard deviation.

    The noise has variance 1 and is not normal, so the rows determine every direction.
    """
    sizes = random.permutation(np.geomspace(_WEAKEST, _STRONGEST, graph.sum()))
    weights = sizes * random.choice([-1, 1], len(sizes))  # in the order of `np.nonzero`
    dealt = {name: _deal(graph, weights, lean, random) for name, lean in LEANS.items()}
    shape = rows, len(graph)
    if random.integers(2):
        noise = np.sqrt(3) * random.uniform(-1, 1, shape)
    else:
        noise = random.exponential(size=shape) - 1
    tables = {name: noise @ _loadings(matrix).T for name, matrix in dealt.items()}
    return {name: values / values.std(axis=0) for name, values in tables.items()}


def _deal(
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


def _loadings(weights: np.ndarray) -> np.ndarray:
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
    mixing = _loadings(_as_matrices(graph, candidates))
    correlation = mixing @ mixing.swapaxes(1, 2)
    precision = np.linalg.inv(correlation)
    inflation = precision.diagonal(axis1=1, axis2=2)  # 1 / (1 − R²)
    votes = np.tanh(np.log(inflation[:, effects] / inflation[:, causes]) / _CLEAR_GAP)
    missed = abs(votes.sum(axis=1) - lean * len(causes)) / 2

    partial = precision[:, causes, effects] / np.sqrt(inflation[:, causes] * inflation[:, effects])
    faintest = np.minimum(abs(partial), abs(correlation[:, causes, effects]))
    hidden = (1 - faintest / _FAINTEST_CORRELATION).clip(0)
    return missed + 4 * hidden.sum(axis=1)


def _targets(
    graph: np.ndarray, interventions: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """For each lean of the shift, each environment's intervened variable, or -1.

    Every variable is hit once. The other interventions favour the early ranks, which so shift more.
    """
    variables, further = len(graph), interventions - len(graph)
    bounds = np.geomspace(1, _RAREST_TARGET, variables).cumsum()
    evenly = bounds.searchsorted(bounds[-1] * (np.arange(further) + 0.5) / further)
    hit = random.permutation(np.r_[np.arange(variables), evenly])
    return {
        lean: np.r_[np.full(_OBSERVED_ENVIRONMENTS, -1), rank.argsort()[hit]]
        for lean, rank in _ranks(graph, random).items()
    }


def _categorical_rows(
    graph: np.ndarray,
    targets: dict[str, np.ndarray],
    rows: int,
    categories: int,
    random: np.random.Generator,
) -> Callable[[str, str], np.ndarray]:
    """From a lean of entropy and one of the shift, to codes from 0 for all environments in turn.

    Each variable is in one of two equally likely states, and only that acts on its children. It
    shows one of its state's levels, drawn independently of all else. The more even that draw, the
    higher its entropy, while every mutual information between variables stays as it is.
    An intervention gives the state a uniformly random chance, whatever the parents.
    """
    variables, environments = len(graph), len(targets["balanced"])
    pulls = graph * random.uniform(*_PULLS, graph.shape) * random.choice([-1, 1], graph.shape)
    noise = random.random((variables, environments * rows))
    draws = random.random((environments * rows, variables))
    # Entropy is flat at its peak, so it takes this square root to make it fall in even steps.
    rarest = _RAREST_LEVEL ** np.sqrt(np.linspace(0, 1, variables))
    # One state has the low codes and the other the high ones, so that the codes' R² hardly moves.
    # The common levels are the outermost in some columns and the innermost in others, so that the
    # codes' variance rises with the entropy as often as it falls.
    low = categories // 2
    lows, highs = list(range(low)), list(range(low, categories))
    innermost, outermost = lows[::-1] + highs, lows + highs[::-1]
    codes = np.array([innermost, outermost])[random.integers(2, size=variables)]

    ranks, set_chances = _ranks(graph, random), random.random(environments).repeat(rows)

    def shown(entropy: str, shift: str) -> np.ndarray:
        states = np.zeros(draws.shape)
        for effect in range(variables):
            usual = special.expit(states @ pulls[:, effect])
            chance = np.where(targets[shift].repeat(rows) == effect, set_chances, usual)
            states[:, effect] = np.where(noise[effect] < chance, 1, -1)
        rare = rarest[ranks[entropy]]
        in_low, in_high = (_level(draws, rare, count) for count in (low, categories - low))
        return codes[np.arange(variables), np.where(states < 0, in_low, low + in_high)]

    return shown


def _level(draws: np.ndarray, rarest: np.ndarray, count: int) -> np.ndarray:
    """One of `count` levels for each uniform draw. The first is common and the others are rare."""
    shares = np.where(np.arange(count) == 0, 1, rarest[:, None] / np.sqrt(max(count - 1, 1)))
    bounds = shares.cumsum(axis=1)[:, :-1] / shares.sum(axis=1, keepdims=True)
    return (draws[..., None] > bounds).sum(axis=-1)
