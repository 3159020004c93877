"""Where each child could stand: in the orders that were drawn, and with one edge turned around."""

from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.families import as_flags
from bcd_jax.orders.catalogue import LocalScores


class Places(NamedTuple):
    """Of one child. Those in the likely orders come first."""

    sets: np.ndarray  # [places, N]  its predecessors
    handicaps: np.ndarray  # [places]  nats by which the best graph there trails the likely one

    def within(self, nats: float) -> "Places":
        return Places(self.sets[self.handicaps < nats], self.handicaps[self.handicaps < nats])

    def plus(self, sets: np.ndarray, handicaps: np.ndarray | float) -> "Places":
        handicaps = np.broadcast_to(handicaps, len(sets))
        return Places(np.vstack([self.sets, sets]), np.append(self.handicaps, handicaps))


def places_around(
    scores: list[LocalScores], likely: np.ndarray, before: np.ndarray
) -> list[Places]:
    """Each child's, from its predecessors in the likely orders [orders, child, N]."""
    variables, only = len(scores), np.eye(len(scores), dtype=bool)
    best = [local.best(likely[:, child]) for child, local in enumerate(scores)]
    edges = np.stack([as_flags((one.parents for one in own), variables) for own in best], axis=-1)
    orders, causes, effects = np.nonzero(edges & ~before)

    # 1. The effect loses the cause. The cause gains the effect, and the effect's predecessors
    #    other than its own children.
    of_effects = likely[orders, effects] & ~only[causes]
    of_causes = of_effects & ~edges[orders, causes] | only[effects]
    children, turned = np.concatenate([effects, causes]), np.vstack([of_effects, of_causes])

    # 2. Both places of a turn have as their handicap what the two children lose together.
    losses = np.zeros(len(children))
    for child, local in enumerate(scores):
        own = children == child
        now = local.best_log_scores(likely[:, child])[np.tile(orders, 2)[own]]
        losses[own] = now - local.best_log_scores(turned[own])
    handicaps = np.tile(losses.reshape(2, -1).sum(axis=0).clip(0), 2)

    drawn = (Places(sets, np.zeros(len(sets))) for sets in likely.swapaxes(0, 1))
    return [
        places.plus(turned[children == child], handicaps[children == child])
        for child, places in enumerate(drawn)
    ]
