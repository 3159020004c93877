"""How many independent rows a table is worth, where each row resembles its neighbours.

The evidence for a link is a sum over rows of the product of two columns' residuals. If those have
the autocorrelations ρ and ρ', the variance of that sum is inflated by (Bartlett 1935)

    τ = 1 + 2 Σ ρ(lag) ρ'(lag)

so that τ rows say no more than one independent row would. A time series, a drift and groups of
rows all show in this way. It takes two such columns, so sorting by one column does no harm.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.mechanisms.imputation import smooth_features
from bcd_jax.mechanisms.marginal import normal_scores, quantile_ranks
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import NOMINAL, Column, Table

_SIGNIFICANT = 3.5  # standard errors, which chance reaches in about one column in 500
_WORTH_SAYING = 2  # an inflation that halves the rows
_LINEAR_RANK_SHARE = 0.25  # of the rows. With more regressors than that, curves are left out
_MOST_ROWS = 20_000  # the first ones, which bounds the time
_SORTED_RUNS = 3  # runs of equal values for each level, at most, in a column that orders the rows


class Dependence(NamedTuple):
    inflation: np.ndarray  # [N, N]  τ of each pair, and 1 on the diagonal
    # [N, N]  τ before the other measurements are regressed out. A drift that all share shows here.
    overall: np.ndarray

    @property
    def typical(self) -> float:
        """One figure for all columns, since families compare only if they count rows alike."""
        worst = self.inflation.max(axis=1)
        return float(np.exp(np.median(np.log(worst))))


def row_dependence(table: Table) -> Dependence:
    """Gaps count as a column's typical value, which can only hide a dependence."""
    has_counts = table.observations > len(table.values)
    table = beyond_terms(table.take(np.arange(min(len(table.values), _MOST_ROWS))))
    inflations = []
    for residuals in _residuals(table, has_counts):
        correlations = np.array(list(map(_autocorrelations, residuals)))
        others = ~np.eye(len(residuals), dtype=bool)
        inflations.append(1 + 2 * (correlations @ correlations.T) * others)
    return Dependence(*inflations)


def beyond_terms(table: Table) -> Table:
    """What its terms, if it has any, leave of the variables' normal scores."""
    if not table.terms:
        return table
    size, rows = table.variables, len(table.values)
    features = [smooth_features(table, table.values, i) for i in range(size, len(table.columns))]
    for index, column in enumerate(table.columns[size:]):
        if column.kind != NOMINAL:
            curves = features[index][1 : None if 4 * sum(map(len, features)) < rows else 1]
            features[index] = np.vstack([normal_scores(table.values[:, size + index]), *curves])
    design = np.vstack([np.ones(rows), *features])
    values = np.where(table.observed, table.values, _typical_values(table)).T[:size]
    each = zip(table.columns, values, strict=False)
    scores = np.array([normal_scores(x if one.has_order else _is_commonest(x)) for one, x in each])
    gram = design @ design.T + 1e-3 * np.eye(len(design))
    left = scores - np.linalg.solve(gram, design @ scores.T).T @ design
    # A column that the terms or the groups fix has nothing left, and is like a setting.
    is_fixed = (left.var(axis=1) < 1e-6) | ~table.varying_freely
    left[is_fixed] = scores[is_fixed]
    return dataclasses.replace(
        table,
        columns=tuple(Column(name) for name in table.names[:size]),
        values=np.where(table.observed[:, :size], left.T, np.nan),
        context=(*table.context, *itertools.compress(table.names, is_fixed)),
        intervened=table.intervened[:, :size],
        terms=(),
    )


def inflation_of_effects(table: Table, dependence: Dependence) -> np.ndarray:
    """[N, N] Each pair's own τ, or the typical one as far as both of its columns have a memory.

    A setting has no τ of its own, and may have been drawn afresh for each row or held for years.
    """
    table = beyond_terms(table.take(np.arange(min(len(table.values), _MOST_ROWS))))
    values = np.where(table.observed, table.values, _typical_values(table))
    ranks = np.array(list(map(quantile_ranks, values.T))) - 0.5
    memories = [1 + 2 * _autocorrelations(own).sum() for own in ranks]
    shared = np.minimum.outer(memories, memories).clip(1, dependence.typical)
    return np.maximum(dependence.inflation, shared)


def dependent_rows(table: Table, dependence: Dependence, discounted: bool) -> Iterator[Finding]:
    """`discounted` says whether the method has allowed for it."""
    worst = np.max(dependence, axis=(0, 1))
    if not (names := tuple(itertools.compress(table.names, worst > _WORTH_SAYING))):
        return
    counted = round(table.observations / dependence.typical)
    mattered = discounted and dependence.typical > 1.1
    allowance = f"The rows were counted as {counted:,} independent ones. " if mattered else ""
    keys = table.keys
    flags = ["name a column of dates as `time`, or give `lags` if the rows are in order"]
    flags = ["allow more `lags`"] if keys.time or keys.lags is not None else flags
    flags += [] if keys.group else ["name the subject or the site as `group`"]
    yield Finding(
        "dependent_rows",
        names,
        f"Neighbouring rows resemble each other in {listed(map(quoted, names))}, as in a time "
        f"series, a drift or groups of rows. {allowance}"
        "Whatever changes along the rows can act as a hidden cause, and link these columns. To "
        f"allow for it, {'; or '.join(flags)}.",
        float(worst.max()),
    )


