"""Causal discovery that people can check.

The public API is what this module, `bcd_jax.simulate`, `bcd_jax.biases`, `bcd_jax.learners` and
`bcd_jax.training` list in `__all__`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._version import __version__

if TYPE_CHECKING:
    from bcd_jax import biases, learners, simulate, training
    from bcd_jax.api.audit import audit
    from bcd_jax.api.discover import discover
    from bcd_jax.api.effect import effect
    from bcd_jax.api.effect_result import Effect
    from bcd_jax.api.estimator import CausalDiscovery
    from bcd_jax.api.posterior import Posterior, load_posterior
    from bcd_jax.api.reproduce import reproduce
    from bcd_jax.api.score import score
    from bcd_jax.api.suggest import suggest
    from bcd_jax.api.sweep import sweep
    from bcd_jax.audits.graph_data import audit_table
    from bcd_jax.audits.pair_data import audit_data
    from bcd_jax.files.sweeps import load_sweep
    from bcd_jax.graphs.knowledge import Knowledge
    from bcd_jax.report.curves import plot_sweep
    from bcd_jax.sweeps.results import summarize

__all__ = [
    "CausalDiscovery",
    "Effect",
    "Finding",
    "InputError",
    "Knowledge",
    "NumericalError",
    "Posterior",
    "__version__",
    "audit",
    "audit_data",
    "audit_table",
    "biases",
    "discover",
    "effect",
    "learners",
    "load_posterior",
    "load_sweep",
    "plot_sweep",
    "reproduce",
    "score",
    "simulate",
    "suggest",
    "summarize",
    "sweep",
    "training",
]

# Imported on first use, so that `bcd --help` waits for neither JAX nor matplotlib.
_MODULE_OF = {
    "CausalDiscovery": "api.estimator",
    "Effect": "api.effect_result",
    "Knowledge": "graphs.knowledge",
    "Posterior": "api.posterior",
    "audit": "api.audit",
    "audit_data": "audits.pair_data",
    "audit_table": "audits.graph_data",
    "discover": "api.discover",
    "effect": "api.effect",
    "load_posterior": "api.posterior",
    "load_sweep": "files.sweeps",
    "plot_sweep": "report.curves",
    "reproduce": "api.reproduce",
    "score": "api.score",
    "suggest": "api.suggest",
    "summarize": "sweeps.results",
    "sweep": "api.sweep",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
