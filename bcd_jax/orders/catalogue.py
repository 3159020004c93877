"""The families whose evidence is known. The posterior is the one over graphs made of these."""

import copy
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, as_flags, as_mask, contains
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.score import Prior


class LocalScores(NamedTuple):
    """One child's families."""

    families: list[Family]
    needs: np.ndarray  # [families, N]  what has to come before the child
    log_scores: np.ndarray  # [families]  less the largest

    def given(self, predecessors: np.ndarray) -> np.ndarray:
        """The probability of each family [sets, families] when these [sets, N] come first."""
        logs = self._allowed(predecessors)
        scores = np.exp(logs - logs.max(axis=1, keepdims=True))
        return scores / scores.sum(axis=1, keepdims=True)

    def best(self, predecessors: np.ndarray) -> list[Family]:
        """The likeliest family for each of these sets [sets, N]."""
        return [self.families[index] for index in self.given(predecessors).argmax(axis=1)]

    def best_log_scores(self, predecessors: np.ndarray) -> np.ndarray:
        return self._allowed(predecessors).max(axis=1)

    def _allowed(self, predecessors: np.ndarray) -> np.ndarray:
        return np.where(contains(predecessors, self.needs), self.log_scores, -np.inf)


class Catalogue:
    """Asks for each family's evidence once, and only if the prior knowledge allows the family."""

    def __init__(
        self, evidence: Evidence, constraints: Constraints, surplus_rows: float = 0
    ) -> None:
        self.evidence = evidence
        self.variables = len(constraints.before)
        self.prior = Prior(self.variables, surplus_rows)
        self.before = constraints.before
        self._allowed = [list(map(as_mask, graph.T)) for graph in constraints.allowed]
        self._required = [list(map(as_mask, graph.T)) for graph in constraints.required]
        self._log_evidence: list[dict[Family, float]] = [{} for _ in range(self.variables)]

    def __len__(self) -> int:
        return sum(map(len, self._log_evidence))

    def renewed(self, evidence: Evidence, changed: int) -> Self:
        """For a table that differs in the `changed` columns. Families without those are kept."""
        other = copy.copy(self)
        other.evidence = evidence
        other._log_evidence = [
            {family: log for family, log in known.items() if not family.columns & changed}
            for known in self._log_evidence
        ]
        return other

    def abridged(self) -> Self | None:
        """An empty one for a sample of the rows, if the table is long."""
        if (evidence := self.evidence.abridged()) is None:
            return None
        other = self.renewed(evidence, changed=-1)
        other.prior = Prior(self.variables)
        return other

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
                self._allowed, graphs, self.evidence.most_parents, strict=True
            )
        )

    def open_to(self, child: int) -> np.ndarray:
        """[2, N]: the mean and variance edges into the child that the knowledge allows."""
        return as_flags((graph[child] for graph in self._allowed), self.variables)

    def is_new(self, family: Family) -> bool:
        """Whether it is allowed, and not yet weighed."""
        return family not in self._log_evidence[family.child] and self.allows(family)

    def add(self, families: Iterable[Family]) -> int:
        """Add those that are new and allowed, and return how many they were."""
        new = sorted(set(filter(self.is_new, families)))
        for family, log in zip(new, self.evidence.log_evidence(new) if new else (), strict=True):
            self._log_evidence[family.child][family] = log
        return len(new)

    def local_scores(self) -> list[LocalScores]:
        """Of each child."""
        each = []
        for child, known in enumerate(self._log_evidence):
            families = list(known)
            needs = as_flags((family.parents for family in families), self.variables)
            logs = self.prior.log_scores(families, np.fromiter(known.values(), float))
            each.append(LocalScores(families, needs | self.before[:, child], logs - logs.max()))
        return each
