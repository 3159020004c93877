"""What a sweep needs from a learner on two variables."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import flax.struct
from jax import Array

from bcd_jax.simulate import Scenario
from bcd_jax.training import Trained


def option(default: Any, about: str, check: Callable[[str, Any], Any], traced: bool = False) -> Any:
    """A hyper-parameter: a field of the learner, an argument of `sweep` and a flag.

    A `traced` one can change without a new compilation.
    """
    metadata = {"about": about, "check": check}
    return flax.struct.field(pytree_node=traced, default=default, metadata=metadata)


class PairLearner(flax.struct.PyTreeNode, kw_only=True):
    """A learner's hyper-parameters, and the run that they describe."""

    name: ClassVar[str]  # on the command line and in stored results
    label: ClassVar[str]  # in figures
    symbol: ClassVar[str]  # the paper's name for its belief in X1 → X2

    epochs: int = flax.struct.field(pytree_node=False)

    def run(self, key: Array, scenario: Scenario) -> Trained:
        """Train once. The history is the belief in X1 → X2 after each epoch."""
        raise NotImplementedError

    def working_bytes(self, categories: int) -> int:
        """An upper estimate of the memory that one run needs while it trains."""
        raise NotImplementedError

    def rows_seen(self) -> int:
        """The work in one run, from which the time left is estimated."""
        raise NotImplementedError

    def checked(self) -> Self:
        """The same learner with plain Python values, or an InputError that names the option."""
        return self.replace(
            **{
                field.name: field.metadata["check"](field.name, getattr(self, field.name))
                for field in dataclasses.fields(self)
            }
        )
