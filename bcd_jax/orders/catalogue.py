"""The families that have been scored. The posterior is the one over graphs made of these."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, Score, as_flags, as_mask, contains, members


class Shelf(NamedTuple):
    """One child's families."""

    families: list[Family]
    needs: np.ndarray  # [families, N]  what has to come before the child
    log_weights: np.ndarray  # [families]  evidence and prior, less the largest

    def given(self, earlier: np.ndarray) -> np.ndarray:
        """The probability of each family [sets, families] when these [sets, N] come first."""
        log_weights = np.where(contains(earlier, self.needs), self.log_weights, -np.inf)
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)


class Catalogue:
    """Scores each family once, and only those that the prior knowledge allows.

    Each edge of each graph has prior odds of 1 to N, given an order that permits it.
    """

    def __init__(self, score: Score, constraints: Constraints) -> None:
        self.score = score
        self.variables = len(constraints.before)
        self.before = constraints.before
        self._allowed = [list(map(as_mask, graph.T)) for graph in constraints.allowed]
        self._required = [list(map(as_mask, graph.T)) for graph in constraints.required]
        self.log_weights: list[dict[Family, float]] = [{} for _ in range(self.variables)]

    def __len__(self) -> int:
        return sum(map(len, self.log_weights))

    def smallest(self, child: int) -> Family:
        """The family with the required edges alone."""
        mean, variance, either = (graph[child] for graph in self._required)
        either &= ~(mean | variance)
        in_mean = either & self._allowed[0][child]
        return Family(child, mean | in_mean, variance | (either & ~in_mean))

    def allows(self, family: Family) -> bool:
        child, *graphs = family
        return all(
            not required[child] & ~parents
            for required, parents in zip(self._required, (*graphs, family.parents), strict=True)
        ) and all(
            not parents & ~allowed[child] and parents.bit_count() <= most
            for allowed, parents, most in zip(
                self._allowed, graphs, self.score.most_parents, strict=True
            )
        )

    def add(self, families: Iterable[Family]) -> int:
        """Score those that are new and allowed, and return how many they were."""
        new = sorted({f for f in families if f not in self.log_weights[f.child] and self.allows(f)})
        for family, evidence in zip(new, self.score(new) if new else (), strict=True):
            edges = family.mean.bit_count() + family.variance.bit_count()
            self.log_weights[family.child][family] = evidence - edges * np.log(self.variables)
        return len(new)

    def shelves(self) -> list[Shelf]:
        shelves = []
        for child, found in enumerate(self.log_weights):
            needs = as_flags((family.parents for family in found), self.variables)
            weights = np.fromiter(found.values(), float)
            shelves.append(
                Shelf(list(found), needs | self.before[:, child], weights - weights.max())
            )
        return shelves


def neighbours(family: Family, candidates: int) -> list[Family]:
    """Give one of its parents, or of the candidates, any other role or none."""
    child, mean, variance = family
    found = []
    for bit in (1 << index for index in members(family.parents | candidates)):
        found += [Family(child, mean ^ bit, variance), Family(child, mean, variance ^ bit)]
        if family.parents & bit:
            found.append(Family(child, mean ^ bit, variance ^ bit))
    return found
