"""A checked description of a sweep: everything that its numbers depend on."""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.learners import REGISTRY
from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.supplied import Supplied, load
from bcd_jax.simulate.interventions import Scenario, checked_order
from bcd_jax.simulate.pairs import DIRECTIONS
from bcd_jax.sweeps.single import fingerprint
from bcd_jax.training import Learner

_OF_THE_DATA = ("categories", "variables")
_CODE = "(code)"  # stands for a schedule or an optimiser in stored settings


@dataclasses.dataclass(frozen=True)
class Plan:
    """See `bcd_jax.sweep` for the fields."""

    learner: PairLearner
    epsilon: tuple[float, ...]
    lam: tuple[float, ...] | None  # None when observational; with an order, its share of effects
    order: tuple[str, ...] | None
    runs: int
    categories: int
    variables: int | None
    direction: str
    restore: bool
    seed: int
    varied: tuple[tuple[str, tuple[float, ...]], ...]  # further axes. The fields hold their firsts

    @property
    def shape(self) -> tuple[int, ...]:
        """Any further axes × ε × λ × runs. An observational sweep has one place for λ."""
        # Not from the axes, since a plan may have far too many runs to list.
        varied = (len(values) for _, values in self.varied)
        return *varied, len(self.epsilon), len(self.lam or (0,)), self.runs

    @functools.cached_property
    def parts(self) -> tuple["Plan", ...]:
        """A plan over ε and λ alone for each place on the further axes, in the grid's order."""
        parts = []
        for values in itertools.product(*dict(self.varied).values()):
            options = dict(zip(dict(self.varied), values, strict=True))
            data: Any = {name: options.pop(name) for name in _OF_THE_DATA if name in options}
            learner = self.learner.replace(**options)
            parts.append(dataclasses.replace(self, learner=learner, varied=(), **data))
        return tuple(parts)

    @property
    def first_scenario(self) -> Scenario:
        """With the shapes of this plan's runs, and usual numbers."""
        static = "categories", "variables", "direction", "order", "restore"
        return Scenario(**{name: getattr(self, name) for name in static})

    @property
    def total_runs(self) -> int:
        return math.prod(self.shape)

    @property
    def kept(self) -> tuple[str, ...]:
        """What is kept of each run."""
        return "belief", "answer", "entropy_asymmetry", *self.learner.extras

    @property
    def result_bytes(self) -> int:
        by_epoch = 1 + sum(extra.dimension == "epoch" for extra in self.learner.extras.values())
        return 4 * self.total_runs * (by_epoch * self.learner.epochs + 2)

    def scenario(self, places: np.ndarray) -> tuple[Scenario, np.ndarray]:
        """The scenarios, stacked, and the run numbers at these places in the flattened grid."""
        row, column, run = np.unravel_index(places, self.shape)
        scenario = self.first_scenario.replace(
            epsilon=np.array(self.epsilon, np.float32)[row],
            lam=np.array(self.lam or (0,), np.float32)[column],
            observational=np.full(len(places), self.lam is None),
            swapped=np.zeros(len(places), bool),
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
            **{name: np.array(values) for name, values in self.varied},
            "epsilon": np.array(self.epsilon),
            "lam": np.array(self.lam or (0.0,)),
            "run": np.arange(self.runs, dtype=np.int32),
        }

    def arguments(self) -> dict[str, Any]:
        """The arguments of `bcd_jax.sweep` that repeat it, as plain values.

        A user's code cannot be stored, so a digest stands for it, under `code`.
        """
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if self.variables is None:
            del own["variables"]
        own |= {"lam": None if self.order else self.lam, "observational": self.lam is None}
        own |= stored_options(self.learner) | dict(own.pop("varied"))
        return own | {"learner": self.learner.name} | self._code

    @functools.cached_property
    def _code(self) -> dict[str, str]:
        if (
            type(self.learner) in REGISTRY.values()
            and _CODE not in stored_options(self.learner).values()
        ):
            return {}
        # At usual numbers, so that it does not depend on the values along any axis.
        usual = {"categories": 2, "variables": self.variables and 3}
        data = {name: usual[name] for name in usual if name in dict(self.varied)}
        return {"code": fingerprint(self.learner, self.first_scenario.replace(**data))}


