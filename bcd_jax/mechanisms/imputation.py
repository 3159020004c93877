"""Draws of a table's missing cells, given all that is observed."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from bcd_jax.mechanisms.basis import BOUNDED_LINE, Cause, Contrasts, Curves
from bcd_jax.mechanisms.families import Family, as_mask
from bcd_jax.mechanisms.grid import interpolated
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.marginal import Marginal, normal_scores, quantile_ranks
from bcd_jax.mechanisms.mechanism import Evidence, Mechanism, fit_or_reduce, sample
from bcd_jax.tables.table import NOMINAL, Table

_CANDIDATES = 8  # for each cell in a step, its present value among them
_CELLS_AT_ONCE = 2**22  # of the candidate rows, which bounds the memory
_CHAINED_SWEEPS = 5  # van Buuren (2018) finds 5 to 20 enough, and this is only a start
_DONORS = 5  # the usual number in predictive mean matching
_COUNTED_DONORS = 10_000  # observations drawn from a table of counts, which fix a share to 1%
_GUESSING_CURVES, _GUESSING_POINTS = 4, 200
_SET_KNOTS = 256  # among the values of a column, which an experiment may have set to any
_RIDGE = 1.0  # rows' worth, which keeps a regression on many columns and few rows defined

Functions = Callable[[np.ndarray], np.ndarray]  # of a cause: from [values] to [functions, values]


def impute(
    random: np.random.Generator,
    table: Table,
    values: np.ndarray,
    evidence: Evidence,
    families: Sequence[Family],
    refits: int = 3,
    sweeps: int = 2,
) -> np.ndarray:
    """New values for the gaps under one graph's families. `evidence` is that of `values`.

    Coefficients and cells lean on each other, so they need several turns to move.
    """
    gappy = as_mask(table.gappy)
    families = [family for family in families if family.columns & gappy]
    causes, effects = evidence.causes, evidence.effects
    functions = functools.cache(lambda i: tabulated(causes[i], effects[i], values[:, i]))
    for refit in range(refits):
        fitted = fit_or_reduce(evidence.completed(values) if refit else evidence, families)
        mechanisms = [mechanism.drawn(random) for mechanism in fitted]
        for _ in range(sweeps):
            values = redraw(random, table, values, mechanisms, functions)
    return values


def tabulated(cause: Cause, effect: Distribution, values: np.ndarray) -> Functions:
    """A quick stand-in for `cause.at`, for draws of the effect and for values like these."""
    effect = effect.coarsened()
    set_ones = np.quantile(values, np.linspace(0, 1, _SET_KNOTS), method="nearest")
    knots = np.unique(np.append(effect.values(effect.knots), set_ones))
    return functools.partial(interpolated, knots, cause.at(knots).astype(np.float32))


def redraw(
    random: np.random.Generator,
    table: Table,
    values: np.ndarray,
    mechanisms: Sequence[Mechanism],
    functions: Callable[[int], Functions],
) -> np.ndarray:
    """One Gibbs sweep over the gaps of `table`, from the completed `values`.

    Given the rest of its row, a cell has the density

        p(x | its parents) × Π p(child | the child's parents, x among them)

    over the children that were not set in that row. Candidates are drawn from the first factor,
    and one of them or the present value is chosen in proportion to the second. That leaves the
    density as it is for any number of candidates (Andrieu, Doucet and Holenstein 2010).

    Args:
        mechanisms: At least those that have a column with gaps as their child or as a parent.
        functions: Those of each column as a cause.
    """
    values = values.copy()
    most_rows = _CELLS_AT_ONCE // (_CANDIDATES * max(values.shape[1], 32))
    for column in np.flatnonzero(table.gappy).tolist():
        gaps = np.flatnonzero(~table.observed[:, column])
        for rows in np.array_split(gaps, -(-len(gaps) // most_rows)):
            cells = _redraw_cells(random, table, values, mechanisms, functions, rows, column)
            values[rows, column] = cells
    return values


def _redraw_cells(
    random: np.random.Generator,
    table: Table,
    values: np.ndarray,
    mechanisms: Sequence[Mechanism],
    functions: Callable[[int], Functions],
    rows: np.ndarray,
    column: int,
) -> np.ndarray:
    present = values[rows]
    trial, set_here = (np.tile(x, (_CANDIDATES, 1)) for x in (present, table.intervened[rows]))

    # Each column's functions are worked out once, for all mechanisms and candidates.
    @functools.cache
    def at_present(parent: int) -> np.ndarray:
        return functions(parent)(present[:, parent])

    @functools.cache
    def on_trial(parent: int) -> np.ndarray:
        if parent == column:
            return functions(column)(trial[:, column])
        return np.tile(at_present(parent), _CANDIDATES)

    own = next(mechanism for mechanism in mechanisms if mechanism.family.child == column)
    fresh = sample(random, own, np.tile(own.predict(present, at_present), _CANDIDATES))
    if (was_set := set_here[:, column]).any():
        # No mechanism made these cells. They are taken to be like the others that were set.
        seen = table.observed[:, column]
        alike = seen & table.intervened[:, column]
        fresh[was_set] = values[
            _observations(random, table, alike if alike.any() else seen, was_set.sum()), column
        ]
    trial[len(rows) :, column] = fresh[len(rows) :]

    log_weights = np.zeros(len(trial))
    for mechanism in mechanisms:
        if mechanism.family.parents >> column & 1:
            logs = mechanism.log_density(trial, on_trial)
            log_weights += np.where(set_here[:, mechanism.family.child], 0, logs)
    noisy = np.nan_to_num(log_weights, nan=-np.inf) + random.gumbel(size=len(trial))
    chosen = noisy.reshape(_CANDIDATES, -1).argmax(axis=0)
    return trial[:, column].reshape(_CANDIDATES, -1)[chosen, np.arange(len(rows))]


def first_guess(random: np.random.Generator, table: Table, curved: bool = True) -> np.ndarray:
    """Completed values that assume no graph: chained equations with predictive mean matching.

    Each column in turn is regressed on all the others, and each of its gaps takes the value of an
    observed row with nearly the same prediction. A row with a gap has a count of 1.
    """
    values, gappy = table.values.copy(), np.flatnonzero(table.gappy)
    for column in gappy:
        seen = table.observed[:, column]
        values[~seen, column] = values[_observations(random, table, seen, np.sum(~seen)), column]
    each = [smooth_features(table, values, column) for column in range(values.shape[1])]
    for index, about in enumerate(table.columns):
        if about.kind != NOMINAL and (not curved or index >= table.variables):
            each[index] = normal_scores(values[:, index])[None]
    features = np.vstack([*each, np.ones(len(values))])
    owner = np.repeat(np.arange(len(each) + 1), [*map(len, each), 1])
    products = features @ (features * table.weights).T
    targets = {
        column: features[owner == column][:, table.observed[:, column]]
        if table.columns[column].kind == NOMINAL
        else special.ndtri(quantile_ranks(values[table.observed[:, column], column]))[None]
        for column in gappy.tolist()
    }
    for column in np.tile(gappy, _CHAINED_SWEEPS).tolist():
        seen, own = table.observed[:, column], owner == column
        known, gaps = np.flatnonzero(seen), np.flatnonzero(~seen)
        gram = (products - features[:, gaps] @ features[:, gaps].T)[np.ix_(~own, ~own)]
        target = np.zeros((len(values), len(targets[column])))
        target[known] = (targets[column] * table.weights[known]).T
        if table.observations > len(values):  # then a row is a donor as often as it was seen
            known = _observations(random, table, seen, max(len(known), _COUNTED_DONORS))
        coefficients = np.zeros((len(features), target.shape[1]))
        coefficients[~own] = np.linalg.solve(
            gram + _RIDGE * np.eye(len(gram)), (features @ target)[~own]
        )
        predicted = features.T @ coefficients
        donors = known[_donors(random, predicted[known], predicted[gaps])]
        values[gaps, column] = values[donors, column]
        features[np.ix_(own, gaps)] = features[np.ix_(own, donors)]
        products[own] = features[own] * table.weights @ features.T
        products[:, own] = products[own].T
    return values


def _observations(
    random: np.random.Generator, table: Table, rows: np.ndarray, count: int
) -> np.ndarray:
    """Indices among the rows of this mask, each drawn in proportion to how often it was seen."""
    ends = (table.weights * rows).cumsum()
    return ends.searchsorted(random.integers(ends[-1], size=count), side="right")


def _donors(random: np.random.Generator, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of the `wanted` predictions, one of the nearest that are `known`."""
    from scipy import spatial

    # Rows with equal predictions must take turns as donors.
    known, wanted = (some + 1e-6 * random.normal(size=some.shape) for some in (known, wanted))
    _, nearest = spatial.KDTree(known, balanced_tree=False).query(wanted, _DONORS)
    return nearest[np.arange(len(nearest)), random.integers(_DONORS, size=len(nearest))]


def smooth_features(table: Table, values: np.ndarray, column: int) -> np.ndarray:
    marginal, about = Marginal.of(values[:, column]), table.columns[column]
    if about.kind == NOMINAL:
        return Contrasts.of(marginal, len(about.levels)).at(values[:, column])
    if len(marginal.values) == 1:
        return np.zeros((1, len(values)))
    # They only take out a rough trend, so a few points are enough to find and to draw them.
    points = marginal.grouped(_GUESSING_POINTS)
    curves = Curves.of(points).at(points.values)[BOUNDED_LINE:][: 1 + _GUESSING_CURVES]
    return np.array([np.interp(values[:, column], points.values, curve) for curve in curves])
