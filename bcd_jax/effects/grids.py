"""A fitted model's columns and rows in the padded arrays that the program takes, and back."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from bcd_jax.effects.program import Grids, Rows, Setting
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.columns import DISTRIBUTIONS
from bcd_jax.mechanisms.grid import KNOTS, Grid
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.nominal import MOST_CLASSES

_BASIS_BLOCK = 128  # so that similar tables share a compilation


class Tabulation:
    """From each column as a cause and as an effect."""

    def __init__(self, causes: Sequence[basis.Cause], effects: Sequence[Distribution]) -> None:
        pairs = [effect.with_knots(cause) for cause, effect in zip(causes, effects, strict=True)]
        self._causes, self.effects = causes, [effect for effect, _ in pairs]
        self.first_rows = basis.first_rows(causes)
        widths = np.array([cause.shape.rows for cause in causes])
        self._column_of = np.arange(len(causes)).repeat(widths)

        width = max(int(widths.max()), basis.FIRST_CURVE + basis.MOST_CURVES)
        self._height = rounded_up(self.first_rows[-1] + width, _BASIS_BLOCK)
        self.predictors = max(MOST_CLASSES, *(effect.classes for effect in effects))
        functions = [
            padded(cause.at(effect.values(knots)), width, KNOTS)
            for cause, (effect, knots) in zip(causes, pairs, strict=True)
        ]
        self.grids = as_32_bits(
            Grids(
                kind=np.array([DISTRIBUTIONS.index(type(effect)) for effect in effects]),
                grid=_stacked([effect.grid for effect in self.effects]),
                knots=np.array([padded(knots, KNOTS, fill=np.inf) for _, knots in pairs]),
                functions=np.array(functions),
                first_row=np.array(self.first_rows),
                width=widths,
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


def _stacked(grids: Sequence[Grid]) -> Grid:
    levels = max(MOST_CLASSES, *(len(grid.class_of) for grid in grids))
    return Grid(
        least_scale=np.array([grid.least_scale for grid in grids]),
        bounds=np.array([grid.bounds for grid in grids]),
        cuts=np.array([padded(grid.cuts, KNOTS, fill=np.inf) for grid in grids]),
        class_of=np.array([padded(grid.class_of, levels) for grid in grids]),
        log_share=np.array([padded(grid.log_share, levels, fill=-np.inf) for grid in grids]),
    )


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
    return jax.tree.map(lambda part: part.astype(kinds.get(part.dtype.kind, part.dtype)), arrays)
