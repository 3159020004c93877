"""One run on a table, an epoch at a time."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import cached_program
from bcd_jax._base.randomness import fast_key
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.refined import Refined
from bcd_jax.learners.enco.rows import OnRows
from bcd_jax.learners.enco.structure import Structure
from bcd_jax.training import Source, State, first_state, run_round

Settings = OnRows | Refined


def train_rounds(
    settings: Settings, seed: int, problem: Problem, cpu_options: dict[str, Any]
) -> Iterator[tuple[Structure, Any]]:
    """Train once, and yield the graph's logits and the learner's readout after each round.

    The host repeats one compiled round, so it can report progress or stop between any two.
    """
    rounds = settings._rounds()
    # Neither program reads `epochs`, so runs of any length can share them.
    settings = jax.tree.map(np.float32, settings.replace(epochs=1))
    problem = jax.device_put(problem)
    arguments = settings, np.uint32(seed), problem
    state = cached_program(start, cpu_options, *arguments)(*arguments)
    one_round = cached_program(advance, cpu_options, settings, state, problem)
    for _ in range(rounds):
        state, readout = one_round(settings, state, problem)
        yield jax.device_get((state.params["graph"], readout))


def start(settings: Settings, seed: Array, problem: Problem) -> State:
    """The state leaves the table out, or each round would return a copy of it."""
    learner = settings._learner_on(problem, jnp.zeros((), int))
    state = first_state(fast_key(seed), learner, Source.constant(problem))
    return state._replace(data=None)


def advance(settings: Settings, state: State, problem: Problem) -> tuple[State, Any]:
    learner, source = settings._learner_on(problem, state.rounds), Source.constant(problem)
    state, readout = run_round(learner, source, state._replace(data=problem))
    return state._replace(data=None), readout


def working_bytes(settings: Settings, problem: Problem) -> int:
    """An estimate for one run."""
    floats = settings._working_floats(*problem.has_level.shape)
    return 4 * (floats + 2 * (problem.fitted.size + problem.trials.size))
