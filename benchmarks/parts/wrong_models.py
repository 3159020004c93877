"""Simulated tables that break the model of `bcd discover`, in one way or in several.

A seed fixes everything: the graph, the mechanisms, the noise and the faults. The ranges are meant
to be wide, and to favour no method.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special

# Those that act while the values arise, and those that act on their way into the table.
IN_THE_SYSTEM = ("hidden", "batches", "serial", "mixture")
IN_THE_RECORD = (
    "measured",
    "dropped",
    "warped",
    "capped",
    "rounded",
    "binned",
    "mistaken",
    "repeated",
)
FAULTS = (*IN_THE_SYSTEM, *IN_THE_RECORD)
TARGET = "target"

_SOUND_SHARE = 0.3  # of the tables, which have no fault
# How common each fault is among the others. Hardly anything is measured without error.
_CHANCES = dict.fromkeys(FAULTS, 0.13) | {
    "measured": 0.45,
    "hidden": 0.18,
    "dropped": 0.18,
    "warped": 0.3,
    "binned": 0.06,
}

Random = np.random.Generator


class Simulated(NamedTuple):
    table: pd.DataFrame  # with the column `TARGET` if some rows have an intervention
    graph: pd.DataFrame  # boolean, row = cause
    faults: tuple[str, ...]
    style: str


def simulate(
    seed: int,
    columns: int,
    rows: int,
    faults: Collection[str] | None = None,
    style: str | None = None,
    shape: str | None = None,
    plain_numbers: bool = False,
) -> Simulated:
    """What is not given is drawn. Without `plain_numbers`, some tables have levels or targets."""
    random = np.random.default_rng(seed)
    faults = _some_faults(random) if faults is None else tuple(faults)
    style = style or str(random.choice(list(STYLES), p=[0.25, 0.35, 0.25, 0.15]))
    shape = shape or str(random.choice(list(SHAPES), p=[0.45, 0.2, 0.2, 0.15]))
    spare = int(random.integers(1, 2 + columns // 6)) if "dropped" in faults else 0
    columns += spare
    graph = SHAPES[shape](random, columns) if columns > 2 else _pair(random)
    # The share of the columns that have levels.
    levelled = 0 if plain_numbers else random.choice([0, 0.5, 1], p=[0.65, 0.22, 0.13])
    has_only_levels = levelled == 1 or "binned" in faults
    experiments = not plain_numbers and random.random() < (0.35 if has_only_levels else 0.12)
    targets = _targets(random, columns, rows) if experiments else np.full(rows, -1)

    values = _run(random, graph, style, faults, targets, levelled)
    for fault, spoil in _SPOILERS.items():
        if fault in faults:
            values = spoil(random, values)

    for _ in range(spare):
        graph, gone = _without_a_common_cause(random, graph)
        targets = np.where(targets == gone, -1, targets - (targets > gone))
        del values[gone]

    names = [f"x{index}" for index in random.permutation(len(graph))]
    table = pd.DataFrame(dict(zip(names, values, strict=True)))[sorted(names)]
    if experiments:
        table[TARGET] = np.array([*names, ""])[targets]
    if "repeated" in faults:
        table = table.iloc[random.integers(int(rows * random.uniform(0.2, 0.8)), size=rows)]
    return Simulated(table.reset_index(drop=True), pd.DataFrame(graph, names, names), faults, style)


def _without_a_common_cause(random: Random, graph: np.ndarray) -> tuple[np.ndarray, int]:
    """The graph in which that column's causes act on its effects, and the column."""
    pull = np.where(graph.sum(axis=1) > 1, graph.sum(axis=1), 0.01)
    gone = int(random.choice(len(graph), p=pull / pull.sum()))
    through = graph | np.outer(graph[:, gone], graph[gone])
    return np.delete(np.delete(through, gone, 0), gone, 1), gone


def _some_faults(random: Random) -> tuple[str, ...]:
    if random.random() < _SOUND_SHARE:
        return ()
    while not (faults := tuple(f for f in FAULTS if random.random() < _CHANCES[f])):
        pass
    return faults


