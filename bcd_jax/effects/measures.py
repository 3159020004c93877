"""An outcome's mean, spread and shares in simulated rows, and their intervals over the draws."""

from typing import Any, NamedTuple, Self

import numpy as np

from bcd_jax.effects.simulator import Simulator
from bcd_jax.tables.disclosure import without_rare_names
from bcd_jax.tables.limits import FEW_VALUES
from bcd_jax.tables.table import Column

_TAIL = 0.025
_LEAST_RATIO = 1e-3


class Estimate(NamedTuple):
    """A posterior median, and the ends of the central 95% interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Self:
        return cls(*map(float, interval(draws)))


def interval(draws: np.ndarray) -> np.ndarray:
    """[3, …]: the median, and the low and the high end, over the first axis.

    Each is one of the draws, since a value between two humps is one that no graph gives.
    """
    return np.quantile(draws, [0.5, _TAIL, 1 - _TAIL], axis=0, method="inverted_cdf")


class Measure(NamedTuple):
    name: str  # "mean", "sd" or "share"
    level: str | None
    draws: np.ndarray


class Measures(NamedTuple):
    """Of an outcome, or the changes in them. Those that it does not have are None."""

    mean: np.ndarray | None  # [draws, …]
    spread: np.ndarray | None  # [draws, …]  the standard deviation, or a ratio of two
    shares: np.ndarray | None  # [draws, …, levels]  as the levels are listed

    @classmethod
    def of(cls, column: Column, values: np.ndarray) -> Self:
        """From values [draws, settings, rows]. Levels that are not numbers count 0, 1, 2, …"""
        mean = spread = shares = None
        if column.has_order:
            numbers = column.as_numbers(column.places_of(values))
            # Divided out, so that no square overflows.
            size = np.abs(numbers).max(axis=-1).clip(np.finfo(float).tiny)
            scaled = numbers / size[..., None]
            mean, spread = size * scaled.mean(axis=-1), size * scaled.std(axis=-1)
        if column.levels and (not column.has_order or len(column.levels) <= FEW_VALUES):
            shares = np.stack([(values == code).mean(axis=-1) for code in column.listed_codes], -1)
        return cls(mean, spread, shares)

    def change(self, first: int, second: int) -> Self:
        """From one setting to another."""
        mean, shares = (
            None if part is None else part[:, second] - part[:, first]
            for part in (self.mean, self.shares)
        )
        if self.spread is None:
            return type(self)(mean, None, shares)
        # An outcome that is constant in all simulated rows still varies a little in others.
        pair = self.spread[:, [first, second]]
        least = _LEAST_RATIO * pair.max(axis=1, keepdims=True)
        before, after = np.maximum(pair, least.clip(np.finfo(float).tiny)).T
        return type(self)(mean, after / before, shares)

    def each(self, column: Column) -> list[Measure]:
        moments = [("mean", self.mean), ("sd", self.spread)]
        found = [Measure(name, None, draws) for name, draws in moments if draws is not None]
        if self.shares is not None:
            for place, code in enumerate(column.listed_codes):
                found.append(Measure("share", column.levels[code], self.shares[..., place]))
        return found

    def among(self, draws: Any) -> Self:
        return type(self)(*(None if part is None else part[draws] for part in self))

    def matrix(self) -> np.ndarray:
        """Changes side by side [draws, measures], all of which are 0 if nothing changes."""
        spread = None if self.spread is None else np.log(self.spread)
        return np.column_stack([one for one in (self.mean, spread, self.shares) if one is not None])


class Change(NamedTuple):
    mean_change: Estimate | None
    sd_ratio: Estimate | None
    share_changes: dict[str, Estimate]

    @classmethod
    def of(cls, column: Column, changes: Measures) -> Self:
        mean, spread = (None if part is None else Estimate.of(part) for part in changes[:2])
        levels = (column.levels[code] for code in column.listed_codes)
        shares = () if changes.shares is None else map(Estimate.of, changes.shares.T)
        return cls(mean, spread, dict(zip(levels, shares, strict=False)))

    @property
    def is_clear(self) -> bool:
        """Whether some interval leaves out that nothing changes."""
        nulls = [(self.mean_change, 0), (self.sd_ratio, 1)]
        nulls += [(share, 0) for share in self.share_changes.values()]
        return any(one and not one.low <= null <= one.high for one, null in nulls)


class Outcome:
    """Levels that the mechanisms model together count as one, since their shares move as one."""

    def __init__(self, simulator: Simulator, index: int) -> None:
        self._simulator, self.index = simulator, index
        self.column = column = without_rare_names(simulator.model.table, index)
        self._codes = None
        if pooled := simulator.model.effects[index].pooled:
            own = [code for code in column.listed_codes if code not in pooled]
            levels = (*(column.levels[code] for code in own), f"({len(pooled)} rare levels)")
            self.column = column._replace(levels=levels, places=())
            self._codes = np.full(len(column.levels), len(own))
            self._codes[own] = np.arange(len(own))

    def measure(
        self, random: np.random.Generator, graphs: np.ndarray, cause: int, values: np.ndarray
    ) -> Measures:
        """[graphs, values], with the cause set to each value."""
        rows = self._simulator.run(random, graphs, [cause], values[:, None], [self.index])[:, :, 0]
        return Measures.of(
            self.column, rows if self._codes is None else self._codes[rows.astype(int)]
        )
