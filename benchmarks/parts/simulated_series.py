"""Series with a known summary graph, some of which break the model as real ones do."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

FAULTS = (
    "shared shocks",  # hit most columns, and have no memory
    "hidden driver",  # has a memory, and reaches some columns at different lags
    "shared volatility",
    "measured",  # with error
    "averaged",  # over several steps of the system
    "warped",
)
_SHAPES = (
    lambda x: x,
    lambda x: 1.5 * np.tanh(x),
    lambda x: 1.5 * np.abs(x).clip(max=3) - 1.2,
    lambda x: np.logaddexp(0, 2 * x) - 1,
)
_BURN_IN = 100


class Series(NamedTuple):
    table: pd.DataFrame
    graph: np.ndarray  # [N, N] of the edges at any lag
    variance_graph: np.ndarray
    lags: int
    faults: Collection[str]


def assorted(seed: int) -> Series:
    """Three in ten have no fault."""
    random = np.random.default_rng([seed, 2])
    faults = random.choice(FAULTS, random.choice(4, p=[0.3, 0.3, 0.25, 0.15]), replace=False)
    columns, rows = random.choice([2, 3, 4, 6, 8, 10]), random.choice([200, 500, 500, 1000, 1500])
    return simulate(seed, columns, rows, int(random.integers(1, 4)), faults.tolist())


def simulate(seed: int, columns: int, rows: int, lags: int, faults: Collection[str] = ()) -> Series:
    """Columns are in their order within a step."""
    random = np.random.default_rng(seed)
    fine = int(random.integers(2, 4)) if "averaged" in faults else 1
    steps, size = rows * fine + _BURN_IN, (columns, columns)
    graph = random.random(size) < min(random.uniform(0.8, 2.2) / columns, 0.45)
    graph &= ~np.eye(columns, dtype=bool)
    lag = random.integers(1, lags + 1, size)
    lag[np.triu(random.random(size) < random.uniform(0, 0.8))] = 0
    of_variance = graph & (random.random(size) < random.choice([0, 0.25]))
    memory = random.uniform(0, 1, columns) * random.choice([0.2, 0.7, 0.97])
    slopes = random.uniform(0.2, 0.8, size) * random.choice([-1, 1, 1], size)
    shapes = random.integers(len(_SHAPES), size=size) * random.integers(2)
    is_product = random.random(size) < random.choice([0, 0, 0.4])

    noise = [random.normal, random.laplace, random.gumbel][random.integers(3)](
        size=(steps, columns)
    )
    noise = _standard(noise)
    if "shared volatility" in faults:
        noise *= np.exp(0.5 * _with_memory(random, steps, 0.95))[:, None]
    outside = _from_outside(random, steps, columns, lags, faults)

    values, spreads = np.zeros((steps, columns)), np.ones(columns)
    causes = [np.flatnonzero(own) for own in graph.T]
    for step in range(lags, steps):
        for effect in range(columns):
            mean, spread = memory[effect] * values[step - 1, effect], 1.0
            for cause in causes[effect]:
                edge = cause, effect
                acting = np.clip(values[step - lag[edge], cause] / spreads[cause], -5, 5)
                if of_variance[edge]:
                    spread *= np.exp(slopes[edge] * np.tanh(acting))
                    continue
                other = causes[effect][0]
                partner = values[step - lag[other, effect], other] / spreads[other]
                factor = np.tanh(partner) * 1.5 if is_product[edge] and other != cause else 1
                mean += slopes[edge] * _SHAPES[shapes[edge]](acting) * factor
            values[step, effect] = mean + spread * noise[step, effect] + outside[step, effect]
        if step < _BURN_IN:  # Causes act in units of their own size, which keeps loops stable.
            spreads = np.sqrt(np.mean(values[: step + 1] ** 2, axis=0)).clip(1)

    values = _standard(values[_BURN_IN:].reshape(rows, fine, columns).mean(axis=1))
    if "measured" in faults:
        values += random.uniform(0.1, 0.6, columns) * random.normal(size=values.shape)
    if "warped" in faults:
        values = np.exp(values.clip(-5, 5) * random.uniform(0.2, 0.9, columns))
    table = pd.DataFrame(values).add_prefix("x")
    return Series(table, graph, of_variance, int(lags), faults)


def _from_outside(
    random: np.random.Generator, steps: int, columns: int, lags: int, faults: Collection[str]
) -> np.ndarray:
    """[steps, columns] What hidden causes add."""
    added = np.zeros((steps, columns))
    for _ in range(random.integers(1, 4) if "shared shocks" in faults else 0):
        sizes = random.normal(1, 0.5, columns) * (random.random(columns) < 0.85)
        added += np.outer(random.normal(size=steps), sizes * random.uniform(0.3, 1.5))
    if "hidden driver" in faults:
        driver = _with_memory(random, steps, random.uniform(0.3, 0.95))
        driver = np.exp(driver / 1.5) if random.integers(2) else driver
        for column in np.flatnonzero(random.random(columns) < random.uniform(0.3, 1)):
            delay = random.integers(lags + 1) * random.integers(2)
            added[:, column] += random.uniform(0.5, 2.5) * np.roll(_standard(driver), delay)
    return added


def _with_memory(random: np.random.Generator, steps: int, memory: float) -> np.ndarray:
    return _standard(np.convolve(random.normal(size=steps), memory ** np.arange(100))[:steps])


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)
