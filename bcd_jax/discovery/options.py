"""The options of each method, which become arguments of `discover` and flags.

They are apart from the methods, so that a run loads only the one that it uses.
"""

import dataclasses
import functools
from typing import Any

from bcd_jax._base import checks
from bcd_jax._base.options import Checked, option
from bcd_jax.discovery.design import FEWEST_IMPUTATIONS, MOST_IMPUTATIONS, MOST_SAMPLES, PRIOR_ROWS
from bcd_jax.learners.variational.options import Hyperparameters
from bcd_jax.orders import exact


def _restarts() -> Any:
    """Each gives at least one of the samples."""
    check = functools.partial(checks.whole, most=MOST_SAMPLES)
    return option(4, "independent runs, which are pooled", check)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OrderOptions(Checked):
    sweeps: int = option(
        200, f"most steps of the chains, beyond {exact.MOST_VARIABLES} columns", checks.whole
    )
    equivalent_sample_size: float = option(
        PRIOR_ROWS,
        "rows that BDeu's prior is worth, for a categorical table",
        functools.partial(checks.within, low=1e-6, high=1e6),
    )
    imputations: int = option(
        0,
        "completed tables to average over, if cells are missing; 0 chooses "
        f"{FEWEST_IMPUTATIONS} to {MOST_IMPUTATIONS}",
        functools.partial(checks.whole, least=0, most=MOST_SAMPLES),
    )
    plain: bool = option(
        False,
        "give the posterior that takes the model to be right, not recalibrated",
        checks.switch,
    )
    raw_scales: bool = option(
        False,
        "model every number as it is, and try no logarithms, logits or normal scores",
        checks.switch,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariationalOptions(Hyperparameters):
    restarts: int = _restarts()
    start: str = option(
        "cold",
        "cold, or order to start from that method's result",
        lambda name, value: checks.one_of(name, value, ("cold", "order")),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ENCOOptions(Checked):
    restarts: int = _restarts()
    epochs: int = option(30, "epochs of steps on the networks and then the graph", checks.whole)
    sparsity: float | None = option(
        None,
        "an edge's price, in nats a row",
        lambda name, price: None if price is None else checks.not_negative(name, price),
    )


# Each method is the function `find` in the module of its name.
METHODS: dict[str, type[Checked]] = {
    "order": OrderOptions,
    "variational": VariationalOptions,
    "enco": ENCOOptions,
}
