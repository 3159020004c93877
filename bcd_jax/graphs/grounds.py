"""What fixes the direction of each edge. docs/formats.md says how far each ground can be trusted.

Grounds are a matrix [d, d] of indices into GROUNDS, which is symmetric apart from TIME.
"""

import itertools

import numpy as np

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.selection import TIE_DECIMALS

GROUNDS = ("none", "shape", "independence", "experiment", "knowledge", "time")
NONE, SHAPE, INDEPENDENCE, EXPERIMENT, KNOWLEDGE, TIME = range(len(GROUNDS))
# The share of a link's probability that one direction needs: odds of three to one.
SETTLED = 0.75


def target_sets(intervened: np.ndarray) -> np.ndarray:
    """The distinct rows of a table's mask of interventions, [rows, d] → [sets, d]."""
    packed = np.packbits(intervened, axis=1)
    changes = np.append(True, (packed[1:] != packed[:-1]).any(axis=1))  # sorting rows is slow
    distinct = np.unique(packed[changes[: len(packed)]], axis=0)
    return np.unpackbits(distinct, axis=1, count=intervened.shape[1]).astype(bool)


def possible_grounds(graph: np.ndarray, known: Constraints, targets: np.ndarray) -> np.ndarray:
    """What would fix the direction of each edge of a DAG, if its links and colliders are right.

    An edge gets the first of these that holds, and a pair without an edge gets NONE:

    1. KNOWLEDGE: the constraints rule out the reverse.
    2. EXPERIMENT: one of several sets of `targets` [sets, d] holds exactly one of its ends.
    3. INDEPENDENCE: it is part of a collider, or Meek's rules force it given the colliders.
    4. EXPERIMENT, then KNOWLEDGE: the rules force it once the edges of 2, then of 1, are added.
    5. SHAPE: only the form of the mechanisms and of their noise is left to tell.
    """
    by_knowledge = graph & ~known.allowed.any(axis=0).T
    by_experiment = graph & _told_apart(targets)
    pattern = _Pattern(graph)
    cases = [
        (by_knowledge, KNOWLEDGE),
        (by_experiment, EXPERIMENT),
        (pattern.fix(_in_colliders(graph)), INDEPENDENCE),
        (pattern.fix(by_experiment), EXPERIMENT),
        (pattern.fix(by_knowledge), KNOWLEDGE),
        (graph, SHAPE),
    ]
    grounds = np.select([edges for edges, _ in cases], [ground for _, ground in cases], NONE)
    return np.maximum(grounds, grounds.T).astype(np.int8)


def grounds_of(graphs: GraphDistribution, known: Constraints, targets: np.ndarray) -> np.ndarray:
    """The possible grounds of the selected graph. An edge that likely has a lag gets TIME."""
    selected = graphs.selected["any"]
    is_lagged = np.zeros_like(selected)
    if graphs.lags:
        is_lagged = selected & (
            graphs.lags["any"][1:].sum(axis=0) > graphs.probabilities["any"] / 2
        )
    return np.where(is_lagged, TIME, possible_grounds(selected & ~is_lagged, known, targets))


def final_grounds(graphs: GraphDistribution, known: Constraints, targets: np.ndarray) -> np.ndarray:
    """The grounds of the selected graph, with NONE where the posterior leaves a direction open."""
    grounds = grounds_of(graphs, known, targets)
    grounds[open_directions(graphs.probabilities["any"], grounds)] = NONE
    return grounds


def open_directions(probability: np.ndarray, grounds: np.ndarray | None) -> np.ndarray:
    """The pairs whose likelier direction has under SETTLED of their link, and is not known."""
    lacking = SETTLED * (probability + probability.T) - np.maximum(probability, probability.T)
    split = lacking.round(TIE_DECIMALS) > 0
    return split if grounds is None else split & (np.maximum(grounds, grounds.T) < KNOWLEDGE)


def _told_apart(targets: np.ndarray) -> np.ndarray:
    """A single set, in all rows, leaves no other condition to compare it with."""
    inside = targets.astype(np.float32)
    only_first = inside.T @ (1 - inside) > 0
    return (only_first | only_first.T) & (len(targets) > 1)


def _in_colliders(graph: np.ndarray) -> np.ndarray:
    """The edges a → c beside which there is a b → c, with no link between a and b."""
    apart = ~(graph | graph.T | np.eye(len(graph), dtype=bool))
    return graph & (apart.astype(np.float32) @ graph.astype(np.float32) > 0)


class _Pattern:
    """A DAG's links, of which more and more have their direction fixed (Meek 1995)."""

    def __init__(self, graph: np.ndarray) -> None:
        self.fixed = np.zeros(graph.shape, bool)
        self.loose = [(cause, effect) for cause, effect in np.argwhere(graph).tolist()]
        self.fixed_parents: list[set[int]] = [set() for _ in graph]
        self.linked: list[set[int]] = [set() for _ in graph]
        for cause, effect in self.loose:
            self.linked[cause].add(effect)
            self.linked[effect].add(cause)

    def fix(self, edges: np.ndarray) -> np.ndarray:
        """Fix these edges and all that they force. Returns every edge that is fixed by now."""
        newest = [edge for edge in self.loose if edges[edge]]
        while newest:
            for cause, effect in newest:
                self.fixed[cause, effect] = True
                self.fixed_parents[effect].add(cause)
            self.loose = [edge for edge in self.loose if not self.fixed[edge]]
            # The rules read only the parents of an edge's ends, and those of its effect's parents.
            changed = {effect for _, effect in newest}
            near = changed.union(*(self.linked[variable] for variable in changed))
            newest = [edge for edge in self.loose if edge[1] in near and self._is_forced(*edge)]
        return self.fixed.copy()

    def _is_forced(self, cause: int, effect: int) -> bool:
        """Whether effect → cause would make a cycle or a new collider, by Meek's four rules."""
        parents, linked = self.fixed_parents, self.linked
        beside = (parents[effect] & linked[cause]) - parents[cause]
        grandparents = set().union(*(parents[parent] for parent in parents[effect]))
        return (
            bool(parents[cause] - linked[effect])
            or cause in grandparents
            or any(one not in linked[other] for one, other in itertools.combinations(beside, 2))
            or bool((grandparents & linked[cause]) - linked[effect])
        )
