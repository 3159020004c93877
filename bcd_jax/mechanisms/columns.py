"""Which basis and which likelihood each kind of column gets. A new kind is a line in `_MODELS`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.basis import Cause, Contrasts, Curves
from bcd_jax.mechanisms.censored import CensoredEffect
from bcd_jax.mechanisms.continuous import ContinuousEffect
from bcd_jax.mechanisms.likelihood import Effect
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.nominal import NominalEffect
from bcd_jax.mechanisms.ordinal import OrdinalEffect
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL, Column, Table

# A density would gain without limit by closing in on a value that fills this share of the rows,
# and this many. Such a column, a count or one with many zeros, is modelled by its order.
_TIED_SHARE, _TIED_ROWS = 0.1, 5

# A pile at either end is a bound if it has this share of the rows, and this many times those of any
# of the next three values, which rounding alone would not give it.
_BOUND_SHARE, _BOUND_RATIO = 0.01, 4
# Logarithms are taken from the skewness of a log-normal column whose spread is a quarter of its
# mean, and only if less than this share of it is left. A gamma column, as sums of positive noise
# are, has about half of its skewness again the other way round, and so keeps its scale.
_SKEWED, _SKEW_LEFT = 0.75, 0.45


class ColumnModel(NamedTuple):
    """Set from the observed cells alone, so that it is the same however the gaps are filled."""

    cause: Cause
    effect: Effect
    has_spread: bool  # apart from its mean. Shares of levels and a yes or no have none

    @property
    def logarithmic(self) -> bool:
        return isinstance(self.cause, Curves) and self.cause.units.logarithmic


def column_models(table: Table, raw_scales: bool = False) -> tuple[ColumnModel, ...]:
    """Without `raw_scales`, a column that looks log-normal is modelled by its logarithm."""
    kinds = _MODELS | {CONTINUOUS: functools.partial(_continuous, raw_scale=raw_scales)}
    models = []
    for column, values, set_here in zip(
        table.columns, table.values.T, table.intervened.T, strict=True
    ):
        everywhere = Marginal.of(values, table.weights)
        free = Marginal.of(values, table.weights * ~set_here)
        models.append(
            kinds[column.kind](column, everywhere, free if len(free.values) else everywhere)
        )
    return tuple(models)


def _continuous(
    column: Column, everywhere: Marginal, free: Marginal, raw_scale: bool = False
) -> ColumnModel:
    if (
        free.counts.max() >= max(_TIED_SHARE * free.counts.sum(), _TIED_ROWS)
        or len(free.values) < 2
    ):
        return _ordinal(column, everywhere, free)
    curves = Curves.of(everywhere, logarithmic=not raw_scale and _looks_log_normal(everywhere))
    effect = ContinuousEffect.of(free, curves.units)
    piled = [_starts_with_a_pile(free.counts), _starts_with_a_pile(free.counts[::-1])]
    bounds = np.where(piled, free.values[[0, -1]], [-np.inf, np.inf])
    return ColumnModel(curves, CensoredEffect(effect, bounds) if any(piled) else effect, True)


def _looks_log_normal(marginal: Marginal) -> bool:
    if marginal.values[0] <= 0 or (skewness := marginal.skewness()) < _SKEWED:
        return False
    logarithms = marginal._replace(values=np.log(marginal.values))
    return abs(logarithms.skewness()) < _SKEW_LEFT * skewness


def _starts_with_a_pile(counts: np.ndarray) -> bool:
    least = _TIED_ROWS, _BOUND_SHARE * counts.sum(), _BOUND_RATIO * counts[1:4].max()
    return bool(counts[0] >= max(least))


def _ordinal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    curves = Curves.of(everywhere, column.amounts)
    if len(everywhere.values) == 2:  # whose order says nothing
        return ColumnModel(curves, NominalEffect.of(everywhere), has_spread=False)
    return ColumnModel(curves, OrdinalEffect.of(free), has_spread=True)


def _nominal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    levels = len(column.levels)
    cause = Curves.of(everywhere) if levels == 2 else Contrasts.of(everywhere, levels)
    return ColumnModel(cause, NominalEffect.of(everywhere), has_spread=False)


_MODELS: dict[str, Callable[..., ColumnModel]] = {CONTINUOUS: _continuous, ORDINAL: _ordinal, NOMINAL: _nominal}
