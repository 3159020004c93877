"""A fitted table of probabilities, which predicts and gives densities at new values."""

from typing import NamedTuple, Self

import numpy as np

from bcd_jax.mechanisms.crossing import Cells
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.mechanism import Known
from bcd_jax.mechanisms.nominal import Nominal

_TINY = 1e-300  # a gamma draw with a very small shape can round to 0


class Frequencies(NamedTuple):
    """A `Mechanism`. At a combination of the parents that never occurred, all levels are alike."""

    family: Family
    combinations: np.ndarray  # [combinations, parents]  of the parents' codes
    concentrations: np.ndarray  # [combinations, levels]  of the Dirichlet posterior

    @property
    def effect(self) -> Nominal:
        return Nominal.unpooled(self.concentrations.shape[1])

    @property
    def noise(self) -> np.ndarray:
        return np.zeros(0)

    def predict(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        """The logarithm of each level's share."""
        asked = values[:, members(self.family.parents)].astype(np.int32)
        known, cells = len(self.combinations), Cells.one(len(self.combinations) + len(asked))
        for column in np.vstack([self.combinations, asked]).T:
            cells = cells.split(column, int(column.max()) + 1)
        weights = np.ones((cells.span, self.concentrations.shape[1]))
        weights[cells.codes[:known]] = self.concentrations
        return np.log(weights / weights.sum(axis=1, keepdims=True))[cells.codes[known:]].T

    def log_density(self, values: np.ndarray, functions: Known | None = None) -> np.ndarray:
        child = values[:, self.family.child].astype(int)
        return self.predict(values)[child, np.arange(len(values))]

    def drawn(self, random: np.random.Generator) -> Self:
        return self._replace(concentrations=random.gamma(self.concentrations) + _TINY)
