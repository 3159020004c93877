"""The cores and the memory that this process may use."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import psutil
import threadpoolctl

from bcd_jax._base.errors import InputError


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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def threads(count: int) -> Iterator[Executor]:
    """A pool that drops the jobs it has not begun when the block ends, as after Ctrl-C."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def cores() -> Iterator[Executor]:
    """A thread for each core, for work on small matrices.

    LAPACK's own threads are held back meanwhile. They would only spin, at five times the cost.
    """
    with threadpoolctl.threadpool_limits(1, "blas"), threads(cores_available()) as pool:
        yield pool
