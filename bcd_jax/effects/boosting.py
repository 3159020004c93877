"""Boosted trees for what a regression's smooth terms leave: sharp rules, and deep interactions.

They are cross-fitted: each row is predicted by trees that have not seen it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import threadpoolctl

from bcd_jax.effects.rows import Rows

_FOLDS = 5
_ROWS_IN_A_LEAF = 20
_FEWEST_ROWS = 10 * _ROWS_IN_A_LEAF
_MOST_ROWS = 20_000  # that the trees of a fold learn from
_MOST_TREES = 200


class Trees(NamedTuple):
    seen: np.ndarray  # [rows]
    at_points: np.ndarray  # [points, rows]


def boosted(
    random: np.random.Generator,
    rows: Rows,
    residuals: np.ndarray,
    cause: int | None,
    adjusted: Sequence[int],
    points: np.ndarray,
) -> Trees | None:
    """None if they predict nothing. Give a `cause` only if it has levels: a curve would jump."""
    fitted = random.permutation(np.flatnonzero(rows.weights))
    if len(fitted) < _FEWEST_ROWS:
        return None
    from sklearn.ensemble import HistGradientBoostingRegressor

    columns = [*([] if cause is None else [cause]), *adjusted]
    values, folds = rows.values[:, columns], random.integers(_FOLDS, size=len(residuals))
    labels = [bool(rows.causes[column].shape.contrasts) for column in columns]
    found = Trees(np.zeros(len(values)), np.zeros((len(points), len(values))))
    with threadpoolctl.threadpool_limits(1, "openmp"):
        for fold in range(_FOLDS):
            model = HistGradientBoostingRegressor(
                max_iter=_MOST_TREES,
                max_leaf_nodes=12,
                min_samples_leaf=_ROWS_IN_A_LEAF,
                max_bins=127,
                categorical_features=labels,
                early_stopping=True,
                validation_fraction=0.15,
                random_state=random.integers(2**31),
            )
            some, held = fitted[folds[fitted] != fold][:_MOST_ROWS], folds == fold
            model.fit(values[some], residuals[some], rows.weights[some] / rows.weights[some].mean())
            found.seen[held] = model.predict(unseen := values[held])
            gains = rows.weights * (residuals**2 - (residuals - found.seen) ** 2)
            if gains.sum() <= 0:
                return None
            found.at_points[:, held] = found.seen[held]
            for place, point in enumerate(() if cause is None else points):
                unseen[:, 0] = point
                found.at_points[place, held] = model.predict(unseen)
    return found
