"""The versions that a result is stamped with: of its format, and of the libraries."""

import functools
import importlib.metadata
import platform
from typing import Any

from bcd_jax._version import __version__

FORMAT_VERSION = 1  # of every stored result but those below
_LATER_VERSIONS = {"posterior": 4}


def versions() -> dict[str, str]:
    return dict(_versions())


@functools.cache
def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "optax", "flax", "numpy")
    return {
        "bcd_jax": __version__,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
    }


def format_version(what: str) -> int:
    """The one that is written. All earlier ones are read too."""
    return _LATER_VERSIONS.get(what, FORMAT_VERSION)


def stamp(what: str) -> dict[str, Any]:
    """The attributes by which `load_dataset` knows a file."""
    return {"format": f"bcd_jax.{what}", "format_version": format_version(what)}
