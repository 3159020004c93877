"""The poster's own objective: a normal likelihood, differentiated straight through the draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.problem import Data, Noise, draw_noise
from bcd_jax.learners.variational.settings import BATCH_ROWS, Settings, edge_logits
from bcd_jax.training import Gradient, Params, descent

GRAPHS = 8  # in a step, which share the batch's rows
_WARM_ROUNDS = 6  # in which the order stays as it started, while the networks learn
_GRAPH_RATE = 0.03  # Adam's step size for the edges and the order
_LEAST_SCALE = 0.01


@jax.custom_vjp
def scale_gradient(value: Array, factor: Array) -> Array:
    """`value`, with its gradient multiplied by `factor`."""
    return value


scale_gradient.defvjp(lambda value, factor: (value, factor), lambda factor, up: (up * factor, None))


class Poster(NamedTuple):
    settings: Settings

    @property
    def first_logit(self) -> float:
        return 0

    @property
    def planned_rounds(self) -> float:
        return _WARM_ROUNDS

    def rates(self, rounds: Array) -> dict[str, Array | float]:
        return {
            "network": 1,
            "logits": _GRAPH_RATE * (rounds >= _WARM_ROUNDS / 2),
            "positions": _GRAPH_RATE * (rounds >= _WARM_ROUNDS),
        }

    def draw(self, key: Array, params: Params, data: Data, steps: int) -> tuple[Array, Noise]:
        rows_key, noise_key = jax.random.split(key)
        variables, count = data.problem.columns.shape
        rows = jax.random.randint(rows_key, (steps, BATCH_ROWS), 0, count)
        return rows, draw_noise(noise_key, (steps, GRAPHS), variables)

    def gradient(
        self, params: Params, data: Data, drawn: tuple[Array, Noise], group: str
    ) -> Gradient:
        return descent(
            lambda moving: self.loss({**params, group: moving}, data, drawn, group), params[group]
        )

    def loss(self, params: Params, data: Data, drawn: tuple[Array, Noise], group: str) -> Array:
        """The negative ELBO over the number of rows, on a batch.

        For the mean's group, each row's gradient by its mean is multiplied by its variance, the
        inverse of the loss's curvature there.
        """
        settings, known, (rows, noise) = self.settings, data.problem.known, drawn
        variables, count = data.problem.columns.shape
        batch, networks, logits = data.batch(rows), settings.networks(params), edge_logits(params)
        sampled = jax.vmap(graphs.sample, (None, None, 0, None, None), -1)(
            params["mean"]["positions"], logits, noise, known, settings.temperature
        )
        mean, raw_scale = (
            network(batch.features, jnp.tile(masks, BATCH_ROWS // GRAPHS))
            for network, masks in zip(networks, sampled, strict=True)
        )
        scale = _LEAST_SCALE + jnp.exp(raw_scale.clip(max=10))
        if group == "mean":
            mean = scale_gradient(mean, scale**2)
        cells = ((batch.columns - mean) / scale) ** 2 / 2 + jnp.log(scale)
        divergence = graphs.divergence(logits, -jnp.log(variables), known.allowed)
        squares = jnp.array([sum(map(jnp.sum, one.squared_weights())) for one in networks])
        penalty = settings.kl_weight * divergence + jnp.sum(settings.weight_penalties() * squares)
        return jnp.sum(cells * batch.used) / len(rows) + penalty / count
