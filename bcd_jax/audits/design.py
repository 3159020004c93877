"""The points of an audit, and which of its runs have their columns swapped."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcd_jax import biases
from bcd_jax.simulate import Scenario
from bcd_jax.sweeps.plan import Plan

ENTROPY_AXIS = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
SHIFT_AXIS = tuple(tenths / 10 for tenths in range(11))
MAP_EPSILON = (0.1, 0.3, 1.0, 3.0, 10.0)
MAP_LAM = SHIFT_AXIS[::2]


class Point(NamedTuple):
    epsilon: float
    lam: float


class Design(NamedTuple):
    entropy: list[Point]  # ε varies, and λ with it so that the shifts balance
    shift: list[Point]  # λ varies at ε = 1
    map: list[Point]  # MAP_EPSILON × MAP_LAM

    @property
    def points(self) -> list[Point]:
        return list(dict.fromkeys([*self.entropy, *self.shift, *self.map]))

    def places(self, points: list[Point]) -> list[int]:
        return [self.points.index(point) for point in points]


def make_design(categories: int, advance: Callable[[int], None]) -> Design:
    balanced = []
    for epsilon in ENTROPY_AXIS:
        lam = biases.lam_for(0, epsilon=epsilon, categories=categories)
        balanced.append(Point(epsilon, round(lam, 3)))
        advance(1)
    return Design(
        balanced,
        [Point(1.0, lam) for lam in SHIFT_AXIS],
        [Point(value, lam) for value in MAP_EPSILON for lam in MAP_LAM],
    )


def is_swapped(seed: int, run: int) -> bool:
    """One run of each two, at random, so that a constant answer scores exactly 50%."""
    return bool(np.random.default_rng([seed, run // 2]).integers(2) == run % 2)


@dataclasses.dataclass(frozen=True)
class AuditPlan(Plan):
    """A sweep whose `epsilon` and `lam` are read in pairs, and whose columns are swapped."""

    swapped: tuple[bool, ...]  # by run

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.epsilon), 1, self.runs

    def scenario(self, places: np.ndarray) -> tuple[Scenario, np.ndarray]:
        scenario, runs = super().scenario(places)
        lam = np.array(self.lam, np.float32)[places // self.runs]
        return scenario.replace(
            lam=lam, swapped=np.array([self.swapped[run] for run in runs])
        ), runs
