"""Restarts side by side, which the host advances a round at a time.

So it can report progress, or stop, between any two rounds. `Variational.train` is the plain twin.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import MATRIX_KERNELS, cached_program
from bcd_jax._base.randomness import fast_key
from bcd_jax.learners.variational.learner import Variational, counting
from bcd_jax.learners.variational.problem import Data, Problem
from bcd_jax.training import State, first_state, run_round


class Restart(NamedTuple):
    """Between two rounds. In a batch, each field has the restarts as its first axis."""

    state: State  # without the data, or each round would return a copy of the table
    losses: Array  # [rounds]  0 for those to come
    training: Array  # []  whether it wants another round
    graphs_key: Array  # for the samples at the end


def train_rounds(
    settings: Variational, seed: int, indices: np.ndarray, problem: Problem
) -> Iterator[Restart]:
    """Yield these restarts after each round, until all have ended."""
    settings = jax.tree.map(np.float32, settings)
    arguments = settings, np.uint32(seed), indices, problem
    restarts, data = cached_program(start, MATRIX_KERNELS, *arguments)(*arguments)
    one_round = cached_program(advance, MATRIX_KERNELS, settings, restarts, data)
    while np.asarray(restarts.training).any():
        restarts = one_round(settings, restarts, data)
        yield restarts


def start(
    settings: Variational, seed: Array, indices: Array, problem: Problem
) -> tuple[Restart, Data]:
    data = Data.of(problem)

    def one(index: Array) -> Restart:
        train_key, graphs_key = jax.random.split(jax.random.fold_in(fast_key(seed), index))
        state = first_state(train_key, settings.learner(problem.known), counting(data))
        losses = jnp.zeros(settings.rounds, jnp.float32)
        return Restart(state._replace(data=None), losses, jnp.array(True), graphs_key)

    return jax.vmap(one)(indices), data


def advance(settings: Variational, restarts: Restart, data: Data) -> Restart:
    """A restart that has ended stays as it is."""
    # Those that train have all run as many rounds, and one count keeps `vmap` from both branches.
    data = data._replace(rounds=restarts.state.rounds.max())
    learner, source = settings.learner(data.problem.known), counting(data)

    def one(before: Restart) -> Restart:
        assert learner.converged is not None
        state, loss = run_round(learner, source, before.state._replace(data=data))
        losses = before.losses.at[before.state.rounds].set(loss)
        training = (state.rounds < settings.rounds) & ~learner.converged(losses, state.rounds)
        after = Restart(state._replace(data=None), losses, training, before.graphs_key)
        return jax.tree.map(lambda new, old: jnp.where(before.training, new, old), after, before)

    return jax.vmap(one)(restarts)
