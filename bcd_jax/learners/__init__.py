"""The learners that sweeps can run. A new one is a module and a line in `REGISTRY`."""

from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.gated.models import CM, MM

__all__ = ["CM", "MM"]

REGISTRY: dict[str, type[PairLearner]] = {
    MM.name: MM,
    CM.name: CM,
}
