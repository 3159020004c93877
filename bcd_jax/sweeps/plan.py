"""A checked description of a sweep: everything that its numbers depend on."""

import dataclasses
import functools
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.learners import REGISTRY
from bcd_jax.learners.base import PairLearner
from bcd_jax.simulate.interventions import Scenario, checked_order
from bcd_jax.simulate.pairs import DIRECTIONS


@dataclasses.dataclass(frozen=True)
class Plan:
    """See `bcd_jax.sweep` for the fields."""

    learner: PairLearner
    epsilon: tuple[float, ...]
    lam: tuple[float, ...] | None  # None when observational; with an order, its share of effects
    order: tuple[str, ...] | None
    runs: int
    categories: int
    direction: str
    restore: bool
    seed: int

    @property
    def shape(self) -> tuple[int, int, int]:
        """ε × λ × runs. An observational sweep has one place for λ."""
        return len(self.epsilon), len(self.lam) if self.lam else 1, self.runs

    @property
    def total_runs(self) -> int:
        return self.shape[0] * self.shape[1] * self.runs

    @property
    def variables(self) -> tuple[str, ...]:
        """What is kept of each run."""
        return "belief", "answer", "entropy_asymmetry", *self.learner.extras

    @property
    def result_bytes(self) -> int:
        by_epoch = 1 + sum(extra.dimension == "epoch" for extra in self.learner.extras.values())
        return 4 * self.total_runs * (by_epoch * self.learner.epochs + 2)

    def scenario(self, places: np.ndarray) -> tuple[Scenario, np.ndarray]:
        """The scenarios, stacked, and the run numbers at these places in the flattened grid."""
        row, column, run = np.unravel_index(places, self.shape)
        scenario = Scenario(
            epsilon=np.array(self.epsilon, np.float32)[row],
            lam=np.array(self.lam or (0,), np.float32)[column],
            observational=np.full(len(places), self.lam is None),
            swapped=np.zeros(len(places), bool),
            categories=self.categories,
            direction=self.direction,
            order=self.order,
            restore=self.restore,
        )
        return scenario, run.astype(np.uint32)

    def coordinates(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """The ε, λ and run number at these places, which mean the same in any other grid."""
        indices = np.unravel_index(places, self.shape)
        return {name: axis[at] for (name, axis), at in zip(self.axes.items(), indices, strict=True)}

    def places(self, coordinates: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of `coordinates`, with -1 for a run that this grid does not have."""
        indices = np.stack(
            [pd.Index(axis).get_indexer(coordinates[name]) for name, axis in self.axes.items()]
        )
        places = np.ravel_multi_index(tuple(indices.clip(0)), self.shape)
        return np.where(indices.min(axis=0) < 0, -1, places)

    @functools.cached_property
    def axes(self) -> dict[str, np.ndarray]:
        return {
            "epsilon": np.array(self.epsilon),
            "lam": np.array(self.lam or (0.0,)),
            "run": np.arange(self.runs, dtype=np.int32),
        }

    def arguments(self) -> dict[str, Any]:
        """The arguments of `bcd_jax.sweep` that repeat it, as plain values."""
        return {
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(self)},
            "learner": self.learner.name,
            "lam": None if self.order else self.lam,
            "observational": self.lam is None,
            **vars(self.learner),
        }


def make_plan(
    learner: str | PairLearner,
    *,
    epsilon: Any = 1.0,
    lam: Any = None,
    observational: bool = False,
    order: Any = None,
    runs: int = 100,
    categories: int = 5,
    direction: str = "forward",
    restore: bool = False,
    seed: int = 0,
    **options: Any,
) -> Plan:
    """Check the arguments of `bcd_jax.sweep`."""
    plan = Plan(
        learner=with_options(learner, options),
        epsilon=_axis("epsilon", epsilon, checks.epsilon),
        lam=None if lam is None else _axis("lam", lam, checks.lam),
        order=None if order is None else checked_order(order),
        runs=checks.whole("runs", runs),
        categories=checks.categories(categories),
        direction=checks.one_of("direction", direction, DIRECTIONS),
        restore=checks.switch("restore", restore),
        seed=checks.seed(seed),
    )
    observational = checks.switch("observational", observational)
    if (lam is not None) + (order is not None) + observational != 1:
        raise InputError("give exactly one of `lam`, `order` and `observational`")
    if observational and plan.restore:
        raise InputError("`restore` undoes interventions, and `observational` makes none")
    if observational and plan.learner.needs_interventions:
        raise InputError(
            f"{plan.learner.name} needs interventions: give `lam`, not `observational`"
        )
    if plan.order:
        return dataclasses.replace(plan, lam=(plan.order.count("effect") / len(plan.order),))
    return plan


def with_options(learner: str | PairLearner, options: Mapping[str, Any]) -> PairLearner:
    """A built-in learner with these options set, and all of them checked."""
    if not isinstance(learner, PairLearner):
        learner = REGISTRY[checks.one_of("learner", learner, REGISTRY)]()  # type: ignore[call-arg]
    return learner.with_options(options, learner.name)


def first_difference(
    theirs: Mapping[str, Any], ours: Mapping[str, Any], ignore: Collection[str] = ()
) -> str | None:
    """Between two plans' arguments, of which the first have been through JSON.

    >>> first_difference({"lam": [0.5], "seed": 3}, {"lam": (0.5,), "seed": 0})
    '`seed` 3, not 0'
    """
    for name in {"learner": None, **theirs, **ours}:
        one, other = (json.dumps(arguments.get(name)) for arguments in (theirs, ours))
        if one != other and name not in ignore:
            return f"`{name}` {one}, not {other}"
    return None


def _axis(name: str, values: Any, check: Callable[[Any], float]) -> tuple[float, ...]:
    axis = checks.each(name, values, check)
    seen: set[float] = set()
    for value in axis:
        if value in seen:
            raise InputError(f"`{name}` lists {value:g} twice")
        seen.add(value)
    return axis
