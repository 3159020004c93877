"""Which basis and which likelihood each kind of column gets. A new kind is listed at the end."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.basis import Cause, Contrasts, Curves
from bcd_jax.mechanisms.censored import Censored
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.nominal import Nominal
from bcd_jax.mechanisms.ordinal import Ordinal
from bcd_jax.tables.point_masses import has_ceiling, has_floor
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, ORDINAL, Column, Table

# A density would gain without limit by closing in on a value that fills this share of the rows,
# and this many. Such a column, a count or one with many zeros, is modelled by its order.
_TIED_SHARE, _TIED_ROWS = 0.1, 5

_SKEWED = 0.75  # as a log-normal column is whose spread is a quarter of its mean
# The share of its skewness that a column keeps under the logarithm is 0 if it is log-normal, and
# about -0.55 for a sum of positive noise, which is better left as it is.
_LOG_NORMAL, _LESS_SKEWED = (-0.33, 0.45), 0.8


class ColumnModel(NamedTuple):
    """Set from the observed cells alone, so that it is the same however the gaps are filled."""

    cause: Cause
    effect: Distribution
    has_spread: bool  # apart from its mean. Shares of levels and a yes or no have none

    @property
    def logarithmic(self) -> bool:
        return isinstance(self.cause, Curves) and self.cause.units.logarithmic


def column_models(table: Table, raw_scales: bool = False) -> tuple[ColumnModel, ...]:
    """Without `raw_scales`, columns that look log-normal are modelled by their logarithms."""
    everywhere = [Marginal.of(values, table.weights) for values in table.values.T]
    logarithmic = [] if raw_scales else _log_normal(table.columns, everywhere)
    models = []
    for index, column in enumerate(table.columns):
        free = Marginal.of(table.values[:, index], table.weights * ~table.intervened[:, index])
        build = _logarithmic if index in logarithmic else _MODELS[column.kind]
        models.append(
            build(column, everywhere[index], free if len(free.values) else everywhere[index])
        )
    return tuple(models)


def _log_normal(columns: Sequence[Column], marginals: Sequence[Marginal]) -> list[int]:
    """The skewed, positive columns are judged together.

    One column's skewness is a noisy guide, and a line between two columns turns into a curve if
    only one of them is taken in logarithms.
    """
    kept = {}
    for index, (column, marginal) in enumerate(zip(columns, marginals, strict=True)):
        positive = column.kind == CONTINUOUS and marginal.values[0] > 0
        if positive and (skewness := marginal.skewness()) > _SKEWED:
            share = marginal._replace(values=np.log(marginal.values)).skewness() / skewness
            if abs(share) < _LESS_SKEWED:
                kept[index] = share
    low, high = _LOG_NORMAL
    return list(kept) if kept and low < np.median(list(kept.values())) < high else []


def _continuous(
    column: Column, everywhere: Marginal, free: Marginal, logarithmic: bool = False
) -> ColumnModel:
    if (
        free.counts.max() >= max(_TIED_SHARE * free.counts.sum(), _TIED_ROWS)
        or len(free.values) < 2
    ):
        return _ordinal(column, everywhere, free)
    curves = Curves.of(everywhere, logarithmic=logarithmic)
    effect = Continuous.of(free, curves.units)
    piled = [has_floor(free), has_ceiling(free)]
    bounds = np.where(piled, free.values[[0, -1]], [-np.inf, np.inf])
    return ColumnModel(curves, Censored(effect, bounds) if any(piled) else effect, True)


_logarithmic = functools.partial(_continuous, logarithmic=True)


def _ordinal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    curves = Curves.of(everywhere, column.amounts)
    if len(everywhere.values) == 2:  # whose order says nothing
        return ColumnModel(curves, Nominal.of(everywhere), has_spread=False)
    return ColumnModel(curves, Ordinal.of(free), has_spread=True)


def _nominal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    levels = len(column.levels)
    cause = Curves.of(everywhere) if levels == 2 else Contrasts.of(everywhere, levels)
    return ColumnModel(cause, Nominal.of(everywhere), has_spread=False)


DISTRIBUTIONS: tuple[type[Distribution], ...] = (Continuous, Censored, Ordinal, Nominal)
_MODELS: dict[str, Callable[..., ColumnModel]] = {
    CONTINUOUS: _continuous,
    ORDINAL: _ordinal,
    NOMINAL: _nominal,
}
