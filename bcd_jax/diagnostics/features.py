"""The features by which a real link is told from one that a wrong model has made up.

Each is a number for each edge, cut off at the range that the simulated tables cover, so that no
odd table can push the odds further than they were seen to go. docs/trust.md explains them.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bcd_jax.diagnostics.dependence import Dependence, beyond_terms
from bcd_jax.diagnostics.residuals import DEGREE, WeightedRows
from bcd_jax.graphs.paths import widest_detours
from bcd_jax.mechanisms.families import Family, edges_at, graph_of, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.tables.table import Table

Features = dict[str, np.ndarray]

_AMPLE_GAIN = 300  # nats, beyond which more say nothing new
_FEW_EDGES = 2  # of no account, added to a table's mean so that one edge does not set it
_MOST_CORRELATION = 0.9999
_KEPT_COLUMNS = 128  # whose functions take 80 MB on the most rows that are checked


class _Measures(NamedTuple):
    """[N, N], of each edge, from polynomials in the ranks, or from indicators of labels."""

    strength: np.ndarray  # the nats a row that the best correlated functions of its ends share
    misfit: np.ndarray  # the dependence of the effect's residuals on the cause
    side_effect: np.ndarray  # and on which experiment a row is from


def link_features(
    table: Table,
    evidence: Evidence,
    whole: Evidence,
    families: Sequence[Family],
    dependence: Dependence,
    lags: Sequence[int] = (0,),
) -> Features:
    """Of the edges of these families at these `lags` together, in the order of `numpy.argwhere`.

    `table` is complete, and `evidence` is of it. They may be a sample of the `whole`.
    """
    means, variances = (edges_at(lags, [one.roles[role] for one in families]) for role in (0, 1))
    graph = means | variances
    edges, (causes, effects) = np.argwhere(graph), np.nonzero(graph)
    gain, rows = found = _gains(evidence, families, edges, lags)
    if whole.used.shape != evidence.used.shape:  # A sample may hardly show a weak edge.
        found[:, gain < _AMPLE_GAIN] = _gains(whole, families, edges[gain < _AMPLE_GAIN], lags)
    a_row = gain / rows
    # The rows' weights allow for the typical dependence among them, and a pair may have more.
    inflation = np.maximum(dependence.overall[graph] / dependence.typical, 1)

    measures = _measure(table, evidence, families, lags)
    strength = measures.strength[graph]
    detour = widest_detours(np.maximum(measures.strength, measures.strength.T))[graph]
    has_levels = np.array([bool(column.levels) for column in table.columns])
    features = {
        "constant": np.ones(len(edges)),
        "gain": _log(gain / inflation, 3, _AMPLE_GAIN),
        "gain a row": _log(a_row, 0.003, 0.3),
        "strength": _log(strength, 0.01, 2),
        "detour": _log(0.1 + detour, 0.1, 2),
        # From 0 to 1, as the strength falls from about 1.5 to 0.7 times the detour's.
        "weakest side": (detour > 0) / (1 + ((strength + 0.01) / (detour + 0.01)) ** 6),
        "shared children": np.log1p(np.sum(graph[causes] & graph[effects], axis=1)),
        "side effects": _log(0.01 + measures.side_effect[graph], 0.01, 0.5),
        "levels": 1.0 * (has_levels[causes] | has_levels[effects]),
        "table: misfit": _mean(_log(0.02 + measures.misfit[graph], 0.02, 0.5)),
        "table: both roles": _mean((means & variances)[graph]),
        "table: explained away": _mean(_log((strength + 0.005) / (a_row + 0.005), 1, 100)),
        "table: detours": _mean(_log(0.1 + detour, 0.1, 2)),
    }
    if not table.lags:
        return features
    # A shock that hits several columns links them within a step. Each then stands in for it, and
    # brings along its own past and its causes, which tell the rest of it from the shock.
    linked = graph_of(families) | graph_of(families).T
    lagged = edges_at(range(1, table.lags + 1), [one.parents for one in families])
    left = beyond_terms(table)
    surprises = left.values * ~np.isin(left.names, left.context)
    surprises = surprises / (np.linalg.norm(surprises, axis=0) + 1e-9)
    sizes, directions = np.linalg.eigh(surprises.T @ surprises)
    loadings = sizes[-1] * directions[:, -1] ** 2
    return features | {
        "in both": 1.0 * (linked & (lagged | lagged.T))[graph],
        "beside a link": np.log1p(np.float32(lagged) @ linked)[graph],
        "variance alone": 1.0 * ~means[graph],
        "shared shock": np.sqrt(loadings[causes] * loadings[effects]) * (1 - 2 / max(sizes[-1], 2)),
    }


def _gains(
    evidence: Evidence, families: Sequence[Family], edges: np.ndarray, lags: Sequence[int]
) -> np.ndarray:
    """[2, edges]: the log evidence that each adds to its family, and the rows that this is of."""
    places = len(families) * np.array(lags)
    pairs = [(families[b], families[b].without(*(a + places).tolist())) for a, b in edges.tolist()]
    logs = evidence.log_evidence(list(itertools.chain(*pairs))).reshape(-1, 2)
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(logs[:, 0] - logs[:, 1]).clip(0, 1e12)
    return np.stack([gains, evidence.used.sum(axis=1, dtype=float).clip(1)[edges[:, 1]]])


def _mean(own: np.ndarray) -> np.ndarray:
    """A wrong model spoils a whole table, so each edge also answers for all the others."""
    return np.full(len(own), own.sum() / (len(own) + _FEW_EDGES))


def _log(values: np.ndarray, least: float, most: float) -> np.ndarray:
    """From 0, at the least value."""
    return np.log(np.clip(values, least, most) / least)


def _measure(
    table: Table, evidence: Evidence, families: Sequence[Family], lags: Sequence[int]
) -> _Measures:
    """Each on the rows that its effect's mechanism used."""
    found, used = np.zeros((len(_Measures._fields), len(families), len(families))), evidence.used
    children = [family for family in families if family.parents and used[family.child].any()]
    sample = None
    for family, residuals in zip(children, evidence.residuals(children), strict=True):
        if sample is None or not np.array_equal(sample.weights, used[family.child]):
            sample = _Sample(table, used[family.child])
        signals = sample.signals(residuals, evidence.effects[family.child].has_normal_residuals)
        parents, variables = members(family.parents), len(families)
        causes = [i for i in parents if i // variables in lags and i % variables != family.child]
        for cause in causes:
            given = [i for i in parents if i >= variables and i not in causes] + table.levels_of(
                cause
            )
            own = found[:, cause % variables, family.child]
            own[:] = np.maximum(own, sample.measure(cause, family.child, signals, given))
    return _Measures(*found)


class _Sample:
    """The rows with a weight. A column's functions there serve all of its edges."""

    def __init__(self, table: Table, weights: np.ndarray) -> None:
        self.weights, self._used, self._table = weights, weights > 0, table
        self._rows = WeightedRows(weights[self._used].astype(float))
        self._functions = functools.lru_cache(_KEPT_COLUMNS)(self._functions_of)
        targets = table.intervened[self._used]
        self._experiments = self._rows.orthonormal(targets.T[targets.any(axis=0)])

    def signals(self, residuals: np.ndarray | None, is_number: bool) -> np.ndarray:
        if residuals is None:
            return np.zeros((0, self._used.sum()))
        return self._rows.signals(residuals[:, self._used].astype(float), is_number)

    def measure(
        self, cause: int, effect: int, signals: np.ndarray, given: list[int]
    ) -> list[float]:
        """The fields of `_Measures`. The strength is that beyond the terms that are `given`."""
        ends = [self._functions(cause), self._functions(effect)]
        if given:
            known = linalg.orth(np.vstack(list(map(self._functions, given))).T, 1e-4)
            ends = [linalg.orth(own.T - known @ (own @ known).T, 1e-4).T for own in ends]
        correlations = ends[0] @ ends[1].T
        largest = np.linalg.svd(correlations, compute_uv=False).max(initial=0)
        shared = -np.log1p(-(min(largest, _MOST_CORRELATION) ** 2)) / 2
        return [
            min(shared, self._entropy(cause), self._entropy(effect)),
            self._rows.dependence(signals, self._functions(cause)),
            self._rows.dependence(signals, self._experiments),
        ]

    def _entropy(self, column: int) -> float:
        """The most that it can share with another."""
        if not self._table.columns[column].levels:
            return np.inf
        counts = np.bincount(self._table.values[self._used, column].astype(int), self._rows.weights)
        return special.entr(counts / counts.sum()).sum()

    def _functions_of(self, column: int) -> np.ndarray:
        values = self._table.values[self._used, column]
        if self._table.columns[column].has_order:
            return self._rows.polynomials(values, DEGREE)
        return self._rows.indicators(values)
