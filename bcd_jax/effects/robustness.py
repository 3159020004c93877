"""How strong a hidden cause would have to be to explain an effect away.

One that explains the shares x of what is left of the cause's variance, and y of the outcome's, can
bias the estimate by at most  S √(x y / (1 − x)).  That is Cinelli and Hazlett's (2020) bound for
least squares, and Chernozhukov et al. (2022) give S for a doubly robust estimate.
"""

from typing import NamedTuple

import numpy as np

from bcd_jax.effects.measures import Estimate
from bcd_jax.effects.study import Study


class Confounder(NamedTuple):
    """A measured one, with its shares of what the other adjusted columns leave."""

    name: str
    share_of_cause: float
    share_of_outcome: float

    @property
    def strength(self) -> float:
        return self.share_of_cause * self.share_of_outcome / (1 - self.share_of_cause)


class Robustness(NamedTuple):
    """The equal shares of both that a hidden cause would need, and the strongest measured one."""

    value: float  # to bring the estimate to 0
    value_for_interval: float  # to bring the nearer end of its interval there
    strongest: Confounder | None


def confounders(study: Study, response: np.ndarray) -> list[Confounder]:
    """The adjusted columns, the strongest first. `response` [rows] stands for the outcome."""
    fits, found = study.regressions, []
    treated, outcome = (fits.rooted(study.rows.standard(x)[0]) for x in (study.treated, response))
    for column in study.adjusted:
        others = [one for one in study.adjusted if one != column]
        of_cause = fits.share_explained(treated, column, others)
        of_outcome = fits.share_explained(outcome, column, [study.cause, *others])
        found.append(Confounder(study.model.columns[column].name, of_cause, of_outcome))
    return sorted(found, key=lambda one: (-one.strength, -one.share_of_outcome))


def robustness(change: Estimate, fragility: float, measured: list[Confounder]) -> Robustness:
    """`fragility` is S."""

    def value(bias: float) -> float:
        return float(2 / (1 + np.hypot(1, 2 * fragility / bias))) if bias > 0 else 0.0

    nearer = max(change.low, -change.high)
    return Robustness(value(abs(change.estimate)), value(nearer), next(iter(measured), None))
