"""The compiled program that trains one chunk of runs, on all of this process's devices."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, PartitionSpec
from jax.typing import ArrayLike

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program
from bcd_jax._base.machine import cores_that_fit
from bcd_jax._base.randomness import fast_key
from bcd_jax.biases.measures import entropy_asymmetry
from bcd_jax.learners.base import PairLearner
from bcd_jax.simulate import Scenario
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.runs import Runs


def run_key(seed: ArrayLike, run: ArrayLike) -> Array:
    """A run's key. It is the same at every point of a grid, and for every learner."""
    return jax.random.fold_in(fast_key(seed), run)


def chunk_program(plan: Plan, layout: Layout) -> Callable[[np.ndarray], Runs]:
    """Compile, and return a function that trains up to `layout.width` places of the flat grid.

    Only shapes and a learner's static options lead to a new compilation.
    """
    arguments = chunk_arguments(plan, layout.width)
    compiled = _compiled(plan, layout)

    def train(places: np.ndarray) -> Runs:
        outcome = jax.device_get(compiled(*arguments(places)))
        return Runs(places, {name: x[: len(places)] for name, x in outcome.items()})

    return train


def within_memory(plan: Plan, layout: Layout) -> Layout:
    """With as many of its workers as fit, by the compiler's count of a chunk's memory.

    This is for a user's learner, whose `working_bytes` can know only the data.
    """
    if layout.workers == 1 or not (counted := _compiled(plan, layout).memory_analysis()):
        return layout
    a_worker = counted.temp_size_in_bytes * len(layout.devices)
    fit = cores_that_fit(lambda workers: workers * a_worker)
    return dataclasses.replace(layout, workers=min(layout.workers, fit))


def _compiled(plan: Plan, layout: Layout) -> jax.stages.Compiled:
    arguments = chunk_arguments(plan, layout.width)(np.arange(1))
    return cached_program(chunk_function(layout.devices), SMALL_KERNELS, *arguments)


def chunk_arguments(plan: Plan, width: int) -> Callable[[np.ndarray], tuple[Any, ...]]:
    shared = jax.tree.map(np.float32, plan.learner), np.uint32(plan.seed)
    # A short chunk repeats its last run, so that all chunks have one shape.
    return lambda places: (*shared, *plan.scenario(places.take(np.arange(width), mode="clip")))


@functools.cache
def chunk_function(devices: tuple[Any, ...]) -> Callable[..., dict[str, Array]]:
    """Runs are independent, so each device trains its part without hearing from the others."""
    chunk = jax.vmap(_one_run, in_axes=(None, None, 0, 0))
    if len(devices) == 1:
        return chunk
    mesh = Mesh(np.array(devices), ("runs",), axis_types=(AxisType.Auto,))
    shared, split = PartitionSpec(), PartitionSpec("runs")
    specs = (shared, shared, split, split)
    return jax.shard_map(chunk, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)


def _one_run(learner: PairLearner, seed: Array, scenario: Scenario, run: Array) -> dict[str, Array]:
    # Left alone, a GPU would multiply a user's matrices in TF32, and a TPU in bfloat16.
    with jax.default_matmul_precision("highest"):
        belief, answer, pair, extras = learner.run(run_key(seed, run), scenario)
    return {
        "belief": belief,
        "answer": answer,
        "entropy_asymmetry": entropy_asymmetry(pair),
        **extras,
    }
