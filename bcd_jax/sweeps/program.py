"""The compiled program that trains one chunk of runs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from bcd_jax.biases import entropy_asymmetry
from bcd_jax.compilation import SMALL_KERNELS, compile_tuned
from bcd_jax.learners.base import PairLearner
from bcd_jax.simulate import Scenario
from bcd_jax.simulate.randomness import fast_key
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.resources import Layout

# What is kept of runs, by name. The first axes are those of the runs.
Outcome = dict[str, Any]


def run_key(seed: ArrayLike, run: ArrayLike) -> Array:
    """A run's key. It is the same at every point of a grid, and for every learner."""
    return jax.random.fold_in(fast_key(seed), run)


def chunk_program(plan: Plan, layout: Layout) -> Callable[[int], Outcome]:
    """Compile, and return a function that trains the chunk starting at a place in the flat grid.

    Only shapes and a learner's static options lead to a new compilation.
    """
    learner = jax.tree.map(np.float32, plan.learner)

    def arguments(start: int) -> tuple[PairLearner, np.uint32, Scenario, np.ndarray]:
        # The last chunk repeats the last run, so that all chunks have one shape.
        places = np.arange(start, start + layout.width).clip(max=plan.total_runs - 1)
        return learner, np.uint32(plan.seed), *plan.scenario(places)

    leaves, structure = jax.tree.flatten(arguments(0))
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    compiled = _compile(structure, shapes, layout.devices)
    return lambda start: jax.device_get(compiled(*arguments(start)))


def _one_run(learner: PairLearner, seed: Array, scenario: Scenario, run: Array) -> Outcome:
    belief, answer, pair, extras = learner.run(run_key(seed, run), scenario)
    return {
        "belief": belief,
        "answer": answer,
        "entropy_asymmetry": entropy_asymmetry(pair),
        **extras,
    }


@functools.lru_cache(maxsize=32)
def _compile(structure: Any, shapes: tuple[Any, ...], devices: tuple[Any, ...]) -> Any:
    mesh = Mesh(np.array(devices), ("runs",), axis_types=(AxisType.Auto,))
    shared, split = PartitionSpec(), PartitionSpec("runs")
    specs = (shared, shared, split, split)
    chunk = jax.vmap(_one_run, in_axes=(None, None, 0, 0))
    if len(devices) > 1:
        chunk = jax.shard_map(chunk, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    program = jax.jit(chunk, in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs))
    # Results must not depend on whether the caller has switched JAX to 64 bits.
    with jax.enable_x64(False):
        lowered = program.lower(*jax.tree.unflatten(structure, shapes))
        return compile_tuned(lowered, SMALL_KERNELS)
