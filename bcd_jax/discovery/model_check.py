"""Whether the selected graphs fit a table, and whether the table identifies them."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import arrows, listed, quoted
from bcd_jax.discovery.fitted_model import families_of
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.continuous import ContinuousEffect
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.likelihood import Effect
from bcd_jax.mechanisms.marginal import quantile_ranks
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.table import NOMINAL, Table

_FALSE_ALARMS = 0.01  # the chance of a warning about fit when the model is right
_LEAST_MISFIT = 0.03  # share of the residuals' variation. With many rows, any model is wrong
_MOMENTS = 4  # mean, spread, skew and tails
_ROWS_IN_CELL, _MOST_CELLS = 20, 36  # of a grid, so that its χ² test holds and keeps its power
_LEAST_CURVATURE = 3.0  # nats by which a curve has to beat a line: odds of 20 to 1


def check_model(
    table: Table,
    known: Constraints,
    evidence: RegressionEvidence,
    selected: Mapping[str, np.ndarray],
) -> list[Finding]:
    """Judged by the regressions of `order` on a complete table, whoever chose the graphs."""
    most_mean, most_variance = evidence.most_parents
    families = [
        family
        for family in families_of(selected["mean"], selected["variance"])
        if family.mean.bit_count() <= most_mean
        and family.variance.bit_count() <= most_variance
        and table.names[family.child] not in table.context
    ]
    return [
        *_misfits(table, evidence, families, selected["any"]),
        *_linear(table, known, evidence, families),
    ]


def _misfits(
    table: Table, evidence: RegressionEvidence, families: list[Family], graph: np.ndarray
) -> Iterator[Finding]:
    """Residuals that still vary with a non-descendant, or with two parents."""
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
    misfits = {names[f.child]: found for f, found in worst if found and found[0] > _LEAST_MISFIT}
    if misfits:
        where = listed(
            f"{quoted(name)} (with {' and '.join(quoted(names[other]) for other in view)})"
            for name, (_, view) in misfits.items()
        )
        yield Finding(
            "poor_fit",
            tuple(misfits),
            f"The model fits badly: the unexplained part still varies for {where}. "
            "A hidden cause, mixed groups or a very sharp effect can do that. Edges at these "
            "variables may be wrong however sure they look.",
            max(share for share, _ in misfits.values()),
        )


def _linear(
    table: Table, known: Constraints, evidence: RegressionEvidence, families: list[Family]
) -> Iterator[Finding]:
    """Edges that a line with constant noise describes, and that could point the other way."""
    names = table.names
    plain = [family for family in families if family.mean and not family.variance]
    curved, straight = (
        np.array(evidence.fit(plain, lambda _, fit: fit.log_evidence, curved), float)
        for curved in (True, False)
    )
    edges = [
        (names[parent], names[family.child])
        for family in itertools.compress(plain, curved - straight < _LEAST_CURVATURE)
        for parent in members(family.mean)
        if known.allowed[:, family.child, parent].any()
    ]
    if edges:
        which = listed(arrows(*edge) for edge in edges)
        yield Finding(
            "unsure_direction",
            tuple(dict.fromkeys(itertools.chain(*edges))),
            f"The conditions for identifiability look unmet for {which}: "
            "the effect is linear and the variance constant. The direction then rests only on the "
            "shape of the noise, on other edges, or on prior knowledge.",
        )


def _places(table: Table, column: int) -> np.ndarray:
    """Each row's place in the column, between 0 and 1. Nominal levels are evenly spaced."""
    values, about = table.values[:, column], table.columns[column]
    if about.kind == NOMINAL:
        return (values + 0.5) / len(about.levels)
    return quantile_ranks(values, table.weights)


def _signals(effect: Effect, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Functions [signals, rows] of the residuals, with weighted mean 0 and sum of squares 1.

    For a number they are orthogonal polynomials of the residuals' quantiles. Of levels, only the
    mean residual is free of the parents.
    """
    if effect.classes:
        centred = residuals[: effect.classes].astype(float)
        centred -= np.average(centred, 1, weights, keepdims=True)
        return centred / np.sqrt(centred**2 @ weights + 1e-12)[:, None]
    moments = _MOMENTS if isinstance(effect, ContinuousEffect) else 1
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
