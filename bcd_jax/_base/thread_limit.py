"""The user's cap on threads, and how the pools of XLA and BLAS are held to it."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator

import psutil
import threadpoolctl

from bcd_jax._base.errors import InputError

VARIABLE = "BCD_THREADS"
# What each library reads as it starts, and what it reads if that is not set.
_POOL_SIZES = {
    "PJRT_NPROC": "NPROC",  # XLA
    "OPENBLAS_NUM_THREADS": "OMP_NUM_THREADS",
    "MKL_NUM_THREADS": "OMP_NUM_THREADS",
    "OMP_NUM_THREADS": "OMP_NUM_THREADS",  # Arrow too
    "VECLIB_MAXIMUM_THREADS": "VECLIB_MAXIMUM_THREADS",  # Apple's BLAS
}


def thread_limit() -> int | None:
    if not (text := os.environ.get(VARIABLE, "").strip()):
        return None
    if not (text.isascii() and text.isdigit() and int(text)):
        raise InputError(f"the variable {VARIABLE} must be a whole number above 0, got {text!r}")
    return int(text)


def size_later_pools(count: int) -> None:
    """For the libraries that have not started yet. A smaller size that the user has set stays."""
    for name, otherwise in _POOL_SIZES.items():
        given = os.environ.get(name) or os.environ.get(otherwise, "")
        os.environ[name] = given if given.isdecimal() and 0 < int(given) < count else str(count)


@functools.cache
def size_all_pools(count: int) -> None:
    """For the rest of the process. This starts JAX, so it follows `jax.distributed.initialize`."""
    import jax
    from jax._src.xla_bridge import backends_are_initialized  # JAX has no public name for it

    size_later_pools(count)
    for pool in threadpoolctl.ThreadpoolController().lib_controllers:
        pool.set_num_threads(min(pool.num_threads or count, count))
    if backends_are_initialized():
        message = f"XLA had started its threads before {VARIABLE} could cap them"
        warnings.warn(f"{message}: set it before any other work with JAX", stacklevel=2)
        return
    # The compiler's pool has no setting. It gets a thread for each core that the first compilation
    # sees. A program with a random number in it is in no cache, so it does reach the compiler.
    with _seeing_only(count):
        jax.jit(lambda x: x ^ int.from_bytes(os.urandom(3))).lower(0).compile()


@contextlib.contextmanager
def _seeing_only(count: int) -> Iterator[None]:
    """Afterwards no thread stays bound to those cores, for which capped jobs would all compete."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed, earlier = os.sched_getaffinity(0), _thread_ids()
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        for thread in (0, *_thread_ids() - earlier):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, allowed)


def _thread_ids() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}
