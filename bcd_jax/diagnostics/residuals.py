"""Whether residuals still depend on other columns, and whether the table directs the edges.

There is one test of residuals. They are turned into a few orthonormal *signals*, and so is what
they should not depend on. If the two are independent, then n times the sum of the squared
correlations between them is χ², with a degree of freedom for each. The recalibration reads that
sum for each edge, and `poor_fit` reports it for a grid over one column or two parents.
"""

import functools
import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import SHAPE, grounds_of, open_directions, target_sets
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.families import Family, families_of, members
from bcd_jax.mechanisms.marginal import quantile_ranks
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.table import NOMINAL, Table

_FALSE_ALARMS = 0.01  # the chance of a warning about fit when the model is right
_LEAST_MISFIT = 0.03  # share of the residuals' variation. With many rows, any model is wrong
_GROSS_MISFIT = 0.15  # which is plain in a scatter plot, and worth saying even beside sure edges
_CAUSES = (
    "hidden_cause",
    "contradicted_knowledge",
    "dependent_rows",
    "duplicate_rows",
    "suspect_value",
    "derived_column",
    "parts_of_a_whole",
)
DEGREE = 4  # of polynomials in the ranks: a residual's mean, spread, skew and tails
_ROWS_IN_CELL, _MOST_CELLS = 20, 36  # of a grid, so that its χ² test holds and keeps its power
_FEWEST_SURPRISES = 1.0  # the squared residual of one row whose level was all but ruled out
_LEAST_CURVATURE = 3.0  # nats by which a curve has to beat a line: odds of 20 to 1


