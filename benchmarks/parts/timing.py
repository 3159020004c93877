"""Times a piece of work in a process of its own, held to a number of cores."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Work returns the results of its runs. Preparing it is where compilation happens.
Work = Callable[[], Sequence[float]]
Prepare = Callable[[], Work]


class Timing(NamedTuple):
    """Seconds. `cpu` and `wall` are for one run, and the median over the rounds."""

    cpu: float
    wall: float
    compilation: float
    runs: int
    mean: float  # of the runs' results, to show that the versions compute the same thing


def time_together(contenders: dict[str, tuple[Prepare, int]], rounds: int) -> dict[str, Timing]:
    """Time each `(prepare, cores)`. They take turns, so that a slow spell hits them all alike."""
    context = multiprocessing.get_context("spawn")
    pipes, compilation = {}, {}
    for name, (prepare, cores) in contenders.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(prepare, cores, theirs), daemon=True).start()
        theirs.close()
        compilation[name] = pipes[name].recv()
    samples: dict[str, list[Any]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            pipe.send(True)
            samples[name].append(pipe.recv())
    timings = {}
    for name, pipe in pipes.items():
        pipe.send(False)
        cpu, wall, runs, mean = map(statistics.median, zip(*samples[name], strict=True))
        timings[name] = Timing(cpu / runs, wall / runs, compilation[name], int(runs), mean)
    return timings


def usable_cores() -> list[int]:
    if not hasattr(os, "sched_getaffinity"):
        raise SystemExit("This benchmark needs Linux, to hold each contender to its cores.")
    return sorted(os.sched_getaffinity(0))


def _serve(prepare: Prepare, cores: int, pipe: Any) -> None:
    os.sched_setaffinity(0, usable_cores()[:cores])
    # Importing is not compiling.
    import bcd_jax.api.sweep  # noqa: F401

    start = time.perf_counter()
    work = prepare()
    pipe.send(time.perf_counter() - start)
    while pipe.recv():
        cpu, wall = time.process_time(), time.perf_counter()
        results = work()
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        pipe.send((cpu, wall, len(results), statistics.fmean(results)))
