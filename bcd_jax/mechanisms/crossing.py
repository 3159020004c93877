"""The cells of a contingency table, with memory only for those that hold rows."""

from typing import NamedTuple

import numpy as np
from scipy import special


class Cells(NamedTuple):
    """Each row's cell in a table over some variables."""

    codes: np.ndarray  # [rows]
    span: int  # the codes lie below this
    possible: float  # how many cells the table has, empty ones included

    @classmethod
    def one(cls, rows: int) -> "Cells":
        """The table over no variables."""
        return cls(np.zeros(rows, np.intp), 1, 1.0)

    def split(self, column: np.ndarray, levels: int) -> "Cells":
        """With one more variable. Only cells with rows get a code once there are too many."""
        codes, span = self.codes * levels + column, self.span * levels
        if span > 8 * len(codes):
            found, codes = np.unique(codes, return_inverse=True)
            span = len(found)
        return Cells(codes, span, self.possible * levels)

    def log_rising(self, weights: np.ndarray, prior_rows: float) -> float:
        """Σ log Γ(a + n) − log Γ(a) over the cells' counts n, where the a add up to the prior."""
        counts, each = np.bincount(self.codes, weights), prior_rows / self.possible
        return np.sum(special.gammaln(each + counts[counts > 0]) - special.gammaln(each))
