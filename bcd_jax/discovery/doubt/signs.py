"""The signs by which a sound edge is told from one that a wrong model has made up.

Each is a number for each edge, cut off at the range that the simulated tables cover, so that no
odd table can push the odds further than they were seen to go. docs/trust.md explains them.
"""

from typing import NamedTuple

import numpy as np

from bcd_jax.discovery.dependence import Dependence
from bcd_jax.discovery.doubt.pairs import Pairs, measure_pairs
from bcd_jax.discovery.doubt.trials import Trials
from bcd_jax.graphs.grounds import EXPERIMENT, INDEPENDENCE, possible_grounds, target_sets
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.tables.table import CONTINUOUS, Table

Signs = dict[str, np.ndarray]

_FEW_EDGES = 2  # of no account, added to a table's mean so that one edge does not set it
_MOST_ROWS = 2500  # beyond which a direction gains nothing from more of them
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


class Readings(NamedTuple):
    """Of the edges of the plain posterior's graph, in the order of `numpy.argwhere`."""

    graph: np.ndarray  # [N, N]
    plain: np.ndarray  # [N, N]  the plain posterior's probabilities
    rows: float  # independent ones
    signs: Signs  # of how far the edge can be trusted
    leads: Signs  # of its direction: they would change sign if it were turned


def read_edges(
    table: Table, used: np.ndarray, dependence: Dependence, plain: np.ndarray, trials: Trials
) -> Readings:
    """`used` [N, rows] is the weight that each column's mechanism gives to each row."""
    graph, rows = trials.graphs[0] | trials.graphs[1], float(used.sum(axis=1).max())
    if not graph.any():
        return Readings(graph, plain, rows, {}, {})
    measured = measure_pairs(table, graph, used, trials.residuals)
    counted = used.sum(axis=1, dtype=float).clip(1)[np.nonzero(graph)[1]]
    leftovers = np.array([measured.forwards, measured.backwards])
    forwards, backwards = np.log(leftovers + 0.01 + 8 / counted)
    moves_both = 1.0 * (trials.graphs[0] & trials.graphs[1])[graph]

    own = _of_the_fit(trials, measured, counted) | _of_the_place(table, graph, measured.strength)
    own |= {
        "moves_both": moves_both,
        "moves_only_variance": 1.0 * ~trials.graphs[0][graph],
        "noise_agrees": np.tanh(backwards - forwards),
        "noise_never_adds": _log(0.02 + leftovers.min(axis=0), 0.02, 2),
        "serial": _log(dependence.overall[graph], 1, 30),
    }
    leads = {
        "log_odds": _compressed(np.log((plain + 1e-4) / (plain.T + 1e-4))[graph]),
        "noise": (backwards - forwards).clip(-2.5, 2.5),
        "simpler": trials.turned_needs_both - moves_both,
    }
    signs = _with_the_table(own, len(graph), counted) | _of_the_relatives(graph, own)
    return Readings(graph, plain, rows, signs, leads)


def log_rows(rows: np.ndarray | float) -> np.ndarray:
    return np.log(np.clip(rows, 50, 5000) / 500)


def _of_the_fit(trials: Trials, measured: Pairs, rows: np.ndarray) -> Signs:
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


def _of_the_place(table: Table, graph: np.ndarray, strength: np.ndarray) -> Signs:
    causes, effects = np.nonzero(graph)
    linked, strengths = graph | graph.T, np.zeros(graph.shape)
    strengths[graph] = strengths.T[graph] = strength
    detour = np.array([_widest_detour(strengths, *edge) for edge in np.argwhere(graph)])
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


def _of_the_relatives(graph: np.ndarray, own: Signs) -> Signs:
    """An edge beside its effect's other edges, and the columns that both of its ends touch."""
    effects, edges = np.nonzero(graph)[1], 1.0 * graph

    def behind_the_best(sign: np.ndarray) -> np.ndarray:
        best = np.full(len(graph), -np.inf)
        np.maximum.at(best, effects, sign)
        return best[effects] - sign

    return {
        "best_parent": 1.0 * (behind_the_best(own["faint"]) == 0),
        "fainter_than_best_parent": behind_the_best(own["faint"]).clip(max=3),
        "weaker_than_best_parent": behind_the_best(own["strength"]).clip(max=2),
        "shared_parents": np.log1p(edges.T @ edges)[graph],
        "mediators": np.log1p(edges @ edges)[graph],
        "shared_children": np.log1p(edges @ edges.T)[graph],
    }


def _with_the_table(own: Signs, columns: int, rows: np.ndarray) -> Signs:
    """A wrong model spoils a whole table, so each edge also answers for all the others."""
    one = np.ones(len(rows))
    means = {f"table_{name}": one * x.sum() / (len(x) + _FEW_EDGES) for name, x in own.items()}
    means["table_misfit"] = means["table_misfit"].clip(max=0.5)
    signs = {
        "constant": one,
        **own,
        **means,
        "rows": log_rows(rows),
        "columns": one * np.log(min(columns, 16) / 8),
        "density": one * np.log(min(len(rows) / columns, 4) + 0.5),
    }
    return signs | {f"{a} * {b}": signs[a] * signs[b] for a, b in _PRODUCTS}


def _widest_detour(strengths: np.ndarray, start: int, end: int) -> float:
    """The strength of the weakest link on the strongest other path between two columns, or 0."""
    reached = np.where(np.arange(len(strengths)) == end, 0, strengths[start])
    onwards = np.where(np.arange(len(strengths)) == start, 0, strengths)
    while ((further := np.minimum(reached[:, None], onwards).max(axis=0)) > reached).any():
        reached = np.maximum(reached, further)
    return float(reached[end])


def _log(values: np.ndarray, least: float, most: float) -> np.ndarray:
    """From 0, at the least value."""
    return np.log(np.clip(values, least, most) / least)


def _compressed(log_odds: np.ndarray) -> np.ndarray:
    return np.sign(log_odds) * np.log1p(np.abs(log_odds) / 2)
