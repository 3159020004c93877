"""Each group's level and spread in a column, as terms that the column's mechanism can take.

Given its group's mean, a row says nothing of what the group has in common. So a regression that has
the means of its child and of its parents finds the effects within groups (Mundlak 1978), however
the groups' levels go together. Each group loses one row's worth to that.
"""

import numpy as np
from scipy import sparse

from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.scales import raw_scale, scales_of_a_cause
from bcd_jax.tables.table import Table

_FARTHEST = 15  # standard deviations
_DECIMALS = 9  # of values in standard units
_PRIOR_ROWS = 2  # with the spread of all groups, that are added to each one's own


class Groups:
    """Sums and means over the rows of each. Gaps are left out."""

    def __init__(self, table: Table) -> None:
        assert table.groups is not None
        _, self.first, self.of_rows = np.unique(table.groups, True, True)
        self._adds = sparse.csr_array(
            (table.weights, (self.of_rows, np.arange(len(table.weights))))
        )
        self.sizes = self._adds.sum(axis=1)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self._adds @ np.nan_to_num(values)

    def counts(self, values: np.ndarray) -> np.ndarray:
        return self.sums(1.0 * ~np.isnan(values))

    def means(self, values: np.ndarray) -> np.ndarray:
        """[groups, …], and NaN for one without a value."""
        counts = self.counts(values)
        # Rounding must not tell apart the means of a balanced design.
        return (self.sums(values) / np.where(counts > 0, counts, np.nan)).round(_DECIMALS)


def lines(table: Table, index: int) -> np.ndarray:
    """[rows, lines] A column on the scales that it may be straight in, or its commonest labels."""
    column, values = table.columns[index], table.values[:, index]
    marginal = Marginal.of(column.as_numbers(values), table.weights)
    if not column.has_order:
        commonest = np.argsort(-marginal.counts, kind="stable")[:MOST_CLASSES][:-1]
        found = 1.0 * (values[:, None] == marginal.values[commonest])
    else:
        scales = [raw_scale(marginal)] if column.levels else scales_of_a_cause(marginal)
        # The second is needed only if it is the raw one.
        scales = scales[: 1 if scales[0].name == raw_scale(marginal).name else 2]
        filled = np.nan_to_num(column.as_numbers(values), nan=marginal.values[0])
        found = np.column_stack([scale.standard(filled) for scale in scales])
    return np.where(np.isnan(values)[:, None], np.nan, found.clip(-_FARTHEST, _FARTHEST))


def spread_of_the_others(groups: Groups, values: np.ndarray) -> np.ndarray:
    """[rows] The log spread of the other half of each one's group.

    That of the whole group, or of all its other rows, would give away the row's own distance.
    """
    is_odd = np.argsort(np.argsort(groups.of_rows, kind="stable")) % 2
    halves = np.where(is_odd[:, None] == [1, 0], values[:, None], np.nan)
    squares = groups.sums((halves - groups.means(halves)[groups.of_rows]) ** 2)
    freedom = (groups.counts(halves) - 1).clip(0)
    usual = squares.sum() / max(freedom.sum(), 1)
    variances = (squares + _PRIOR_ROWS * usual) / (freedom + _PRIOR_ROWS)
    return np.log(variances[groups.of_rows, is_odd] + 1e-12) / 2
