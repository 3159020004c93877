"""Draws of a table's missing cells, given all that is observed."""

from collections.abc import Sequence

import numpy as np
from scipy import spatial, special

from bcd_jax.mechanisms.basis import BOUNDED_LINE, Contrasts, Curves
from bcd_jax.mechanisms.marginal import Marginal, quantile_ranks
from bcd_jax.mechanisms.mechanism import Mechanism
from bcd_jax.tables.table import NOMINAL, Table

_CANDIDATES = 8  # for each cell in a step, its present value among them
_CELLS_AT_ONCE = 2**22  # of the candidate rows, which bounds the memory
_CHAINED_SWEEPS = 5  # van Buuren (2018) finds 5 to 20 enough, and this is only a start
_DONORS = 5  # the usual number in predictive mean matching
_GUESSING_CURVES = 4
_RIDGE = 1.0  # rows' worth, which keeps a regression on many columns and few rows defined


def redraw(
    random: np.random.Generator, table: Table, values: np.ndarray, mechanisms: Sequence[Mechanism]
) -> np.ndarray:
    """One Gibbs sweep over the gaps of `table`, from the completed `values`.

    Given the rest of its row, a cell has the density

        p(x | its parents) × Π p(child | the child's parents, x among them)

    over the children that were not set in that row. Candidates are drawn from the first factor,
    and one of them or the present value is chosen in proportion to the second. That leaves the
    density as it is for any number of candidates (Andrieu, Doucet and Holenstein 2010).
    """
    values = values.copy()
    most_rows = _CELLS_AT_ONCE // (_CANDIDATES * max(values.shape[1], 32))
    for column in np.flatnonzero(table.gappy).tolist():
        gaps = np.flatnonzero(~table.observed[:, column])
        for rows in np.array_split(gaps, -(-len(gaps) // most_rows)):
            values[rows, column] = _redraw_cells(random, table, values, mechanisms, rows, column)
    return values


def _redraw_cells(
    random: np.random.Generator,
    table: Table,
    values: np.ndarray,
    mechanisms: Sequence[Mechanism],
    rows: np.ndarray,
    column: int,
) -> np.ndarray:
    trial, set_here = (np.tile(x[rows], (_CANDIDATES, 1)) for x in (values, table.intervened))
    fresh = mechanisms[column].sample(random, trial)
    if (was_set := set_here[:, column]).any():
        # No mechanism made these cells. They are taken to be like the others that were set.
        seen = table.observed[:, column]
        alike = seen & table.intervened[:, column]
        fresh[was_set] = random.choice(
            values[alike if alike.any() else seen, column], was_set.sum()
        )
    trial[len(rows) :, column] = fresh[len(rows) :]

    log_weights = np.zeros(len(trial))
    for child, mechanism in enumerate(mechanisms):
        if mechanism.family.parents >> column & 1:
            log_weights += np.where(set_here[:, child], 0, mechanism.log_density(trial))
    noisy = np.nan_to_num(log_weights, nan=-np.inf) + random.gumbel(size=len(trial))
    chosen = noisy.reshape(_CANDIDATES, -1).argmax(axis=0)
    return trial[:, column].reshape(_CANDIDATES, -1)[chosen, np.arange(len(rows))]


def first_guess(random: np.random.Generator, table: Table) -> np.ndarray:
    """Completed values that assume no graph: chained equations with predictive mean matching.

    Each column in turn is regressed on all the others, and each of its gaps takes the value of an
    observed row with nearly the same prediction.
    """
    values, gappy = table.values.copy(), np.flatnonzero(table.gappy)
    for column in gappy:
        seen = table.observed[:, column]
        values[~seen, column] = random.choice(values[seen, column], np.sum(~seen))
    features = [smooth_features(table, values, column) for column in range(values.shape[1])]
    for column in np.tile(gappy, _CHAINED_SWEEPS).tolist():
        seen, nominal = table.observed[:, column], table.columns[column].kind == NOMINAL
        others = np.vstack([np.ones(len(values)), *features[:column], *features[column + 1 :]])
        known = others[:, seen]
        own = (
            features[column][:, seen]
            if nominal
            else special.ndtri(quantile_ranks(values[seen, column]))[None]
        )
        gram = known @ known.T + _RIDGE * np.eye(len(known))
        predicted = others.T @ np.linalg.solve(gram, known @ own.T)
        # Rows with equal predictions must take turns as donors.
        predicted += 1e-6 * random.normal(size=predicted.shape)
        _, nearest = spatial.KDTree(predicted[seen]).query(predicted[~seen], _DONORS)
        donors = nearest[np.arange(len(nearest)), random.integers(_DONORS, size=len(nearest))]
        values[~seen, column] = values[seen, column][donors]
        features[column] = smooth_features(table, values, column)
    return values


def smooth_features(table: Table, values: np.ndarray, column: int) -> np.ndarray:
    marginal, about = Marginal.of(values[:, column]), table.columns[column]
    if about.kind == NOMINAL:
        return Contrasts.of(marginal, len(about.levels)).at(values[:, column])
    return Curves.of(marginal).at(values[:, column])[BOUNDED_LINE:][: 1 + _GUESSING_CURVES]
