"""The authors' training on batches of rows, with any number of variables."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.randomness import open_uniform
from bcd_jax.learners.base import option
from bcd_jax.learners.enco.batches import draw_batches, fitted_examples, one_hot
from bcd_jax.learners.enco.core import Core, Trial
from bcd_jax.learners.enco.masks import masked_losses
from bcd_jax.learners.enco.networks import Conditional, Examples
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.structure import edge_probabilities
from bcd_jax.training import Learner, Params


class OnRows(Core):
    """The hyper-parameters for a `Problem`, and how its rows are drawn."""

    orientation_steps: int = option(
        0,
        "if above 0, every other epoch takes this many steps on θ alone",
        functools.partial(checks.whole, least=0),
    )
    confounders: bool = option(False, "look for hidden common causes", checks.switch)

    def _rounds(self) -> int:
        return self.epochs // 2 if self.orientation_steps else self.epochs

    def _working_floats(self, variables: int, categories: int) -> int:
        # Masked inputs for a batch, and the embeddings with their gradient and update. They and
        # their two moments are held twice, as a round's input and output.
        return variables**2 * categories * (2 * self.batch_size + 8 * self.hidden)

    def _learner_on(self, problem: Problem, epoch: Array) -> Learner:
        variables, categories = problem.has_level.shape
        learner = self._learner(
            categories,
            jnp.isin(jnp.arange(variables), jnp.where(problem.sizes > 0, problem.targets, -1)),
            lambda params, *_: edge_probabilities(params["graph"]),
            self.confounders,
            self.orientation_steps,
        )
        return learner._replace(init=lambda key, data: data.start(learner.init(key, data)))

    def _draw_examples(self, key: Array, params: Params, data: Problem, steps: int) -> Any:
        return draw_batches(key, len(data.fitted), self.batch_size, steps)

    def _examples(
        self, network: Conditional, params: Params, data: Problem, drawn: Any
    ) -> Examples:
        rows, key = drawn
        return fitted_examples(data, rows, key, edge_probabilities(params["graph"]))

    def _draw_trials(
        self, network: Conditional, key: Array, params: Params, data: Problem, steps: int
    ) -> Trial:
        targets_key, masks_key, rows_key = jax.random.split(key, 3)
        # Shuffled passes over the experiments that have rows.
        has_rows = data.sizes > 0
        orders = jnp.argsort(open_uniform(targets_key, (steps, len(has_rows))) - has_rows)
        which = orders[jnp.divmod(jnp.arange(steps), has_rows.sum())]
        sizes = data.sizes[which, None]
        places = jnp.arange(self.batch_size)
        # A stretch of shuffled rows costs the same however large its experiment is.
        shifts = jax.random.randint(rows_key, sizes.shape, 0, sizes)
        rows = data.starts[which, None] + (shifts + places) % sizes
        weights = (places < sizes) / jnp.minimum(sizes, self.batch_size)
        return Trial(jax.random.split(masks_key, steps), data.targets[which], (rows, weights))

    def _losses(
        self, network: Conditional, params: Params, data: Problem, trial: Trial, masks: Array
    ) -> Array:
        rows, weights = trial.batch
        values = one_hot(data.trials[rows], network.categories)
        return masked_losses(network, params["networks"], values, weights, masks)
