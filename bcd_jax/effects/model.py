"""A posterior's graphs with their table, from which mechanisms are fitted when they are needed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.effects.reach import Paths
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.redraw import redraw
from bcd_jax.mechanisms.families import Family, as_mask, distinct_families
from bcd_jax.mechanisms.imputation import first_guess, impute
from bcd_jax.mechanisms.mechanism import Evidence, Mechanism, fit_or_reduce
from bcd_jax.tables.table import Table

GRAPHS = 500  # enough to place the ends of an interval to a tenth of a standard deviation
# Of the population. So many fix an average, or a weak edge, to under a hundredth of the noise.
MOST_ROWS = 20_000
_MOST_CELLS = 4_000_000  # of it, over all imputations. Their functions then take about 0.5 GB
_FEW_IMPUTATIONS = 3  # which a few gaps get. Up to these, the population is a complete table's

# It is made only if something is left to fit, since that takes seconds for a long table.
LazyEvidence = Callable[[], Evidence]


class Population(NamedTuple):
    """The rows over which effects are averaged: all of a table's, or a sample of a long one."""

    rows: np.ndarray  # their indices in the table
    counts: np.ndarray  # how many times each was seen
    effective_weights: np.ndarray
    intervened: np.ndarray  # [rows, N]
    share: float  # of the whole table's effective weight

    @classmethod
    def of(
        cls, random: np.random.Generator, table: Table, effective_weights: np.ndarray, most: int
    ) -> Self:
        """Every observation has the same chance, however the rows are counted."""
        counts = table.weights
        if len(counts) > most:
            chosen = random.choice(table.observations, most, replace=False)
            rows = counts.cumsum().searchsorted(chosen, side="right")
            counts = np.bincount(rows, minlength=len(counts))
        rows = np.flatnonzero(counts)
        kept = (effective_weights * counts / table.weights)[rows]
        share = float(kept.sum() / effective_weights.sum())
        return cls(rows, counts[rows], kept, table.intervened[rows], share)


class Model:
    """Each mechanism is fitted once, on all rows, and no answer depends on an earlier question.

    Attributes:
        families, of_graphs: The distinct families, and [graphs, N] each column's place among them.
        imputation_of: [graphs] The completed table on which each graph is fitted.
        evident: [N, N] The links that the table shows, whether or not they are believed.
    """

    def __init__(
        self,
        table: Table,
        effective_weights: np.ndarray,
        known: Constraints,
        evidence: Evidence,
        graphs: np.ndarray,
        evident: np.ndarray,
        imputations: int,
        random: np.random.Generator,
    ) -> None:
        """For mean and variance `graphs` [2, graphs, N, N]."""
        self.table, self.columns = table, table.columns
        self.allowed, self.evident = known.allowed, evident
        self.causes, self.effects = tuple(evidence.causes), tuple(evidence.effects)
        self.paths = Paths.of(graphs[0] | graphs[1], known)

        self.families: list[Family] = []
        self.of_graphs = np.empty(graphs.shape[1:3], np.int32)
        for child in range(len(self.columns)):
            families, which = distinct_families(graphs, child)
            self.of_graphs[:, child] = len(self.families) + which
            self.families += families

        count = len(self.of_graphs)
        imputations = int(np.clip(imputations, 1, count))
        self.imputation_of = np.arange(count) * imputations // count
        room = _MOST_CELLS // (len(self.columns) * max(imputations, _FEW_IMPUTATIONS))
        most = int(np.clip(room, MOST_ROWS // 20, MOST_ROWS))
        self.population = Population.of(random, table, effective_weights, most)
        self._seed = random.integers(2**63)
        self._gappy = as_mask(table.gappy)
        self._imputed: list[np.ndarray] = []
        self._fitted: dict[tuple[Family, int], Mechanism] = {}

    def completed(self, evidence: LazyEvidence, imputation: int) -> np.ndarray:
        """The whole table's values, with its gaps filled."""
        if not self._gappy:
            return self.table.values
        self._imputed = self._imputed or self._impute(evidence())
        values = self.table.values.copy()
        values[~self.table.observed] = self._imputed[imputation]
        return values

    def mechanisms(
        self, evidence: LazyEvidence, places: Sequence[int], imputations: Sequence[int]
    ) -> list[Mechanism]:
        """Of the families at these places, each on its own imputation."""
        families = [self.families[place] for place in places]
        keys = [
            (family, imputation if family.columns & self._gappy else 0)
            for family, imputation in zip(families, imputations, strict=True)
        ]
        new = sorted(set(keys).difference(self._fitted))
        for imputation in sorted({imputation for _, imputation in new}):
            some = [family for family, own in new if own == imputation]
            complete = evidence()
            if self._gappy:
                complete = complete.completed(self.completed(evidence, imputation))
            for family, mechanism in zip(some, fit_or_reduce(complete, some), strict=True):
                self._fitted[family, imputation] = mechanism
        return [self._fitted[key] for key in keys]

    def _impute(self, evidence: Evidence) -> list[np.ndarray]:
        """The gaps of each imputation, from one chain that visits one of the graphs of each."""
        random, table, each = np.random.default_rng(self._seed), self.table, []
        values = first_guess(random, table)
        for graph in np.unique(self.imputation_of, return_index=True)[1]:
            families = [self.families[place] for place in self.of_graphs[graph]]
            values = impute(random, table, values, evidence.completed(values), families)
            each.append(values[~table.observed])
        return each


def graphs_for_effects(
    random: np.random.Generator,
    graphs: GraphDistribution,
    known: Constraints,
    plain_links: np.ndarray,
    confounded: np.ndarray,
) -> np.ndarray:
    """Some mean and variance graphs [2, graphs, N, N], given that the believed links are real.

    Any table could have a hidden cause, and so every interval that allowed for one would reach
    zero. A link that is likelier real than not therefore gets back its plain probability, unless
    the pair is `confounded`. The doubt about directions stays.
    """
    count = len(graphs.samples["any"])
    picked = np.sort(random.choice(count, min(count, GRAPHS), replace=False))
    if "mean" in graphs.samples:
        old = np.stack([graphs.samples["mean"][picked], graphs.samples["variance"][picked]])
    else:  # An edge into ordered levels may move their spread, and a fit finds how much it does.
        old = graphs.samples["any"][picked] & known.allowed[:, None]
    links = graphs.link_probabilities
    raised = (links > 0.5) & ~confounded & (plain_links > links)
    if not raised.any():
        return old
    wanted = graphs.probabilities["any"] * np.where(raised, plain_links / links.clip(0.5), 1)
    new = redraw(random, old, wanted, known)
    # An edge that comes back moves the mean or the variance as often as it does elsewhere.
    for cause, effect in np.argwhere(raised):
        has_it, has_reverse = (
            old[:, :, a, b].any(axis=0) for a, b in [(cause, effect), (effect, cause)]
        )
        back = np.flatnonzero(new[:, :, cause, effect].any(axis=0) & ~has_it & ~has_reverse)
        if has_it.any():
            donors = random.choice(np.flatnonzero(has_it), len(back))
            new[:, back, cause, effect] = old[:, donors, cause, effect]
    return new
