"""The one training loop.

A learner owns no loop. It lists phases, each some optimiser steps on one group of parameters, and
`train` runs them in order, once a round, while a source advances the data. A whole run is a pure
function of its key, so `jax.vmap` trains many at once.

>>> import jax, jax.numpy as jnp, optax
>>> loss = lambda params, data, key: (params["x"] - data) ** 2
>>> learner = Learner(
...     init=lambda key, data: {"x": jnp.zeros(())},
...     phases=(Phase.from_loss("x", loss, optax.sgd(0.25), steps=2),),
...     readout=lambda params, data, records: params["x"],
... )
>>> train(jax.random.key(0), learner, Source.constant(4.0), rounds=2).history.tolist()
[3.0, 3.75]
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax._base.batches import run_many
from bcd_jax._base.compilation import in_every_run

__all__ = ["Gradient", "Learner", "Phase", "Source", "Trained", "run_many", "run_phase", "train"]

Tree = Any
Params = dict[str, Tree]  # by group
ReadoutFn = Callable[[Params, Tree, tuple[Tree, ...]], Tree]


class Gradient(NamedTuple):
    """What a phase works out for one step."""

    value: Tree  # shaped like the phase's group
    record: Tree = None  # stacked over the steps and handed to the readout
    optimizer_args: Mapping[str, Any] | None = None  # keyword arguments of `optimizer.update`


def descent(loss: Callable[[Tree], Array], group: Tree) -> Gradient:
    """The gradient of a loss, with all that a line search or a plateau rule asks for."""
    value, slope = jax.value_and_grad(loss)(group)
    return Gradient(slope, value, {"value": value, "grad": slope, "value_fn": loss})


def _identity(group: Tree) -> Tree:
    return group


def _step_keys(key: Array, params: Params, data: Tree, steps: int) -> Array:
    return jax.random.split(key, steps)


class Phase(NamedTuple):
    """Optimiser steps on one group of parameters.

    Attributes:
        group: The entry of the parameters that moves. Phases with the same group and the same
            optimiser share its state, which lasts from round to round.
        gradient: `(params, data, drawn) -> Gradient`, from a loss or any other estimator.
        optimizer: Any optax transformation.
        steps: Steps a round.
        project: Applied to the group after each update.
        draw: `(key, params, data, steps) ->` the input of all steps, along the first axis. By
            default each step gets a key. Whatever does not depend on the moving group is faster
            to make here, at once.
    """

    group: str
    gradient: Callable[[Params, Tree, Tree], Gradient]
    optimizer: optax.GradientTransformation
    steps: int = 1
    project: Callable[[Tree], Tree] = _identity
    draw: Callable[[Array, Params, Tree, int], Tree] = _step_keys

    @classmethod
    def from_loss(
        cls,
        group: str,
        loss: Callable[[Params, Tree, Tree], Array],
        optimizer: optax.GradientTransformation,
        **fields: Any,
    ) -> "Phase":
        """A phase that descends `loss(params, data, drawn)` and records it before each step."""

        def gradient(params: Params, data: Tree, drawn: Tree) -> Gradient:
            return descent(
                lambda moving: loss({**params, group: moving}, data, drawn), params[group]
            )

        return cls(group, gradient, optimizer, **fields)


class Learner(NamedTuple):
    """A method, as the loop sees it.

    Attributes:
        init: `(key, data) -> params`, a dict with an entry for each group.
        phases: Run in order, once a round.
        readout: `(params, data, records) ->` what to keep of a round. `records` has an entry for
            each phase.
        converged: `(history, rounds) ->` whether to stop, after that many rounds. Later entries of
            the history are 0. By default every round is run.
    """

    init: Callable[[Array, Tree], Params]
    phases: tuple[Phase, ...]
    readout: ReadoutFn
    converged: Callable[[Tree, Array], Array] | None = None


class Source(NamedTuple):
    """Data for the first round, `init(key)`, and for each later one, `advance(key, data)`."""

    init: Callable[[Array], Tree]
    advance: Callable[[Array, Tree], Tree]

    @classmethod
    def constant(cls, data: Tree) -> "Source":
        """The same data in every round."""
        return cls(lambda key: data, lambda key, data: data)


class Trained(NamedTuple):
    """The outcome of a run."""

    params: Params
    history: Tree  # the readouts, with rounds as the first axis
    first_data: Tree  # what the source gave for the first round
    rounds: Array  # how many were run


def run_phase(
    key: Array, phase: Phase, params: Params, data: Tree, state: optax.OptState | None = None
) -> tuple[Params, optax.OptState, Tree]:
    """Take a phase's steps, and return the parameters, the optimiser's state and the records.

    A gradient function may call this for an inner adaptation whose result it throws away. Without
    a `state`, the optimiser starts afresh.
    """
    optimizer = optax.with_extra_args_support(phase.optimizer)
    drawn = phase.draw(key, params, data, phase.steps)
    chex.assert_tree_shape_prefix(drawn, (phase.steps,))

    def step(carry: tuple[Tree, optax.OptState], index: Array) -> tuple[Tree, Tree]:
        group, state = carry
        # Scanning over `drawn` instead would make `vmap` transpose all of it first.
        mine = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, keepdims=False), drawn)
        gradient = phase.gradient({**params, phase.group: group}, data, mine)
        updates, state = optimizer.update(
            gradient.value, state, group, **(gradient.optimizer_args or {})
        )
        return (phase.project(optax.apply_updates(group, updates)), state), gradient.record

    group = params[phase.group]
    start = (group, optimizer.init(group) if state is None else state)
    (group, state), records = jax.lax.scan(step, start, jnp.arange(phase.steps, dtype=jnp.uint32))
    return {**params, phase.group: group}, state, records


def train(key: Array, learner: Learner, source: Source, rounds: int) -> Trained:
    """Run a learner on a source.

    The data depend on the key and the source alone, so learners with the same key meet the same
    data. A longer run begins with the rounds of a shorter one.
    """
    start = first_state(key, learner, source)
    one_round = functools.partial(run_round, learner, source)
    if learner.converged is None:
        end, history = jax.lax.scan(lambda state, _: one_round(state), start, length=rounds)
    else:
        end, history = _scan_until(learner.converged, one_round, start, rounds)
    return Trained(end.params, history, start.data, end.rounds)


class State(NamedTuple):
    """A run between two rounds.

    A caller that reports progress compiles `run_round` and repeats it from the host. A callback
    inside `train` would stall an accelerator, and keep the program out of the compilation cache.
    """

    params: Params
    optimizer_states: dict[int, optax.OptState]  # by the first phase that uses each
    data: Tree  # for the next round
    rounds: Array  # how many have been run
    phase_key: Array
    source_key: Array


def first_state(key: Array, learner: Learner, source: Source) -> State:
    first_key, source_key, init_key, phase_key = jax.random.split(key, 4)
    data = source.init(first_key)
    params = learner.init(init_key, data)
    states = {
        owner: phase.optimizer.init(params[phase.group])
        for owner, phase in zip(_state_owners(learner), learner.phases, strict=True)
    }
    return State(params, states, data, jnp.zeros((), int), phase_key, source_key)


def _state_owners(learner: Learner) -> list[int]:
    uses = [(phase.group, phase.optimizer) for phase in learner.phases]
    return [uses.index(use) for use in uses]


def run_round(learner: Learner, source: Source, state: State) -> tuple[State, Tree]:
    """Run each phase and advance the data. Returns the next state and the readout."""
    params, states, records = state.params, dict(state.optimizer_states), []
    keys = jax.random.split(jax.random.fold_in(state.phase_key, state.rounds), len(learner.phases))
    for key, phase, owner in zip(keys, learner.phases, _state_owners(learner), strict=True):
        params, states[owner], record = run_phase(key, phase, params, state.data, states[owner])
        records.append(record)
    kept = learner.readout(params, state.data, tuple(records))
    data = source.advance(jax.random.fold_in(state.source_key, state.rounds), state.data)
    return State(params, states, data, state.rounds + 1, state.phase_key, state.source_key), kept


def _scan_until(
    converged: Callable[[Tree, Array], Array],
    one_round: Callable[[State], tuple[State, Tree]],
    start: State,
    rounds: int,
) -> tuple[State, Tree]:
    """A scan that idles once all runs have converged. A `while_loop` would have no gradient."""

    def advance(state: State, history: Tree) -> tuple[State, Tree]:
        after, kept = one_round(state)
        return after, jax.tree.map(lambda each, new: each.at[state.rounds].set(new), history, kept)

    def step(carry: tuple[State, Tree], _: None) -> tuple[tuple[State, Tree], None]:
        state, history = carry
        done = (state.rounds > 0) & converged(history, state.rounds)

        def unless_done() -> tuple[State, Tree]:
            after = advance(state, history)
            return jax.lax.cond(done, lambda: carry, lambda: after)

        return jax.lax.cond(in_every_run(done), lambda: carry, unless_done), None

    # The readout's shapes are needed first. Under `jit`, both uses share one trace of the round.
    one_round = jax.jit(one_round)
    kept = jax.eval_shape(one_round, start)[1]
    empty = jax.tree.map(lambda x: jnp.zeros((rounds, *x.shape), x.dtype), kept)
    return jax.lax.scan(step, (start, empty), length=rounds)[0]
