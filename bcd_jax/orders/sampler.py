"""What the exact sum and the Markov chains have in common."""

from typing import Protocol

import numpy as np

from bcd_jax.orders.catalogue import LocalScores


class OrderSampler(Protocol):
    """Draws orders from the posterior that the local scores give. An order lists the variables."""

    def explore(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Orders [count, N] from the posterior, and as many from a much flatter distribution."""

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [chains, families]."""


def predecessors(orders: np.ndarray) -> np.ndarray:
    """[orders, child, N]: what comes before each child."""
    places = np.argsort(orders)
    return places[:, None, :] < places[:, :, None]
