"""The features by which a sound edge is told from one that a wrong model has made up.

Each is a number for each edge, cut off at the range that the simulated tables cover, so that no
odd table can push the odds further than they were seen to go. docs/trust.md explains them.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.diagnostics.dependence import Dependence
from bcd_jax.diagnostics.residuals import DEGREE, WeightedRows, fitted_residuals
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import EXPERIMENT, INDEPENDENCE, possible_grounds, target_sets
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import widest_detours
from bcd_jax.mechanisms.families import Family, families_of
from bcd_jax.mechanisms.marginal import standardise
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.score import Prior
from bcd_jax.tables.table import CONTINUOUS, Table

Features = dict[str, np.ndarray]

_FEW_EDGES = 2  # of no account, added to a table's mean so that one edge does not set it
_MOST_ROWS = 2500  # beyond which a direction gains nothing from more of them
_MOST_NATS = 1e4  # stands in for the infinite difference from a family that cannot be fitted
_REGRESSION_DEGREE = 6
_MOST_CORRELATION = 0.9999
_KEPT_COLUMNS = 128  # whose functions take 150 MB on the most rows that are checked
_PRODUCTS = (
    # The more rows, and the sharper the relations, the fainter a misfit that makes an edge.
    ("faint", "rows"),
    ("strength", "table_turn_cost_a_row"),
    ("explained_by_others", "table_turn_cost_a_row"),
    # Colliders can direct a straight line, whose shape says nothing.
    ("fixed_by_colliders", "straight"),
    ("fixed_by_colliders", "trend"),
    ("fixed_by_colliders", "turn_cost"),
    # A table's mean says the more, the wider the table is.
    ("columns", "table_misfit"),
    ("columns", "table_in_triangle"),
    ("columns", "table_explained_by_others"),
)


class EdgeFeatures(NamedTuple):
    """Of the edges of the plain posterior's graph, in the order of `numpy.argwhere`."""

    graph: np.ndarray  # [N, N]
    plain: np.ndarray  # [N, N]  the plain posterior's probabilities
    rows: float  # independent ones
    of_link: Features  # of how far the edge can be trusted
    of_direction: Features  # which would change sign if the edge were turned


class _Trials(NamedTuple):
    """What the graph would lose without each edge, or with the edge turned around, in nats."""

    gain: np.ndarray  # over leaving the edge out
    turn_cost: np.ndarray  # of the best reverse edge in its place
    turned_needs_both: np.ndarray  # whether that one moves both mean and variance


class _Pairs(NamedTuple):
    """How each edge's ends go together, by measures that assume none of our mechanisms."""

    strength: np.ndarray  # nats a row, from the largest correlation of any function of each
    trend: np.ndarray  # the size of the rank correlation, or 0 if a column's levels have no order
    misfit: np.ndarray  # the dependence of the effect's residuals on the cause
    # The same after a plain regression of the effect on the cause, and of the cause on the effect.
    # Noise that adds to a curve is independent of the cause, and seldom of the effect.
    forwards: np.ndarray
    backwards: np.ndarray


def edge_features(
    table: Table, evidence: RegressionEvidence, posterior: GraphDistribution, dependence: Dependence
) -> EdgeFeatures:
    """Of the plain posterior's selected graph. `table` is complete, and `evidence` is of it."""
    graph, plain, used = posterior.selected["any"], posterior.probabilities["any"], evidence.used
    rows = float(used.sum(axis=1).max())
    if not graph.any():
        return EdgeFeatures(graph, plain, rows, {}, {})
    mean, variance = (posterior.selected[moment] for moment in MOMENTS)
    families = families_of(mean, variance)
    measured = _measure_pairs(table, evidence, graph, fitted_residuals(evidence, families))
    trials = _try_edges(evidence, families, graph)
    counted = used.sum(axis=1, dtype=float).clip(1)[np.nonzero(graph)[1]]
    leftovers = np.array([measured.forwards, measured.backwards])
    forwards, backwards = np.log(leftovers + 0.01 + 8 / counted)
    moves_both = 1.0 * (mean & variance)[graph]

    own = _of_the_fit(trials, measured, counted) | _of_the_place(table, graph, measured.strength)
    own |= {
        "moves_both": moves_both,
        "moves_only_variance": 1.0 * ~mean[graph],
        "noise_agrees": np.tanh(backwards - forwards),
        "noise_never_adds": _log(0.02 + leftovers.min(axis=0), 0.02, 2),
        "serial": _log(dependence.overall[graph], 1, 30),
    }
    of_direction = {
        "log_odds": _compressed(np.log((plain + 1e-4) / (plain.T + 1e-4))[graph]),
        "noise": (backwards - forwards).clip(-2.5, 2.5),
        "simpler": trials.turned_needs_both - moves_both,
    }
    of_link = _with_the_table(own, len(graph), counted) | _of_the_relatives(graph, own)
    return EdgeFeatures(graph, plain, rows, of_link, of_direction)


