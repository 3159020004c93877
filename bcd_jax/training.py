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

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

__all__ = ["Gradient", "Learner", "Phase", "Source", "Trained", "run_phase", "train"]

Tree = Any
Params = dict[str, Tree]  # by group
ReadoutFn = Callable[[Params, Tree, tuple[Tree, ...]], Tree]


class Gradient(NamedTuple):
    """What a phase works out for one step."""

    value: Tree  # shaped like the phase's group
    record: Tree = None  # stacked over the steps and handed to the readout
    optimizer_args: Mapping[str, Any] | None = None  # keyword arguments of `optimizer.update`


def _identity(group: Tree) -> Tree:
    return group


def _step_keys(key: Array, params: Params, data: Tree, steps: int) -> Array:
    return jax.random.split(key, steps)


class Phase(NamedTuple):
    """Optimiser steps on one group of parameters.

    Attributes:
        group: The entry of the parameters that moves. Phases on the same group share one
            optimiser state, which lasts from round to round.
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
            value, slope = jax.value_and_grad(
                lambda moving: loss({**params, group: moving}, data, drawn)
            )(params[group])
            return Gradient(slope, record=value)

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
    first_key, source_key, init_key, phase_key = jax.random.split(key, 4)
    first_data = source.init(first_key)
    params = learner.init(init_key, first_data)
    states = {phase.group: phase.optimizer.init(params[phase.group]) for phase in learner.phases}

    def one_round(carry: tuple[Params, Params, Tree], index: Array) -> tuple[Tree, Tree]:
        params, states, data = carry
        keys = jax.random.split(jax.random.fold_in(phase_key, index), len(learner.phases))
        records = []
        for key, phase in zip(keys, learner.phases, strict=True):
            params, state, record = run_phase(key, phase, params, data, states[phase.group])
            states = {**states, phase.group: state}
            records.append(record)
        kept = learner.readout(params, data, tuple(records))
        return (params, states, source.advance(jax.random.fold_in(source_key, index), data)), kept

    start = (params, states, first_data)
    if learner.converged is None:
        end, history = jax.lax.scan(one_round, start, jnp.arange(rounds))
        return Trained(end[0], history, first_data, jnp.asarray(rounds))
    end, history, done = _scan_until(learner.converged, one_round, start, rounds)
    return Trained(end[0], history, first_data, done)


def _scan_until(
    converged: Callable[[Tree, Array], Array],
    one_round: Callable[[Tree, Array], tuple[Tree, Tree]],
    start: Tree,
    rounds: int,
) -> tuple[Tree, Tree, Array]:
    def goes_on(state: tuple[Tree, Tree, Array]) -> Array:
        _, history, done = state
        return (done < rounds) & ~((done > 0) & converged(history, done))

    def advance(state: tuple[Tree, Tree, Array]) -> tuple[Tree, Tree, Array]:
        carry, history, done = state
        carry, kept = one_round(carry, done)
        return carry, jax.tree.map(lambda all, x: all.at[done].set(x), history, kept), done + 1

    first = jnp.zeros((), int)
    kept = jax.eval_shape(one_round, start, first)[1]
    empty = jax.tree.map(lambda x: jnp.zeros((rounds, *x.shape), x.dtype), kept)
    return jax.lax.while_loop(goes_on, advance, (start, empty, first))
