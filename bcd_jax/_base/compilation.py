"""Compiling programs once, and tuning them for a CPU. Tuning changes only a program's speed."""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

_SLOTS = threading.Lock()  # or two threads may each miss the cache, and each get a slot

# JAX 0.10 drops optimisation barriers before fusion unless the first pass is off. The second
# cannot take a loop that still has them.
_PASSES_OFF = "cse_barrier_expander,small-while-loop-hoisting"

LARGE_KERNELS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Kernels take microseconds, so splitting them among threads would only make those spin.
    "xla_disable_hlo_passes": f"{_PASSES_OFF},cpu-parallel-task-assigner",
}
SMALL_KERNELS: dict[str, Any] = {
    **LARGE_KERNELS,
    # Each core has a chunk of runs of its own.
    "xla_cpu_multi_thread_eigen": False,
    # Calls to the YNNPACK library cost more than these small reductions themselves.
    "xla_cpu_experimental_ynn_fusion_type": "",
}
# YNNPACK does multiply matrices of about 100 × 1000 faster than Eigen.
MATRIX_KERNELS: dict[str, Any] = {
    **SMALL_KERNELS,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
# A family's fit has some 200 small kernels. The older emitters, which JAX 0.11 no longer has,
# compile them in two thirds of the time.
FITTING_KERNELS: dict[str, Any] = {
    **MATRIX_KERNELS,
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}),
}
# A process with nothing to train compiles nothing, so the others must not wait for its help.
GPU_OPTIONS: dict[str, Any] = {"xla_gpu_shard_autotuning": False}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def keep(arrays: T) -> T:
    """Have a CPU store these, where XLA would work them out again in each kernel that reads them.

    An accelerator is better off recomputing than going through its memory.
    """
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays


def _compile_tuned(lowered: jax.stages.Lowered, cpu_options: dict[str, Any]) -> jax.stages.Compiled:
    if options := {"cpu": cpu_options, "gpu": GPU_OPTIONS}.get(jax.default_backend()):
        # Any release of XLA may drop one of the options. That should cost only speed.
        try:
            return lowered.compile(options)
        except jax.errors.JaxRuntimeError as error:
            message = f"compiling without the tuning, which this JAX refuses: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return lowered.compile()


def cached_program(
    function: Callable[..., Any], cpu_options: dict[str, Any], *arguments: Any
) -> jax.stages.Compiled:
    """`function`, compiled for arguments like these, once however many threads ask.

    It works in 32 bits, whether or not the caller has switched JAX to 64.
    """
    leaves, structure = jax.tree.flatten(arguments)
    with _SLOTS:
        lock, found = _slot(function, structure, tuple(map(np.shape, leaves)))
    with lock, jax.enable_x64(False):
        if not found:
            found.append(_compile_tuned(jax.jit(function).lower(*arguments), cpu_options))
    return found[0]


@functools.lru_cache(maxsize=32)
def _slot(*signature: Any) -> tuple[threading.Lock, list[jax.stages.Compiled]]:
    return threading.Lock(), []
