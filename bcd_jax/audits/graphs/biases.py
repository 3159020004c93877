"""The shortcuts that a graph method can take. Each gives every column a number to sort by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.discovery.bias_check import entropy_of, explained_shares


class Bias(NamedTuple):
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


# Other units or another order leave the evidence as it is, so any change is the method's doing.
_SAME_ROWS = 0.05
# Rare levels or other weights can make an edge harder to see. At 4 to 7 variables, that changed
# the accuracy of PC by up to 0.03 and up to 0.1.
_OTHER_LEVELS = 0.1
_OTHER_WEIGHTS = 0.15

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
TURNED = {"continuous": ("scale", "r2", "column_order"), "categorical": ("entropy", "column_order")}
WATCHED = {"continuous": TURNED["continuous"], "categorical": tuple(BIASES)}
