"""The values that a column can be set to: as people name them, and as a table holds them."""

import math
from typing import Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, unknown
from bcd_jax.mechanisms.basis import Cause, Curves
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.mechanism import FittedModel
from bcd_jax.tables.cells import as_number
from bcd_jax.tables.table import Column

Value = str | float  # a level's name, or a number


class Treatment:
    """One column as something to set. Its methods take and give what a table holds."""

    def __init__(self, model: FittedModel, index: int) -> None:
        assert model.background is not None
        rows = model.background.rows
        self.index, self.column = index, model.columns[index]
        self.marginal = Marginal.of(rows.values[:, index], rows.weights)
        self._cause: Cause = model.background.causes[index]

    def read(self, given: Any) -> float:
        """A level may be named in any case, or by any spelling of its number."""
        name, text = quoted(self.column.name), str(given).strip()
        if levels := self.column.levels:
            number = float(given) if isinstance(given, bool | np.bool_) else as_number(text)
            for same in (
                lambda level: level == text,
                lambda level: level.casefold() == text.casefold(),
                lambda level: {"false": 0, "true": 1}.get(level, as_number(level)) == number,
            ):
                if len(found := [code for code, level in enumerate(levels) if same(level)]) == 1:
                    return float(found[0])
            listed = [levels[code] for code in self.column.listed_codes]
            raise InputError(f"{name} has no level {unknown(text, listed)}")
        if not math.isfinite(number := as_number(text)):
            raise InputError(f"{name} holds numbers, and {quoted(text)} is not one")
        if number <= 0 and isinstance(self._cause, Curves) and self._cause.units.logarithmic:
            raise InputError(
                f"{name} is modelled by its logarithm, so it cannot be set to {number:g}: use a "
                "positive value, or rerun discover with --raw-scales"
            )
        return number

    def shown(self, value: float) -> Value:
        return shown(self.column, value)

    def usual_pair(self) -> np.ndarray:
        """The quartiles, or the ends if those are equal. Of labels, the two commonest."""
        if not self.column.has_order:
            return self.commonest(2)
        quartiles = self.at_shares(np.array([0.25, 0.75]))
        return quartiles if len(quartiles) == 2 else self._in_order(self.marginal.values)[[0, -1]]

    def at_shares(self, shares: np.ndarray) -> np.ndarray:
        """The distinct values below which these shares of the rows lie, without idle digits."""
        values = np.array([self.marginal.quantile(share) for share in shares])
        if not self.column.levels and (gaps := np.diff(np.unique(values))).size:
            rounded = values.round(1 - math.floor(math.log10(gaps.min())))
            inside = (rounded >= self.marginal.values[0]) & (rounded <= self.marginal.values[-1])
            values = np.where(inside, rounded, values)
        return self._in_order(values)

    def commonest(self, count: int) -> np.ndarray:
        ranked = np.argsort(-self.marginal.counts, kind="stable")
        return self._in_order(self.marginal.values[ranked[:count]])

    def sweep(self, pair: np.ndarray, count: int) -> np.ndarray:
        """At most `count` values over the column's range, these two among them."""
        if not self.column.has_order or len(self.marginal.values) <= count:
            others = [value for value in self.commonest(count) if value not in pair]
            return self._in_order(np.array([*pair, *others][:count]))
        low, high = self.marginal.quantiles(np.array([0.02, 0.98]))
        evenly = np.linspace(min(low, *pair), max(high, *pair), count)
        evenly = evenly.round() if self.column.levels else evenly
        for value in pair:  # Each takes the place of its nearest neighbour.
            evenly = np.delete(evenly, np.abs(evenly - value).argmin())
        return self._in_order(np.append(evenly, pair))

    def _in_order(self, values: np.ndarray) -> np.ndarray:
        distinct = np.unique(values)
        return distinct[np.argsort(self.column.places_of(distinct))]


def shown(column: Column, value: float) -> Value:
    return column.levels[int(value)] if column.levels else float(value)


def spoken(column: Column, value: float) -> str:
    """Inside a sentence."""
    if not column.levels:
        return f"{value:.10g}"
    return column.levels[int(value)] if column.amounts else quoted(column.levels[int(value)])
