"""Whether the selected graphs fit a table, and whether the table identifies them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import SHAPE, open_directions, possible_grounds, target_sets
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.families import Family, families_of, members
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.marginal import quantile_ranks
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.table import NOMINAL, Table

_FALSE_ALARMS = 0.01  # the chance of a warning about fit when the model is right
_LEAST_MISFIT = 0.03  # share of the residuals' variation. With many rows, any model is wrong
_GROSS_MISFIT = 0.15  # which is plain in a scatter plot, and worth saying even beside sure edges
_CAUSES = ("hidden_cause", "dependent_rows", "duplicate_rows", "suspect_value", "derived_column")
_MOMENTS = 4  # mean, spread, skew and tails
_ROWS_IN_CELL, _MOST_CELLS = 20, 36  # of a grid, so that its χ² test holds and keeps its power
_LEAST_CURVATURE = 3.0  # nats by which a curve has to beat a line: odds of 20 to 1


def check_model(
    table: Table,
    known: Constraints,
    evidence: RegressionEvidence,
    graphs: GraphDistribution,
    earlier: Iterable[Finding],
    doubting: bool,
) -> list[Finding]:
    """Judged by the regressions of `order` on a complete table, whoever chose the graphs.

    Args:
        earlier: Findings so far. A misfit is not reported again where they name its cause.
        doubting: Whether the probabilities allow for a wrong model. They then tell by themselves
            which directions are open, and which slight misfits matter.
    """
    selected, chances = graphs.selected, graphs.probabilities["any"]
    most_mean, most_variance = evidence.most_parents
    families = [
        family
        for family in families_of(selected["mean"], selected["variance"])
        if family.mean.bit_count() <= most_mean
        and family.variance.bit_count() <= most_variance
        and table.names[family.child] not in table.context
    ]
    named = {name for f in (*table.findings, *earlier) if f.code in _CAUSES for name in f.columns}
    unexplained = [family for family in families if table.names[family.child] not in named]
    shaky = selected["any"] & (chances < SURE)
    least = np.where(shaky.any(axis=0) | (not doubting), _LEAST_MISFIT, _GROSS_MISFIT)

    grounds = possible_grounds(selected["any"], known, target_sets(table.intervened))
    undirected = open_directions(chances, grounds)
    if not doubting:
        undirected |= _linear(evidence, families) & (grounds == SHAPE)
    return [
        *_misfits(table, evidence, unexplained, selected["any"], least),
        *_unsure_directions(table.names, undirected & selected["any"]),
    ]


def _misfits(
    table: Table,
    evidence: RegressionEvidence,
    families: list[Family],
    graph: np.ndarray,
    least: np.ndarray,
) -> Iterator[Finding]:
    """Residuals that still vary with a non-descendant, or with two parents, by `least` [N]."""
    names = table.names
    places = np.stack([_places(table, column) for column in range(len(names))])
    unaffected = ~closure(graph) & ~np.eye(len(names), dtype=bool)

    def worst_view(family: Family, fit: Fit) -> tuple[float, tuple[int, ...]]:
        child = family.child
        used = ~table.intervened[:, child]
        if (weights := table.weights[used]).sum() < _ROWS_IN_CELL:
            return 0.0, ()
        signals = _signals(
            evidence.models[child].effect, np.asarray(fit.residuals)[:, used], weights
        )
        views: list[tuple[int, ...]] = [(i,) for i in np.flatnonzero(unaffected[child]).tolist()]
        views += itertools.combinations(members(family.parents), 2)
        level = _FALSE_ALARMS / max(len(views) * len(names) * len(signals), 1)
        shares = [
            _explained(signals, places[list(view)][:, used], weights, level) for view in views
        ]
        return max(zip(shares, views, strict=True), default=(0.0, ()))

    worst = zip(families, evidence.fit(families, worst_view), strict=True)
    misfits = {names[f.child]: found for f, found in worst if found and found[0] > least[f.child]}
    if misfits:
        where = listed(
            f"{quoted(name)} (with {' and '.join(quoted(names[other]) for other in view)})"
            for name, (_, view) in misfits.items()
        )
        yield Finding(
            "poor_fit",
            tuple(misfits),
            f"What its causes leave unexplained still follows a pattern for {where}. Plot them "
            "against each other. Separate bands or clouds mean that the rows mix groups: add the "
            "group as a column. A sharp step or a bounded scale may be mended by another scale.",
            max(share for share, _ in misfits.values()),
        )


def _linear(evidence: RegressionEvidence, families: list[Family]) -> np.ndarray:
    """The edges [N, N] that a line with constant noise describes."""
    plain = [family for family in families if family.mean and not family.variance]
    curved, straight = (
        np.array(evidence.fit(plain, lambda _, fit: fit.log_evidence, curved), float)
        for curved in (True, False)
    )
    edges = np.zeros((len(evidence.models),) * 2, bool)
    for family in itertools.compress(plain, curved - straight < _LEAST_CURVATURE):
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


def _signals(effect: Distribution, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Functions [signals, rows] of the residuals, with weighted mean 0 and sum of squares 1.

    For a number they are orthogonal polynomials of the residuals' quantiles. Of levels, only the
    mean residual is free of the parents.
    """
    if effect.classes:
        centred = residuals[: effect.classes].astype(float)
        centred -= np.average(centred, 1, weights, keepdims=True)
        return centred / np.sqrt(centred**2 @ weights + 1e-12)[:, None]
    moments = _MOMENTS if isinstance(effect, Continuous) else 1
    powers = np.polynomial.legendre.legvander(
        2 * special.ndtr(residuals[0].astype(float)) - 1, moments
    )
    roots = np.sqrt(weights)
    return np.linalg.qr(powers * roots[:, None])[0].T[1:] / roots


def _explained(signals: np.ndarray, places: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The largest share of a signal that a grid over the places explains beyond chance, or 0."""
    rows = weights.sum()
    bins = max(int(min(rows / _ROWS_IN_CELL, _MOST_CELLS) ** (1 / len(places))), 2)
    cells = np.ravel_multi_index(tuple((places * bins).astype(int)), (bins,) * len(places))
    counts = np.bincount(cells, weights)
    freedom = np.count_nonzero(counts) - 1
    share = max(np.sum(np.bincount(cells, one * weights) ** 2 / counts.clip(1)) for one in signals)
    return float(share - freedom / rows) if special.chdtrc(freedom, rows * share) < level else 0.0
