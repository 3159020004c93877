"""ENCO as phases of the shared loop, for any number of variables.

An epoch fits the networks to observational rows under random masks, and then moves the graph's
logits by how much each edge helps those networks on interventional rows. A subclass says where the
rows come from.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.randomness import open_uniform
from bcd_jax.learners.base import EPS_ROOT, Options, optimizer_option, option
from bcd_jax.learners.enco.adam import by_shares, entrywise_adam
from bcd_jax.learners.enco.networks import Conditional, Examples, mean_loss
from bcd_jax.learners.enco.structure import Structure, edge_probabilities, estimate
from bcd_jax.training import Gradient, Learner, Params, Phase, ReadoutFn


class Trial(NamedTuple):
    """The input of one graph step."""

    key: Array  # for its masks
    target: Array
    batch: Any  # whatever `_losses` reads


class Core(Options):
    """The hyper-parameters that any ENCO has, with its authors' defaults."""

    epochs: int = option(30, "epochs of distribution steps and then graph steps", checks.whole)
    distribution_steps: int = option(1000, "steps on the networks in an epoch", checks.whole)
    graph_steps: int = option(100, "steps on γ and θ in an epoch", checks.whole)
    graphs: int = option(
        100, "graphs drawn in a graph step", functools.partial(checks.whole, least=2)
    )
    hidden: int = option(64, "width of the networks", checks.whole)
    batch_size: int = option(128, "rows in a batch", checks.whole)
    sparsity: float = option(0.004, "λ_sparse, an edge's price", checks.not_negative, traced=True)
    learning_rate: float = option(5e-3, "Adam's step size for the networks", checks.step_size, True)
    existence_rate: float = option(0.02, "Adam's step size for γ", checks.positive, traced=True)
    orientation_rate: float = option(0.1, "Adam's step size for θ", checks.positive, traced=True)
    weight_decay: float = option(0.0, "L2 penalty on the networks", checks.not_negative, True)
    optimizer: Any = optimizer_option("γ and θ, in place of Adam")

    def _draw_examples(self, key: Array, params: Params, data: Any, steps: int) -> Any:
        raise NotImplementedError

    def _examples(self, network: Conditional, params: Params, data: Any, drawn: Any) -> Examples:
        raise NotImplementedError

    def _draw_trials(
        self, network: Conditional, key: Array, params: Params, data: Any, steps: int
    ) -> Trial:
        raise NotImplementedError

    def _losses(
        self, network: Conditional, params: Params, data: Any, trial: Trial, masks: Array
    ) -> Array:
        """Each variable's mean loss on the trial's batch under each mask, as [masks, N]."""
        raise NotImplementedError

    def _learner(
        self,
        categories: int,
        targeted: Array,
        readout: ReadoutFn,
        confounders: bool = False,
        orientation_steps: int = 0,
    ) -> Learner:
        """A round is an epoch or, with `orientation_steps`, two: the first leaves γ alone."""
        variables = len(targeted)
        network = Conditional(variables, categories, self.hidden)

        def init(key: Array, data: Any) -> Params:
            zeros = jnp.zeros((1, variables, variables), jnp.float32)
            return {
                "networks": network.init_all(key),
                "graph": Structure(zeros.repeat(1 + confounders, 0), zeros),
            }

        def loss(params: Params, data: Any, drawn: Any) -> Array:
            examples = self._examples(network, params, data, drawn)
            return mean_loss(network, params["networks"], examples)

        def graph_gradient(params: Params, data: Any, trial: Trial, turning: bool) -> Gradient:
            logits = params["graph"]
            shape = (2 if turning else self.graphs, variables, variables)
            masks = open_uniform(trial.key, shape) < edge_probabilities(logits)
            if turning:
                index = jnp.arange(variables)
                leaving = (index[:, None] == trial.target) & (index != trial.target)
                masks = jnp.concatenate([masks, masks ^ leaving])
            losses = self._losses(network, params, data, trial, masks)
            slope, shares = estimate(logits, masks, losses, trial.target, targeted, self.sparsity)
            if turning:
                shares = shares._replace(existence=jnp.zeros_like(shares.existence))
            return Gradient(slope, optimizer_args={"shares": shares, "value": losses.mean()})

        adam = optax.chain(
            optax.add_decayed_weights(self.weight_decay),
            optax.adam(self.learning_rate, eps_root=EPS_ROOT),
        )
        distribution = Phase.from_loss(
            "networks", loss, adam, steps=self.distribution_steps, draw=self._draw_examples
        )
        rates = Structure(self.existence_rate, self.orientation_rate)
        usual = entrywise_adam(rates, b2=Structure(0.9, 0.999))
        graph = Phase(
            "graph",
            functools.partial(graph_gradient, turning=False),
            optax.chain(self.optimizer, by_shares()) if self.optimizer else usual,
            self.graph_steps,
            draw=functools.partial(self._draw_trials, network),
        )
        if not orientation_steps:
            return Learner(init, (distribution, graph), readout)
        turn = functools.partial(graph_gradient, turning=True)
        orientation = graph._replace(gradient=turn, steps=orientation_steps)
        return Learner(init, (distribution, orientation, distribution, graph), readout)
