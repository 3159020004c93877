"""How a sweep is spread over this machine, and whether it fits."""

import dataclasses
from typing import Any

import jax

from bcd_jax import checks
from bcd_jax.errors import InputError
from bcd_jax.machine import available_bytes, cores_available, size
from bcd_jax.sweeps.plan import Plan

# A CPU is fastest when a chunk's arrays stay in its cache; an accelerator wants all it can get.
_ACCELERATOR_CHUNK = 4096
_WORKING_BYTES = 256 * 2**20  # for one device's chunk, unless a single run needs more
# Writing NetCDF holds up to two more copies of the results.
_RESULT_COPIES = 3


@dataclasses.dataclass(frozen=True)
class Layout:
    """Each of `workers` threads runs `chunk_size` runs on each of the devices at a time."""

    devices: tuple[Any, ...]
    workers: int
    chunk_size: int

    @property
    def width(self) -> int:
        return self.chunk_size * len(self.devices)

    def __str__(self) -> str:
        first = self.devices[0]
        if first.platform != "cpu":
            return f"{len(self.devices)} × {first.device_kind}"
        cores = self.workers * len(self.devices)
        return f"{cores} CPU core{'s' * (cores > 1)}"


def choose_layout(plan: Plan, chunk_size: int | None = None, workers: int | None = None) -> Layout:
    """Use every local device, and every core of a CPU. Refuse what would not fit in memory."""
    devices = tuple(jax.local_devices())
    on_cpu = devices[0].platform == "cpu"
    run_bytes = plan.learner.working_bytes(plan.categories)
    free = available_bytes()
    spare = free - _RESULT_COPIES * plan.result_bytes
    if spare < 0:
        raise InputError(
            f"{plan.total_runs:,} runs of {plan.learner.epochs:,} epochs need "
            f"{size(_RESULT_COPIES * plan.result_bytes)} of memory and {size(free)} is free: "
            "lower `runs` or `epochs`, or give fewer values of `epsilon` or `lam`"
        )
    fit = spare // (run_bytes * len(devices))
    if fit < 1:
        raise InputError(
            f"one run needs {size(run_bytes)} of memory and {size(spare)} is free: "
            "lower `categories`, `batch_size`, or steps such as `batches_per_epoch`"
        )
    if chunk_size is None:
        share = -(-plan.total_runs // len(devices))
        wanted = plan.learner.cpu_chunk if on_cpu else min(_ACCELERATOR_CHUNK, share)
        chunk_size = max(min(wanted, _WORKING_BYTES // run_bytes, fit), 1)
    chunk_size = checks.whole("chunk_size", chunk_size)
    if workers is None:
        workers = max(min(cores_available() // len(devices), fit // chunk_size), 1) if on_cpu else 1
    workers = checks.whole("workers", workers, most=4096)
    if chunk_size * workers > fit:
        raise InputError(
            f"{chunk_size * workers:,} runs at a time need {size(chunk_size * workers * run_bytes)}"
            f" of memory and {size(spare)} is free: lower `chunk_size` or `workers`"
        )
    return Layout(devices, workers, chunk_size)
