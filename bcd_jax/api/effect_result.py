"""What `effect` returns."""

from typing import TYPE_CHECKING

import pandas as pd

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax.effects.answer import Answer, Hump
from bcd_jax.effects.measures import Estimate, interval
from bcd_jax.effects.robustness import Robustness
from bcd_jax.effects.subgroups import Subgroups
from bcd_jax.effects.treatment import Value, shown
from bcd_jax.report import effect_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Effect:
    """What setting a cause to B in place of A does to an outcome. Printing it says so in words.

    `effect` and `Posterior.effect` make one; the constructor is not public. Each figure is a named
    tuple of an `estimate`, and the `low` and the `high` end of its 95% interval. All take it that
    the cause comes before the outcome. With the finding "not_identified" there are none.

    Attributes:
        cause, outcome: Their names.
        values: A and B.
        mean_change: The outcome's mean at B, less that at A. Ordered levels that are not numbers
            count 0, 1, 2 and so on, and so do two labels. None for more labels than two.
        sd_ratio: Its standard deviation at B, over that at A. None likewise.
        share_changes: By how much the share of each of its levels changes. Empty for a number, or
            for more than 12 ordered levels.
        path_probability: That the cause acts on the outcome at all, directly or through others.
        reverse_probability: That the outcome comes first, so that the cause does nothing to it.
        adjusted_for: The columns that come before the cause in the likeliest graphs.
        robustness: The share of the cause's and the outcome's variance that a hidden cause would
            need to explain the change away, as `value`, or to bring its interval to 0, as
            `value_for_interval`. `strongest` is the measured confounder to compare that with.
        humps: Empty, or two answers if the graphs disagree about what to adjust for. Each has its
            `condition`, its `probability`, and the three figures above.
        subgroups: With `by`, its `column`, the `groups` with their `name`, `rows` and three
            figures, and the `p_value` for no difference between them.
        findings: Reasons for doubt: this effect's own, and the posterior's that bear on it.
    """

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    @property
    def cause(self) -> str:
        return self._answer.cause.name

    @property
    def outcome(self) -> str:
        return self._answer.outcome.name

    @property
    def values(self) -> tuple[Value, ...]:
        return tuple(shown(self._answer.cause, value) for value in self._answer.values)

    @property
    def mean_change(self) -> Estimate | None:
        return self._answer.change.mean_change

    @property
    def sd_ratio(self) -> Estimate | None:
        return self._answer.change.sd_ratio

    @property
    def share_changes(self) -> dict[str, Estimate]:
        return dict(self._answer.change.share_changes)

    @property
    def path_probability(self) -> float:
        return self._answer.path_probability

    @property
    def reverse_probability(self) -> float:
        return self._answer.reverse_probability

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        return self._answer.adjusted_for

    @property
    def robustness(self) -> Robustness | None:
        return self._answer.robustness

    @property
    def subgroups(self) -> Subgroups | None:
        return self._answer.subgroups

    @property
    def humps(self) -> tuple[Hump, ...]:
        return self._answer.humps

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._answer.findings

    def curve(self) -> pd.DataFrame:
        """The numbers of the figure: the outcome with the cause set to each of up to ten values.

        The columns are `condition` (that of a hump, or empty), `value`, `measure` ("mean", "sd" or
        "share"), `level` (of a share), `estimate`, `low` and `high`.
        """
        answer, rows = self._answer, []
        values = [shown(answer.cause, point) for point in answer.points]
        for mode in answer.modes:
            for measure, level, draws in mode.curve.each(answer.outcome):
                figures = zip(values, interval(draws).T, strict=True)
                rows += [(mode.condition, value, measure, level, *one) for value, one in figures]
        return pd.DataFrame(
            rows, columns=["condition", "value", "measure", "level", *Estimate._fields]
        )

    def response(self) -> pd.DataFrame:
        """For a series, the change at each `step` from 0. Otherwise it is empty.

        The other columns are `measure` ("mean_change", "sd_ratio" or "share_change"), `level` (of a
        share), `estimate`, `low` and `high`.
        """
        rows = []
        for step, (mean, spread, shares) in enumerate(self._answer.steps):
            of_shares = (("share_change", *one) for one in shares.items())
            figures = ("mean_change", None, mean), ("sd_ratio", None, spread), *of_shares
            rows += [(step, measure, level, *one) for measure, level, one in figures if one]
        return pd.DataFrame(rows, columns=["step", "measure", "level", *Estimate._fields])

    def plot(self) -> "Figure":
        """The outcome's mean and spread along the cause's range, or for a series step by step."""
        from bcd_jax.report.effect_figures import effect_figure

        if not self._answer.modes:
            raise InputError("this effect is not identified, so there is nothing to plot")
        return effect_figure(self._answer)

    def plot_robustness(self) -> "Figure":
        """The hidden causes that would explain the change away, beside the measured confounders."""
        from bcd_jax.report.effect_figures import robustness_figure

        if not self._answer.robustness:
            raise InputError("this effect was not found by adjusting, and has no robustness")
        return robustness_figure(self._answer)

    def __str__(self) -> str:
        return effect_words.summary(self._answer)

    def __repr__(self) -> str:
        return f"<Effect of {self.cause!r} on {self.outcome!r}: {effect_words.gist(self._answer)}>"

    def _repr_html_(self) -> str:
        from bcd_jax.report.effect_page import fragment

        return fragment(self._answer)
