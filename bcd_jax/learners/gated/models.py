"""MM and CM of Schwabe et al. (section 4.2, appendix A.5), as one phase of the shared loop."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.compilation import in_every_run
from bcd_jax._base.randomness import open_uniform
from bcd_jax.learners.base import EPS_ROOT, PairLearner, Run, optimizer_option, option
from bcd_jax.learners.gated import arithmetic, kernel, one_pass
from bcd_jax.learners.gated.objective import GATES, Batch, Model, loss
from bcd_jax.simulate import Environment, Scenario, first_environment, next_environment
from bcd_jax.simulate.interventions import require_pair
from bcd_jax.simulate.pairs import sample_cells
from bcd_jax.training import Gradient, Learner, Params, Phase, Source, descent, train


class _Epoch(NamedTuple):
    environment: Environment
    cells: Array  # [batches, rows]  of `Batch`


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _slope(model: Model, batch: Batch, temperature: Array, gate: str) -> Model:
    """The gradient of `loss`, on a CPU in closed form."""
    fast = one_pass if model.weights.size <= one_pass.MOST_WEIGHTS else kernel
    return jax.lax.platform_dependent(
        model,
        batch,
        temperature,
        cpu=functools.partial(fast.gradient, gate=gate),
        default=jax.grad(functools.partial(loss, gate=gate)),
    )


@_slope.defjvp
def _(gate: str, inputs: Any, tangents: Any) -> tuple[Model, Model]:
    """The closed forms work on the bits of numbers, which have no derivative."""
    return jax.jvp(jax.grad(functools.partial(loss, gate=gate)), inputs, tangents)


class _Gated(PairLearner):
    """What MM and CM share. The defaults are the paper's."""

    symbol: ClassVar[str] = "c₁"

    epochs: int = option(300, "epochs, with an intervention after each", checks.whole)
    batches_per_epoch: int = option(32, "optimiser steps between interventions", checks.whole)
    batch_size: int = option(128, "rows in a batch", checks.whole)
    gate: str = option(
        "soft",
        "soft or hard (straight-through) Gumbel-softmax, or softmax without noise",
        functools.partial(checks.one_of, choices=GATES),
    )
    temperature: float = option(2.0, "τ of the Gumbel-softmax", checks.positive, traced=True)
    learning_rate: float = option(0.1, "Adam's step size", checks.step_size, traced=True)
    adam_b1: float = option(0.9, "Adam's decay of the gradient's mean", checks.decay)
    adam_b2: float = option(0.999, "Adam's decay of the gradient's square", checks.decay)
    adam_eps: float = option(1e-8, "added to Adam's denominator", checks.positive)
    initial_belief: float = option(0.5, "c₁ before training", checks.fraction, traced=True)
    initial_scale: float = option(
        1.0, "factor on the initial weights", checks.not_negative, traced=True
    )
    optimizer: Any = optimizer_option("the gate and the weights, in place of Adam")

    def run(self, key: Array, scenario: Scenario) -> Run:
        """Train once. The belief is c1 = softmax(z)[0] after each epoch.

        The first epoch is observational. Rows are redrawn only after an intervention.
        """
        require_pair(scenario, self.label)
        source = Source(
            functools.partial(self._first_epoch, scenario=scenario),
            functools.partial(self._next_epoch, scenario=scenario),
        )
        learner = Learner(
            self._init,
            (self._phase(),),
            lambda params, *_: jax.nn.softmax(params["model"].gate_logits)[0],
        )
        trained = train(key, learner, source, self.epochs)
        pair = trained.first_data.environment.original
        return Run(trained.history, trained.history[-1], pair, {}, trained.params)

    def working_bytes(self, categories: int) -> int:
        epoch = 6 * self.batches_per_epoch * self.batch_size
        step = 16 * categories * self.batch_size
        return 4 * (epoch + step + 64 * categories**2 + 4 * self.epochs)

    def cost(self) -> int:
        return self.epochs * self.batches_per_epoch * self.batch_size * 9

    def _initial_weights(self, key: Array, categories: int) -> Array:
        raise NotImplementedError

    def _first_epoch(self, key: Array, scenario: Scenario) -> _Epoch:
        environment = first_environment(key, scenario)
        return _Epoch(environment, self._rows(environment))

    def _next_epoch(self, key: Array, epoch: _Epoch, scenario: Scenario) -> _Epoch:
        environment = next_environment(key, epoch.environment, scenario)
        # Without an intervention, drawing the rows again would only give the same ones.
        observed = in_every_run(jnp.asarray(scenario.observational, bool))
        cells = jax.lax.cond(observed, lambda: epoch.cells, lambda: self._rows(environment))
        return _Epoch(environment, cells)

    def _rows(self, environment: Environment) -> Array:
        shape = (self.batches_per_epoch, self.batch_size)
        log_joint = environment.pair.log_joint()
        cells = sample_cells(environment.rows_key, log_joint, shape)
        return cells.astype(np.min_scalar_type(log_joint.size))  # to stay in a core's cache

    def _init(self, key: Array, epoch: _Epoch) -> Params:
        lead = jax.scipy.special.logit(self.initial_belief) / 2
        weights = self.initial_scale * self._initial_weights(key, epoch.environment.pair.cause.size)
        logits = jnp.stack([0.5 + lead, 0.5 - lead])
        return {"model": Model(logits.astype(jnp.float32), weights.astype(jnp.float32))}

    def _phase(self) -> Phase:
        adam = optax.adam(self.learning_rate, self.adam_b1, self.adam_b2, self.adam_eps, EPS_ROOT)
        optimizer = self.optimizer or optax.flatten(adam)
        return Phase("model", self._gradient, optimizer, self.batches_per_epoch, draw=self._draw)

    def _draw(self, key: Array, params: Params, epoch: _Epoch, steps: int) -> Batch:
        # The difference of two Gumbels is logistic.
        noise = arithmetic.logit(open_uniform(key, (steps, self.batch_size)))
        return Batch(epoch.cells, noise)

    def _gradient(self, params: Params, epoch: _Epoch, batch: Batch) -> Gradient:
        batch = batch._replace(cells=batch.cells.astype(jnp.int32))
        temperature = jnp.asarray(self.temperature, jnp.float32)
        if self.optimizer:  # which may ask for the loss itself
            return descent(
                lambda model: loss(model, batch, temperature, self.gate), params["model"]
            )
        return Gradient(_slope(params["model"], batch, temperature, self.gate))


class MM(_Gated):
    """The marginal model: logits c2·i for X1 and c1·i for X2, with i starting at 1/K."""

    name: ClassVar[str] = "mm"
    label: ClassVar[str] = "MM"

    def _initial_weights(self, key: Array, categories: int) -> Array:
        return jnp.full((categories, 1), 1 / categories, jnp.float32)


class CM(_Gated):
    """The conditional model: logits c2·W e(x2) for X1 and c1·W e(x1) for X2.

    W starts uniform on ±1/√K.

    >>> CM(epochs=10).run(jax.random.key(0), Scenario(lam=0.2)).belief.shape
    (10,)
    """

    name: ClassVar[str] = "cm"
    label: ClassVar[str] = "CM"

    def _initial_weights(self, key: Array, categories: int) -> Array:
        bound = categories**-0.5
        return jax.random.uniform(key, (categories, categories), jnp.float32, -bound, bound)
