"""Columns as tables of numbers, from which imputation and `what_if` draw.

A *place* is a number's value in standard units, or the index of a level among those that occur.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

KNOTS = 512  # of a number. Half are spread evenly, and half lie where the data are
REACH = 16  # standard deviations, beyond which a cause's functions no longer change
# The shares of the noise below each point at which its quantiles are tabulated.
NOISE_SHARES = special.ndtr(np.linspace(-4, 4, 129)).astype(np.float32)


class Grid(NamedTuple):
    """What a draw needs to know of a column."""

    least_scale: float = 0.0
    bounds: np.ndarray = np.array([-np.inf, np.inf])  # the lowest and the highest place of a number
    cuts: np.ndarray = np.zeros(0)  # between ordered levels
    class_of: np.ndarray = np.zeros(0, int)  # each unordered level's predictor
    log_share: np.ndarray = np.zeros(0)  # its share of that class


def interpolated(knots: np.ndarray, functions: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[functions, places], from their values [functions, knots]."""
    above = knots.searchsorted(places).clip(1, len(knots) - 1)
    low, high = knots[above - 1], knots[above]
    share = ((places - low) / (high - low)).clip(0, 1).astype(functions.dtype)
    return functions[:, above - 1] * (1 - share) + functions[:, above] * share
