"""Hyper-parameters as pytrees, and what a sweep needs from a learner on two variables."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import flax.struct
from jax import Array

from bcd_jax._base.errors import InputError
from bcd_jax.simulate import Pair, Scenario


def option(default: Any, about: str, check: Callable[[str, Any], Any], traced: bool = False) -> Any:
    """A hyper-parameter: a field of the learner, an argument of `sweep` and a flag.

    A `traced` one can change without a new compilation.
    """
    metadata = {"about": about, "check": check}
    return flax.struct.field(pytree_node=traced, default=default, metadata=metadata)


def with_default(options: Any, name: str, default: Any) -> Any:
    """An inherited option with another default."""
    (field,) = (field for field in dataclasses.fields(options) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


class Options(flax.struct.PyTreeNode, kw_only=True):
    """Fields made with `option`."""

    def checked(self) -> Self:
        """The same options as plain Python values, or an InputError that names the bad one."""
        return self.replace(
            **{
                field.name: field.metadata["check"](field.name, getattr(self, field.name))
                for field in dataclasses.fields(self)
                if "check" in field.metadata
            }
        )

    def with_options(self, options: Mapping[str, Any], owner: str) -> Self:
        """These options set, and all of them checked. Errors speak of the `owner`."""
        for name in options:
            if name not in vars(self):
                listed = ", ".join(f"`{option}`" for option in vars(self))
                raise InputError(f"`{name}` is not an option of {owner}, which has {listed}")
        return self.replace(**options).checked()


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
