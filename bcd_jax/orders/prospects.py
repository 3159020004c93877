"""The families that are one step from a weighed one, with the scores that are forecast for them."""

from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags, contains, members
from bcd_jax.orders.catalogue import Catalogue

# Nats below the best family of an order, beyond which one is not worth a fit. It would have a
# probability under 0.007, unless its forecast is too low.
NEGLIGIBLE = 5.0


class Prospects:
    """Of one child. Each is handed out once."""

    def __init__(self, catalogue: Catalogue, child: int) -> None:
        self._catalogue, self._child = catalogue, child
        self._families: list[Family] = []
        self._needs = np.zeros((0, catalogue.variables), bool)
        self._sources, self._changes = np.zeros(0, int), np.zeros(0)
        self.looked_around: set[int] = set()  # places among the child's weighed families

    def look_around(self, place: int, family: Family, forecast: np.ndarray) -> None:
        """Add the neighbours of a weighed family, from its `Evidence.forecasts`."""
        catalogue = self._catalogue
        self.looked_around.add(place)
        found = {
            neighbour: change
            for neighbour, change in _neighbours(catalogue, family, forecast)
            if catalogue.is_new(neighbour)
        }
        needs = as_flags((one.parents for one in found), catalogue.variables)
        self._families += found
        self._needs = np.vstack([self._needs, needs | catalogue.before[:, self._child]])
        self._sources = np.append(self._sources, np.full(len(found), place))
        self._changes = np.append(self._changes, list(found.values()))

    def leads(self, log_scores: np.ndarray, sets: np.ndarray, best: np.ndarray) -> np.ndarray:
        """[sets, prospects]: by how much each may beat the `best` of the `log_scores` in a set."""
        leads = log_scores[self._sources] + self._changes - best[:, None]
        return np.where(contains(sets, self._needs), leads, -np.inf)

    def take(self, chosen: np.ndarray) -> list[Family]:
        """Those of this mask. A family that was forecast from several sides leaves altogether."""
        taken = {self._families[place] for place in np.flatnonzero(chosen)}
        if taken:
            kept = np.array([family not in taken for family in self._families])
            self._families = [family for family in self._families if family not in taken]
            self._needs, self._sources = self._needs[kept], self._sources[kept]
            self._changes = self._changes[kept]
        return list(taken)


def _neighbours(
    catalogue: Catalogue, family: Family, forecast: np.ndarray
) -> Iterator[tuple[Family, float]]:
    """With the change of the log score that is expected."""
    present, allowed = as_flags(family[1:], catalogue.variables), catalogue.open_to(family.child)
    changes = forecast + np.where(present, -1, 1) * catalogue.prior.edge_log_odds(present[::-1])
    changes = np.where(allowed, changes, -np.inf)

    def step(*toggled: Sequence[int]) -> tuple[Family, float]:
        masks = list(family[1:])
        for role, column in toggled:
            masks[role] ^= 1 << column
        return Family(family.child, *masks), sum(changes[role, column] for role, column in toggled)

    # A poor family with a parent less may be the best that some order allows. One with a parent
    # more never is.
    for one in np.argwhere(present | (changes > -NEGLIGIBLE)).tolist():
        yield step(one)
    for parent in members(family.parents):
        yield step((0, parent), (1, parent))

    newcomers = np.where(present.any(axis=0), -np.inf, changes)
    best = newcomers.max(axis=0)
    first, second = np.argsort(-best)[:2].tolist()
    # A parent's two roles may help only together, and so may two parents. Each is tried just after
    # the better of its halves.
    for column in np.flatnonzero(newcomers[1] > 0).tolist():
        yield step((0, column), (1, column))[0], best[column] - 1
    if best[second] > 0:
        yield step((0, first), (0, second))[0], best[first] - 1
