"""The places at which the search looks, against the scores of whole graphs."""

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.orders.catalogue import LocalScores
from bcd_jax.orders.places import places_around
from bcd_jax.orders.sampler import predecessors


def local(child, scores):
    families = [Family(child, mask) for mask in scores]
    return LocalScores(families, as_flags(scores, 3), np.array(list(scores.values()), float))


# 0 → 1 gains 10 nats and 1 → 0 gains 7. 1 → 2 gains 50, and 2 → 1 was never weighed.
SCORES = [local(0, {0: -7, 2: 0}), local(1, {0: -10, 1: 0}), local(2, {0: -50, 2: 0})]
IN_ORDER = predecessors(np.array([[0, 1, 2]]))


def test_a_turn_is_handicapped_by_what_both_of_its_ends_lose():
    places = places_around(SCORES, IN_ORDER, np.zeros((3, 3), bool))
    assert [own.handicaps.tolist() for own in places] == [[0, 3], [0, 3, 50], [0, 50]]
    assert places[1].sets.astype(int).tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 1]]


def test_an_edge_whose_direction_is_known_is_not_turned():
    before = np.zeros((3, 3), bool)
    before[0, 1] = True
    places = places_around(SCORES, IN_ORDER, before)
    assert [own.handicaps.tolist() for own in places] == [[0], [0, 50], [0, 50]]
