"""The built-in learners. Those in `REGISTRY` have a name in sweeps and audits."""

from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.enco.pair import ENCO
from bcd_jax.learners.enco.table import GraphENCO
from bcd_jax.learners.gated.models import CM, MM
from bcd_jax.learners.meta_transfer import MetaTransfer
from bcd_jax.learners.variational.graphs import gumbel_top_k, soft_sort
from bcd_jax.learners.variational.learner import Variational

__all__ = [
    "CM",
    "ENCO",
    "MM",
    "REGISTRY",
    "GraphENCO",
    "MetaTransfer",
    "Variational",
    "gumbel_top_k",
    "soft_sort",
]

REGISTRY: dict[str, type[PairLearner]] = {
    MM.name: MM,
    CM.name: CM,
    MetaTransfer.name: MetaTransfer,
    ENCO.name: ENCO,
}