def log_rows(rows: np.ndarray | float) -> np.ndarray:
    return np.log(np.clip(rows, 50, 5000) / 500)


def _of_the_fit(trials: _Trials, measured: _Pairs, rows: np.ndarray) -> Features:
    gain, turn_cost, strength = trials.gain, trials.turn_cost, measured.strength
    return {
        "faint": _log(gain / rows, 0.003, 0.3) - np.log(100),
        "strength": _log(strength, 0.01, 2) - np.log(30),
        "nearly_exact": _log(strength, 0.3, 2),
        "explained_by_others": _log((strength + 0.005) / (gain / rows + 0.005), 1, 100),
        "trend": measured.trend,
        "straight": (-np.log1p(-(measured.trend**2)) / 2 / (strength + 0.01)).clip(0, 1),
        "turn_cost": _log(1 + turn_cost * np.minimum(1, _MOST_ROWS / rows), 1, 300) - 2,
        "turn_cost_a_row": _log(0.02 + turn_cost / rows, 0.02, 0.5),
        "turn_cost_share": (turn_cost / (gain + 3)).clip(0, 1),
        "misfit": _log(0.02 + measured.misfit, 0.02, 0.5),
    }


def _of_the_place(table: Table, graph: np.ndarray, strength: np.ndarray) -> Features:
    causes, effects = np.nonzero(graph)
    linked, strengths = graph | graph.T, np.zeros(graph.shape)
    strengths[graph] = strengths.T[graph] = strength
    detour = widest_detours(strengths)[graph]
    grounds = possible_grounds(graph, Constraints.none(len(graph)), target_sets(table.intervened))
    only_shares = np.array([column.has_only_shares for column in table.columns])
    has_levels = np.array([column.kind != CONTINUOUS for column in table.columns])
    return {
        "in_triangle": 1.0 * (linked[causes] & linked[effects]).any(axis=1),
        "detour": _log(0.1 + detour, 0.1, 2),
        "weaker_than_detour": 1 / (1 + ((strength + 0.01) / (detour + 0.01)) ** 6) * (detour > 0),
        "parents": _log(graph.sum(axis=0)[effects], 1, 8),
        "neighbours": _log(linked[causes].sum(axis=1) + linked[effects].sum(axis=1) - 1, 1, 20),
        "has_levels": 1.0 * (has_levels[causes] | has_levels[effects]),
        "has_only_shares": 1.0 * (only_shares[causes] | only_shares[effects]),
        "fixed_by_colliders": 1.0 * (grounds[graph] == INDEPENDENCE),
        "fixed_by_experiment": 1.0 * (grounds[graph] == EXPERIMENT),
    }


def _of_the_relatives(graph: np.ndarray, own: Features) -> Features:
    """An edge beside its effect's other edges, and the columns that both of its ends touch."""
    effects, edges = np.nonzero(graph)[1], 1.0 * graph

    def behind_the_best(feature: np.ndarray) -> np.ndarray:
        best = np.full(len(graph), -np.inf)
        np.maximum.at(best, effects, feature)
        return best[effects] - feature

    return {
        "best_parent": 1.0 * (behind_the_best(own["faint"]) == 0),
        "fainter_than_best_parent": behind_the_best(own["faint"]).clip(max=3),
        "weaker_than_best_parent": behind_the_best(own["strength"]).clip(max=2),
        "shared_parents": np.log1p(edges.T @ edges)[graph],
        "mediators": np.log1p(edges @ edges)[graph],
        "shared_children": np.log1p(edges @ edges.T)[graph],
    }


def _with_the_table(own: Features, columns: int, rows: np.ndarray) -> Features:
    """A wrong model spoils a whole table, so each edge also answers for all the others."""
    one = np.ones(len(rows))
    means = {f"table_{name}": one * x.sum() / (len(x) + _FEW_EDGES) for name, x in own.items()}
    means["table_misfit"] = means["table_misfit"].clip(max=0.5)
    features = {
        "constant": one,
        **own,
        **means,
        "rows": log_rows(rows),
        "columns": one * np.log(min(columns, 16) / 8),
        "density": one * np.log(min(len(rows) / columns, 4) + 0.5),
    }
    return features | {f"{a} * {b}": features[a] * features[b] for a, b in _PRODUCTS}


def _log(values: np.ndarray, least: float, most: float) -> np.ndarray:
    """From 0, at the least value."""
    return np.log(np.clip(values, least, most) / least)


def _compressed(log_odds: np.ndarray) -> np.ndarray:
    return np.sign(log_odds) * np.log1p(np.abs(log_odds) / 2)