def stored_options(learner: PairLearner) -> dict[str, Any]:
    """A learner's options as JSON can hold them."""
    values = {name: getattr(learner, name) for name in learner.option_names()}
    return {
        name: value if isinstance(value, int | float | str) else _CODE
        for name, value in values.items()
        if value is not None
    }


def make_plan(
    learner: str | PairLearner | Learner,
    *,
    epsilon: Any = 1.0,
    lam: Any = None,
    observational: bool = False,
    order: Any = None,
    runs: int = 100,
    categories: Any = 5,
    variables: Any = None,
    direction: str = "forward",
    restore: bool = False,
    seed: int = 0,
    **options: Any,
) -> Plan:
    """Check the arguments of `bcd_jax.sweep`."""
    given = {"categories": categories, "variables": variables, **options}
    listed = {name: values for name, values in given.items() if _is_list(name, values)}
    chosen = with_options(learner, {k: v for k, v in options.items() if k not in listed})
    varied = {name: _further_axis(chosen, name, values) for name, values in listed.items()}
    first = {name: values[0] for name, values in varied.items()}
    categories, variables = (first.pop(name, given[name]) for name in _OF_THE_DATA)
    plan = Plan(
        learner=chosen.replace(**first),
        epsilon=_axis("epsilon", epsilon, checks.epsilon),
        lam=None if lam is None else _axis("lam", lam, checks.lam),
        order=None if order is None else checked_order(order),
        runs=checks.whole("runs", runs),
        categories=checks.categories(categories),
        variables=None if variables is None else _variables(variables),
        direction=checks.one_of("direction", direction, DIRECTIONS),
        restore=checks.switch("restore", restore),
        seed=checks.seed(seed),
        varied=tuple(sorted(varied.items())),
    )
    if plan.variables and not chosen.takes_graphs:
        raise InputError(
            f"{chosen.name} judges one pair: `variables` needs enco, or your own learner"
        )
    if plan.variables and plan.direction != "forward":
        raise InputError("`direction` is for a pair: with `variables` the graph is random")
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


def with_options(learner: Any, options: Mapping[str, Any]) -> PairLearner:
    """The learner that is meant, with these options set, and all of them checked."""
    name, learner = load(learner, "learner")
    if isinstance(learner, Learner):
        learner = Supplied.of(learner, name)
    elif isinstance(learner, str) and learner in REGISTRY:
        learner = REGISTRY[learner]()
    elif not isinstance(learner, PairLearner):
        raise InputError(
            f"`learner` must be one of {', '.join(REGISTRY)}, a bcd_jax.training.Learner, or "
            f"FILE.py:NAME for one, got {learner!r}"
        )
    return learner.with_options(options, learner.name)


def _variables(value: Any) -> int:
    return checks.whole("variables", value, least=2, most=100)


def _is_list(name: str, value: Any) -> bool:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return several and getattr(value, "ndim", 1) > 0 and name != "optimizer"


def _further_axis(learner: PairLearner, name: str, values: Any) -> tuple[float, ...]:
    if name in ("epochs", *(f"{extra.dimension}s" for extra in learner.extras.values())):
        raise InputError(f"`{name}` sets the length of a run's result, so it takes one value")

    def check(value: Any) -> float:
        if name in _OF_THE_DATA:
            return (checks.categories if name == "categories" else _variables)(value)
        checked = getattr(learner.with_options({name: value}, learner.name), name)
        if type(checked) not in (int, float):
            raise InputError(f"only numbers can be an axis, and `{name}` has {value!r}")
        return checked

    return _axis(name, values, check)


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
            if name == "code":
                return "other code, or another version of JAX"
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