# Graphs, with the columns in their causal order.


def _pair(random: Random) -> np.ndarray:
    return np.array([[False, random.random() < 0.9], [False, False]])


def _sparse(random: Random, columns: int) -> np.ndarray:
    share = min(2 * random.uniform(0.7, 1.6) / (columns - 1), 0.7)
    return np.triu(random.random((columns, columns)) < share, 1)


def _dense(random: Random, columns: int) -> np.ndarray:
    share = min(random.uniform(0.6, 1), 8 / (columns - 1))
    return np.triu(random.random((columns, columns)) < share, 1)


def _hubs(random: Random, columns: int) -> np.ndarray:
    """A column that has children is likely to get more."""
    graph = np.zeros((columns, columns), bool)
    for child in range(random.integers(1, 3), columns):
        pull = 0.3 + graph[:child].sum(axis=1)
        count = min(1 + random.poisson(0.3), child)
        graph[random.choice(child, count, replace=False, p=pull / pull.sum()), child] = True
    return graph


def _layers(random: Random, columns: int) -> np.ndarray:
    """Inputs, and the sensors that respond to them."""
    is_input = np.arange(columns) < max(columns * random.uniform(0.3, 0.6), 1)
    return is_input[:, None] & ~is_input & (random.random((columns, columns)) < 0.6)


SHAPES = {"sparse": _sparse, "dense": _dense, "hubs": _hubs, "layers": _layers}


# Mechanisms: from standard parents [parents, rows] to their joint effect.


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-12)


def _strengths(random: Random, count: int) -> np.ndarray:
    """One edge in seven is faint."""
    faint = np.where(random.random(count) < 1 / 7, 0.25, 1)
    return random.choice([-1, 1], count) * random.uniform(0.4, 1.1, count) * faint


def _linear(random: Random, parents: np.ndarray) -> np.ndarray:
    return _strengths(random, len(parents)) @ parents


def _curved(random: Random, parents: np.ndarray) -> np.ndarray:
    def curve(x: np.ndarray) -> np.ndarray:
        x = x.clip(-4, 4) * random.choice([-1, 1]) + random.normal(0, 0.4)
        bent = x, np.tanh(1.5 * x), np.sin(1.5 * x), np.logaddexp(0, 2 * x), x + x**2 / 3, x**2
        return _standard(bent[random.integers(len(bent))])

    return _linear(random, np.array([curve(parent) for parent in parents]))


def _interacting(random: Random, parents: np.ndarray) -> np.ndarray:
    """A draw from a Gaussian process over all parents, by random Fourier features."""
    frequencies = random.normal(0, random.uniform(0.4, 1), (40, len(parents)))
    waves = np.cos(frequencies @ parents + random.uniform(0, 2 * np.pi, (40, 1)))
    return _standard(random.normal(size=40) @ waves) * random.uniform(0.6, 1.4)


def _saturating(random: Random, parents: np.ndarray) -> np.ndarray:
    """A product of Hill curves, as in the kinetics of enzymes and genes."""
    product = np.ones(parents.shape[1])
    for parent in parents:
        amount = parent - parent.min() + 0.05
        ratio = (amount / np.quantile(amount, random.uniform(0.15, 0.9))) ** random.uniform(1, 3)
        product *= 0.1 + (ratio if random.random() < 0.6 else 1) / (1 + ratio)
    return _standard(product)


STYLES = {
    "linear": _linear,
    "curved": _curved,
    "interacting": _interacting,
    "saturating": _saturating,
}
_NOISES: tuple[Callable[[Random, np.ndarray], np.ndarray], ...] = (
    lambda random, z: z,
    lambda random, z: special.ndtr(z),
    lambda random, z: special.stdtrit(random.uniform(3, 8), special.ndtr(z)),
    lambda random, z: random.choice([-1, 1]) * np.exp(random.uniform(0.2, 0.7) * z),
    lambda random, z: z + np.tanh(4 * (z - random.normal(0, 0.5))),
)
_NOISE_SHARES = (0.4, 0.2, 0.15, 0.18, 0.07)  # normal, uniform, heavy, skewed, two humps


