"""Algorithm 1 of Chikahara's poster, as two phases of the shared loop."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax._base import checks
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.networks import Masked, expand
from bcd_jax.simulate.randomness import open_uniform
from bcd_jax.training import Learner, Params, Phase, Source, Trained, train

_STEPS = {"mean": 30, "variance": 15}  # in a round
_GRAPHS, _ROWS_A_GRAPH = 8, 16  # in a step
_WARM_ROUNDS = 6  # in which the order stays as it started, while the networks learn
_WINDOW = 10  # rounds that the stopping rule averages
_TOLERANCE = 0.002  # the gain over a window, in nats a cell, at which training stops
_GRAPH_RATE = 0.03  # Adam's step size for the edges and the order
_LEAST_SCALE = 0.01


class Problem(NamedTuple):
    columns: Any  # [N, rows]  standardised
    used: Any  # [N, rows]  whether a row counts for that variable
    known: Constraints
    first_positions: Any  # [N]  ψ
    first_logits: Any  # [2, N, N]


class Data(NamedTuple):
    problem: Problem
    features: Array

    @classmethod
    def of(cls, problem: Problem) -> "Data":
        return cls(problem, expand(problem.columns))


class Noise(NamedTuple):
    """What makes graphs from the parameters."""

    gumbel: Array  # [..., N]
    logistic: Array  # [..., 2, N, N]


def draw_noise(key: Array, shape: tuple[int, ...], variables: int) -> Noise:
    order_key, edge_key = jax.random.split(key)
    uniform = open_uniform(edge_key, (*shape, 2, variables, variables))
    gumbel = -jnp.log(-jnp.log(open_uniform(order_key, (*shape, variables))))
    return Noise(gumbel, jnp.log(uniform / (1 - uniform)))


@jax.custom_vjp
def scale_gradient(value: Array, factor: Array) -> Array:
    """`value`, with its gradient multiplied by `factor`."""
    return value


scale_gradient.defvjp(lambda value, factor: (value, factor), lambda factor, up: (up * factor, None))


class Variational(Options, kw_only=True):
    """The hyper-parameters, which the poster leaves open."""

    rounds: int = option(120, "the most rounds of the two phases", checks.whole)
    hidden: int = option(8, "tanh units in each network", checks.whole)
    learning_rate: float = option(0.01, "of the networks", checks.positive, traced=True)
    temperature: float = option(2.0, "of SoftSort and Gumbel-softmax", checks.positive, traced=True)
    kl_weight: float = option(2.0, "λ of the KL term", checks.not_negative, traced=True)
    weight_penalty: float = option(
        8.0, "λ of the squared weights", checks.not_negative, traced=True
    )

    def run(self, key: Array, problem: Problem) -> Trained:
        """One restart. Its history is the loss of each round."""
        source = Source.constant(Data.of(problem))
        return train(key, self.learner(problem.known), source, self.rounds)

    def working_bytes(self, variables: int, rows: int, samples: int) -> int:
        """An upper estimate for one restart, and for this many graphs drawn from it."""
        features = 24 * variables * rows
        a_step = 8 * variables * (variables + self.hidden) * _GRAPHS * _ROWS_A_GRAPH
        noise = 4 * variables**2 * (_GRAPHS * max(_STEPS.values()) + 2 * samples)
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
            return (done >= _WARM_ROUNDS + 2 * _WINDOW) & (gain < _TOLERANCE * len(known.before))

        phases = self._phase("mean", project=project), self._phase("variance")
        return Learner(
            self._init,
            phases,
            lambda params, data, losses: jnp.concatenate(losses).mean(),
            converged,
        )

    def sample_graphs(self, params: Params, known: Constraints, noise: Noise) -> Array:
        """The adjacency matrices [2, N, N] for one draw of the noise."""
        logits = jnp.stack([params[group]["logits"] for group in _STEPS])
        order = graphs.precedence(
            params["mean"]["positions"], noise.gumbel, known.before, self.temperature
        )
        return order * graphs.edges(logits, noise.logistic, known, self.temperature)

    def _loss(self, params: Params, data: Data, drawn: tuple[Array, Noise], scaled: bool) -> Array:
        """The negative ELBO over the number of rows, on a batch.

        If `scaled`, each row's gradient by its mean is multiplied by its variance, the inverse of
        the loss's curvature there.
        """
        problem, (rows, noise) = data.problem, drawn
        variables, count = problem.columns.shape
        sampled = jax.vmap(self.sample_graphs, (None, None, 0), -1)(params, problem.known, noise)
        masks, features = jnp.tile(sampled, _ROWS_A_GRAPH), data.features[..., rows]
        mean, raw_scale = (
            jnp.asarray(Masked(self.hidden).apply(params[group]["network"], features, mask))
            for group, mask in zip(_STEPS, masks, strict=True)
        )
        scale = _LEAST_SCALE + jnp.exp(raw_scale.clip(max=10))
        if scaled:
            mean = scale_gradient(mean, scale**2)
        cells = ((problem.columns[:, rows] - mean) / scale) ** 2 / 2 + jnp.log(scale)
        penalty = sum(
            self.kl_weight
            * graphs.divergence(params[group]["logits"], -jnp.log(variables), allowed)
            + self.weight_penalty * _squared_weights(params[group]["network"])
            for group, allowed in zip(_STEPS, problem.known.allowed, strict=True)
        )
        return jnp.sum(cells * problem.used[:, rows]) / len(rows) + penalty / count

    def _init(self, key: Array, data: Data) -> Params:
        problem, features = data.problem, data.features[..., :1]
        masks = jnp.zeros((*problem.known.before.shape, 1))
        params = {
            group: {"network": Masked(self.hidden).init(key, features, masks), "logits": logits}
            for group, key, logits in zip(
                _STEPS, jax.random.split(key), problem.first_logits, strict=True
            )
        }
        params["mean"]["positions"] = problem.first_positions
        return params

    def _phase(self, group: str, **fields: Any) -> Phase:
        def waiting(rounds: float) -> optax.Schedule:
            return lambda step: _GRAPH_RATE * (step >= rounds * _STEPS[group])

        optimizers = {
            "network": optax.adam(self.learning_rate),
            "logits": optax.adam(waiting(_WARM_ROUNDS / 2)),
            "positions": optax.adam(waiting(_WARM_ROUNDS)),
        }
        optimizer = optax.partition(optimizers, lambda params: {name: name for name in params})
        loss = functools.partial(self._loss, scaled=group == "mean")
        return Phase.from_loss(group, loss, optimizer, steps=_STEPS[group], draw=_draw, **fields)


def _draw(key: Array, params: Params, data: Data, steps: int) -> tuple[Array, Noise]:
    rows_key, noise_key = jax.random.split(key)
    variables, count = data.problem.columns.shape
    rows = jax.random.randint(rows_key, (steps, _GRAPHS * _ROWS_A_GRAPH), 0, count)
    return rows, draw_noise(noise_key, (steps, _GRAPHS), variables)


def _squared_weights(network: Params) -> Array:
    return optax.tree.norm(
        [network["params"][name] for name in ("curves", "inner", "outer")], squared=True
    )
