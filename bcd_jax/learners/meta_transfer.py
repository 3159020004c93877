"""The meta-transfer objective of Bengio et al. (2020): the faster factorisation to adapt is causal.

Every episode starts from reset tables, so episodes share nothing but γ. A round therefore adapts a
block of them side by side, along the last axis, and then takes γ's steps one after another.
"""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.compilation import keep
from bcd_jax.learners.base import EPS_ROOT, Extra, PairLearner, Run, optimizer_option, option
from bcd_jax.simulate import Scenario
from bcd_jax.simulate.blocks import Block, first_block, next_block
from bcd_jax.simulate.interventions import require_pair
from bcd_jax.simulate.pairs import sample_counts
from bcd_jax.training import Gradient, Learner, Params, Phase, Source, descent, run_phase, train

_EPISODES_A_ROUND = 128


class Tables(NamedTuple):
    """Logits of both factorisations: X1 → X2 first, then X2 → X1."""

    marginal: Array  # [2, K, episodes]
    conditional: Array  # [2, K given, K, episodes]


def exact_tables(log_joints: Array) -> Tables:
    """Both factorisations of each table of [K, K, episodes]."""
    both = _both_ways(log_joints)
    marginal = jax.nn.logsumexp(both, axis=2)
    return Tables(marginal, both - marginal[:, :, None])


def score(tables: Tables, counts: Array) -> Gradient:
    """The gradient of each model's mean loss on a batch. Its record is ℓ→ − ℓ← of the batch."""
    both = _both_ways(counts)
    given, rows = both.sum(axis=2), _sum_cells(counts)
    (marginal, log_marginal), (conditional, log_conditional) = map(_softmax_and_log, tables)
    slope = Tables(
        (rows * marginal - given) / rows, (given[:, :, None] * conditional - both) / rows
    )
    forward, backward = log_marginal[:, :, None] + log_conditional
    # Subtracting cell by cell keeps the difference clear of the rounding of two large sums.
    return Gradient(slope, record=_sum_cells(counts * (forward - backward.swapaxes(0, 1))))


def regret(gamma: Array, differences: Array) -> Array:
    """Σ −log[σ(γ) exp ℓ→ + σ(−γ) exp ℓ←] over an episode's batches, plus Σ ℓ←, which lacks γ."""
    return jnp.sum(jax.nn.softplus(gamma) - jax.nn.softplus(gamma + differences))


