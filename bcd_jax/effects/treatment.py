"""The values that a column can be set to: as people name them, and as a table holds them.

Values that are chosen here reach files that people share. So each is a round number, or a level
that many rows hold, and never the table's own least or largest cell.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, unknown
from bcd_jax.effects.model import Model
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.tables.cells import amount, as_number
from bcd_jax.tables.disclosure import rounded_outwards, without_rare_names
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import Column

Value = str | float  # a level's name, or a number

_WIDE = np.array([0.02, 0.98])  # the shares of the rows below the two ends of a curve
_GROUPED = re.compile(
    r"[+−-]?[1-9]\d{0,2}(?P<separator>[,.'’\s])\d{3}((?P=separator)\d{3})*"
    r"((?!(?P=separator))[,.]\d+)?"
)


class Treatment:
    """One column as something to set. Its methods take and give what a table holds."""

    def __init__(self, model: Model, index: int, decimal_commas: bool = False) -> None:
        """`decimal_commas` says whether the table's own numbers were written with them."""
        self.index, self.column = index, without_rare_names(model.table, index)
        self.marginal = Marginal.of(model.table.values[:, index], model.table.weights)
        self._table = model.table
        self._decimal_commas = decimal_commas
        self._named: list[float] = []
        self._usable = self.marginal
        values, counts = self.marginal
        # The few most extreme rows at each end count as the next one.
        self._inner = values[
            counts.cumsum().searchsorted([MANY_ROWS, counts.sum() - MANY_ROWS + 1])
        ]
        if not self.column.levels:
            self._usable = Marginal.of(values.clip(*self._inner), counts)
        elif (shared := counts >= MANY_ROWS).sum() >= 2:
            self._usable = self.marginal.pick(shared)

    @property
    def range(self) -> np.ndarray:
        """[2], just beyond all but a few rows at each end, whose values would be cells."""
        if self.column.levels:
            return self.marginal.values[[0, -1]]
        low, high = self._inner
        return np.array((low, high) if low == high else rounded_outwards(low, high, parts=10))

    def read(self, given: Any) -> float:
        """A level may be named in any case, or by any spelling of its number."""
        if not self.column.levels:
            return self._read_number(given)
        self._named.append(code := self._read_level(given))
        self.column = without_rare_names(self._table, self.index, self._named)
        return code

    def shown(self, value: float) -> Value:
        return shown(self.column, value)

    def usual_pair(self) -> np.ndarray:
        """The quartiles, or the two commonest labels.

        If the quartiles are equal, that value is compared with the median of the rest on one side.
        """
        if not self.column.has_order:
            return self.commonest(2)
        if len(pair := self.at_shares(np.array([0.25, 0.75]))) == 2:
            return pair
        held = self._usable if self.column.levels else self.marginal
        sides = map(held.pick, (held.values < pair[0], held.values > pair[0]))
        others = max(sides, key=lambda side: side.counts.sum())
        gap = others.quantile(0.5) - pair[0]
        if others.counts.sum() < MANY_ROWS and not self.column.levels:  # or it would show a cell
            gap = math.copysign(10.0 ** math.floor(math.log10(abs(gap))), gap)
        return self._rounded(np.array([pair[0], pair[0] + gap]))

    def at_shares(self, shares: np.ndarray) -> np.ndarray:
        """The distinct values below which these shares of the rows lie."""
        return self._rounded(np.array([self._usable.quantile(share) for share in shares]))

    def commonest(self, count: int) -> np.ndarray:
        ranked = np.argsort(-self._usable.counts, kind="stable")
        return self._in_order(self._usable.values[ranked[:count]])

    def sweep(self, pair: np.ndarray, count: int) -> np.ndarray:
        """At most `count` values over the column's range, these two among them."""
        values, counts = self._usable
        is_few = len(values) <= count and (bool(self.column.levels) or counts.min() >= MANY_ROWS)
        if not self.column.has_order or is_few:
            others = [value for value in self.commonest(count) if value not in pair]
            return self._in_order(np.array([*pair, *others][:count]))
        ends = [*self.at_shares(_WIDE), *pair]
        evenly = np.linspace(min(ends), max(ends), count)
        if self.column.levels:
            evenly = values[np.abs(evenly[:, None] - values).argmin(axis=1)]
        for value in pair:  # Each takes the place of its nearest neighbour.
            evenly = np.delete(evenly, np.abs(evenly - value).argmin())
        return self._in_order(np.append(evenly, pair))

    def _read_level(self, given: Any) -> float:
        column, text = self._table.columns[self.index], str(given).strip()
        numbers = list(map(amount, column.levels))
        for matches in (
            lambda: [level == text for level in column.levels],
            lambda: [level.casefold() == text.casefold() for level in column.levels],
            lambda: np.equal(numbers, self._as_number(given, numbers.__contains__)),
        ):
            if len(found := np.flatnonzero(matches())) == 1:
                return float(found[0])
        listed = [column.levels[code] for code in column.listed_codes]
        raise InputError(f"{quoted(column.name)} has no level {unknown(text, listed)}")

    def _read_number(self, given: Any) -> float:
        name, (low, high) = quoted(self.column.name), self.marginal.values[[0, -1]]
        if not math.isfinite(number := self._as_number(given, lambda one: low <= one <= high)):
            raise InputError(f"{name} holds numbers, and {quoted(str(given).strip())} is not one")
        return number

    def _as_number(self, given: Any, occurs: Callable[[float], bool]) -> float:
        """Or NaN. A lone mark before three digits is read only if the table settles what it is."""
        if isinstance(given, bool | np.bool_):
            return float(given)
        decimal = as_number(text := str(given).strip())
        if not (isinstance(given, str) and (grouped := _GROUPED.fullmatch(text))):
            return decimal
        whole = as_number(text.replace(grouped["separator"], ""))
        if math.isnan(decimal):
            return whole
        if self._decimal_commas:
            if not occurs(whole):
                return decimal
        elif "." in text:
            return decimal
        elif occurs(whole) and not occurs(decimal):
            return whole
        raise InputError(
            f"the {'comma' if ',' in text else 'point'} in {quoted(text)} could mark thousands or "
            f"decimals: write {whole:.0f}, or {decimal:.4f}"
        )

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        """Numbers keep two digits of the gaps between them, and stay inside the data."""
        values = self._in_order(values)
        if self.column.levels or len(values) < 2:
            return values
        digits = 1 - math.floor(math.log10(np.diff(values).min()))
        (low, high), counts = self.marginal.values[[0, -1]], self.marginal.counts
        # Rounding may pass an end. That then stands if many rows hold it, and else moves inwards.
        step = 10.0**-digits
        low = low if counts[0] >= MANY_ROWS else round(math.ceil(low / step) * step, digits)
        high = high if counts[-1] >= MANY_ROWS else round(math.floor(high / step) * step, digits)
        return np.unique(values.round(digits).clip(low, high))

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