def _try_edges(evidence: RegressionEvidence, families: list[Family], graph: np.ndarray) -> _Trials:
    """Prior knowledge is left aside, so that it does not pass for evidence of a link."""
    edges = np.argwhere(graph).tolist()
    reduced = [families[effect].without(cause) for cause, effect in edges]
    turned = [_with_parent(evidence, families[cause], effect) for cause, effect in edges]
    tried = sorted(set(families).union(reduced, *turned))
    log_evidence = evidence.log_evidence(tried)
    log_evidence[np.isinf(log_evidence)] = -_MOST_NATS * len(evidence.used[0])
    score = dict(zip(tried, Prior(len(families)).log_scores(tried, log_evidence), strict=True))

    best = [max(options, key=score.__getitem__) for options in turned]
    gain = np.array([score[families[one.child]] - score[one] for one in reduced])
    turned_gain = np.array([score[one] - score[families[one.child]] for one in best])
    both = [one.mean & one.variance & 1 << edge[1] for one, edge in zip(best, edges, strict=True)]
    return _Trials(
        gain.clip(0, _MOST_NATS),
        (gain - turned_gain).clip(0, _MOST_NATS),
        np.array(list(map(bool, both)), bool),
    )


def _with_parent(evidence: RegressionEvidence, family: Family, parent: int) -> list[Family]:
    """In each role that it can have."""
    child, mean, variance = family
    roles = [(1, 0), (0, 1), (1, 1)] if evidence.has_spread[child] else [(1, 0)]
    return [Family(child, mean | m << parent, variance | v << parent) for m, v in roles]


def _measure_pairs(
    table: Table,
    evidence: RegressionEvidence,
    graph: np.ndarray,
    residuals: Sequence[np.ndarray | None],
) -> _Pairs:
    """Each on the rows that its effect's mechanism used, and on the mechanisms' scales."""
    measures, sample = np.zeros((*graph.shape, len(_Pairs._fields))), None
    for effect in np.flatnonzero(graph.any(axis=0)).tolist():
        weights = evidence.used[effect] if evidence.used[effect].any() else table.weights
        if sample is None or not np.array_equal(sample.weights, weights):
            sample = _Sample(table, [model.logarithmic for model in evidence.models], weights)
        signals = sample.signals(effect, residuals[effect])
        for cause in np.flatnonzero(graph[:, effect]).tolist():
            measures[cause, effect] = sample.measure(cause, effect, signals)
    return _Pairs(*measures[graph].T)


class _Functions(NamedTuple):
    """Of one column."""

    ordered: bool
    is_fine: bool  # whether it has more values than a column of classes
    shapes: np.ndarray  # orthonormal: its levels, or a trend, a bend and two finer shapes
    curves: np.ndarray  # those and more, for a regression on it
    standard: np.ndarray  # its values in standard units, if it is fine


class _Sample:
    """The rows with a weight. A column's functions there serve all of its edges."""

    def __init__(self, table: Table, logarithmic: Sequence[bool], weights: np.ndarray) -> None:
        self.weights, self._used = weights, weights > 0
        self._table, self._logarithmic = table, logarithmic
        self._rows = WeightedRows(weights[self._used].astype(float))
        self._column = functools.lru_cache(_KEPT_COLUMNS)(self._functions_of)

    def signals(self, column: int, residuals: np.ndarray | None) -> np.ndarray:
        if residuals is None:
            return np.zeros((0, self._used.sum()))
        is_number = self._column(column).is_fine and len(residuals) == 1
        return self._rows.signals(residuals[:, self._used], is_number)

    def measure(self, cause: int, effect: int, signals: np.ndarray) -> list[float]:
        """The fields of `_Pairs`."""
        first, second = self._column(cause), self._column(effect)
        if not (len(first.shapes) and len(second.shapes)):
            return [0] * len(_Pairs._fields)
        correlations, ordered = first.shapes @ second.shapes.T, first.ordered and second.ordered
        largest = min(float(np.linalg.norm(correlations, 2)), _MOST_CORRELATION)
        trend = min(abs(correlations[0, 0]), _MOST_CORRELATION) if ordered else 0
        leftovers = 0.0, 0.0
        if ordered and first.is_fine and second.is_fine:
            leftovers = self._leftover(first, second), self._leftover(second, first)
        misfit = self._rows.dependence(signals, first.shapes)
        return [-np.log1p(-(largest**2)) / 2, trend, misfit, *leftovers]

    def _functions_of(self, column: int) -> _Functions:
        values, rows = self._table.values[self._used, column], self._rows
        if self._logarithmic[column]:
            values = np.log(values.clip(np.finfo(float).tiny))
        ordered, is_fine = (
            self._table.columns[column].has_order,
            len(np.unique(values)) > MOST_CLASSES,
        )
        curves = (
            rows.polynomials(values, _REGRESSION_DEGREE) if ordered else rows.indicators(values)
        )
        standard = standardise(values).clip(-6, 6) if is_fine else values
        return _Functions(
            ordered, is_fine, curves[:DEGREE] if ordered else curves, curves, standard
        )

    def _leftover(self, cause: _Functions, effect: _Functions) -> float:
        rows, scaled = self._rows, effect.standard * self._rows.roots
        residuals = (scaled - cause.curves @ scaled @ cause.curves) / rows.roots
        return rows.dependence(rows.polynomials(residuals, DEGREE), cause.shapes)
