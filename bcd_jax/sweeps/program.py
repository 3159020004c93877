"""The compiled program that trains one chunk of runs."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from bcd_jax.biases import entropy_asymmetry
from bcd_jax.learners.base import PairLearner
from bcd_jax.simulate import Scenario
from bcd_jax.simulate.randomness import fast_key
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.resources import Layout

# These apply to our program alone, so no global setting changes. They affect only its speed.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Each core has a chunk of its own; splitting kernels of a microsecond only makes threads spin.
    "xla_cpu_multi_thread_eigen": False,
    # JAX 0.10 drops optimisation barriers before fusion unless the first pass is off. The last
    # pass cannot take a loop that still has them.
    "xla_disable_hlo_passes": (
        "cse_barrier_expander,cpu-parallel-task-assigner,small-while-loop-hoisting"
    ),
    # The YNNPACK library's calls cost more than these small reductions themselves.
    "xla_cpu_experimental_ynn_fusion_type": "",
}


class Outcome(NamedTuple):
    """What is kept of each run."""

    belief: Any  # [..., epochs]
    entropy_asymmetry: Any  # [...]


def run_key(seed: ArrayLike, run: ArrayLike) -> Array:
    """A run's key. It is the same at every point of a grid, and for every learner."""
    return jax.random.fold_in(fast_key(seed), run)


def chunk_program(plan: Plan, layout: Layout) -> Callable[[int], Outcome]:
    """Compile, and return a function that trains the chunk starting at a place in the flat grid.

    Only shapes and a learner's static options lead to a new compilation.
    """
    learner = jax.tree.map(np.float32, plan.learner)
    epsilon = np.array(plan.epsilon, np.float32)
    lam = np.array(plan.lam or (0,), np.float32)

    def arguments(start: int) -> tuple[PairLearner, np.uint32, Scenario, np.ndarray]:
        # The last chunk repeats the last run, so that all chunks have one shape.
        places = np.arange(start, start + layout.width).clip(max=plan.total_runs - 1)
        row, column, run = np.unravel_index(places, plan.shape)
        scenario = Scenario(
            epsilon=epsilon[row],
            lam=lam[column],
            observational=np.full(layout.width, plan.lam is None),
            categories=plan.categories,
            direction=plan.direction,
            order=plan.order,
            restore=plan.restore,
        )
        return learner, np.uint32(plan.seed), scenario, run.astype(np.uint32)

    leaves, structure = jax.tree.flatten(arguments(0))
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    compiled = _compile(structure, shapes, layout.devices)
    return lambda start: jax.device_get(compiled(*arguments(start)))


def _one_run(learner: PairLearner, seed: Array, scenario: Scenario, run: Array) -> Outcome:
    trained = learner.run(run_key(seed, run), scenario)
    return Outcome(trained.history, entropy_asymmetry(trained.first_data.original))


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
        if devices[0].platform == "cpu":
            # Any release of XLA may drop one of the options. That should cost only speed.
            try:
                return lowered.compile(_CPU_OPTIONS)
            except jax.errors.JaxRuntimeError as error:
                message = f"compiling without the CPU tuning, which this JAX refuses: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        return lowered.compile()
