"""The scales of small plots, for the macro `frame` of templates/charts.html."""

import math
import re
from typing import NamedTuple, Self

import numpy as np

_PADDING = 0.04


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray, outliers: float = 0) -> Self:
        """An axis for all the values but this share at each end."""
        low, high = np.quantile(values, [outliers, 1 - outliers])
        if low == high:
            low, high = values.min(), values.max()
        padding = _PADDING * ((high - low) or abs(high) or 1)
        return cls(low - padding, high + padding)

    def place(self, values: np.ndarray) -> np.ndarray:
        """From 0 at the low end to 1 at the high one."""
        return (values - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """The places and labels of two to five round numbers.

        >>> [label for _, label in Axis(-0.1, 1.1).ticks()]
        ['0', '0.5', '1']
        """
        least = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(size * unit for size in (1, 2, 5, 10) if size * unit > least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        # Enough digits to tell neighbours apart, and to write thousands in full.
        digits = max(5, math.ceil(math.log10(abs(values).max() / step + 1)) + 1)
        labels = [re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}") for value in values]
        return list(zip(self.place(values), labels, strict=True))