class WeightedRows:
    """Functions of weighted rows. They hold the weights' roots, so a product is a correlation."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.roots = weights, np.sqrt(weights / weights.sum())

    def orthonormal(self, functions: np.ndarray) -> np.ndarray:
        """With mean 0. Those that add nothing to the earlier ones are left out."""
        columns = np.vstack([self.roots, functions * self.roots]).T
        orthonormal, triangle = np.linalg.qr(columns)
        return orthonormal.T[np.abs(triangle.diagonal()) > 1e-5][1:]

    def polynomials(self, values: np.ndarray, degree: int) -> np.ndarray:
        places = 2 * quantile_ranks(values, self.weights) - 1
        return self.orthonormal(np.polynomial.legendre.legvander(places, degree).T[1:])

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        commonest = np.argsort(-np.bincount(codes.astype(int), self.weights), kind="stable")
        return self.orthonormal(codes == commonest[:MOST_CLASSES, None])

    def dependence(self, first: np.ndarray, second: np.ndarray) -> float:
        chance = len(first) * len(second) / self.weights.sum()
        return max(float(np.sum((first @ second.T) ** 2) - chance), 0)

    def signals(self, residuals: np.ndarray, is_number: bool) -> np.ndarray:
        """Of a fit's residuals [signals, rows]. Of levels, only the mean is free of the parents."""
        if is_number:
            return self.polynomials(residuals[0], DEGREE)
        # Where the parents fix a level, all that is left is the pull of the prior.
        return self.orthonormal(residuals[residuals**2 @ self.weights > _FEWEST_SURPRISES])

    def largest_shares(
        self, signals: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each grid [grids, rows], the most that it explains of a signal, and its freedom.

        This is `dependence` on the indicators of the cells, without forming them.
        """
        size = int(cells.max()) + 1
        places = (cells + size * np.arange(len(cells))[:, None]).ravel()

        def sums(values: np.ndarray) -> np.ndarray:
            totals = np.bincount(places, np.tile(values, len(cells)), size * len(cells))
            return totals.reshape(-1, size)

        shares = sums(self.roots**2)
        explained = [
            np.sum(sums(signal * self.roots) ** 2 / np.where(shares > 0, shares, 1), axis=1)
            for signal in signals
        ]
        return np.max(explained, axis=0), np.count_nonzero(shares, axis=1) - 1


def check_model(
    imputed: Sequence[tuple[Table, RegressionEvidence]],
    known: Constraints,
    graphs: GraphDistribution,
    earlier: Iterable[Finding],
    recalibrated: bool,
    with_terms: Sequence[Family] = (),
) -> list[Finding]:
    """Judged by the regressions of `order`, whoever chose the graphs.

    Args:
        imputed: The complete table, or a few imputations of one with gaps.
        earlier: Findings so far. A misfit is not reported again where they name its cause.
        recalibrated: Whether the probabilities allow for a wrong model. They then tell by
            themselves which directions are open, and which slight misfits matter.
        with_terms: The selected families, if they hold more than the graphs show.
    """
    table, evidence = imputed[0]
    selected, chances = graphs.selected, graphs.probabilities["any"]
    most_mean, most_variance = evidence.most_parents
    families = [
        family
        for family in families_of(selected["mean"], selected["variance"])
        if family.mean.bit_count() <= most_mean and family.variance.bit_count() <= most_variance
    ]
    families = [
        family
        for family in with_terms or families
        if table.names[family.child] not in table.context and table.varying_freely[family.child]
    ]
    named = {name for f in (*table.findings, *earlier) if f.code in _CAUSES for name in f.columns}
    unexplained = [family for family in families if table.names[family.child] not in named]
    shaky = selected["any"] & (chances < SURE)
    least = np.where(shaky.any(axis=0) | (not recalibrated), _LEAST_MISFIT, _GROSS_MISFIT)
    each = [_misfits(*one, unexplained, selected["any"]) for one in imputed]
    misfits = {
        family.child: statistics.median_low(found)
        for family, *found in zip(unexplained, *each, strict=True)
    }

    grounds = grounds_of(graphs, known, target_sets(table.intervened[:, : table.variables]))
    undirected = open_directions(chances, grounds)
    if not recalibrated:
        linear = _linear([one for _, one in imputed], families)
        undirected |= linear[: len(grounds), : len(grounds)] & (grounds == SHAPE)
    return [
        *_poor_fit(table.names, {i: one for i, one in misfits.items() if one.share > least[i]}),
        *_unsure_directions(table.names, undirected & selected["any"]),
    ]


class _Misfit(NamedTuple):
    share: float = 0.0  # of a signal, that a grid explains beyond chance
    columns: tuple[int, ...] = ()  # of that grid


def _misfits(
    table: Table, evidence: RegressionEvidence, families: list[Family], graph: np.ndarray
) -> list[_Misfit]:
    """The worst of each family, over each non-descendant and each two of its parents."""
    variables, effects = table.variables, evidence.effects
    places = np.stack([_places(table, column) for column in range(len(table.columns))])
    unaffected = ~closure(graph) & ~np.eye(variables, dtype=bool) & table.varying_freely

    def worst(family: Family, residuals: np.ndarray | None) -> _Misfit:
        used = ~table.intervened[:, family.child]
        if residuals is None or (count := table.weights[used].sum()) < _ROWS_IN_CELL:
            return _Misfit()
        rows, effect = WeightedRows(table.weights[used]), effects[family.child]
        residuals = residuals[:, used].astype(float)
        if not effect.classes:
            residuals = special.ndtr(residuals)  # whose mean is known, even for ordered levels
        signals = rows.signals(residuals, effect.has_normal_residuals)
        singles = np.flatnonzero(unaffected[family.child])[:, None]
        pairs = np.array(list(itertools.combinations(members(family.parents), 2)))
        tests = (len(singles) + len(pairs)) * variables * len(signals)
        found = [_Misfit()]
        for views in singles, pairs:
            if len(views) and len(signals):
                cells = _cells(places[views.T].compress(used, axis=2), count)
                shares, freedom = rows.largest_shares(signals, cells)
                significant = special.chdtrc(freedom, count * shares) < _FALSE_ALARMS / tests
                beyond_chance = (shares - freedom / count) * significant
                best = beyond_chance.argmax()
                found.append(_Misfit(float(beyond_chance[best]), tuple(views[best].tolist())))
        return max(found)

    return list(map(worst, families, evidence.residuals(evidence.in_form(families))))


def _cells(places: np.ndarray, count: int) -> np.ndarray:
    """[grids, rows], from places [axes, grids, rows] that stand for `count` observations."""
    bins = max(int(min(count / _ROWS_IN_CELL, _MOST_CELLS) ** (1 / len(places))), 2)
    return functools.reduce(lambda cells, axis: cells * bins + axis, (places * bins).astype(int))


def _poor_fit(names: Sequence[str], misfits: dict[int, _Misfit]) -> Iterator[Finding]:
    if misfits:
        where = listed(
            f"{quoted(names[child])} (with {' and '.join(quoted(names[i]) for i in one.columns)})"
            for child, one in misfits.items()
        )
        yield Finding(
            "poor_fit",
            tuple(names[child] for child in misfits),
            f"What its causes leave unexplained still follows a pattern for {where}. Plot them "
            "against each other. Separate bands or clouds mean that the rows mix groups: add the "
            "group as a column.",
            max(misfits.values()).share,
        )


def _linear(imputed: Sequence[RegressionEvidence], families: list[Family]) -> np.ndarray:
    """The edges [N, N] that a line with constant noise describes."""
    plain = [family for family in families if family.mean and not family.variance]

    def log_evidence(curved: bool) -> np.ndarray:
        """NaN for a family that could not be fitted, which is then not called linear."""
        each = [
            one.fits.each(one.in_form(plain), lambda _, fit: fit.log_evidence, curved)
            for one in imputed
        ]
        mean = np.array(each, float).mean(axis=0)
        return np.where(np.isfinite(mean), mean, np.nan)

    curvature = log_evidence(curved=True) - log_evidence(curved=False)
    edges = np.zeros((len(imputed[0].models),) * 2, bool)
    for family in itertools.compress(plain, curvature < _LEAST_CURVATURE):
        edges[members(family.mean), family.child] = True
    return edges


def _unsure_directions(names: Sequence[str], edges: np.ndarray) -> Iterator[Finding]:
    if pairs := [(names[a], names[b]) for a, b in np.argwhere(edges)]:
        which = listed(f"{quoted(a)} – {quoted(b)}" for a, b in pairs)
        yield Finding(
            "unsure_direction",
            tuple(dict.fromkeys(itertools.chain(*pairs))),
            f"The table does not settle the direction of {which}. Either way fits about as well, "
            "or the difference is of a size that a wrong scale or a noisy measurement can make. "
            "Prior knowledge, or an experiment on either column, would settle it.",
        )


def _places(table: Table, column: int) -> np.ndarray:
    """Each row's place in the column, between 0 and 1. Nominal levels are evenly spaced."""
    values, about = table.values[:, column], table.columns[column]
    if about.kind == NOMINAL:
        return (values + 0.5) / len(about.levels)
    return quantile_ranks(values, table.weights)
