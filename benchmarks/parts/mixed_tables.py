"""Simulated tables of mixed kinds, from mechanisms that are not the ones that discovery fits."""

from collections.abc import Callable

import numpy as np
import pandas as pd

KINDS = ("number", "number", "number", "label", "label", "rating", "switch", "count")
_LABELS = np.array(list("pqrstu"))


def mixed_table(
    seed: int,
    rows: int = 1000,
    kinds: tuple[str, ...] = KINDS,
    edges: int = 10,
    free_rows: int | None = None,
    intervene: Callable[[str, np.ndarray], np.ndarray] = lambda name, values: values,
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """A table with shuffled columns, and its true edges.

    `intervene` may change each column before its effects are drawn, in all but the first
    `free_rows`, from which the mechanisms take their scales.
    """
    random = np.random.default_rng(seed)
    order = [f"{kinds[index]}{index}" for index in random.permutation(len(kinds))]
    pairs = [(cause, effect) for place, effect in enumerate(order) for cause in order[:place]]
    truth = [pairs[index] for index in random.choice(len(pairs), edges, replace=False)]
    columns: dict[str, np.ndarray] = {}
    for name in order:
        parents = [columns[cause] for cause, effect in truth if effect == name]
        drawn = _column(random, name.rstrip("0123456789"), parents, rows, slice(free_rows))
        columns[name] = intervene(name, drawn)
    return pd.DataFrame(columns)[sorted(order)], truth


def with_gaps(table: pd.DataFrame, seed: int, share: float = 0.2) -> pd.DataFrame:
    """Cells are missing at random: far more often where one complete number is high."""
    random = np.random.default_rng(seed)
    complete = random.choice([name for name in table if name.startswith("number")])
    chance = 2 * share * table[complete].rank(pct=True).to_numpy()
    gaps = pd.DataFrame(random.random(table.shape) < chance[:, None], columns=table.columns)
    return table.mask(gaps.assign(**{complete: False}))


def _column(
    random: np.random.Generator, kind: str, parents: list[np.ndarray], rows: int, free: slice
) -> np.ndarray:
    def signal(some: list[np.ndarray]) -> np.ndarray:
        return sum((_influence(random, parent, free) for parent in some), np.zeros(rows))

    if kind == "label":
        levels = random.integers(3, 6)
        log_odds = np.stack([1.3 * signal(parents) + random.normal(0, 0.4) for _ in range(levels)])
        return _LABELS[np.argmax(log_odds + random.gumbel(size=log_odds.shape), axis=0)]
    if kind == "switch":
        return np.where(2 * signal(parents) + random.logistic(size=rows) > 0, "yes", "no")
    if kind == "count":
        return random.poisson(np.exp(random.uniform(0, 2) + 0.5 * signal(parents).clip(-3, 3)))
    if kind == "rating":
        hidden = signal(parents) + 0.5 * random.logistic(size=rows)
        shares = random.dirichlet(np.full(5, 8)).cumsum()[:-1]
        return 1 + np.quantile(hidden[free], shares).searchsorted(hidden)
    roles = random.choice(["mean", "spread", "both"], len(parents), p=[0.6, 0.2, 0.2])
    mean, spread = (
        signal([parent for parent, role in zip(parents, roles, strict=True) if role != other])
        for other in ("spread", "mean")
    )
    noise = random.normal(size=rows) if random.random() < 0.6 else random.standard_t(5, rows)
    return (mean + 0.7 * np.exp(0.5 * spread.clip(-3, 3)) * noise).round(4)


def _influence(random: np.random.Generator, parent: np.ndarray, free: slice) -> np.ndarray:
    """A random function of the parent, with a standard deviation from 0.5 to 1."""
    if parent.dtype.kind == "U":
        levels, codes = np.unique(parent, return_inverse=True)
        shape = random.normal(size=len(levels))[codes]
    else:
        x = (parent - parent[free].mean()) / parent[free].std()
        shape = [x, np.tanh(1.5 * x), np.sin(1.5 * x + random.normal()), np.logaddexp(0, 2 * x)][
            random.integers(4)
        ]
    return (
        random.choice([-1, 1])
        * random.uniform(0.5, 1)
        * (shape - shape[free].mean())
        / shape[free].std()
    )
