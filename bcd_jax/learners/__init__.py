"""The learners. They are imported on first use, since flax and optax are slow to load."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcd_jax.learners.registry import (
        CM,
        ENCO,
        MM,
        GraphENCO,
        MetaTransfer,
        Variational,
        gumbel_top_k,
        soft_sort,
    )
    from bcd_jax.learners.registry import REGISTRY as REGISTRY

__all__ = [
    "CM",
    "ENCO",
    "MM",
    "GraphENCO",
    "MetaTransfer",
    "Variational",
    "gumbel_top_k",
    "soft_sort",
]


def __getattr__(name: str) -> Any:
    if name in (*__all__, "REGISTRY"):
        return getattr(importlib.import_module(f"{__name__}.registry"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
