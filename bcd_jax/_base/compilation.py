"""Compiling programs once, and tuning them for a CPU. Tuning changes only a program's speed."""

import contextlib
import functools
import hashlib
import os
import pickle
import secrets
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

T = TypeVar("T")

_STORES: list[Path] = []  # the last is in use
_SLOTS = threading.Lock()  # or two threads may each miss the cache, and each get a slot

# JAX 0.10 drops optimisation barriers before fusion unless the first pass is off. The second
# cannot take a loop that still has them.
_PASSES_OFF = "cse_barrier_expander,small-while-loop-hoisting"

SMALL_KERNELS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Kernels take microseconds, so splitting them among threads would only make those spin.
    "xla_disable_hlo_passes": f"{_PASSES_OFF},cpu-parallel-task-assigner",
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


@jax.custom_batching.custom_vmap
def in_every_run(holds: jax.Array) -> jax.Array:
    """One answer for all runs under `vmap`, so that a `cond` on it takes only one of its ways."""
    return holds


@in_every_run.def_vmap
def _(runs: int, batched: list[bool], holds: jax.Array) -> tuple[jax.Array, bool]:
    return in_every_run(holds.all()), False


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
    return _once(_compile, function, cpu_options, arguments)


def stored_program(
    function: Callable[..., Any], cpu_options: dict[str, Any], *arguments: Any
) -> jax.stages.Compiled:
    """As `cached_program`, and kept for later commands, which then need not even trace it.

    It is known by its name and this package's source, so it must call no user's code.
    """
    return _once(_load_or_compile, function, cpu_options, arguments)


@contextlib.contextmanager
def storing_programs(folder: Path) -> Iterator[None]:
    """What is found in the folder is run, so only its owner may be able to write to it."""
    _platform()  # now, while the source is still the one that was imported
    _STORES.append(folder)
    try:
        yield
    finally:
        _STORES.pop()


def _once(
    make: Callable[..., jax.stages.Compiled],
    function: Callable[..., Any],
    cpu_options: dict[str, Any],
    arguments: tuple[Any, ...],
) -> jax.stages.Compiled:
    leaves, structure = jax.tree.flatten(arguments)
    with _SLOTS:
        lock, found = _slot(function, structure, tuple(map(np.shape, leaves)))
    with lock, jax.enable_x64(False):
        if not found:
            found.append(make(function, cpu_options, arguments))
    return found[0]


def _compile(
    function: Callable[..., Any], cpu_options: dict[str, Any], arguments: tuple[Any, ...]
) -> jax.stages.Compiled:
    return _compile_tuned(jax.jit(function).lower(*arguments), cpu_options)


def _load_or_compile(
    function: Callable[..., Any], cpu_options: dict[str, Any], arguments: tuple[Any, ...]
) -> jax.stages.Compiled:
    if not _STORES or not on_cpu():
        return _compile(function, cpu_options, arguments)
    signature = function.__module__, cpu_options, jax.tree.map(jax.typeof, arguments), _platform()
    key = hashlib.sha256(repr(signature).encode()).hexdigest()
    file = _STORES[-1] / f"{function.__name__}-{key}-cache"
    with contextlib.suppress(Exception):  # a file that is missing or damaged is made anew
        code, inputs, outputs = pickle.loads(file.read_bytes())
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))  # only lowering makes JAX load LAPACK
        return serialize_executable.deserialize_and_load(
            code, inputs, outputs, execution_devices=jax.local_devices()[:1]
        )

    # A program that comes out of JAX's own cache cannot be stored again. A new name is not in it.
    def renamed(*arguments: Any) -> Any:
        return function(*arguments)

    renamed.__name__ = f"{function.__name__}_{secrets.token_hex(8)}"
    program = _compile(renamed, cpu_options, arguments)
    partial = file.with_name(f"{renamed.__name__}-cache")
    with contextlib.suppress(OSError):
        partial.write_bytes(pickle.dumps(serialize_executable.serialize(program)))
        partial.replace(file)
    return program


@functools.cache
def _platform() -> tuple[Any, ...]:
    """All else that a compiled program depends on."""
    source = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(file.read_bytes())
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith(("JAX_", "XLA_")))
    return source.hexdigest(), jax.__version__, jaxlib.__version__, np.__version__, settings


@functools.lru_cache(maxsize=32)
def _slot(*signature: Any) -> tuple[threading.Lock, list[jax.stages.Compiled]]:
    return threading.Lock(), []
