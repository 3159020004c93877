"""Columns as tables of numbers, from which imputation and the simulation of effects both draw.

A *place* is a number's value in standard units, or the index of a level among those that occur.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import Array
from scipy import special

from bcd_jax.mechanisms.basis import Cause, Curves
from bcd_jax.tables.table import Column

# For formulas that imputation runs in NumPy, and the simulation of effects in JAX.
EitherArray = TypeVar("EitherArray", np.ndarray, Array)
Field = Any  # an array of NumPy's or, inside a program, of JAX's
Functions = Callable[[np.ndarray], np.ndarray]  # of a cause: from [values] to [functions, values]

KNOTS = 512  # of a number. Half are spread evenly, and half lie where the data are
_REACH = 16  # standard deviations, beyond which a cause's functions no longer change
# The shares of the noise below each point at which its quantiles are tabulated.
NOISE_SHARES = special.ndtr(np.linspace(-4, 4, 129)).astype(np.float32)


class Grid(NamedTuple):
    """What a draw needs to know of a column, in one form so that one program can draw any kind."""

    least_scale: Field = 0.0
    bounds: Field = np.array([-np.inf, np.inf])  # the lowest and the highest place of a number
    cuts: Field = np.zeros(0)  # between ordered levels, and then infinite
    class_of: Field = np.zeros(0, int)  # each unordered level's predictor
    log_share: Field = np.zeros(0)  # its share of that class, and then minus infinity


def knots_of(cause: Cause) -> np.ndarray:
    """The places at which a number's functions are tabulated."""
    assert isinstance(cause, Curves)
    evenly, crowded = np.linspace(-_REACH, _REACH, KNOTS // 2), cause.kernel.ranked[0]
    if len(crowded) > KNOTS // 2:
        crowded = np.quantile(crowded, np.linspace(0, 1, KNOTS // 2))
    return np.unique(np.append(evenly, crowded).astype(np.float32)).astype(float)


def interpolated(knots: EitherArray, functions: EitherArray, places: EitherArray) -> EitherArray:
    """[functions, places], from their values [functions, knots]."""
    above = knots.searchsorted(places).clip(1, len(knots) - 1)
    low, high = knots[above - 1], knots[above]
    share = ((places - low) / (high - low)).clip(0, 1).astype(functions.dtype)
    return functions[:, above - 1] * (1 - share) + functions[:, above] * share


def tabulated(column: Column, cause: Cause) -> Functions:
    """A quick stand-in for `cause.at`, for values that are drawn again and again."""
    if column.levels:
        of_levels = cause.at(np.arange(len(column.levels), dtype=float)).astype(np.float32)
        return lambda codes: of_levels[:, codes.astype(int)]
    assert isinstance(cause, Curves)
    knots, units = knots_of(cause), cause.units
    functions = cause.at(units.original(knots)).astype(np.float32)
    return lambda values: interpolated(knots, functions, units.standard(values))