class MetaTransfer(PairLearner):
    """σ(γ) is the belief in X1 → X2. The defaults are those of its authors' notebook."""

    name: ClassVar[str] = "meta-transfer"
    label: ClassVar[str] = "Meta-transfer"
    symbol: ClassVar[str] = "σ(γ)"
    needs_interventions: ClassVar[bool] = True
    cpu_chunk: ClassVar[int] = 8
    extras: ClassVar[dict[str, Extra]] = {
        "log_likelihood_difference": Extra("ℓ→ − ℓ←, mean over episodes", "adaptation_step")
    }

    epochs: int = option(1000, "episodes, each with an intervention", checks.whole)
    adaptation_steps: int = option(2, "batches scored and adapted to in an episode", checks.whole)
    batch_size: int = option(10, "rows in a batch", checks.whole)
    adaptation_rate: float = option(0.1, "SGD's step size for the tables", checks.positive, True)
    learning_rate: float = option(0.01, "RMSprop's step size for γ", checks.step_size, True)
    reset: str = option(
        "original",
        "start each episode from the original or the previous distribution",
        functools.partial(checks.one_of, choices=("original", "previous")),
    )
    training_rows: int = option(
        0,
        "train the starting tables on this many rows; 0 sets them exactly",
        functools.partial(checks.whole, least=0),
    )
    training_steps: int = option(200, "Adam steps of that training, at rate 0.1", checks.whole)
    optimizer: Any = optimizer_option("γ, in place of RMSprop")

    def run(self, key: Array, scenario: Scenario) -> Run:
        """Train once. An epoch is an episode."""
        require_pair(scenario, self.label)
        source = Source(
            functools.partial(first_block, scenario=scenario, steps=_EPISODES_A_ROUND),
            functools.partial(next_block, scenario=scenario),
        )
        # PyTorch's RMSprop, at its defaults.
        rmsprop = optax.rmsprop(self.learning_rate, decay=0.99, eps_in_sqrt=False)
        adapt = functools.partial(self._adapt, restored=scenario.restore)
        optimizer = self.optimizer or rmsprop
        phase = Phase("gamma", _regret_gradient, optimizer, _EPISODES_A_ROUND, draw=adapt)
        rounds = -(-self.epochs // _EPISODES_A_ROUND)
        trained = train(key, Learner(self._init, (phase,), _readout), source, rounds)
        gamma, differences = (jax.lax.collapse(x, 0, 2)[: self.epochs] for x in trained.history)
        belief = jax.nn.sigmoid(gamma)
        extras = {"log_likelihood_difference": differences.mean(axis=0)}
        # The last round runs past the last episode.
        params = {**trained.params, "gamma": gamma[-1]}
        return Run(belief, belief[-1], trained.first_data.original, extras, params)

    def working_bytes(self, categories: int) -> int:
        steps = self.adaptation_steps
        episode = (32 + 4 * steps) * categories**2 + 2 * steps * self.batch_size
        training = 2 * self.training_rows * (_EPISODES_A_ROUND if self.reset == "previous" else 1)
        return 4 * (_EPISODES_A_ROUND * episode + training + 3 * self.epochs * (steps + 1))

    def cost(self) -> int:
        return self.epochs * self.adaptation_steps * 400

    def _init(self, key: Array, block: Block) -> Params:
        tables = self._fit(key, block.original.log_joint()[..., None])
        return {"gamma": jnp.float32(0), "tables": tables}

    def _fit(self, key: Array, log_joints: Array) -> Tables:
        exact = exact_tables(log_joints)
        if not self.training_rows:
            return exact
        counts = sample_counts(key, log_joints, self.training_rows)
        phase = Phase(
            "tables",
            lambda params, counts, _: score(params["tables"], counts),
            optax.adam(0.1, eps_root=EPS_ROOT),
            self.training_steps,
        )
        return run_phase(key, phase, {"tables": optax.tree.zeros_like(exact)}, counts)[0]["tables"]

    def _adapt(
        self, key: Array, params: Params, block: Block, episodes: int, restored: bool
    ) -> Array:
        """ℓ→ − ℓ← of each batch before it is adapted to, as [episodes, adaptation steps]."""
        fit_key, rows_key = jax.random.split(key)
        if self.reset == "previous" and not restored:
            tables = self._fit(fit_key, block.log_joints_before())
        else:
            tables = jax.tree.map(lambda x: x.repeat(episodes, axis=-1), params["tables"])

        def gradient(params: Params, log_joints: Array, key: Array) -> Gradient:
            return score(params["tables"], sample_counts(key, log_joints, self.batch_size))

        inner = Phase("tables", gradient, optax.sgd(self.adaptation_rate), self.adaptation_steps)
        return run_phase(rows_key, inner, {"tables": tables}, block.log_joints)[2].T


def _regret_gradient(params: Params, block: Block, differences: Array) -> Gradient:
    gamma = params["gamma"]
    gradient = descent(lambda gamma: regret(gamma, differences), gamma)
    return gradient._replace(record=(gamma, differences))


def _readout(params: Params, block: Block, records: tuple) -> tuple[Array, Array]:
    """γ after each episode, which is γ before the next, and the episode's differences."""
    before, differences = records[0]
    return jnp.append(before[1:], params["gamma"]), differences


def _softmax_and_log(logits: Array) -> tuple[Array, Array]:
    """Over the categories, from one set of exponentials."""
    shifted = logits - logits.max(axis=-2, keepdims=True)
    powers = keep(jnp.exp(shifted))
    total = powers.sum(axis=-2, keepdims=True)
    return powers * keep(1 / total), shifted - keep(jnp.log(total))


def _sum_cells(table: Array) -> Array:
    """In two steps, since a CPU vectorises only sums over a few entries."""
    return keep(table.sum(axis=0)).sum(axis=0)


def _both_ways(table: Array) -> Array:
    return jnp.stack([table, table.swapaxes(0, 1)])
