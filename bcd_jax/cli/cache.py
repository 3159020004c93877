"""JAX's compilation cache, which commands use so that only their first run waits for XLA."""

import contextlib
import hashlib
import os
import platform
import re
import stat
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import jax
import platformdirs

from bcd_jax._base.compilation import storing_programs
from bcd_jax._base.wording import escaped

_MOST_BYTES = 500 * 10**6
_TROUBLE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(\w+)'")


@contextlib.contextmanager
def caching() -> Iterator[None]:
    """For the length of a command."""
    folder = use_compilation_cache()
    with storing_programs(folder) if folder else contextlib.nullcontext():
        yield


def use_compilation_cache() -> Path | None:
    """In the user's cache folder, unless JAX's own settings name another or switch it off.

    Returns a folder in which whole programs can be stored, if there is one.

    JAX runs what it finds there, so a folder that others could have written to is not used.
    """
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    if chosen := settings["jax_compilation_cache_dir"]:
        return _within_the_users_choice(Path(chosen))
    folder = _folder()
    root = folder.parent
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if exposed := _exposed(folder):
            warnings.warn(
                f"others can write to {escaped(str(exposed))}, so the compilation cache in "
                f"{escaped(str(root))} is not used: delete it, or set JAX_COMPILATION_CACHE_DIR "
                "to a folder of your own",
                stacklevel=2,
            )
            return None
        root.chmod(0o700)  # which protects the entries, whatever mode JAX gives them
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError:
        return None
    _trim(root.glob("*/*-cache"))
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    return folder


def mend_cache(warning: str) -> bool:
    """Whether this warning is about our cache. If so, the entries that it may mean are deleted.

    JAX does not write entries atomically, and never replaces one that a kill has cut short.
    """
    folder = _folder()
    trouble = _TROUBLE.match(warning)
    if not trouble or jax.config.values["jax_compilation_cache_dir"] != str(folder):
        return False
    with contextlib.suppress(OSError):
        for file in folder.glob(f"{trouble[2]}-*"):
            file.unlink()
    return True


def _folder() -> Path:
    """Without links, which could be turned elsewhere once it has been checked."""
    return Path(os.path.realpath(platformdirs.user_cache_path("bcd_jax"))) / _processor()


def _exposed(folder: Path) -> Path | None:
    """A place in or above the cache through which another user could have put in an entry."""
    if os.name != "posix":  # Windows gives each user a private cache folder, and has no modes
        return None
    root = folder.parent
    for above in root.parents:
        mode = above.stat().st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:  # the sticky bit, as /tmp has
            return above
    # The umask sets the modes inside, which matter only if others can get in.
    reachable = root.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    for place in (root, folder, *folder.glob("*")):
        with contextlib.suppress(FileNotFoundError):
            status = place.lstat()
            writable = reachable and status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if writable or status.st_uid != os.geteuid():
                return place
    return None


def _within_the_users_choice(chosen: Path) -> Path | None:
    """A team may share a cache on purpose, so the user's choice stands."""
    if "://" in str(jax.config.values["jax_compilation_cache_dir"]):  # a bucket
        return None
    try:
        (folder := chosen / _processor()).mkdir(parents=True, exist_ok=True)
        is_open = os.name == "posix" and chosen.stat().st_mode & stat.S_IWOTH
    except OSError:
        return None
    if is_open:
        warnings.warn(
            f"anyone can write to the compilation cache {escaped(str(chosen))}, and JAX runs "
            "what it finds there: set JAX_COMPILATION_CACHE_DIR to a folder of your own",
            stacklevel=3,
        )
    _trim(folder.glob("*-cache"))
    return None if is_open else folder


def _processor() -> str:
    """A cluster's nodes share a home folder, and one's machine code may not run on another."""
    features = platform.processor()
    with contextlib.suppress(OSError):
        found = re.search(r"(?m)^(flags|Features).*", Path("/proc/cpuinfo").read_text())
        features = found[0] if found else features
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:8]}"


def _trim(entries: Iterable[Path]) -> None:
    """Delete the oldest entries. JAX's own limit needs a lock, and fails for good after a kill."""
    with contextlib.suppress(OSError):
        total = 0
        for file in sorted(entries, key=os.path.getmtime, reverse=True):
            if (total := total + file.stat().st_size) > _MOST_BYTES:
                file.unlink()
