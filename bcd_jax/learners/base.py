"""What all learners share: hyper-parameters as pytrees, and the result of `run(key, data)`."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.options import Checked
from bcd_jax._base.options import option as option  # which a learner needs with its base class
from bcd_jax.simulate import BayesNet, Pair, Scenario
from bcd_jax.training import Params

# Under the root of an optimiser's second moment. It moves no step, and keeps the root's slope
# finite at 0, so that a run can be differentiated.
EPS_ROOT = 1e-36


def with_default(options: Any, name: str, default: Any) -> Any:
    """An inherited option with another default."""
    (field,) = (field for field in dataclasses.fields(options) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


def optimizer_option(moved: str) -> Any:
    return option(None, f"an optax transformation for {moved}", checks.optimizer)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options(Checked):
    """Fields made with `option`, as a pytree whose leaves are the traced numbers.

    JAX rebuilds a pytree with leaves of any kind, so rebuilding skips the constructor's checks.
    """

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        dataclasses.dataclass(frozen=True, kw_only=kw_only)(cls)
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def _flatten(self) -> tuple[list[tuple[Any, Any]], Any]:
        traced: dict[str, Any] = {}
        static: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            is_leaf = field.metadata.get("pytree_node", True) and not callable(value)
            (traced if is_leaf else static)[field.name] = value
        leaves = [(jax.tree_util.GetAttrKey(name), value) for name, value in traced.items()]
        return leaves, (tuple(traced), tuple(static.items()))

    @classmethod
    def _unflatten(cls, layout: Any, leaves: Any) -> Self:
        (traced, static), options = layout, object.__new__(cls)
        vars(options).update([*static, *zip(traced, leaves, strict=True)])
        return options


class Run(NamedTuple):
    """One training run on a scenario."""

    belief: Array  # [epochs]  in X1 → X2 or, on a graph, in the true direction of its edges
    answer: Array  # []  the final probability of that direction rather than the other
    pair: Pair | BayesNet  # the observational distribution that it met
    extras: dict[str, Array]  # as the learner's `extras` describes them
    params: Params | None = None

    @property
    def history(self) -> Array:
        return self.belief


class GraphRun(NamedTuple):
    """One training run on a table."""

    edge_probabilities: Array  # with a row for each cause
    history: Array  # with rounds as the first axis
    params: Params


class Extra(NamedTuple):
    """A further variable in a sweep's dataset."""

    label: str
    dimension: str = "epoch"


class PairLearner(Options):
    """A learner of the bias study: its hyper-parameters, and the run that they describe."""

    name: ClassVar[str]  # on the command line and in stored results
    label: ClassVar[str]  # in figures
    symbol: ClassVar[str]  # the paper's name for its belief
    needs_interventions: ClassVar[bool] = False
    takes_graphs: ClassVar[bool] = False
    cpu_chunk: ClassVar[int] = 32  # runs whose arrays fit in a core's cache together
    extras: ClassVar[dict[str, Extra]] = {}

    epochs: int = option(1, "rounds of training", checks.whole)

    def run(self, key: Array, scenario: Scenario) -> Run:
        """Train once. All learners meet the same distribution for the same key."""
        raise NotImplementedError

    def working_bytes(self, categories: int) -> int | None:
        """An upper estimate of one run's memory on a pair, which saves asking the compiler."""
        return None

    def cost(self) -> int:
        """Roughly the nanoseconds of one run, which weigh it in the estimate of the time left."""
        return 1


def direction_belief(edges: Array, truth: Array) -> Array:
    """p(i → j) / (p(i → j) + p(j → i)), averaged over the true edges i → j.

    A pair that has no probability either way counts a half.
    """
    link = edges + edges.mT
    shares = jnp.where(link == 0, 0.5, edges / jnp.where(link == 0, 1, link))
    return shares.mean(axis=(-2, -1), where=truth)
