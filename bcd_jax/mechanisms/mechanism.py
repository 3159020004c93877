"""A column given its parents, and what a search asks of a table."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self

import numpy as np

from bcd_jax._base.errors import NumericalError
from bcd_jax.mechanisms.additive import AdditiveEvidence
from bcd_jax.mechanisms.basis import Cause
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.likelihood import Distribution

_TINY = 1e-16  # a uniform number of 0 would be infinitely far out

# A column's functions [functions, rows] in some rows, for a caller who has them already.
Known = Callable[[int], np.ndarray]


class Mechanism(Protocol):
    """One column given its parents. `values` are whole rows [rows, N], as in a `Table`."""

    @property
    def family(self) -> Family: ...

    @property
    def effect(self) -> Distribution: ...

    @property
    def noise(self) -> np.ndarray:
        """The quantiles of its standard residuals, if it has any."""

    def predict(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        """The predictors [predictors, rows] of the child's distribution in each row."""

    def log_density(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        """Of the child's value in each row."""

    def drawn(self, random: np.random.Generator) -> Self:
        """With parameters drawn from their posterior, in place of the best ones."""


class Evidence(Protocol):
    """How well each set of parents explains a column of one table.

    The methods that have a body here are those of a model whose families have one form.
    """

    most_parents: tuple[int, int]  # of the mean and of the variance
    # [N, N] bool, the edges that can be turned with no change in the evidence when both of their
    # ends have the same other parents.
    reversible: np.ndarray
    used: np.ndarray  # [N, rows]  the weight of each row in each column's mechanism

    @property
    def causes(self) -> Sequence[Cause]:
        """The functions of each column, from which a regression on it is built."""

    @property
    def effects(self) -> Sequence[Distribution]:
        """Of each column, on the scale that its mechanisms have."""

    def scales(self, child: int) -> list[str]:
        """The names of those on which a column can be modelled."""
        return ["shares"]

    def on_scales(self, scales: Sequence[int]) -> Self:
        """With these scales for the columns' mechanisms, in place of the first ones."""
        return self

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        """log p(child | parents) of each family, or -inf to rule it out."""

    def score_tests(self, families: Sequence[Family]) -> list[np.ndarray]:
        """For each family, a cheap estimate of what its log evidence would gain, as [2, N].

        That is with each column added to its mean or its variance parents, or taken from them if
        it is one.
        """

    def other_forms(self, family: Family) -> list[tuple[Family, float]]:
        """Those of a tested family that may be better, each with an estimate of its gain."""
        return []

    def with_best_steps(self, families: Sequence[Family]) -> list[Family]:
        """Each with the steps that these rows show."""
        return list(families)

    def in_form(self, families: Sequence[Family]) -> list[Family]:
        """On the chosen scales, and with their best steps."""
        return list(families)

    def row_log_densities(self, families: Sequence[Family]) -> list[np.ndarray]:
        """Of the child in each row, at each family's best parameters."""

    def residuals(self, families: Sequence[Family]) -> Sequence[np.ndarray | None]:
        """[signals, rows] for each family, or None if it cannot be fitted."""

    def mechanisms(self, families: Sequence[Family]) -> Sequence[Mechanism | None]:
        """Fitted `in_form` on all of the rows. A family that cannot be fitted gets None."""

    def completed(self, values: np.ndarray) -> Self:
        """The same model for the table with its gaps filled in, which these values are."""

    def abridged(self, random: np.random.Generator) -> Self | None:
        """The same model on a sample of the rows, if a search would be much faster there."""

    def additive(self) -> AdditiveEvidence | None:
        """A much quicker and rougher model, if a search gains by starting from its best graph."""

    def on_rows(self, rows: np.ndarray) -> Self:
        """The same model, in which each row keeps this share of its weight."""

    def take(self, rows: np.ndarray) -> Self:
        """The same model on the rows with these indices."""


def sample(
    random: np.random.Generator, mechanism: Mechanism, predictors: np.ndarray, copies: int = 1
) -> np.ndarray:
    """A new value of the child for each row of its predictors [predictors, rows].

    The rows may be so many `copies` one after another, which then share their noise.
    """
    uniform = np.maximum(random.random(predictors.shape[1] // copies), _TINY)
    effect, uniform = mechanism.effect, np.tile(uniform, copies)
    places = effect.draw(effect.grid, predictors.astype(float), mechanism.noise, uniform)
    return effect.values(places)


def fit_or_reduce(evidence: Evidence, families: Sequence[Family]) -> list[Mechanism]:
    """A family that cannot be fitted loses parents, each time the one that it misses least."""

    def reduced(family: Family) -> Mechanism:
        if not (smaller := [family.without(parent) for parent in members(family.parents)]):
            raise NumericalError("a column could not be fitted, even without any causes")
        return fit_or_reduce(
            evidence, [smaller[evidence.log_evidence(evidence.in_form(smaller)).argmax()]]
        )[0]

    fitted = zip(families, evidence.mechanisms(families), strict=True)
    return [mechanism or reduced(family) for family, mechanism in fitted]
