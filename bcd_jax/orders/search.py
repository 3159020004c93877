"""Which families to score: those near the ones that likely orders choose."""

import itertools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags, as_mask
from bcd_jax.orders.catalogue import Catalogue, Shelf, neighbours

MOST_FOR_ALL_FAMILIES = 4
_ORDERS, _HOT_ORDERS = 4, 2  # in a round
_SUPPORT = 0.05  # the probability from which all of a family's neighbours are scored
_MOST_JOINING = 3  # with many rows, every relative of a missing parent looks promising
_MOST_ROUNDS = 200
_QUIET_ROUNDS = 3


class Orders(Protocol):
    def explore(self, shelves: list[Shelf], count: int) -> tuple[np.ndarray, np.ndarray]: ...

    def finish(self, shelves: list[Shelf], count: int) -> tuple[np.ndarray, list[np.ndarray]]: ...


def search(catalogue: Catalogue, orders: Orders, say: Callable[[str], None]) -> bool:
    """Grow the catalogue, and say whether it stopped growing before the rounds ran out."""
    variables = catalogue.variables
    if variables <= MOST_FOR_ALL_FAMILIES:
        every = itertools.product(range(variables), *[range(2**variables)] * 2)
        catalogue.add(itertools.starmap(Family, every))
        return True
    catalogue.add(map(catalogue.smallest, range(variables)))
    promising: dict[Family, list[int]] = {}
    thorough, quiet = False, 0
    for _ in range(_MOST_ROUNDS):
        shelves = catalogue.shelves()
        cold, hot = (_earlier(found) for found in orders.explore(shelves, _ORDERS))
        leaders = _leaders(shelves, cold, hot[: 0 if thorough else _HOT_ORDERS], catalogue.before)
        unseen = [family for family in leaders if family not in promising]
        promising.update(
            zip(unseen, catalogue.score.promising(unseen) if unseen else (), strict=True)
        )
        wanted = []
        for family, sets in leaders.items():
            wanted += _extensions(family, promising[family], sets)
        if thorough:
            wanted += _around_the_likely(shelves, cold)
        added = catalogue.add(wanted)
        say(f"{len(catalogue):,} sets of parents scored")
        quiet = quiet + 1 if added <= (variables if thorough else 2 * variables) // 2 else 0
        if quiet == _QUIET_ROUNDS:
            if thorough:
                return True
            thorough, quiet = True, 0
    return False


def _earlier(orders: np.ndarray) -> np.ndarray:
    """[orders, child, N]: what comes before each child."""
    places = np.argsort(orders)
    return places[:, None, :] < places[:, :, None]


def _best(shelf: Shelf, earlier: np.ndarray) -> list[Family]:
    return [shelf.families[index] for index in shelf.given(earlier).argmax(axis=1)]


def _leaders(
    shelves: list[Shelf], cold: np.ndarray, hot: np.ndarray, before: np.ndarray
) -> dict[Family, list[int]]:
    """The best families in these orders, and after turning any one edge of a cold order around.

    Each comes with the sets of variables that were free to join it.
    """
    variables = len(shelves)
    free = [[*cold[:, child], *hot[:, child]] for child in range(variables)]
    best = [_best(shelf, cold[:, child]) for child, shelf in enumerate(shelves)]
    single = np.eye(variables, dtype=bool)
    for earlier, graph in zip(cold, zip(*best, strict=True), strict=True):
        edges = as_flags((family.parents for family in graph), variables).T
        for cause, effect in np.argwhere(edges & ~before):
            rest = earlier[effect] & ~single[cause]
            free[effect].append(rest)
            free[cause].append(rest & ~edges[cause] | single[effect])
    leaders: dict[Family, list[int]] = {}
    for shelf, sets in zip(shelves, free, strict=True):
        for family, flags in zip(_best(shelf, np.array(sets)), sets, strict=True):
            leaders.setdefault(family, []).append(as_mask(flags))
    return leaders


def _extensions(family: Family, promising: list[int], sets: list[int]) -> list[Family]:
    """Its neighbours with the best candidates overall, and with the best in each set."""
    bits = [1 << index for index in promising if not family.parents >> index & 1]
    joining = [bit for bit in bits if any(bit & free for free in sets)]
    best_in_each = {next((bit for bit in bits if bit & free), 0) for free in sets}
    # Two parents may help only together.
    together = family._replace(mean=family.mean | sum(joining[:2]))
    return [*neighbours(family, sum({*joining[:_MOST_JOINING], *best_in_each})), together]


def _around_the_likely(shelves: list[Shelf], cold: np.ndarray) -> list[Family]:
    wanted = []
    for child, shelf in enumerate(shelves):
        likely = shelf.given(cold[:, child]) > _SUPPORT
        for index in np.flatnonzero(likely.any(axis=0)):
            free = as_mask(cold[likely[:, index], child].max(axis=0))
            wanted += neighbours(shelf.families[index], free)
    return wanted
