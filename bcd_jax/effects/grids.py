"""A fitted model's columns and rows in the padded arrays that the program takes, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bcd_jax.effects.program import NUMBER, ORDERED, UNORDERED, Grids, Rows, Setting
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.censored import Censored
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.mechanism import Mechanism
from bcd_jax.mechanisms.nominal import MOST_CLASSES, Nominal
from bcd_jax.mechanisms.ordinal import Ordinal
from bcd_jax.tables.table import Column

_KNOTS = 512  # half spread evenly, and half where the data are
_REACH = 16  # standard deviations, beyond which a cause's functions no longer change
_BASIS_BLOCK = 128  # so that similar tables share a compilation


class _Grid(NamedTuple):
    kind: int
    knots: np.ndarray
    values: np.ndarray  # at each knot of a number, or of each level
    least_scale: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    class_of: np.ndarray = np.zeros(0, int)
    log_share: np.ndarray = np.zeros(0)


class Tabulation:
    """From each column as a cause, and one of its mechanisms, which all share its kind of draw."""

    def __init__(
        self,
        columns: Sequence[Column],
        causes: Sequence[basis.Cause],
        mechanisms: Sequence[Mechanism],
    ) -> None:
        self._causes, self._effects = causes, list(map(_effect_of, columns, mechanisms))
        self.first_rows = basis.first_rows(causes)
        widths = np.array([cause.shape.rows for cause in causes])
        self._column_of = np.arange(len(causes)).repeat(widths)

        each = list(map(_grid, causes, self._effects))
        width = max(int(widths.max()), basis.FIRST_CURVE + basis.MOST_CURVES)
        levels = max(MOST_CLASSES, *(len(grid.class_of) for grid in each))
        functions = [cause.at(grid.values) for cause, grid in zip(causes, each, strict=True)]
        self._height = rounded_up(self.first_rows[-1] + width, _BASIS_BLOCK)
        self.predictors = max(MOST_CLASSES, *(effect.classes for effect in self._effects))
        self.grids = as_32_bits(
            Grids(
                kind=np.array([grid.kind for grid in each]),
                knots=np.array([padded(grid.knots, _KNOTS, fill=np.inf) for grid in each]),
                functions=np.array([padded(one, width, _KNOTS) for one in functions]),
                first_row=np.array(self.first_rows),
                width=widths,
                least_scale=np.array([grid.least_scale for grid in each]),
                bounds=np.array([grid.bounds for grid in each]),
                class_of=np.array([padded(grid.class_of, levels) for grid in each]),
                log_share=np.array([padded(grid.log_share, levels, fill=-np.inf) for grid in each]),
            )
        )

    def rows(self, values: np.ndarray) -> Rows:
        """From complete rows [rows, N]. Only the codes of labels are ever read from the places."""
        functions = (cause.at(column) for cause, column in zip(self._causes, values.T, strict=True))
        stacked = padded(basis.stacked(functions, len(values)), self._height, len(values))
        return as_32_bits(Rows(stacked, values.T.clip(-1e9, 1e9)))

    def settings(self, causes: Sequence[int], values: np.ndarray, any_row: np.ndarray) -> Setting:
        """For values [settings, causes]. `any_row` of the table stands in for the other columns."""
        whole = np.tile(any_row, (len(values), 1))
        whole[:, causes] = values
        functions = np.append([False] * len(basis.CONSTANT_ROWS), np.isin(self._column_of, causes))
        masks = padded(functions, self._height), np.isin(np.arange(len(any_row)), causes)
        return Setting(
            *(part.T for part in self.rows(whole)),
            *(np.tile(mask, (len(values), 1)) for mask in masks),
        )

    def values(self, column: int, places: np.ndarray) -> np.ndarray:
        """As a table holds them."""
        effect = self._effects[column]
        if isinstance(effect, Censored):
            values = effect.free.units.original(places.astype(float))
            at_bounds = [
                places <= self.grids.bounds[column, 0],
                places >= self.grids.bounds[column, 1],
            ]
            return np.select(at_bounds, effect.bounds.tolist(), values)
        if isinstance(effect, Continuous):
            return effect.units.original(places.astype(float))
        assert isinstance(effect, Ordinal | Nominal)
        return effect.levels[places.astype(int)]


def _effect_of(column: Column, mechanism: Mechanism) -> Distribution:
    if isinstance(mechanism, Regression):
        effect = mechanism.effect
        return _coarsened(effect) if isinstance(effect, Ordinal) else effect
    codes = np.arange(len(column.levels))
    return Nominal(codes.astype(float), codes, np.ones(len(codes)))


def _coarsened(effect: Ordinal) -> Ordinal:
    """A number with a pile of zeros has a level for each other value. Near ones are merged."""
    if len(effect.levels) <= _KNOTS:
        return effect
    evenly = np.linspace(effect.cuts[1], effect.cuts[-2], _KNOTS // 2 - 1)
    above = effect.cuts.searchsorted(evenly)
    # With the cuts on both sides of each point, a level that holds many rows stays as it is.
    kept = np.unique([0, *(above - 1), *above, len(effect.levels)])
    return Ordinal(effect.levels[(kept[:-1] + kept[1:] - 1) // 2], effect.cuts[kept])


def _grid(cause: basis.Cause, effect: Distribution) -> _Grid:
    if isinstance(effect, Ordinal):
        return _Grid(ORDERED, effect.cuts[1:-1], effect.levels)
    if isinstance(effect, Nominal):
        logs = np.log(effect.share_of_class)
        return _Grid(
            UNORDERED, np.zeros(0), effect.levels, class_of=effect.class_of, log_share=logs
        )
    if isinstance(effect, Censored):
        standard = effect.free.units.standard(effect.bounds)
        low, high = np.where(np.isinf(effect.bounds), effect.bounds, standard)
        return _grid(cause, effect.free)._replace(bounds=(low, high))
    assert isinstance(effect, Continuous)
    assert isinstance(cause, basis.Curves)
    evenly = np.linspace(-_REACH, _REACH, _KNOTS // 2)
    crowded = np.quantile(cause.kernel.ranked[0], np.linspace(0, 1, _KNOTS // 2))
    knots = np.unique(np.append(evenly, crowded).astype(np.float32)).astype(float)
    return _Grid(NUMBER, knots, effect.units.original(knots), effect.least_scale)


def padded(array: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """With its first axes brought to these lengths."""
    whole = np.full((*shape, *array.shape[len(shape) :]), fill, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def rounded_up(count: int, block: int) -> int:
    return -(-count // block) * block


def power_of_two(count: int, least: int) -> int:
    return max(1 << (count - 1).bit_length(), least)


def as_32_bits(arrays: Any) -> Any:
    kinds = {"f": np.float32, "i": np.int32}
    return type(arrays)(*(part.astype(kinds.get(part.dtype.kind, part.dtype)) for part in arrays))
