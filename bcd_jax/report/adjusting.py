"""A continuous effect less what its other causes add to its mean, and would hide one cause by."""

from collections.abc import Sequence

import numpy as np

from bcd_jax.tables.table import NOMINAL, Column

_OUTLIERS = 0.005
_KNOTS = 8


def adjusted(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """The effect less the terms of the other causes, in an additive fit on all the causes.

    The columns are the cause, the effect and the other causes, without gaps.
    """
    effect = values[:, 1]
    if len(columns) == 2:
        return effect
    own, *others = (_terms(columns[i], values[:, i]) for i in range(len(columns)) if i != 1)
    # Far outliers would bend the fit, and with it the plot of all other rows.
    tamed = effect.clip(*np.quantile(effect, [_OUTLIERS, 1 - _OUTLIERS]))
    coefficients = np.linalg.lstsq(np.hstack([own, *others]), tamed - tamed.mean())[0]
    return effect - np.hstack(others) @ coefficients[own.shape[1] :]


def _terms(column: Column, values: np.ndarray) -> np.ndarray:
    """Centred hat functions. With a knot at every value, they are the levels' indicators."""
    knots = np.unique(values)
    if column.kind != NOMINAL and len(knots) > _KNOTS:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS)))
    hats = np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])
    return hats - hats.mean(axis=0)
