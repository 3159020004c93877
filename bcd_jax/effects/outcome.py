"""A column as an outcome: what can be said of it, and what it does in simulated worlds."""

import numpy as np

from bcd_jax.effects.measures import Measures
from bcd_jax.effects.simulator import Simulator
from bcd_jax.mechanisms.mechanism import FittedModel


class Outcome:
    """Levels that the mechanisms model together count as one, since their shares move as one."""

    def __init__(self, simulator: Simulator, index: int) -> None:
        self._simulator, self.index = simulator, index
        self.column = column = simulator.model.columns[index]
        self._codes = None
        if pooled := pooled_codes(simulator.model, index):
            own = [code for code in column.listed_codes if code not in pooled]
            levels = (*(column.levels[code] for code in own), f"({len(pooled)} rare levels)")
            self.column = column._replace(levels=levels, places=())
            self._codes = np.full(len(column.levels), len(own))
            self._codes[own] = np.arange(len(own))

    def measure(
        self, random: np.random.Generator, graphs: np.ndarray, cause: int, values: np.ndarray
    ) -> Measures:
        """[graphs, values], with the cause set to each value."""
        rows = self._simulator.run(random, graphs, [cause], values[:, None], [self.index])[:, :, 0]
        return Measures.of(
            self.column, rows if self._codes is None else self._codes[rows.astype(int)]
        )


def pooled_codes(model: FittedModel, index: int) -> list[int]:
    """The levels of a nominal column that share a class."""
    return model.mechanisms[model.of_samples[0, index]].effect.pooled
