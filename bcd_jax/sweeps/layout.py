"""How a sweep is spread over this process's devices and cores, and whether it fits."""

import dataclasses
from typing import Any

import jax

from bcd_jax._base import checks
from bcd_jax._base.machine import available_bytes, cores_that_fit, obey_thread_limit, require_memory
from bcd_jax._base.wording import counted
from bcd_jax.sweeps import single
from bcd_jax.sweeps.plan import Plan

_CPU_CHUNK_BYTES = 256 * 2**20  # at most, unless a single run needs more
# An accelerator takes a run's steps one after another, so a few runs last as long as many. 1024
# runs of 128 rows already give each kernel over 100,000 rows. Dearer runs come in smaller chunks,
# of about a minute's work for one core, so that a chunk's time stays bounded.
_FEWEST_RUNS, _MOST_RUNS, _CHUNK_NANOSECONDS = 128, 1024, 60 * 10**9
# The rest is for what `working_bytes` cannot know, such as a TPU's padding.
_ACCELERATOR_SHARE = 0.5
_UNREPORTED_MEMORY = 4 * 2**30
# Writing NetCDF holds up to two more copies of the results.
_RESULT_COPIES = 3
_LESS_IN_A_RUN = "lower `categories`, `batch_size`, or steps such as `batches_per_epoch`"


@dataclasses.dataclass(frozen=True)
class Layout:
    """In each process, `workers` threads run `chunk_size` runs on each device at a time."""

    devices: tuple[Any, ...]  # of this process
    workers: int
    chunk_size: int
    processes: int = 1

    @property
    def width(self) -> int:
        return self.chunk_size * len(self.devices)

    def __str__(self) -> str:
        first, count = self.devices[0], len(self.devices)
        if first.platform != "cpu":
            return f"{count} × {first.device_kind}"
        return counted(count, "CPU device") if count > 1 else counted(self.workers, "CPU core")


def choose_layout(
    plan: Plan, chunk_size: int | None = None, workers: int | None = None, processes: int = 1
) -> Layout:
    """Use every local device, and as many cores of a CPU as have memory. Refuse what cannot fit.

    The chunk size does not follow the grid, so an extended sweep runs the program of a fresh one.
    """
    obey_thread_limit()
    devices = tuple(jax.local_devices())
    on_cpu = devices[0].platform == "cpu"
    kept = _RESULT_COPIES * plan.result_bytes
    require_memory(
        kept,
        f"{plan.total_runs:,} runs of {plan.learner.epochs:,} epochs need",
        "lower `runs` or `epochs`, or give fewer values of `epsilon` or `lam`",
    )
    run_bytes = max(single.run_bytes(part.learner, part.first_scenario) for part in plan.parts)
    room = (available_bytes() - kept) // len(devices) if on_cpu else min(map(_memory, devices))
    require_memory(run_bytes, "one run needs", _LESS_IN_A_RUN, room)
    fit = room // run_bytes
    if chunk_size is not None:
        chunk_size = checks.whole("chunk_size", chunk_size)
    elif on_cpu:
        chunk_size = max(min(plan.learner.cpu_chunk, _CPU_CHUNK_BYTES // run_bytes, fit), 1)
    else:
        chunk_size = _accelerator_chunk(plan.learner.cost(), fit)
    if workers is None:
        workers = _cpu_workers(chunk_size * run_bytes, len(devices), room) if on_cpu else 1
    workers = checks.whole("workers", workers, most=4096)
    at_once, advice = chunk_size * workers, "lower `chunk_size` or `workers`"
    require_memory(at_once * run_bytes, f"{at_once:,} runs at a time need", advice, room)
    return Layout(devices, workers, chunk_size, processes)


def _memory(accelerator: Any) -> int:
    # The limit and not what is free now, so that a resumed sweep gets the same chunks.
    return (accelerator.memory_stats() or {}).get("bytes_limit", _UNREPORTED_MEMORY)


def _accelerator_chunk(cost: int, fit: int) -> int:
    """A power of two, so that cards and options that differ a little get the same chunks."""
    in_time = min(max(_CHUNK_NANOSECONDS // max(cost, 1), _FEWEST_RUNS), _MOST_RUNS)
    in_memory = max(int(_ACCELERATOR_SHARE * fit), 1)
    return 1 << (min(in_time, in_memory).bit_length() - 1)


def _cpu_workers(chunk_bytes: int, devices: int, room: int) -> int:
    """Each worker keeps a core busy for each device."""
    cores = cores_that_fit(lambda cores: cores * chunk_bytes, room * devices)
    return max(cores // devices, 1)
