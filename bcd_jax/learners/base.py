"""Hyper-parameters as pytrees, and what a sweep needs from a learner on two variables."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import flax.struct
from jax import Array

from bcd_jax._base.options import Checked
from bcd_jax._base.options import option as option  # which a learner needs with its base class
from bcd_jax.simulate import Pair, Scenario


def with_default(options: Any, name: str, default: Any) -> Any:
    """An inherited option with another default."""
    (field,) = (field for field in dataclasses.fields(options) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


class Options(Checked, flax.struct.PyTreeNode, kw_only=True):
    """Fields made with `option`, as a pytree whose leaves are the traced ones."""


class Run(NamedTuple):
    """One training run on a pair."""

    belief: Array  # [epochs]  the learner's own parameter for X1 → X2
    answer: Array  # []  its final probability of X1 → X2 rather than X2 → X1
    pair: Pair  # the observational distribution that it met
    extras: dict[str, Array]  # as the learner's `extras` describes them


class Extra(NamedTuple):
    """A further variable in a sweep's dataset."""

    label: str
    dimension: str = "epoch"


class PairLearner(Options, kw_only=True):
    """A learner's hyper-parameters, and the run that they describe."""

    name: ClassVar[str]  # on the command line and in stored results
    label: ClassVar[str]  # in figures
    symbol: ClassVar[str]  # the paper's name for its belief
    needs_interventions: ClassVar[bool] = False
    cpu_chunk: ClassVar[int] = 32  # runs whose arrays fit in a core's cache together
    extras: ClassVar[dict[str, Extra]] = {}

    epochs: int = flax.struct.field(pytree_node=False)

    def run(self, key: Array, scenario: Scenario) -> Run:
        """Train once. All learners meet the same pair for the same key."""
        raise NotImplementedError

    def working_bytes(self, categories: int) -> int:
        """An upper estimate of the memory that one run needs while it trains."""
        raise NotImplementedError

    def cost(self) -> int:
        """Roughly the nanoseconds of one run, which weigh it in the estimate of the time left."""
        raise NotImplementedError
