"""JAX's compilation cache, which commands use so that only their first run waits for XLA."""

import contextlib
import hashlib
import os
import platform
import re
from pathlib import Path

import jax
import platformdirs

_MOST_BYTES = 500 * 10**6
_TROUBLE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(\w+)'")


def use_compilation_cache() -> None:
    """In the user's cache folder, unless JAX's own settings name another or switch it off."""
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    root = platformdirs.user_cache_path("bcd_jax")
    folder = root / _processor()
    try:
        # JAX runs what it finds here, so nobody else may write to it.
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
    except OSError:
        return
    _trim(root)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def mend_cache(warning: str) -> bool:
    """Whether this warning is about our cache. If so, the entries that it may mean are deleted.

    JAX does not write entries atomically, and never replaces one that a kill has cut short.
    """
    folder = platformdirs.user_cache_path("bcd_jax") / _processor()
    trouble = _TROUBLE.match(warning)
    if not trouble or jax.config.values["jax_compilation_cache_dir"] != str(folder):
        return False
    with contextlib.suppress(OSError):
        for file in folder.glob(f"{trouble[2]}-*"):
            file.unlink()
    return True


def _processor() -> str:
    """A cluster's nodes share a home folder, and one's machine code may not run on another."""
    features = platform.processor()
    with contextlib.suppress(OSError):
        found = re.search(r"(?m)^(flags|Features).*", Path("/proc/cpuinfo").read_text())
        features = found[0] if found else features
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:8]}"


def _trim(root: Path) -> None:
    """Delete the oldest entries. JAX's own limit needs a lock, and fails for good after a kill."""
    with contextlib.suppress(OSError):
        total = 0
        for file in sorted(root.glob("*/*-cache"), key=os.path.getmtime, reverse=True):
            if (total := total + file.stat().st_size) > _MOST_BYTES:
                file.unlink()
