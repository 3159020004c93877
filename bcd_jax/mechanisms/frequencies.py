"""A fitted table of probabilities, which predicts and samples at new values."""

from typing import NamedTuple, Self

import numpy as np

from bcd_jax.mechanisms.crossing import Cells
from bcd_jax.mechanisms.families import Family, members

_TINY = 1e-300  # a gamma draw with a very small shape can round to 0


class Frequencies(NamedTuple):
    """A `Mechanism`. At a combination of the parents that never occurred, all levels are alike."""

    family: Family
    combinations: np.ndarray  # [combinations, parents]  of the parents' codes
    concentrations: np.ndarray  # [combinations, levels]  of the Dirichlet posterior

    def predict(self, values: np.ndarray) -> np.ndarray:
        """The share of each level."""
        asked = values[:, members(self.family.parents)].astype(np.int32)
        known, cells = len(self.combinations), Cells.one(len(self.combinations) + len(asked))
        for column in np.vstack([self.combinations, asked]).T:
            cells = cells.split(column, int(column.max()) + 1)
        weights = np.ones((cells.span, self.concentrations.shape[1]))
        weights[cells.codes[:known]] = self.concentrations
        return (weights / weights.sum(axis=1, keepdims=True))[cells.codes[known:]].T

    def log_density(self, values: np.ndarray) -> np.ndarray:
        child = values[:, self.family.child].astype(int)
        return np.log(self.predict(values)[child, np.arange(len(values))])

    def sample(self, random: np.random.Generator, values: np.ndarray) -> np.ndarray:
        below = self.predict(values).cumsum(axis=0)[:-1]
        return np.sum(below < random.random(len(values)), axis=0).astype(float)

    def drawn(self, random: np.random.Generator) -> Self:
        return self._replace(concentrations=random.gamma(self.concentrations) + _TINY)