def _residuals(table: Table, has_counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """What is left of the columns' normal quantiles [N, rows]: by all others, and by the settings.

    The settings are the experiments, the context and what the rows are sorted by. A table of
    counts is laid out by all columns whose values recur, one within the other. Labels stand for
    whether they are the commonest. For numbers they are settings too, since they may name groups.
    """
    rows = len(table.values)
    values = np.where(table.observed, table.values, _typical_values(table))
    nominal = np.array([column.kind == NOMINAL for column in table.columns])
    setting = np.isin(table.names, table.context) | list(map(_orders_the_rows, values.T))
    complete = table.observed.all(axis=1)
    setting |= _sorted_within_each_other(values[complete], table.intervened[complete])
    if has_counts:
        setting |= [2 * len(np.unique(column)) <= rows for column in values.T]
    if setting.all():
        return np.zeros(values.T.shape), np.zeros(values.T.shape)
    features = [smooth_features(table, values, column) for column in range(values.shape[1])]
    if sum(map(len, features)) > _LINEAR_RANK_SHARE * rows:
        features = [
            own if whole else own[:1]
            for own, whole in zip(features, setting | nominal, strict=True)
        ]
    features.append(np.vstack([np.ones(rows), table.intervened.T[table.intervened.any(axis=0)]]))
    owner = np.repeat(np.arange(len(features)), list(map(len, features)))
    design = np.vstack(features)
    gram = design @ design.T + 1e-3 * np.eye(len(design))
    numbers = (_is_commonest(x) if label else x for x, label in zip(values.T, nominal, strict=True))
    scores = special.ndtri(list(map(quantile_ranks, numbers)))
    products = design @ scores.T

    # With P the inverse of the Gram matrix, leaving the regressors o out of a regression takes its
    # slopes β to β − P[:, o] P[o, o]⁻¹ β[o]. So one inverse serves every column.
    precision = np.linalg.inv(gram)
    slopes = precision @ products
    for column in np.flatnonzero(~setting):
        own = owner == column
        excess = np.linalg.solve(precision[np.ix_(own, own)], slopes[own, column])
        slopes[:, column] -= precision[:, own] @ excess

    def fitted_by(columns: np.ndarray) -> np.ndarray:
        own = np.append(columns, True)[owner]
        return np.linalg.solve(gram[np.ix_(own, own)], products[own]).T @ design[own]

    by_settings = np.where(nominal[:, None], fitted_by(setting), fitted_by(setting | nominal))
    counted = (table.observed & ~table.intervened & ~setting).T
    residuals = (scores - np.stack([slopes.T @ design, by_settings])) * counted
    # Without the cells that do not count, a mean is left, which would pass for a long memory.
    residuals -= counted * residuals.sum(2, keepdims=True) / counted.sum(1, keepdims=True).clip(1)
    return residuals[0], residuals[1]


def _typical_values(table: Table) -> np.ndarray:
    return np.nanquantile(table.values, 0.5, axis=0, method="lower")


def _orders_the_rows(values: np.ndarray) -> bool:
    """Whether it only rises, only falls, or stays level for long stretches, as a setting does."""
    steps = np.diff(values)
    stretches = np.count_nonzero(steps) <= min(_SORTED_RUNS * len(set(values)), len(values) / 50)
    return bool(stretches or (steps >= 0).all() or (steps <= 0).all())


def _sorted_within_each_other(values: np.ndarray, intervened: np.ndarray) -> np.ndarray:
    """[N] The columns whose combinations each stand in one stretch, as in a table of counts.

    Each experiment may be sorted by itself.
    """
    changes, found = np.diff(values, axis=0) != 0, np.zeros(values.shape[1], bool)
    if len(values) < MIN_ROWS:
        return found
    starts = (intervened[1:] != intervened[:-1]).any(axis=1)
    for column in np.argsort(changes.sum(axis=0), kind="stable"):
        stretch, codes = np.append(0, starts.cumsum()), np.unique(values[:, column], False, True)[1]
        starts = starts | changes[:, column]
        # With a stretch for nearly every row, any column would pass.
        if not len(np.unique(stretch * len(codes) + codes)) == starts.sum() + 1 <= len(codes) / 2:
            break
        found[column] = True
    return found


def _is_commonest(codes: np.ndarray) -> np.ndarray:
    """Of equally common levels the first to appear, so that their names do not matter."""
    return 1.0 * (codes == codes[np.bincount(codes.astype(int))[codes.astype(int)].argmax()])


def _autocorrelations(residuals: np.ndarray) -> np.ndarray:
    """At lags from 1, averaged in blocks of doubling width, and 0 from where they fade to noise."""
    rows = len(residuals)
    power = np.abs(np.fft.rfft(residuals, 2 * rows)) ** 2
    covariances = np.fft.irfft(power)[: max(rows // 3, 2)]
    found = covariances[1:] / max(covariances[0], 1e-6 * rows)
    smoothed = np.zeros(len(found))
    ends = np.minimum(2 ** np.arange(1, len(found).bit_length() + 1) - 1, len(found))
    if np.max(found.cumsum()[ends - 1] * np.sqrt(rows / ends)) < _SIGNIFICANT:
        return smoothed
    for start, end in zip([0, *ends], ends, strict=False):
        if (mean := found[start:end].mean()) <= 0 and start > 2:
            break
        smoothed[start:end] = max(mean, 0)
    return smoothed
