"""ENCO's model and objective, trained with less noise and less overfitting.

The authors' networks see each of 5000 rows 770 times and learn them by heart, which costs the weak
edges of a variable with many parents. Their graph steps compare different random graphs, so a weak
edge's effect is buried in the noise of the strong ones. Here the networks take few steps under a
prior that grows with their inputs, and an edge's effect comes from flipping that edge alone.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax._base import checks
from bcd_jax.learners.base import Options, option
from bcd_jax.learners.enco.batches import draw_batches, draw_parents, fitted_examples, one_hot
from bcd_jax.learners.enco.masks import flip_effects
from bcd_jax.learners.enco.misfit import misfit
from bcd_jax.learners.enco.networks import Conditional, mean_loss
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.structure import (
    CERTAIN,
    UNTARGETED_DAMPING,
    Structure,
    along_paths,
    beliefs,
    edge_probabilities,
)
from bcd_jax.training import Gradient, Learner, Params, Phase

_HIDDEN = 32  # the authors' advice for a CPU
_BATCH = 128
_FEWEST_NETWORK_STEPS, _MOST_NETWORK_STEPS = 100, 250  # between them, a pass over the rows
_NETWORK_RATE = 0.01  # falls to 0 in each epoch, so it averages the authors' 0.005
_INPUTS_A_UNIT_OF_PRECISION = 8  # chosen on simulated networks with 1 to 24 parents a variable

_GRAPH_STEPS = 40  # a pass over 5000 rows
_MOST_EXISTENCE = 9.0  # of |γ|: sure to 10⁻⁴, and near enough to 0 to come back from
_SETTLED = 3.0  # of |θ|, where the other direction is in 5% of the masks
# An edge that is dropped is soon forgotten by its network. So the graph starts slowly, and neither
# cycles nor misfit cost it an edge before the networks have learned.
_RATE_GAINED_AN_EPOCH, _TOP_RATES = 0.01, Structure(0.2, 0.1)
_EPOCHS_WITH_CYCLES, _EPOCHS_WITHOUT_MISFIT = 5, 10


class Outcome(NamedTuple):
    """What a run has found after an epoch."""

    logits: Structure
    misfits: Any  # [N]  in nats a row


class Refined(Options):
    """The settings that do not follow from the table's size."""

    epochs: int = option(30, "epochs of steps on the networks and then the graph", checks.whole)
    sparsity: float = option(0.004, "an edge's price", checks.not_negative, traced=True)
    prices_misfit: bool = option(True, "add a variable's misfit to that price", checks.switch)

    def _rounds(self) -> int:
        return self.epochs

    def _working_floats(self, variables: int, categories: int) -> int:
        # As `OnRows`, but with two parts of the networks' gradient, and the flips of one variable.
        flips = 4 * variables * _HIDDEN * _BATCH
        return variables**2 * (categories * (2 * _BATCH + 9 * _HIDDEN) + 4 * _BATCH) + flips

    def _learner_on(self, problem: Problem, epoch: Array) -> Learner:
        variables, categories = problem.has_level.shape
        network = Conditional(variables, categories, _HIDDEN)

        def init(key: Array, data: Problem) -> Params:
            zeros = jnp.zeros((1, variables, variables), jnp.float32)
            return data.start({"networks": network.init_all(key), "graph": Structure(zeros, zeros)})

        def readout(params: Params, data: Problem, records: tuple[Any, ...]) -> Outcome:
            return Outcome(_in_force(params["graph"], epoch), records[1][0])

        phases = _network_phase(network, problem, epoch), self._graph_phase(network, problem, epoch)
        return Learner(init, phases, readout)

    def _graph_phase(self, network: Conditional, problem: Problem, epoch: Array) -> Phase:
        judged, variables = problem.trials.shape
        index = jnp.arange(variables)
        never = ~jnp.isin(index, problem.targets)
        untargeted = never[:, None] & never
        pays_misfit = self.prices_misfit & (epoch >= _EPOCHS_WITHOUT_MISFIT)

        def draw(key: Array, params: Params, data: Problem, steps: int) -> Any:
            batches, keys = draw_batches(key, judged, _BATCH, steps)
            first_pass = batches[: judged // batches.shape[1]]
            # An edge of unknown direction has a probability of a half.
            graph = edge_probabilities(_in_force(params["graph"], epoch)) > 0.25
            found = misfit(network, params["networks"], graph, data, first_pass)
            return batches, keys, jnp.broadcast_to(found, (steps, variables))

        def gradient(params: Params, data: Problem, drawn: Any) -> Gradient:
            rows, key, misfits = drawn
            values = one_hot(data.trials[rows], network.categories)
            logits = _in_force(params["graph"], epoch)
            parents = draw_parents(key, edge_probabilities(logits), len(rows))
            effects = flip_effects(network, params["networks"], values, parents)
            prices = self.sparsity + pays_misfit * misfits
            is_target = data.targets[data.experiment_of(rows)] == index[:, None]
            existence, orientation = slopes(logits, effects, is_target, untargeted, prices)
            orientation += _restraint(params["graph"].orientation, judged)
            return Gradient(Structure(existence, orientation), record=misfits)

        adam = _graph_optimizer(epoch, untargeted)
        return Phase("graph", gradient, adam, _GRAPH_STEPS, _bounded, draw)


def slopes(
    logits: Structure, effects: Array, is_target: Array, untargeted: Array, prices: Array
) -> Structure:
    """ENCO's gradients from a batch that mixes the experiments, so that all rows count alike.

    `effects` is Δ as [cause, effect, rows], and `is_target` is [N, rows]. The factors σ′ are left
    out, as in a natural gradient: they would stall a belief at about 0.98, and in the other 2% of
    the masks any stand-in for the missing parent earns its price.
    """
    exists, points = beliefs(logits)
    follows_parents = ~is_target
    off_diagonal = 1 - jnp.eye(len(exists), dtype=exists.dtype)
    existence = points * ((effects + prices[:, None]) * follows_parents).mean(axis=-1)
    tells_direction = follows_parents & (is_target[:, None] | untargeted[..., None])
    pull = exists * (effects * tells_direction).mean(axis=-1)
    return Structure((existence * off_diagonal)[None], (pull - pull.T)[None])


def _restraint(theta: Array, judged: int) -> Array:
    """With θ / n in its gradient, θ comes to rest at the log-likelihood ratio of the n rows.

    Otherwise the faintest evidence for a direction would end in certainty. Once a direction is
    settled, the networks forget the other, and with it the evidence that would hold θ in place.
    """
    return jnp.where(jnp.abs(theta) < _SETTLED, theta / judged, 0)


def _graph_optimizer(epoch: Array, untargeted: Array) -> optax.GradientTransformation:
    """Adam, with a rate for γ and one for each entry of θ."""
    rising = _RATE_GAINED_AN_EPOCH * (epoch + 1)
    existence, orientation = (jnp.minimum(rising, top) for top in _TOP_RATES)
    rates = Structure(existence, orientation * jnp.where(untargeted, UNTARGETED_DAMPING, 1))

    def descend(steps: Any, params: Any) -> Any:
        return jax.tree.map(lambda step, rate: -rate * step, steps, rates)

    return optax.chain(optax.scale_by_adam(b2=0.99), optax.stateless(descend))


def _network_phase(network: Conditional, problem: Problem, epoch: Array) -> Phase:
    fitted = len(problem.fitted)
    steps = min(max(fitted // _BATCH, _FEWEST_NETWORK_STEPS), _MOST_NETWORK_STEPS)

    def draw(key: Array, params: Params, data: Problem, steps: int) -> Any:
        edges = edge_probabilities(_in_force(params["graph"], epoch))
        batches, keys = draw_batches(key, fitted, _BATCH, steps)
        return batches, keys, jnp.broadcast_to(edges, (steps, *edges.shape))

    def gradient(params: Params, data: Problem, drawn: Any) -> Gradient:
        networks, (rows, key, edges) = params["networks"], drawn
        # A network has to stay as good without any one parent, or that parent would look needed.
        # Of k parents, each is missing from one row in k + 1.
        parents = jnp.maximum(edges.sum(axis=0), 1)
        examples = fitted_examples(data, rows, key, jnp.minimum(edges, parents / (parents + 1)))
        slope = jax.grad(functools.partial(mean_loss, network))(networks, examples)
        # A normal prior whose variance falls with the number of inputs, as in the usual scaling.
        inputs = 1 + (data.has_level.sum(axis=1)[:, None] * edges).sum(axis=0)
        decay = inputs / _INPUTS_A_UNIT_OF_PRECISION / data.fitted.size
        add_decay = jax.vmap(lambda slope, weights, by: optax.tree.add_scale(slope, by, weights))
        return Gradient(add_decay(slope, networks, decay))

    adam = optax.adam(lambda count: _NETWORK_RATE * (1 - count % steps / steps))
    return Phase("networks", gradient, adam, steps, draw=draw)


def _in_force(logits: Structure, epoch: Array) -> Structure:
    """The beliefs that masks are drawn from.

    A descendant predicts a variable well, and as its parent it would bring in the descendant's
    other causes too. So cycles are broken during training, and not only after it.
    """
    return optax.tree.where(epoch < _EPOCHS_WITH_CYCLES, logits, along_paths(logits))


def _bounded(logits: Structure) -> Structure:
    gamma = logits.existence
    is_known = jnp.abs(gamma) > CERTAIN / 2
    clipped = jnp.clip(gamma, -_MOST_EXISTENCE, _MOST_EXISTENCE)
    return logits._replace(existence=jnp.where(is_known, gamma, clipped))
