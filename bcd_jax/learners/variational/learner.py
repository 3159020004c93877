"""Algorithm 1 of Chikahara's poster, as two phases of the shared loop."""

import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bcd_jax._base.errors import InputError
from bcd_jax.graphs.knowledge import Constraints, Knowledge
from bcd_jax.learners.base import EPS_ROOT, GraphRun
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.annealed import Annealed, batch_rows
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.learners.variational.poster import GRAPHS, Poster
from bcd_jax.learners.variational.problem import FARTHEST, Data, Noise, Problem, draw_noise
from bcd_jax.learners.variational.settings import STEPS, Settings, edge_logits
from bcd_jax.training import Gradient, Learner, Params, Phase, Source, Trained, train

_WINDOW = 10  # rounds that the stopping rule averages
_TOLERANCE = 0.002  # the gain over a window, in nats a cell, at which training stops
_DRAWS = 2000  # of graphs, where knowledge leaves their probabilities no closed form


class Objective(Protocol):
    """What the phases descend, and how fast."""

    @property
    def first_logit(self) -> float:
        """Of every edge, in a cold start."""

    @property
    def planned_rounds(self) -> float:
        """Those that the stopping rule leaves out."""

    def rates(self, rounds: Array) -> dict[str, Array | float]:
        """Adam's step size for each part of a group, or for the networks a factor on theirs."""

    def draw(self, key: Array, params: Params, data: Data, steps: int) -> tuple[Array, Noise]:
        """The rows and the noise of each step."""

    def gradient(
        self, params: Params, data: Data, drawn: tuple[Array, Noise], group: str
    ) -> Gradient:
        """For the phase that moves this group."""


class Variational(Settings):
    """Gumbel top-k and SoftSort for the order, and Gumbel-softmax for the edges."""

    @property
    def objective(self) -> Objective:
        return Poster(self) if self.poster else Annealed(self)

    def run(self, key: Array, rows: Any, knowledge: Knowledge | None = None) -> GraphRun:
        """Train once on numbers [rows, N]. The knowledge names columns by their places, from 0.

        `edge_probabilities` is [2, N, N], for the mean and the variance. The history is the loss of
        each round, and 0 after training has stopped.
        """
        columns = _standardised(rows).T
        variables = len(columns)
        known = Constraints.of(knowledge or Knowledge(), [str(at) for at in range(variables)])
        problem = Problem(
            columns.clip(-FARTHEST, FARTHEST),
            jnp.ones(columns.shape, bool),
            known,
            jnp.zeros(variables, jnp.float32),
            jnp.full((2, variables, variables), self.objective.first_logit, jnp.float32),
        )
        train_key, graphs_key = jax.random.split(key)
        params, history, *_ = self.train(train_key, problem)
        if knowledge:
            noise = draw_noise(graphs_key, (_DRAWS,), variables)
            drawn = jax.vmap(lambda one: self.sample_graphs(params, known, one))(noise)
            return GraphRun(drawn.mean(axis=0), history, params)
        # The difference of two Gumbels is logistic.
        positions = params["mean"]["positions"]
        earlier = jax.nn.sigmoid(positions - positions[:, None]) * known.allowed
        return GraphRun(earlier * jax.nn.sigmoid(edge_logits(params)), history, params)

    def train(self, key: Array, problem: Problem) -> Trained:
        return train(key, self.learner(problem.known), counting(Data.of(problem)), self.rounds)

    def working_bytes(self, variables: int, rows: int, samples: int) -> int:
        """An upper estimate for one restart, and for this many graphs drawn from it."""
        features = 24 * variables * rows
        a_step = 24 * variables * (variables + self.hidden) * (batch_rows(variables) + variables)
        noise = 4 * variables**2 * (GRAPHS * max(STEPS.values()) + 2 * samples)
        return 4 * (features + a_step + noise)

    def learner(self, known: Constraints) -> Learner:
        def project(group: Params) -> Params:
            positions = jax.lax.cond(
                known.before.any(),
                graphs.project,
                lambda positions, _: positions,
                group["positions"],
                known.before,
            )
            return {**group, "positions": positions}

        def converged(losses: Array, done: Array) -> Array:
            age = (done - 1 - jnp.arange(len(losses))) // _WINDOW
            gain = jnp.sum(losses * (age == 1) - losses * (age == 0)) / _WINDOW
            ready = done >= self.objective.planned_rounds + 2 * _WINDOW
            return ready & (gain < _TOLERANCE * len(known.before))

        phases = self._phase("mean", project=project), self._phase("variance")
        return Learner(
            self._init,
            phases,
            lambda params, data, losses: jnp.concatenate(losses).mean(),
            converged,
        )

    def sample_graphs(self, params: Params, known: Constraints, noise: Noise) -> Array:
        """The answer's adjacency matrices [2, N, N] for one draw of the noise."""
        arguments = params["mean"]["positions"], edge_logits(params), noise, known
        return graphs.sample(*arguments, self.temperature if self.poster else 1)

    def _init(self, key: Array, data: Data) -> Params:
        problem, features = data.problem, data.features[..., :1]
        network = Masked(len(features), self.hidden)
        masks = jnp.zeros((*problem.known.before.shape, 1))
        params = {
            group: {"network": network.init(key, features, masks), "logits": logits}
            for group, key, logits in zip(
                STEPS, jax.random.split(key), problem.first_logits, strict=True
            )
        }
        params["mean"]["positions"] = problem.first_positions
        return params

    def _phase(self, group: str, **fields: Any) -> Phase:
        objective, steps = self.objective, STEPS[group]

        def rate(step: Array, part: str) -> Array | float:
            planned, own = objective.rates(step // steps)[part], self.learning_rate
            return (own(step) if callable(own) else own) * planned if part == "network" else planned

        def optimizer(part: str) -> optax.GradientTransformation:
            if part == "network" or not self.optimizer:
                return optax.adam(functools.partial(rate, part=part), eps_root=EPS_ROOT)
            return optax.conditionally_mask(self.optimizer, lambda step: rate(step, part) > 0)

        optimizers = {part: optimizer(part) for part in ("network", "logits", "positions")}
        by_part = optax.partition(optimizers, lambda params: {part: part for part in params})
        gradient = functools.partial(objective.gradient, group=group)
        return Phase(group, gradient, by_part, steps, draw=objective.draw, **fields)


def _standardised(rows: Any) -> Array:
    traced = isinstance(rows, jax.core.Tracer)
    rows = rows if traced else np.asarray(rows, float)
    if rows.ndim != 2 or min(rows.shape) < 2:
        raise InputError(f"`rows` must be at least 2 rows × 2 columns, got {rows.shape}")
    if not traced:
        for column in np.flatnonzero(~np.isfinite(rows).all(axis=0) | (np.ptp(rows, axis=0) == 0)):
            raise InputError(f"column {column} of `rows` is constant, or has NaN or infinity")
    return jnp.asarray((rows - rows.mean(axis=0)) / rows.std(axis=0), jnp.float32)


def counting(data: Data) -> Source:
    """The same table in every round, with the number of rounds so far."""
    return Source(lambda key: data, lambda key, data: data._replace(rounds=data.rounds + 1))
