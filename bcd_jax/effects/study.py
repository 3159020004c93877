"""One cause and one outcome: the rows, the sets to adjust for, and the estimates under each."""

import functools
from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.wording import quoted
from bcd_jax.effects.adjustment import Order, adjustments
from bcd_jax.effects.doubly_robust import Estimated, estimate
from bcd_jax.effects.least_squares import LeastSquares
from bcd_jax.effects.measures import Mixture, Response
from bcd_jax.effects.model import Model
from bcd_jax.effects.rows import Rows
from bcd_jax.tables.limits import MIN_ROWS

_MANY_GROUPS = 10  # from which they are a sample of groups, whose differences widen an interval
_TRACE = 2.0  # standard errors


class Study:
    """All that is decided for a question before an estimate is made.

    Attributes:
        points, pair: Values of the cause, and the places of A and B among them.
        column: The outcome.
        rows: The first of the completed tables, on which all but the estimates are judged.
        adjusted: The columns of the likeliest of the `sets`.
        is_set: Whether the cause was set from outside, so that nothing confounds it.
        is_ruled_out: Whether the knowledge allows no path from the cause to the outcome.
    """

    def __init__(
        self,
        model: Model,
        completed: Sequence[Rows],
        cause: int,
        outcome: int,
        points: np.ndarray,
        values: np.ndarray,
    ) -> None:
        self.model, self.cause, self.outcome, self.points = model, cause, outcome, points
        self.pair = [points.tolist().index(value) for value in values]
        self.column = model.as_outcome(outcome)
        self.order = Order.of(model, cause, outcome)
        factor = model.reprieves[cause, outcome]
        self._completed = [
            self._in_groups(rows.fitted_on(self.order.usable).worth(factor)) for rows in completed
        ]
        self.rows = self._completed[0]
        if model.counts @ self.order.usable < MIN_ROWS / 2:
            raise InputError(
                f"too few rows show what {quoted(model.columns[cause].name)} does to "
                f"{quoted(self.column.name)}: in the others, an experiment has set the outcome or "
                "a column on the way to it"
            )
        earlier = self.order.relevant(self.rows, cause, outcome)
        self.regressions = LeastSquares(
            self.rows,
            sorted({cause, outcome, *earlier, *self.order.bystanders}),
            model.terms_to_adjust_for(cause, outcome, earlier),
        )
        self.sets, self.disputed = adjustments(
            self.order, self.regressions, cause, outcome, earlier
        )
        self.adjusted = self.sets[0].columns
        self.is_set = model.columns[cause].name in model.table.context
        self.is_ruled_out = not model.possible[cause, outcome]

    def _in_groups(self, rows: Rows) -> Rows:
        """A few groups are taken as they are, unless only they tell the cause's values apart."""
        table, groups = self.model.table, self.model.groups
        if self.model.is_between_dates([self.cause, self.outcome]):
            assert self.model.dates is not None
            return rows.between(self.model.dates, self.model.counts)
        if not table.varying[self.outcome]:  # which then counts once for each group
            shares = 1 / np.bincount(groups, self.model.counts)[groups]
            rows = rows._replace(population=rows.population * shares)
        if not table.varying[[self.cause, self.outcome]].all():
            return rows.between(groups, self.model.counts)
        is_few = table.groups is None or groups.max() + 1 < _MANY_GROUPS
        return rows if is_few else rows._replace(groups=groups)

    def estimated(
        self,
        random: np.random.Generator | None,
        adjusted: Sequence[int],
        within: np.ndarray | None = None,
    ) -> Estimated:
        """Over the imputations, for all rows or those `within` a subgroup."""
        found = self._pooled(random, adjusted, within)
        if (more := set(self._untouched).difference(adjusted)) and not self.column.has_only_shares:
            spread = self._pooled(None, [*adjusted, *sorted(more)], within).response.log_spread
            found = found._replace(response=found.response._replace(log_spread=spread))
        return found._replace(response=found.response.flat()) if self.is_ruled_out else found

    @functools.cached_property
    def _untouched(self) -> list[int]:
        """The bystanders that show no trace of the cause. They make the spread far more precise.

        The mean does without them, since a shift too small to show would be lost from its change.
        """
        each = (
            self.regressions.slopes(self.cause, one, self.adjusted) for one in self.order.bystanders
        )
        return [
            column
            for column, (slopes, errors) in zip(self.order.bystanders, each, strict=True)
            if np.abs(slopes / errors).max() < _TRACE and not self.is_ruled_out
        ]

    def _pooled(
        self, random: np.random.Generator | None, adjusted: Sequence[int], within: np.ndarray | None
    ) -> Estimated:
        used = [self.cause, self.outcome, *adjusted]
        completed = self._completed if self.model.table.gappy[used].any() else [self.rows]
        if within is not None:
            completed = [rows.within(within) for rows in completed]
        adjusted = [*adjusted, *self.model.terms_to_adjust_for(self.cause, self.outcome, adjusted)]
        about = self.cause, self.outcome, self.column, adjusted, self.points, sorted(self.pair)
        each = [estimate(random, rows, *about) for rows in completed]
        response = Response.pooled([one.response for one in each])
        curves = filter(None, [response.mean, response.log_spread, *response.shares])
        if not all(
            np.isfinite(one.centre).all() & np.isfinite(one.covariance).all() for one in curves
        ):
            raise NumericalError("the estimate overflowed: use values nearer to the data")
        return each[0]._replace(response=response)

    def mixture(self, estimates: Sequence[Estimated]) -> Mixture:
        """From one estimate for each of the `sets`."""
        pairs = zip(self.sets, estimates, strict=True)
        return [(one.probability, found.response) for one, found in pairs]

    @functools.cached_property
    def treated(self) -> np.ndarray:
        """The cause as one number [rows], which rises by 1 from A to B."""
        column, values = self.model.columns[self.cause], self.rows.values[:, self.cause]
        first, second = self.points[self.pair]
        if not column.has_order:
            return (1.0 * (values == second) - (values == first)) / 2
        start, end = column.as_numbers(np.array([first, second]))
        return (column.as_numbers(values) - start) / (end - start)
