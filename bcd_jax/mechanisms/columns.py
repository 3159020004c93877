"""Which basis and which likelihood each kind of column gets. A new kind is listed at the end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.basis import Cause, Contrasts, Curves, Limit
from bcd_jax.mechanisms.censored import Censored
from bcd_jax.mechanisms.continuous import Continuous, Support
from bcd_jax.mechanisms.hurdle import Hurdle
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.negative_binomial import NegativeBinomial
from bcd_jax.mechanisms.nominal import Nominal
from bcd_jax.mechanisms.ordinal import Ordinal
from bcd_jax.mechanisms.scales import (
    NormalScores,
    Scale,
    raw_scale,
    scales_of_a_cause,
    simple_scales,
)
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.point_masses import has_ceiling, has_floor
from bcd_jax.tables.table import (
    CALENDAR,
    CONTINUOUS,
    LAG,
    LEVEL,
    NOMINAL,
    ORDINAL,
    SHOCK,
    Column,
    Table,
)

# A density would gain without limit by closing in on a value that fills this share of the rows,
# and this many. Such a column, a count or one with many zeros, is modelled by its order.
_TIED_SHARE, _TIED_ROWS = 0.1, 5
# Its commonest value is a point mass, for which a hurdle is tried, if the next has under half its
# rows, and under this share of the others.
_TIED_BEYOND_A_HURDLE = 1 / 3
_MOST_EVENTS = 1e9  # beyond which the probability of one count is lost in rounding


class ColumnModel(NamedTuple):
    """Set from the observed cells alone, so that it is the same however the gaps are filled."""

    cause: Cause
    effects: tuple[Distribution, ...]  # one for each scale, the raw one or the ranks first
    has_spread: bool  # apart from its mean. Shares of levels and a yes or no have none
    companions: int = 0  # its levels in a group and on a date, which a mean takes along with it

    @property
    def classes(self) -> int:
        return self.effects[0].classes


def column_models(table: Table, raw_scales: bool = False) -> tuple[ColumnModel, ...]:
    models: list[ColumnModel] = []
    terms = [None] * table.variables + list(table.terms)
    for index, (column, term) in enumerate(zip(table.columns, terms, strict=True)):
        companions = sum(1 << place for place in table.levels_of(index))
        if term and term.role == LAG and not term.is_anomaly:
            models.append(models[term.owner]._replace(companions=companions))
            continue
        values, was_set = table.values[:, index], table.intervened[:, index]
        everywhere = Marginal.of(values, table.weights)
        free = Marginal.of(values, table.weights * ~was_set) if was_set.any() else everywhere
        build = _raw if raw_scales and column.kind == CONTINUOUS else _MODELS[column.kind]
        model = build(column, everywhere, free if len(free.values) else everywhere)
        if term and term.role not in (LAG, CALENDAR):
            # Shares of several labels, and a spread, need no more than a line.
            is_bent = term.role in (LEVEL, SHOCK) and table.columns[term.owner].has_order
            model = model._replace(cause=Curves.of(everywhere).first(3 * is_bent))
        models.append(model._replace(companions=companions))
    return tuple(models)


def _continuous(
    column: Column, everywhere: Marginal, free: Marginal, raw: bool = False
) -> ColumnModel:
    if len(everywhere.values) == 2 or len(free.values) < 2:
        return _ordinal(column, everywhere, free)

    def scales(marginal: Marginal, ranks: np.ndarray) -> list[Scale]:
        if raw:
            return [raw_scale(marginal)]
        simple = simple_scales(marginal)
        return [*simple, NormalScores.of(marginal, ranks, simple)]

    piled = np.array([has_floor(free), has_ceiling(free)])
    is_tied = free.counts.max() >= max(_TIED_SHARE * free.counts.sum(), _TIED_ROWS)
    effects: list[Distribution]
    if is_tied:
        effects = [Ordinal.of(free)]
    elif piled.any():
        bounds, ranks = np.where(piled, free.values[[0, -1]], [-np.inf, np.inf]), free.ranks
        ranks[[0, -1]] += piled * free.shares[[0, -1]] * [0.5, -0.5]  # where each pile ends
        effects = [Censored.of(free, scale, bounds=bounds) for scale in scales(free, ranks)]
    else:
        effects = [Continuous.of(free, scale) for scale in scales(free, free.ranks)]

    if not raw and _could_count_events(free):
        effects.append(NegativeBinomial.of(free, simple_scales(free)[1]))

    mass = _point_mass(free) if is_tied or piled.any() else np.nan
    if not np.isnan(mass):
        rest = free.pick(free.values != mass)
        fields = {"mass": mass, "share_passed": rest.counts.sum() / free.counts.sum()}
        for scale in scales(rest, rest.ranks):
            # Draws of the rest stay on their side of the point mass.
            support, (low, high) = Support.of(free, scale), rest.values[[0, -1]]
            support = support._replace(low=low) if mass < low else support
            support = support._replace(high=high) if mass > high else support
            effects.append(Hurdle.of(rest, scale, support=support, **fields))
    simple = [] if raw else scales_of_a_cause(everywhere.pick(everywhere.values != mass))
    # A zero is mostly meant as it is, and as a cause is no limit of measurement.
    ends = [end for end in (0, -1) if simple and piled[end] and everywhere.values[end] != 0]
    limits = [Limit.of(everywhere, simple[0], end) for end in ends]
    cause = Curves.of(everywhere, scales=simple, mass=mass, limits=limits)
    return ColumnModel(cause, tuple(effects), True)


def _raw(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    return _continuous(column, everywhere, free, raw=True)


def _could_count_events(marginal: Marginal) -> bool:
    """And is skewed, with some counts whose noise is a tenth of them. Others are nearly normal."""
    is_count = marginal.whole and marginal.values[0] >= 0 and marginal.values[-1] < _MOST_EVENTS
    return is_count and marginal.quantile(0.1) <= 100 and marginal.skewness() > 0.5


def _point_mass(marginal: Marginal) -> float:
    """The commonest value, if the others can be modelled as a number. Or NaN."""
    next_most, most = np.partition(marginal.counts, -2)[-2:]
    others = marginal.counts.sum() - most
    is_lone = next_most < min(most / 2, _TIED_BEYOND_A_HURDLE * others)
    return marginal.values[marginal.counts.argmax()] if is_lone and others >= MIN_ROWS else np.nan


def _ordinal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    curves = Curves.of(everywhere, column.amounts)
    if len(everywhere.values) == 2:  # whose order says nothing
        return ColumnModel(curves, (Nominal.of(everywhere),), has_spread=False)
    return ColumnModel(curves, (Ordinal.of(free),), has_spread=True)


def _nominal(column: Column, everywhere: Marginal, free: Marginal) -> ColumnModel:
    levels = len(column.levels)
    cause = Curves.of(everywhere) if levels == 2 else Contrasts.of(everywhere, levels)
    return ColumnModel(cause, (Nominal.of(everywhere),), has_spread=False)


_MODELS: dict[str, Callable[..., ColumnModel]] = {
    CONTINUOUS: _continuous,
    ORDINAL: _ordinal,
    NOMINAL: _nominal,
}
