"""ENCO on a pair, with a new intervention at each graph step.

A network then has only K + 1 distinct inputs, the other variable's values and "masked", so counts
stand in for rows.
"""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.randomness import open_uniform
from bcd_jax.learners.base import Extra, PairLearner, Run, option, with_default
from bcd_jax.learners.enco.core import Core, Trial
from bcd_jax.learners.enco.networks import Conditional, Examples, einsum
from bcd_jax.learners.enco.structure import beliefs, edge_probabilities
from bcd_jax.learners.enco.study import OnGraphs
from bcd_jax.simulate import Scenario
from bcd_jax.simulate.blocks import Block, first_block, next_block
from bcd_jax.simulate.pairs import sample_cells, sample_counts
from bcd_jax.training import Params, Source, train


class PairData(NamedTuple):
    log_counts: Array  # [K, K]  of the observational rows
    block: Block  # an intervention for each graph step


class ENCO(Core, PairLearner):
    """ENCO at a reduced budget. On a pair its belief is σ(γ12), that X1 → X2 exists."""

    name: ClassVar[str] = "enco"
    label: ClassVar[str] = "ENCO"
    symbol: ClassVar[str] = "σ(γ₁₂)"
    needs_interventions: ClassVar[bool] = True
    takes_graphs: ClassVar[bool] = True
    cpu_chunk: ClassVar[int] = 8
    extras: ClassVar[dict[str, Extra]] = {
        "orientation": Extra("σ(θ₁₂)"),
        "reverse_existence": Extra("σ(γ₂₁)"),
    }

    epochs: int = with_default(Core, "epochs", 3)
    distribution_steps: int = with_default(Core, "distribution_steps", 200)
    graphs: int = with_default(Core, "graphs", 20)
    hidden: int = with_default(Core, "hidden", 32)
    observational_rows: int = option(5000, "rows that the networks are fitted to", checks.whole)

    def run(self, key: Array, scenario: Scenario) -> Run:
        """Train once. The answer is p12 / (p12 + p21), where an edge's p is σ(γ) σ(θ)."""
        if scenario.variables is not None:
            shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Core)}
            return OnGraphs(**shared).run(key, scenario, self.observational_rows)
        source = Source(
            functools.partial(self._first_data, scenario=scenario),
            lambda key, data: data._replace(block=next_block(key, data.block, scenario)),
        )
        learner = self._learner(
            scenario.categories, jnp.ones(2, bool), lambda params, *_: beliefs(params["graph"])
        )
        trained = train(key, learner, source, self.epochs)
        exists, points = trained.history
        edges = edge_probabilities(trained.params["graph"])
        extras = {"orientation": points[:, 0, 1], "reverse_existence": exists[:, 1, 0]}
        pair = trained.first_data.block.original
        return Run(exists[:, 0, 1], edges[0, 1] / edges.sum(), pair, extras, trained.params)

    def working_bytes(self, categories: int) -> int:
        cells, steps = categories * (categories + 1), self.distribution_steps + self.graph_steps
        networks = 16 * self.hidden * (self.hidden + 8 * categories)
        drawn = 8 * steps * (self.batch_size + cells) + 4 * self.observational_rows
        return 4 * (networks + drawn + 32 * (self.graphs + self.epochs))

    def cost(self) -> int:
        return self.epochs * (self.distribution_steps * 20_000 + self.graph_steps * 4000)

    def _first_data(self, key: Array, scenario: Scenario) -> PairData:
        block = first_block(key, scenario, self.graph_steps)
        log_joint = block.original.log_joint()
        # `first_block` has used the key's first two children.
        cells = sample_cells(jax.random.fold_in(key, 2), log_joint, (self.observational_rows,))
        counts = jnp.zeros(log_joint.size, jnp.float32).at[cells].add(1)
        return PairData(jnp.log(counts).reshape(log_joint.shape), block)

    def _draw_examples(self, key: Array, params: Params, data: PairData, steps: int) -> Array:
        """The counts of each step's batch, as [steps, network, K, K + 1].

        Batches are drawn with replacement: shuffling would cost more than all the training.
        """
        rows_key, masks_key = jax.random.split(key)
        categories = len(data.log_counts)
        cells = sample_cells(rows_key, data.log_counts, (steps, self.batch_size))
        x1 = jax.lax.div(cells, jnp.int32(categories))
        values = jnp.stack([x1, cells - categories * x1], axis=1)
        into = edge_probabilities(params["graph"]).sum(axis=0)
        seen = jnp.where(
            open_uniform(masks_key, values.shape) < into[:, None], values[:, ::-1], categories
        )
        count = functools.partial(jnp.bincount, length=categories * (categories + 1))
        counts = jax.vmap(jax.vmap(count))(values * (categories + 1) + seen)
        return counts.reshape(steps, 2, categories, -1).astype(jnp.float32)

    def _examples(self, network: Conditional, params: Params, data: Any, drawn: Array) -> Examples:
        # Inputs that count for nothing fill the last vector, which is faster than a partial one.
        padding = (0, -drawn.shape[-1] % 8)
        examples = Examples(distinct_inputs(network.categories), drawn)
        return jax.tree.map(lambda x: jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [padding]), examples)

    def _draw_trials(
        self, network: Conditional, key: Array, params: Params, data: PairData, steps: int
    ) -> Trial:
        rows_key, masks_key = jax.random.split(key)
        counts = sample_counts(rows_key, data.block.log_joints, self.batch_size)
        losses = losses_by_edge(network, params["networks"], counts / self.batch_size)
        return Trial(jax.random.split(masks_key, steps), data.block.targets, losses)

    def _losses(
        self, network: Conditional, params: Params, data: Any, trial: Trial, masks: Array
    ) -> Array:
        return jnp.where(masks.any(axis=1), trial.batch[0], trial.batch[1])


def distinct_inputs(categories: int) -> Array:
    """For each network, the other variable at each of its values, and then masked."""
    other = 1 - np.eye(2, dtype=np.float32)
    return jnp.asarray(
        other[:, :, None, None] * np.eye(categories, categories + 1, dtype=np.float32)
    )


def losses_by_edge(network: Conditional, networks: Any, frequencies: Array) -> Array:
    """[batches, with or without the edge into it, variable], from tables [K, K, batches]."""
    log_p: Any = jax.vmap(network.apply)(networks, distinct_inputs(network.categories))
    own_first = jnp.stack([frequencies, frequencies.swapaxes(0, 1)])
    with_edge = einsum("jkgs,jkg->sj", own_first, log_p[..., :-1])
    return -jnp.stack([with_edge, einsum("jkgs,jk->sj", own_first, log_p[..., -1])], axis=1)
