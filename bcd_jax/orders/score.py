"""The score of a family: the one place where its evidence and its prior are pooled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.families import Family

# A misfit gains in proportion to the rows, so on a long table any prior would give way to it. Each
# row beyond those on which the recalibration was fitted therefore raises an edge's price, in nats.
TRUSTED_ROWS = 10_000
# Checks read at most twice those. So many fix a coefficient to under a hundredth of the noise.
MOST_CHECKED_ROWS = 20_000
_ANY_EDGE = 1e-4  # what a correlation of 0.014 gains
# What a change of the spread by 5% for each standard deviation gains. A slightly wrong curve looks
# like that, and so this is asked of a variance edge beside a mean edge.
_SECOND_ROLE = 2.5e-3


class Prior(NamedTuple):
    """Each edge of each graph has prior odds of 1 to N, given an order that permits it.

    A column then expects about half a parent of each kind, however wide the table is. So the
    number of false edges does not grow with the square of the columns.
    """

    variables: int
    surplus_rows: float = 0.0  # beyond the trusted ones, unless the model is taken to be right

    def edge_log_odds(self, has_other_role: np.ndarray) -> np.ndarray:
        prices = _ANY_EDGE + _SECOND_ROLE * has_other_role
        return -np.log(self.variables) - self.surplus_rows * prices

    def log_scores(self, families: Sequence[Family], log_evidence: np.ndarray) -> np.ndarray:
        """In an order, a graph's posterior is proportional to the product of its families'."""
        roles = [(f.parents.bit_count(), (f.mean & f.variance).bit_count()) for f in families]
        return log_evidence + np.array(roles) @ self.edge_log_odds(np.array([False, True]))
