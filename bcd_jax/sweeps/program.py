"""The compiled program that trains one chunk of runs, on all of this process's devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, PartitionSpec

from bcd_jax._base.compilation import MATRIX_KERNELS, SMALL_KERNELS, cached_program
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.runs import Runs
from bcd_jax.sweeps.single import one_run


def chunk_program(plan: Plan, layout: Layout) -> Callable[[np.ndarray], Runs]:
    """Compile, and return a function that trains up to `layout.width` places of the flat grid.

    Only shapes and a learner's static options lead to a new compilation.
    """
    arguments = chunk_arguments(plan, layout.width)
    kernels = MATRIX_KERNELS if plan.variables else SMALL_KERNELS
    compiled = cached_program(chunk_function(layout.devices), kernels, *arguments(np.arange(1)))

    def train(places: np.ndarray) -> Runs:
        outcome = jax.device_get(compiled(*arguments(places)))
        return Runs(places, {name: x[: len(places)] for name, x in outcome.items()})

    return train


def chunk_arguments(plan: Plan, width: int) -> Callable[[np.ndarray], tuple[Any, ...]]:
    shared = jax.tree.map(np.float32, plan.learner), np.uint32(plan.seed)
    # A short chunk repeats its last run, so that all chunks have one shape.
    return lambda places: (*shared, *plan.scenario(places.take(np.arange(width), mode="clip")))


@functools.cache
def chunk_function(devices: tuple[Any, ...]) -> Callable[..., dict[str, Array]]:
    """Runs are independent, so each device trains its part without hearing from the others."""
    chunk = jax.vmap(one_run, in_axes=(None, None, 0, 0))
    if len(devices) == 1:
        return chunk
    mesh = Mesh(np.array(devices), ("runs",), axis_types=(AxisType.Auto,))
    shared, split = PartitionSpec(), PartitionSpec("runs")
    specs = (shared, shared, split, split)
    return jax.shard_map(chunk, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
