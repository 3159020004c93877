"""ENCO on the random graphs of the bias study, with a new intervention at each graph step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.base import Run, direction_belief
from bcd_jax.learners.enco.batches import draw_batches, masked_examples, one_hot
from bcd_jax.learners.enco.core import Core, Trial
from bcd_jax.learners.enco.masks import masked_losses
from bcd_jax.learners.enco.networks import Conditional, Examples
from bcd_jax.learners.enco.structure import beliefs, edge_probabilities
from bcd_jax.simulate import Scenario, sample_study
from bcd_jax.training import Params, Source, train


class Epoch(NamedTuple):
    fitted: Array  # [rows, N]  observational
    trials: Array  # [graph steps, rows, N]
    targets: Array  # [graph steps]
    number: Array


class OnGraphs(Core):
    def run(self, key: Array, scenario: Scenario, observational_rows: int) -> Run:
        study = sample_study(key, scenario, self.epochs * self.graph_steps, self.batch_size)
        truth: Any = study.truth
        fitted = truth.sample(jax.random.fold_in(key, 4), observational_rows)  # an unused child

        def epoch(number: Array) -> Epoch:
            steps = 1 + number * self.graph_steps + jnp.arange(self.graph_steps)
            return Epoch(fitted, study.rows[steps], study.targets[steps], number)

        def readout(params: Params, *_: Any) -> tuple[Array, dict[str, Array]]:
            exists, points = beliefs(params["graph"])
            extras = {
                "orientation": points.mean(where=truth.adjacency),
                "reverse_existence": exists.T.mean(where=truth.adjacency),
            }
            return direction_belief(edge_probabilities(params["graph"]), truth.adjacency), extras

        learner = self._learner(scenario.categories, jnp.ones(fitted.shape[1], bool), readout)
        source = Source(lambda _: epoch(jnp.int32(0)), lambda _, last: epoch(last.number + 1))
        trained = train(key, learner, source, self.epochs)
        belief, extras = trained.history
        return Run(belief, belief[-1], truth, extras, trained.params)

    def _draw_examples(self, key: Array, params: Params, data: Epoch, steps: int) -> Any:
        return draw_batches(key, len(data.fitted), self.batch_size, steps)

    def _examples(self, network: Conditional, params: Params, data: Epoch, drawn: Any) -> Examples:
        rows, key = drawn
        values = one_hot(data.fitted[rows], network.categories)
        return masked_examples(values, key, edge_probabilities(params["graph"]))

    def _draw_trials(
        self, network: Conditional, key: Array, params: Params, data: Epoch, steps: int
    ) -> Trial:
        return Trial(jax.random.split(key, steps), data.targets, data.trials)

    def _losses(
        self, network: Conditional, params: Params, data: Epoch, trial: Trial, masks: Array
    ) -> Array:
        values = one_hot(trial.batch, network.categories)
        weights = jnp.full(self.batch_size, 1 / self.batch_size, jnp.float32)
        return masked_losses(network, params["networks"], values, weights, masks)
