"""Algorithm 1 of Chikahara's poster, as two phases of the shared loop."""

import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.annealed import Annealed, batch_rows
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.learners.variational.poster import GRAPHS, Poster
from bcd_jax.learners.variational.problem import Data, Noise, Problem
from bcd_jax.learners.variational.settings import STEPS, Settings, edge_logits
from bcd_jax.training import Learner, Params, Phase, Source, Trained, train

_WINDOW = 10  # rounds that the stopping rule averages
_TOLERANCE = 0.002  # the gain over a window, in nats a cell, at which training stops


class Objective(Protocol):
    """What the phases descend, and how fast."""

    @property
    def first_logit(self) -> float:
        """Of every edge, in a cold start."""

    @property
    def planned_rounds(self) -> float:
        """Those that the stopping rule leaves out."""

    def rates(self, rounds: Array) -> dict[str, Array | float]:
        """Adam's step size for each part of a group, after this many rounds."""

    def draw(self, key: Array, params: Params, data: Data, steps: int) -> tuple[Array, Noise]:
        """The rows and the noise of each step."""

    def loss(self, params: Params, data: Data, drawn: tuple[Array, Noise], group: str) -> Array:
        """For the phase that moves this group."""


class Variational(Settings, kw_only=True):  # type: ignore[misc]
    """Gumbel top-k and SoftSort for the order, and Gumbel-softmax for the edges."""

    @property
    def objective(self) -> Objective:
        return Poster(self) if self.poster else Annealed(self)

    def run(self, key: Array, problem: Problem) -> Trained:
        """One restart. Its history is the loss of each round."""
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

        def adam(part: str) -> optax.GradientTransformation:
            return optax.adam(lambda step: objective.rates(step // steps)[part])

        optimizers = {part: adam(part) for part in ("network", "logits", "positions")}
        optimizer = optax.partition(optimizers, lambda params: {part: part for part in params})
        loss = functools.partial(objective.loss, group=group)
        return Phase.from_loss(group, loss, optimizer, steps=steps, draw=objective.draw, **fields)


def counting(data: Data) -> Source:
    """The same table in every round, with the number of rounds so far."""
    return Source(lambda key: data, lambda key, data: data._replace(rounds=data.rounds + 1))
