"""A series' response, step by step, to a cause that is set to a value and held there.

Feedback carries such a change around and around, so no single regression gives it. The mechanisms
are run forward from the table's own rows instead, once for each of some draws of their
coefficients. The outcome's mechanism gets every lag of the cause, so that no prior shrinks the
effect.
"""

from collections.abc import Sequence

import numpy as np

from bcd_jax._base.errors import NumericalError
from bcd_jax.effects.measures import Curve, Response, as_responses, of_two_levels
from bcd_jax.effects.model import Model
from bcd_jax.effects.rows import Rows
from bcd_jax.effects.what_if import Run, moved_by
from bcd_jax.graphs.metrics import SURE
from bcd_jax.mechanisms.mechanism import Evidence

_DRAWS, _ROWS = 64, 800  # which fix a standard error to a tenth. The rows are shared by the points


def reverse_probability(model: Model, cause: int, outcome: int) -> float:
    """Of an edge from the outcome to the cause within a step, if the response turns it."""
    chance = float(model.graphs.lags["any"][0, outcome, cause])
    return chance if chance < SURE else 0.0


def responses(
    random: np.random.Generator,
    model: Model,
    completed: Sequence[Rows],
    evidence: Evidence,
    edge: tuple[int, int],
    points: np.ndarray,
    horizon: int,
) -> list[Response]:
    """Of the `edge`'s outcome with its cause at each of the points, at the steps from 0."""
    (cause, outcome), column = edge, model.as_outcome(edge[1])
    families = moved_by([cause], model.families(model.roles[:, 0], edge), model.table.lags, outcome)
    draws = []
    for rows, some in zip(completed, np.array_split(range(_DRAWS), len(completed)), strict=True):
        fitted = model.mechanisms(evidence, rows, families, edge)
        run = Run(model, rows, evidence)
        for _ in some:
            mechanisms = [one.drawn(random) for one in fitted]
            steps = run.steps(random, mechanisms, {cause: points}, _ROWS // len(points), horizon)
            each = [np.array(as_responses(column, values[:, outcome])) for values in steps]
            draws.append(np.reshape(each, (horizon + 1, len(each[0]), len(points), -1)))
    size = np.abs(draws).max() or 1.0  # so that no square overflows
    means, spreads = (measure(np.divide(draws, size), axis=-1) for measure in (np.mean, np.std))
    if not np.isfinite(means).all():
        raise NumericalError("the simulation overflowed: use values nearer to the data")

    def curve(drawn: np.ndarray) -> Curve:
        return Curve(drawn.mean(axis=0), np.cov(drawn.T) * (1 + 1 / _DRAWS), _DRAWS - 1)

    found = []
    for step in range(horizon + 1):
        curves = [curve(own).scaled(0, size) for own in means[:, step].swapaxes(0, 1)]
        if not column.has_order:
            found.append(Response(None, None, curves))
        elif column.has_only_shares:
            found.append(of_two_levels(column, curves[0], 0.5 / _ROWS))
        else:
            logs = curve(np.log(spreads[:, step, 0].clip(1e-6))).scaled(np.log(size), 1)
            found.append(Response(curves[0], logs, curves[1:]))
    return found
