"""The cores and the memory that this process may use."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil
import threadpoolctl

from bcd_jax._base.errors import InputError
from bcd_jax._base.thread_limit import size_all_pools, thread_limit

T = TypeVar("T")

# Of the free memory. The rest is for what no estimate counts, such as compiled programs.
_SHARE_FOR_THREADS = 0.8
_TURNS: dict[int, threading.Semaphore] = {}  # by the cap, which a notebook may change


def available_bytes() -> int:
    """Free memory, within the limit of this process's container or batch job if it has one."""
    used = psutil.Process().memory_info().rss
    return max(min([psutil.virtual_memory().available, *(x - used for x in _limits())]), 0)


def require_memory(needed: float, what: str, advice: str, free: int | None = None) -> None:
    """Refuse work that would not fit. `what` ends in its verb: "the audit needs"."""
    free = available_bytes() if free is None else free
    if needed > free:
        raise InputError(f"{what} {size(needed)} of memory and {size(free)} is free: {advice}")


def size(count: float) -> str:
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count / 1e3:.1f} kB"


def _limits() -> list[int]:
    """Linux's memory limits on this process's control groups and their parents."""
    root = Path("/sys/fs/cgroup")
    files = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for group in (Path(path.lstrip("/")), *Path(path.lstrip("/")).parents):
                if not controllers:
                    files.append(root / group / "memory.max")
                elif controllers == "memory":
                    files.append(root / "memory" / group / "memory.limit_in_bytes")
    limits = []
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return limits


def cores_available() -> int:
    """Within this process's affinity, its container's quota and the user's cap."""
    count: int = loky.cpu_count()
    return min(count, thread_limit() or count)


def obey_thread_limit() -> None:
    """If the user has set a cap, hold XLA and BLAS to it. Call before the first use of JAX."""
    if thread_limit():
        size_all_pools(cores_available())


def on_a_core(job: Callable[..., T], *arguments: Any) -> T:
    """Do a job once the user's cap has a core for it, so that several pools keep to it together.

    The job must not wait for another such job.
    """
    if not (limit := thread_limit()):
        return job(*arguments)
    with _TURNS.setdefault(limit, threading.Semaphore(limit)):
        return job(*arguments)


def cores_that_fit(needed: Callable[[int], float], free: int | None = None) -> int:
    """The most cores for which the bytes `needed` are free, and at least one."""
    room = _SHARE_FOR_THREADS * (available_bytes() if free is None else free)
    return next((count for count in range(cores_available(), 1, -1) if needed(count) <= room), 1)


@contextlib.contextmanager
def threads(count: int) -> Iterator[Executor]:
    """A pool that drops the jobs it has not begun when the block ends.

    After Ctrl-C it does not wait for the others either, since nothing can stop a compilation or
    a running program. They end in the background.
    """
    pool, interrupted = ThreadPoolExecutor(count), False
    try:
        yield pool
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)


@contextlib.contextmanager
def cores(needed: Callable[[int], float] = lambda threads: 0) -> Iterator[Executor]:
    """A thread for each core, or as many as have the bytes `needed`, for work on small matrices.

    LAPACK's own threads are held back meanwhile. They would only spin, at five times the cost.
    """
    obey_thread_limit()
    with threadpoolctl.threadpool_limits(1, "blas"), threads(cores_that_fit(needed)) as pool:
        yield pool
