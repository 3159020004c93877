"""Many runs of one function of a key, as fast as a sweep trains them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.compilation import MATRIX_KERNELS, cached_program, on_cpu
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import cores, obey_thread_limit
from bcd_jax._base.randomness import as_fast_key

_CPU_CHUNK = 4


def run_many(
    run: Callable[..., Any], keys: Array, *arguments: Any, chunk_size: int | None = None
) -> Any:
    """What `jit(vmap(run))` gives over `keys`, with the same further `arguments` for every run.

    On a CPU it is faster: the runs go in chunks that fit in a core's cache, on all cores, compiled
    for small kernels. Memory grows with `chunk_size`, and not with the runs.

    >>> keys = jax.random.split(jax.random.key(0), 10)
    >>> run_many(lambda key, mean: mean + jax.random.normal(key), keys, 5.0).shape
    (10,)
    """
    obey_thread_limit()
    words = np.asarray(jax.random.key_data(keys))
    if words.shape[1:] != (2,) or not len(words):
        raise InputError("`keys` must be a list of keys, as from jax.random.split(key, runs)")
    if chunk_size is None:
        chunk_size = _CPU_CHUNK if on_cpu() else len(words)
    width = min(checks.whole("chunk_size", chunk_size), len(words))
    # A short chunk repeats its last run, so that all chunks have one shape.
    chunks = words.take(
        np.arange(len(words) + -len(words) % width).reshape(-1, width), 0, mode="clip"
    )
    with jax.enable_x64(False):
        arguments = jax.device_put(arguments)
    program = cached_program(_over_keys(run), MATRIX_KERNELS, chunks[0], arguments)
    with cores() as pool:
        parts = list(pool.map(lambda chunk: jax.device_get(program(chunk, arguments)), chunks))
    return jax.tree.map(lambda *each: np.concatenate(each)[: len(words)], *parts)


@functools.lru_cache(maxsize=32)
def _over_keys(run: Callable[..., Any]) -> Callable[..., Any]:
    return jax.vmap(lambda words, arguments: run(as_fast_key(words), *arguments), (0, None))