def _targets(random: Random, columns: int, rows: int) -> np.ndarray:
    """Each row's intervened column, or -1. An experiment's rows stand together."""
    chosen = random.choice(columns, random.integers(1, columns // 2 + 2), replace=False)
    return np.array([-1, -1, *chosen])[np.arange(rows) * (len(chosen) + 2) // rows]


def _run(
    random: Random,
    graph: np.ndarray,
    style: str,
    faults: Collection[str],
    targets: np.ndarray,
    levelled: float,
) -> list[np.ndarray]:
    """Each column's true values."""
    rows, mechanism = len(targets), STYLES[style]
    noise = _noise_source(random, rows, "serial" in faults)
    outside = _outside_influences(random, len(graph), targets, faults)
    level = np.exp(random.uniform(np.log(0.06), np.log(1.2)))
    with_spread = style != "linear" and random.random() < 0.4
    flat_roots = random.random() < (0.6 if style == "saturating" else 0.15)
    minority = random.random(rows) < random.uniform(0.1, 0.5) * ("mixture" in faults)

    acting, recorded = np.zeros((len(graph), rows)), []
    for child, is_parent in enumerate(graph.T):
        parents = acting[is_parent]
        if len(parents):
            role = random.choice(3, len(parents), p=[0.55, 0.25, 0.2] if with_spread else [1, 0, 0])
            of_mean, of_spread = parents[role != 1], parents[role != 0]
            value = mechanism(random, of_mean) if len(of_mean) else np.zeros(rows)
            if len(of_mean) and minority.any() and random.random() < 0.6:
                value = np.where(minority, value * random.uniform(0, 0.8), value)
            log_spread = 0.6 * mechanism(random, of_spread) if len(of_spread) else np.zeros(rows)
            size = level * np.exp(random.normal(0, 0.3) + log_spread.clip(-2, 2))
            value = value + size * noise() + np.sqrt(level) * outside[child]
        else:
            own = noise()
            value = (_standard(own.argsort().argsort()) if flat_roots else own) + outside[child]
        value = value + minority * random.normal(0, 0.7)
        value = np.where(targets == child, random.normal(random.normal(0, 1.2), 0.8, rows), value)
        acting[child], shown = (
            _as_levels(random, value) if random.random() < levelled else (value, value)
        )
        acting[child] = _standard(acting[child])
        recorded.append(_standard(value) if shown is value else shown)
    return recorded


def _noise_source(random: Random, rows: int, serial: bool) -> Callable[[], np.ndarray]:
    """Standard noise. A table has one kind of it, or one for each column."""
    memory = 1 - np.exp(random.uniform(np.log(0.02), np.log(0.5))) if serial else 0
    shared = random.choice(len(_NOISES), p=_NOISE_SHARES) if random.random() < 0.6 else None
    group = int(random.choice([5, 10, 25])) if serial and random.random() < 0.3 else 0

    def noise() -> np.ndarray:
        z = random.normal(size=rows)
        if group:
            z += 1.5 * random.normal(size=rows)[np.arange(rows) // group]
        elif serial and random.random() < 0.85:
            z = signal.lfilter([1], [1, -memory], z)
        kind = random.choice(len(_NOISES), p=_NOISE_SHARES) if shared is None else shared
        return _standard(_NOISES[kind](random, _standard(z)))

    return noise


def _outside_influences(
    random: Random, columns: int, targets: np.ndarray, faults: Collection[str]
) -> np.ndarray:
    """[columns, rows], from causes that the table lacks."""
    rows = len(targets)
    influences = np.zeros((columns, rows))
    for _ in range(random.integers(1, 2 + columns // 4) if "hidden" in faults else 0):
        cause = _noise_source(random, rows, serial=False)()
        count = min(2 + random.poisson(columns / 8), columns)
        for child in random.choice(columns, count, replace=False):
            influences[child] += (_linear if random.random() < 0.6 else _curved)(
                random, cause[None]
            )
    if "batches" in faults:
        count = int(random.integers(2, 9))
        batch = random.integers(count, size=rows)
        shifts = random.normal(0, random.uniform(0.2, 0.9), (columns, count))
        influences += shifts[:, np.sort(batch) if random.random() < 0.4 else batch]
    if faults and (targets >= 0).any():  # an experiment changes more than its target
        influences += random.normal(0, random.uniform(0, 0.8), (columns, columns + 1))[:, targets]
    return influences


def _as_levels(random: Random, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What acts on the children and what is recorded."""
    levels = random.choice([2, 2, 3, 5])
    cuts = np.quantile(value, random.dirichlet(np.full(levels, 6)).cumsum()[:-1])
    codes = cuts.searchsorted(value + 0.3 * value.std() * random.logistic(size=len(value)))
    return codes, np.array(list("pqr"))[codes] if levels == 3 else codes


# Faults of the record. All but the first touch only the columns of measurements.


def _on_some(
    random: Random,
    columns: list[np.ndarray],
    least_share: float,
    spoil: Callable[[np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    share = min(random.uniform(least_share, 1.3), 1)
    return [spoil(x) if x.dtype.kind == "f" and random.random() < share else x for x in columns]


def _measured(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    size, relative = np.exp(random.uniform(np.log(0.08), np.log(0.9))), random.random() < 0.35

    def with_error(x: np.ndarray) -> np.ndarray:
        error = size * np.exp(random.normal(0, 0.3)) * random.normal(size=len(x))
        return (x - x.min() + 0.05) * np.exp(error / 2) if relative else x + error

    def misread(x: np.ndarray) -> np.ndarray:
        return np.where(random.random(len(x)) < size / 2, random.permutation(x), x)

    columns = [x if x.dtype.kind == "f" else misread(x) for x in columns]
    return _on_some(random, columns, 0.7, with_error)


def _warped(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    only_exponentials = random.random() < 0.5

    def warp(x: np.ndarray) -> np.ndarray:
        x = _standard(x).clip(-6, 6) * random.uniform(0.4, 1.1)
        warps = np.exp(x), special.expit(2 * x), np.sinh(x), np.logaddexp(0, 2 * x), np.arcsinh(x)
        return warps[0 if only_exponentials else random.integers(len(warps))]

    return _on_some(random, columns, 0.5, warp)


def _capped(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    def cap(x: np.ndarray) -> np.ndarray:
        share = random.uniform(0.02, 0.3)
        return x.clip(*np.quantile(x, [share, 1] if random.random() < 0.5 else [0, 1 - share]))

    return _on_some(random, columns, 0.2, cap)


def _rounded(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    def coarsen(x: np.ndarray) -> np.ndarray:
        return np.round(x / x.std() / random.uniform(0.1, 0.7))

    return _on_some(random, columns, 0.3, coarsen)


def _binned(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    """Every measurement is recorded as one of a few labels, or as a rating."""
    levels = random.choice([3, 3, 5])

    def cut(x: np.ndarray) -> np.ndarray:
        shares = random.dirichlet(np.full(levels, 10)).cumsum()[:-1]
        return np.quantile(x, shares).searchsorted(x) + 1

    return [cut(x) if x.dtype.kind == "f" else x for x in columns]


def _mistaken(random: Random, columns: list[np.ndarray]) -> list[np.ndarray]:
    """A few rows are far off, in several columns at once."""
    bad = random.random(len(columns[0])) < random.uniform(0.003, 0.04)

    def spoil(x: np.ndarray) -> np.ndarray:
        return x + bad * x.std() * random.normal(random.normal(0, 2), 2, len(x))

    return _on_some(random, columns, 0.3, spoil)


_SPOILERS = {
    "measured": _measured,
    "mistaken": _mistaken,
    "warped": _warped,
    "capped": _capped,
    "rounded": _rounded,
    "binned": _binned,
}
