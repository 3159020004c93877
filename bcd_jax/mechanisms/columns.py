"""Which basis and which likelihood each kind of column gets. A new kind is a line in `_MODELS`."""

from typing import NamedTuple

from bcd_jax.mechanisms.basis import Cause, Contrasts, Curves
from bcd_jax.mechanisms.continuous import ContinuousEffect
from bcd_jax.mechanisms.likelihood import Effect
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.nominal import NominalEffect
from bcd_jax.mechanisms.ordinal import OrdinalEffect
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL, Column, Table

# A density would gain without limit by closing in on a value that fills this share of the rows,
# and this many. Such a column, a count or one with many zeros, is modelled by its order.
_TIED_SHARE, _TIED_ROWS = 0.1, 5


class ColumnModel(NamedTuple):
    """Set from the observed cells alone, so that it is the same however the gaps are filled."""

    cause: Cause
    effect: Effect
    has_spread: bool  # apart from its mean. Shares of levels and a yes or no have none


def column_models(table: Table) -> tuple[ColumnModel, ...]:
    models = []
    for column, values, set_here in zip(
        table.columns, table.values.T, table.intervened.T, strict=True
    ):
        everywhere = Marginal.of(values, table.weights)
        free = Marginal.of(values, table.weights * ~set_here)
        models.append(
            _MODELS[column.kind](column, everywhere, free if len(free.values) else everywhere)
        )
    return tuple(models)


def _continuous(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    if (
        free.counts.max() >= max(_TIED_SHARE * free.counts.sum(), _TIED_ROWS)
        or len(free.values) < 2
    ):
        return _ordinal(column, everywhere, free)
    curves = Curves.of(everywhere)
    return ColumnModel(curves, ContinuousEffect.of(free, curves.units), has_spread=True)


def _ordinal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    curves = Curves.of(everywhere, column.amounts)
    if len(everywhere.values) == 2:  # whose order says nothing
        return ColumnModel(curves, NominalEffect.of(everywhere), has_spread=False)
    return ColumnModel(curves, OrdinalEffect.of(free), has_spread=True)


def _nominal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    levels = len(column.levels)
    cause = Curves.of(everywhere) if levels == 2 else Contrasts.of(everywhere, levels)
    return ColumnModel(cause, NominalEffect.of(everywhere), has_spread=False)


_MODELS = {CONTINUOUS: _continuous, ORDINAL: _ordinal, NOMINAL: _nominal}
