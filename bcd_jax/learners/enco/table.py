"""ENCO on tables of rows, with any number of variables."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import io_callback

from bcd_jax import checks
from bcd_jax.compilation import LARGE_KERNELS, compile_tuned
from bcd_jax.errors import InputError, NumericalError
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import option
from bcd_jax.learners.enco.acyclic import make_acyclic
from bcd_jax.learners.enco.core import Core, Examples, Trial
from bcd_jax.learners.enco.networks import Conditional, einsum, with_levels
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.structure import (
    Structure,
    beliefs,
    confounder_scores,
    edge_probabilities,
)
from bcd_jax.simulate import Experiments
from bcd_jax.simulate.randomness import fast_key, open_uniform
from bcd_jax.training import Params, Source, train

_MASKS_AT_ONCE = 4


class Graph(NamedTuple):
    """What ENCO found. Each is [N, N], with a row for each cause."""

    existence: np.ndarray  # σ(γ), 0 on the diagonal
    orientation: np.ndarray  # σ(θ)
    confounding: np.ndarray | None  # the symmetric confounder scores, if asked for
    edges: np.ndarray  # where both beliefs exceed 0.5, and no confounder is found; may have cycles
    dag: np.ndarray  # the same, made acyclic


class GraphENCO(Core, kw_only=True):
    """ENCO for experiments on any number of categorical variables."""

    orientation_steps: int = option(
        0,
        "if above 0, every other epoch takes this many steps on θ alone",
        functools.partial(checks.whole, least=0),
    )
    confounders: bool = option(False, "look for hidden common causes", checks.switch)
    confounder_threshold: float = option(0.35, "score that marks a confounder", checks.fraction)

    def fit(self, data: Experiments, *, seed: int = 0) -> Graph:
        """Check the data, train, and read off the graph."""
        seed = checks.seed(seed)
        logits = self._compiled(data)(seed)
        if not all(np.isfinite(part).all() for part in logits):
            raise NumericalError(f"ENCO gave NaN or infinity at `seed` {seed}: lower its rates")
        return self._read(logits)

    def _compiled(self, data: Experiments) -> Callable[[int], Structure]:
        """Training as a function of the seed."""
        settings = jax.tree.map(np.float32, self.checked())
        if settings.orientation_steps and settings.epochs % 2:
            raise InputError("`epochs` must be even when `orientation_steps` is set")
        values, targets = _checked(data)
        known, random = Constraints.none(values.shape[1]), np.random.default_rng(0)
        problem = Problem.from_rows(values, targets, targets < 0, known, random)
        with jax.enable_x64(False):
            lowered = jax.jit(learn).lower(settings, np.uint32(0), problem)
            compiled = compile_tuned(lowered, LARGE_KERNELS)
        return lambda seed: jax.device_get(compiled(settings, np.uint32(seed), problem))

    def _read(self, logits: Structure) -> Graph:
        gamma, theta = (np.asarray(part, float).sum(axis=0) for part in logits)
        exists, scores = gamma > 0, None
        if self.confounders:
            scores = np.asarray(confounder_scores(logits))
            exists &= scores < self.confounder_threshold
        existence, orientation = (np.array(part) for part in beliefs(logits))
        np.fill_diagonal(existence, 0)
        return Graph(
            existence, orientation, scores, exists & (theta > 0), make_acyclic(exists, theta)
        )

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


def masked_losses(
    network: Conditional, networks: Any, values: Array, weights: Array, masks: Array
) -> Array:
    """Each variable's weighted loss on one-hot rows [N, K, rows] under each mask, as [masks, N].

    As training goes on, most masks give a variable the same parents. Each set is scored only once.
    """
    count = len(masks)

    def one_variable(own: tuple[Any, Array, Array]) -> Array:
        weights_of_network, parents, observed = own
        signs = 2 * parents.astype(jnp.float32) - 1
        first_alike = jnp.argmax(signs @ signs.T == len(values), axis=1)
        is_first = first_alike == jnp.arange(count)
        distinct = jnp.flatnonzero(is_first, size=count + _MASKS_AT_ONCE, fill_value=0)
        embedded: Any = network.apply(weights_of_network, values, method="embed")

        def score(block: Array, losses: Array) -> Array:
            which = jax.lax.dynamic_slice_in_dim(distinct, block * _MASKS_AT_ONCE, _MASKS_AT_ONCE)
            sums = einsum("mn,nhr->mhr", parents[which].astype(jnp.float32), embedded)
            head = functools.partial(network.apply, weights_of_network, method="from_sum")
            log_p: Any = jax.vmap(head)(sums)
            return losses.at[which].set(-jnp.sum(log_p * (observed * weights), axis=(1, 2)))

        blocks = -(-is_first.sum() // _MASKS_AT_ONCE)
        return jax.lax.fori_loop(0, blocks, score, jnp.zeros(count, jnp.float32))[first_alike]

    return jax.lax.map(one_variable, (networks, masks.transpose(2, 0, 1), values)).T


def learn(
    settings: GraphENCO, seed: Array, problem: Problem, stop: Callable[[], bool] | None = None
) -> Structure:
    """Train once. `stop` is called on the host after each round, and may end the run."""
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

    learner = plain._replace(init=init)
    if stop is not None:
        learner = learner._replace(
            readout=lambda *_: io_callback(stop, jax.ShapeDtypeStruct((), bool)),
            converged=lambda history, rounds: history.any(),
        )
    rounds = settings.epochs // 2 if settings.orientation_steps else settings.epochs
    return train(fast_key(seed), learner, Source.constant(problem), rounds).params["graph"]


def _passes(key: Array, items: int, size: int, steps: int) -> Array:
    """Batches of indices [steps, size] from shuffled passes, each without its incomplete batch."""
    per_pass = items // size
    keys = jax.random.split(key, -(-steps // per_pass))
    orders = jax.vmap(lambda key: jax.random.permutation(key, items))(keys)
    return orders[:, : per_pass * size].reshape(-1, size)[:steps]


def _one_hot(rows: Array, categories: int) -> Array:
    # Without the barrier, the rows are gathered again for each network.
    return jax.lax.optimization_barrier(
        jax.nn.one_hot(rows.T, categories, dtype=jnp.float32, axis=1)
    )


def _checked(data: Experiments) -> tuple[np.ndarray, np.ndarray]:
    """All real rows, and the target of each or -1."""
    if not isinstance(data, Experiments):
        raise InputError("`data` must be a bcd_jax.simulate.Experiments")
    arrays: dict[str, Any] = {name: np.asarray(values) for name, values in vars(data).items()}
    for name, values in arrays.items():
        if not np.issubdtype(values.dtype, np.integer):
            raise InputError(f"`{name}` must hold whole numbers, got {values.dtype}")
    observed, intervened, counts = arrays.values()
    if observed.ndim != 2 or observed.shape[0] < 1 or observed.shape[1] < 2:
        raise InputError(f"`observational` must be rows × at least 2 columns, got {observed.shape}")
    variables = observed.shape[1]
    if intervened.ndim != 3 or intervened.shape[::2] != (variables, variables):
        raise InputError(
            f"`interventional` must be {variables} × rows × {variables}, got {intervened.shape}"
        )
    most = intervened.shape[1]
    if counts.shape != (variables,) or counts.min() < 0 or counts.max() > most:
        raise InputError(f"`counts` must be {variables} numbers from 0 to {most}")
    if not counts.any():
        raise InputError("ENCO needs interventions, and `counts` is 0 for every variable")
    values = np.concatenate([observed, intervened[np.arange(most) < counts[:, None]]])
    if values.min() < 0:
        column = values.min(axis=0).argmin()
        raise InputError(f"column {column} holds {values.min()}; categories are coded from 0")
    checks.categories(int(values.max()) + 1)
    return values, np.repeat(np.arange(-1, variables), [len(observed), *counts.tolist()])
