"""The turns of edges, against the scores of whole graphs."""

import numpy as np

from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.orders.moves import turns
from bcd_jax.orders.score_cache import LocalScores
from bcd_jax.orders.search import predecessors


def local(child, scores):
    families = [Family(child, mask) for mask in scores]
    logs = np.array(list(scores.values()), float)
    return LocalScores(families, as_flags(scores, 3), logs, np.isfinite(logs))


# 0 → 1 gains 10 nats and 1 → 0 gains 7. 1 → 2 gains 50, and 2 → 1 was never fitted.
SCORES = [local(0, {0: -7, 2: 0}), local(1, {0: -10, 1: 0}), local(2, {0: -50, 2: 0})]
IN_ORDER = predecessors(np.array([[0, 1, 2]]))


def test_a_turn_is_handicapped_by_what_both_of_its_ends_lose():
    found = turns(SCORES, IN_ORDER, np.zeros((3, 3), bool))
    assert found.handicaps.tolist() == [3, 50]
    of_the_middle = found.sets_of_each_child()[1]
    assert of_the_middle.astype(int).tolist() == [[0, 0, 0], [1, 0, 1]]


def test_an_edge_whose_direction_is_known_is_not_turned():
    before = np.zeros((3, 3), bool)
    before[0, 1] = True
    assert turns(SCORES, IN_ORDER, before).handicaps.tolist() == [50]
