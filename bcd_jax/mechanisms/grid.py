"""Columns as tables of numbers, from which imputation and the simulation of effects both draw.

A *place* is a number's value in standard units, or the index of a level among those that occur.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import Array
from scipy import special

# For formulas that imputation runs in NumPy, and the simulation of effects in JAX.
EitherArray = TypeVar("EitherArray", np.ndarray, Array)
Field = Any  # an array of NumPy's or, inside a program, of JAX's

KNOTS = 512  # of a number. Half are spread evenly, and half lie where the data are
REACH = 16  # standard deviations, beyond which a cause's functions no longer change
# The shares of the noise below each point at which its quantiles are tabulated.
NOISE_SHARES = special.ndtr(np.linspace(-4, 4, 129)).astype(np.float32)


class Grid(NamedTuple):
    """What a draw needs to know of a column, in one form so that one program can draw any kind."""

    least_scale: Field = 0.0
    bounds: Field = np.array([-np.inf, np.inf])  # the lowest and the highest place of a number
    cuts: Field = np.zeros(0)  # between ordered levels, and then infinite
    class_of: Field = np.zeros(0, int)  # each unordered level's predictor
    log_share: Field = np.zeros(0)  # its share of that class, and then minus infinity


def interpolated(knots: EitherArray, functions: EitherArray, places: EitherArray) -> EitherArray:
    """[functions, places], from their values [functions, knots]."""
    above = knots.searchsorted(places).clip(1, len(knots) - 1)
    low, high = knots[above - 1], knots[above]
    share = ((places - low) / (high - low)).clip(0, 1).astype(functions.dtype)
    return functions[:, above - 1] * (1 - share) + functions[:, above] * share
