"""ENCO's training on batches of rows, with any number of variables."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.compilation import cached_program, keep
from bcd_jax.learners.base import option
from bcd_jax.learners.enco.core import Core, Examples, Trial
from bcd_jax.learners.enco.masks import masked_losses
from bcd_jax.learners.enco.networks import Conditional, with_levels
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.structure import Structure, edge_probabilities
from bcd_jax.simulate.randomness import fast_key, open_uniform
from bcd_jax.training import Learner, Params, Source, State, first_state, run_round


class OnRows(Core, kw_only=True):
    """The hyper-parameters for a `Problem`, and how its rows are drawn."""

    orientation_steps: int = option(
        0,
        "if above 0, every other epoch takes this many steps on θ alone",
        functools.partial(checks.whole, least=0),
    )
    confounders: bool = option(False, "look for hidden common causes", checks.switch)

    def _draw_examples(self, key: Array, params: Params, data: Problem, steps: int) -> Any:
        rows_key, masks_key = jax.random.split(key)
        rows = len(data.fitted)
        batches = _passes(rows_key, rows, min(self.batch_size, rows), steps)
        return batches, jax.random.split(masks_key, steps)

    def _examples(
        self, network: Conditional, params: Params, data: Problem, drawn: Any
    ) -> Examples:
        rows, key = drawn
        values = _one_hot(data.fitted[rows], network.categories)
        into = edge_probabilities(params["graph"]).T
        masks = open_uniform(key, (*into.shape, len(rows))) < into[..., None]
        follows_parents = data.fitted_targets[rows] != jnp.arange(len(into))[:, None, None]
        return Examples(jnp.where(masks[:, :, None], values, 0), values * follows_parents)

    def _draw_trials(
        self, network: Conditional, key: Array, params: Params, data: Problem, steps: int
    ) -> Trial:
        targets_key, masks_key, rows_key = jax.random.split(key, 3)
        which = _passes(targets_key, len(data.targets), 1, steps)[:, 0]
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
        values = _one_hot(data.trials[rows], network.categories)
        return masked_losses(network, params["networks"], values, weights, masks)


def train_rounds(
    settings: OnRows, seed: int, problem: Problem, cpu_options: dict[str, Any]
) -> Iterator[Structure]:
    """Train once, and yield the graph's logits after each round.

    The host repeats one compiled round, so it can report progress or stop between any two.
    """
    rounds = settings.epochs // 2 if settings.orientation_steps else settings.epochs
    # Neither program reads `epochs`, so runs of any length can share them.
    settings = jax.tree.map(np.float32, settings.replace(epochs=0))
    problem = jax.device_put(problem)
    arguments = settings, np.uint32(seed), problem
    state = cached_program(start, cpu_options, *arguments)(*arguments)
    one_round = cached_program(advance, cpu_options, settings, state, problem)
    for _ in range(rounds):
        state = one_round(settings, state, problem)
        yield jax.device_get(state.params["graph"])


def start(settings: OnRows, seed: Array, problem: Problem) -> State:
    """The state leaves the table out, or each round would return a copy of it."""
    state = first_state(fast_key(seed), _learner(settings, problem), Source.constant(problem))
    return state._replace(data=None)


def advance(settings: OnRows, state: State, problem: Problem) -> State:
    learner, source = _learner(settings, problem), Source.constant(problem)
    state, _ = run_round(learner, source, state._replace(data=problem))
    return state._replace(data=None)


def working_bytes(settings: OnRows, problem: Problem) -> int:
    """An estimate for one run."""
    variables, categories = problem.has_level.shape
    # Masked inputs for a batch, and the embeddings with their gradient and update. They and their
    # two moments are held twice, as a round's input and output.
    floats = variables**2 * categories * (2 * settings.batch_size + 8 * settings.hidden)
    return 4 * (floats + 2 * (problem.fitted.size + problem.trials.size))


def _learner(settings: OnRows, problem: Problem) -> Learner:
    variables, categories = problem.has_level.shape
    targeted = jnp.isin(jnp.arange(variables), problem.targets)
    plain = settings._learner(
        categories, targeted, lambda *_: None, settings.confounders, settings.orientation_steps
    )

    def init(key: Array, data: Problem) -> Params:
        params = plain.init(key, data)
        return {
            "networks": with_levels(params["networks"], data.has_level),
            "graph": jax.tree.map(jnp.add, params["graph"], data.first_logits),
        }

    return plain._replace(init=init)


def _passes(key: Array, items: int, size: int, steps: int) -> Array:
    """Batches of indices [steps, size] from shuffled passes, each without its incomplete batch."""
    per_pass = items // size
    keys = jax.random.split(key, -(-steps // per_pass))
    orders = jax.vmap(lambda key: jax.random.permutation(key, items))(keys)
    return orders[:, : per_pass * size].reshape(-1, size)[:steps]


def _one_hot(rows: Array, categories: int) -> Array:
    # Otherwise the rows are gathered again for each network.
    return keep(jax.nn.one_hot(rows.T, categories, dtype=jnp.float32, axis=1))
