"""The options, apart from the learner, so that their flags need not wait for flax and optax."""

import dataclasses

from bcd_jax._base import checks
from bcd_jax._base.options import Checked, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hyperparameters(Checked):
    """Those which the poster leaves open."""

    rounds: int = option(120, "the most rounds of the two phases", checks.whole)
    hidden: int = option(8, "tanh units in each network", checks.whole)
    learning_rate: float = option(0.01, "of the networks", checks.step_size, traced=True)
    temperature: float = option(2.0, "of SoftSort and Gumbel-softmax", checks.positive, traced=True)
    kl_weight: float = option(2.0, "λ of the KL term", checks.not_negative, traced=True)
    weight_penalty: float = option(
        8.0, "λ of the squared weights", checks.not_negative, traced=True
    )
    variance_weight_penalty: float | None = option(
        None,
        "the same for the variance networks alone",
        lambda name, value: None if value is None else checks.not_negative(name, value),
        traced=True,
    )
    poster: bool = option(False, "the poster's own objective and gradients", checks.switch)
