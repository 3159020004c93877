"""A posterior's graphs with their table: the rows that questions use, and their imputations."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from bcd_jax.effects.rows import Rows
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from bcd_jax.graphs.paths import closure
from bcd_jax.graphs.selection import select
from bcd_jax.mechanisms.basis import Cause
from bcd_jax.mechanisms.families import Family, at_all_lags, families_of
from bcd_jax.mechanisms.imputation import first_guess, impute
from bcd_jax.mechanisms.mechanism import Evidence, Mechanism, fit_or_reduce
from bcd_jax.tables.cells import amount
from bcd_jax.tables.disclosure import without_rare_names
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.table import CALENDAR, LAG, LEVEL, ORDINAL, SHOCK, SPREAD, Column, Table

_GRAPHS = 200  # so that five of them hold what lies just outside a 95% interval
_FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS = 3, 8  # the interval allows for their being few
_MOST_CELLS = 50_000_000  # of a regression's terms, which it holds about three times
_USUAL_HORIZON = 10  # steps
_POSSIBLE = 0.1  # the probability from which a lagged edge gets terms
_TERMS_OF_A_COLUMN, _MOST_TERMS = 30, 500

# It is made only if something is left to fit, since that takes seconds for a long table.
LazyEvidence = Callable[[], Evidence]


class Model:
    """No answer depends on an earlier question, though what is imputed is kept for later ones.

    Attributes:
        roles: [2, graphs, N, N] Some sampled graphs within a step, for the mean and the variance.
        possible: [N, N] The paths that the knowledge allows.
        reprieves: [N, N] The factor by which the rows are worth more for a pair than for the table.
    """

    def __init__(
        self,
        table: Table,
        effective_weights: np.ndarray,
        known: Constraints,
        graphs: GraphDistribution,
        causes: Sequence[Cause],
        labels: Collection[str],
        reprieves: np.ndarray,
        imputations: int,
        random: np.random.Generator,
    ) -> None:
        """`labels` are the columns that the user has called nominal."""
        self._labels, self.reprieves = labels, reprieves
        self.table, self.columns, self.known = table, table.columns, known
        self.causes, self.graphs = causes, graphs
        self.roles = _believed_graphs(random, _within_a_step(graphs, known), known)
        self.usual_horizon = max(_USUAL_HORIZON, 2 * table.lags) if table.lags else 0
        self.edges = self.roles[0] | self.roles[1]
        self.possible = closure(known.allowed[0] | known.allowed[1]) & ~known.before.T
        self._imputations = int(np.clip(imputations, _FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS))
        self._seed = random.integers(2**63)
        self._imputed: dict[tuple[tuple[Family, ...], ...], list[np.ndarray]] = {}

        most = _MOST_CELLS // min(_TERMS_OF_A_COLUMN * len(self.columns), _MOST_TERMS)
        counts = table.weights if table.lags else _sampled_counts(random, table, most)
        self._kept = np.flatnonzero(counts)
        self.counts, self.intervened = (
            counts[self._kept],
            table.intervened[self._kept, : len(known.before)],
        )
        groups = np.zeros(len(counts), int) if table.groups is None else table.groups
        self.groups = np.unique(groups[self._kept], return_inverse=True)[1]
        self.dates = None if table.dates is None else table.dates[self._kept]
        # Each row's next one in its series, or else itself.
        self.following = np.arange(len(self.groups))
        self.following[:-1] += (np.diff(self.groups) == 0) & bool(table.lags)
        weights = (effective_weights * counts / table.weights)[self._kept]
        seen = (counts * table.sampling_factors)[self._kept]
        # Effects are about the system left to itself, if enough rows show it.
        untouched = ~self.intervened.any(axis=1)
        population = seen * untouched if self.counts @ untouched >= MIN_ROWS else seen
        self._weights = weights / table.sampling_factors[self._kept], weights, population

    @functools.cached_property
    def as_observed(self) -> Rows:
        return self._rows(self.table.values)

    def _rows(self, values: np.ndarray) -> Rows:
        rows = Rows.of(values[self._kept], self.causes, *self._weights)
        return rows._replace(levels=self.table.levels_of())

    def as_outcome(self, index: int) -> Column:
        """Numbers that were only guessed to be labels may be counts or ratings, and get a mean."""
        column, own = without_rare_names(self.table, index), self.columns[index]
        amounts = tuple(amount(own.levels[code]) for code in own.listed_codes)
        if column.has_order or column.name in self._labels or not np.isfinite(amounts).all():
            return column
        return column._replace(kind=ORDINAL, amounts=amounts)

    def is_between_dates(self, columns: Collection[int]) -> bool:
        """Whether one of these is shared by all rows of a date, whose levels would then hide it."""
        return bool(self.table.is_shared[list(columns)].any())

    def families(
        self, roles: np.ndarray, edge: tuple[int, int] | None = None, asked: Collection[int] = ()
    ) -> list[Family]:
        """Of graphs [2, N, N], with the terms that may matter, and with this `edge` if they can.

        `asked` are the columns of the question.
        """
        levels = (LEVEL,) if self.is_between_dates([*asked, *(edge or ())]) else (LEVEL, SHOCK)
        table, size = self.table, self.table.variables
        graphs = np.zeros((2, len(table.columns), size), bool)
        graphs[:, :size] = roles
        for place, (role, owner, lag, _) in enumerate(table.terms, size):
            own = np.arange(size) == owner
            if role == LAG:
                chances = [self.graphs.lags.get(kind, self.graphs.lags["any"]) for kind in MOMENTS]
                graphs[:, place] = [one[lag, owner] > _POSSIBLE for one in chances]
                graphs[0, place] |= own
            graphs[0, place] |= (role == CALENDAR) | own & (role in levels)
            graphs[1, place] |= own & (role == SPREAD)
        if edge:
            cause, outcome = edge
            places = list(at_all_lags(cause, size, table.lags))
            if table.lags:
                # A direction that is open within a step is taken to be that of the question.
                graphs[:, outcome, cause] &= self.graphs.lags["any"][0, outcome, cause] >= SURE
            places = places[int(closure(graphs[:, :size].max(axis=0))[outcome, cause]) :]
            graphs[:, places, outcome] |= (
                self.known.allowed[:, cause, outcome] & [True, table.lags > 0]
            )[:, None]
        graphs[1] &= [not column.has_only_shares for column in self.columns[:size]]
        return families_of(*graphs)

    def terms_to_adjust_for(self, cause: int, outcome: int, others: Sequence[int]) -> list[int]:
        """The calendar, and these columns' levels in groups and on dates, unless they hide it."""
        roles = [LEVEL] if self.table.varying[cause] else []
        roles += [] if self.is_between_dates([cause, outcome]) else [SHOCK]
        levels = itertools.product(roles, (cause, outcome, *others))
        places = itertools.chain(*itertools.starmap(self.table.places_of, levels))
        return [*self.table.places_of(CALENDAR), *places]

    def completed(
        self, evidence: LazyEvidence, edge: tuple[int, int] | None = None
    ) -> Sequence[Rows]:
        """One for each imputation, under graphs that get this `edge` if they could have it.

        Cells that were imputed without the edge in question would pull its effect to zero.
        """
        if not self.table.gappy.any():
            return [self.as_observed]
        roles = self.roles[:, :: _GRAPHS // self._imputations][:, : self._imputations]
        graphs = tuple(tuple(self.families(graph, edge)) for graph in roles.swapaxes(0, 1))
        if graphs not in self._imputed:
            self._imputed[graphs] = self._impute(evidence(), graphs)
        found = []
        for cells in self._imputed[graphs]:
            values = self.table.values.copy()
            values[~self.table.observed] = cells
            found.append(self._rows(values))
        return found

    def fitting(self, evidence: Evidence, rows: Rows) -> Evidence:
        """The evidence of some completed rows."""
        if not self.table.gappy.any():
            return evidence
        values = first_guess(np.random.default_rng(self._seed), self.table)
        values[self._kept] = rows.values
        return evidence.completed(values).take(self._kept)

    def mechanisms(
        self, evidence: Evidence, rows: Rows, families: Sequence[Family], asked: Collection[int]
    ) -> list[Mechanism]:
        """Between dates, rows count for less by as much as a date's residuals go together."""
        evidence, dates = self.fitting(evidence, rows), self.table.dates
        if dates is None or not self.is_between_dates(asked):
            return fit_or_reduce(evidence, families)
        dates = dates[self._kept] if self.table.gappy.any() else dates
        sizes, fitted = np.bincount(dates)[dates], []
        # A fit to all rows would follow each date's shock, and leave too little of it.
        residuals = evidence.on_rows(1 / sizes).residuals(families)
        for family, left in zip(families, residuals, strict=True):
            inflation = sizes
            if left is not None:
                sums = np.array([np.bincount(dates, own) for own in left])
                inflation = np.clip(np.sum(sums**2) / (np.sum(left**2) + 1e-9), 1, sizes)
            fitted += fit_or_reduce(evidence.on_rows(1 / inflation), [family])
        return fitted

    def _impute(self, evidence: Evidence, graphs: Sequence[Sequence[Family]]) -> list[np.ndarray]:
        """The gaps of each imputation, from one chain that visits these graphs."""
        random, table, each = np.random.default_rng(self._seed), self.table, []
        values = first_guess(random, table)
        for families in graphs[0], *graphs:  # The first visit only forgets the guess.
            values = impute(random, table, values, evidence.completed(values), families)
            each.append(values[~table.observed])
        return each[1:]


def _within_a_step(graphs: GraphDistribution, known: Constraints) -> GraphDistribution:
    """A series' samples do not tell their lags, so its selected graph stands for them all."""
    if not graphs.lags:
        return graphs
    chances = {kind: own[0] for kind, own in graphs.lags.items()}
    selected = select(graphs.names, chances, known.before)
    samples = {kind: np.tile(own, (_GRAPHS, 1, 1)) for kind, own in selected.items()}
    return GraphDistribution(graphs.names, samples, chances, selected)


def _believed_graphs(
    random: np.random.Generator, graphs: GraphDistribution, known: Constraints
) -> np.ndarray:
    """Some sampled ones, in which the selected links are real. Their directions keep their doubt.

    Any table could have a hidden cause, and an interval that allowed for one would reach zero.
    """
    picked = random.choice(len(graphs.samples["any"]), _GRAPHS, replace=False)
    # An edge into ordered levels may move their spread, and a fit finds how much it does.
    kinds = [kind if kind in graphs.samples else "any" for kind in MOMENTS]
    roles = np.stack([graphs.samples[kind][picked] for kind in kinds]) & known.allowed[:, None]
    selected = np.stack([graphs.selected[kind] for kind in kinds]) & known.allowed
    edges = roles[0] | roles[1]
    lacking = graphs.selected["any"] & ~edges & ~edges.swapaxes(1, 2)
    closes_a_cycle = closure(edges | lacking | known.before).swapaxes(1, 2)
    return roles | (selected[:, None] & lacking & ~closes_a_cycle)


def _sampled_counts(random: np.random.Generator, table: Table, most: int) -> np.ndarray:
    """Of each row. Every observation has the same chance, however the rows are counted."""
    if len(table.weights) <= most:
        return table.weights
    chosen = random.choice(table.observations, most, replace=False)
    rows = table.weights.cumsum().searchsorted(chosen, side="right")
    return np.bincount(rows, minlength=len(table.weights))
