"""The built-in learners. A new one for sweeps and audits is a module and a line in `REGISTRY`."""

from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.enco.pair import ENCO
from bcd_jax.learners.enco.table import GraphENCO
from bcd_jax.learners.gated.models import CM, MM
from bcd_jax.learners.meta_transfer import MetaTransfer

__all__ = ["CM", "ENCO", "MM", "REGISTRY", "GraphENCO", "MetaTransfer"]

REGISTRY: dict[str, type[PairLearner]] = {
    MM.name: MM,
    CM.name: CM,
    MetaTransfer.name: MetaTransfer,
    ENCO.name: ENCO,
}
