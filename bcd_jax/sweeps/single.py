"""One run of a sweep, and what the compiler knows of it before it is trained."""

import functools
import hashlib

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bcd_jax._base.errors import InputError
from bcd_jax._base.randomness import fast_key
from bcd_jax.biases.measures import edge_entropy_asymmetry, entropy_asymmetry
from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.supplied import describe
from bcd_jax.simulate import Pair, Scenario


def run_key(seed: ArrayLike, run: ArrayLike) -> Array:
    """A run's key. It is the same at every point of a grid, and for every learner."""
    return jax.random.fold_in(fast_key(seed), run)


def one_run(learner: PairLearner, seed: Array, scenario: Scenario, run: Array) -> dict[str, Array]:
    key = run_key(seed, run)
    # Left alone, a GPU would multiply a user's matrices in TF32, and a TPU in bfloat16.
    with jax.default_matmul_precision("highest"):
        belief, answer, truth, extras, _ = learner.run(key, scenario)
    gap = (
        entropy_asymmetry(truth) if isinstance(truth, Pair) else edge_entropy_asymmetry(key, truth)
    )
    return {"belief": belief, "answer": answer, "entropy_asymmetry": gap, **extras}


@functools.lru_cache(maxsize=8)
def _lowered(learner: PairLearner, scenario: Scenario) -> jax.stages.Lowered:
    with jax.enable_x64(False):
        return jax.jit(one_run).lower(learner, np.uint32(0), scenario, np.uint32(0))


def fingerprint(learner: PairLearner, scenario: Scenario) -> str:
    """Of the traced program, so it changes with any code or constant that a run depends on."""
    try:
        program = _lowered(learner, scenario).as_text()
    except Exception as error:
        raise InputError(f"tracing {learner.name} raised {describe(error)}") from error
    return hashlib.sha256(program.encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=64)
def run_bytes(learner: PairLearner, scenario: Scenario) -> int:
    """The learner's own estimate, or else the compiler's count."""
    if scenario.variables is None and (own := learner.working_bytes(scenario.categories)):
        return own
    counted = _lowered(learner, scenario).compile().memory_analysis()
    return counted.temp_size_in_bytes + counted.output_size_in_bytes if counted else 1
