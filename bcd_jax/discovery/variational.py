"""`--method variational`."""

import jax
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, on_cpu
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax.discovery.method import SAMPLES, Found, Task, disagreement, restarts_option
from bcd_jax.discovery.order import Order
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.paths import causal_order
from bcd_jax.graphs.selection import select
from bcd_jax.learners.base import option
from bcd_jax.learners.variational.graphs import MARGIN
from bcd_jax.learners.variational.learner import Problem, Variational, draw_noise
from bcd_jax.mechanisms.basis import standardise
from bcd_jax.simulate.randomness import fast_key

_SIDE_BY_SIDE_ON_A_CPU = 2
_FARTHEST = 4  # standard deviations. A normal likelihood would spend edges on a few outliers


class Restarts(Variational, kw_only=True):
    """Chikahara's learner, run from several starts whose graphs are pooled."""

    restarts: int = restarts_option()
    start: str = option(
        "cold",
        "cold, or order to start from that method's result",
        lambda name, value: checks.one_of(name, value, ("cold", "order")),
    )

    def find(self, task: Task) -> Found:
        if task.table.kind != "continuous":
            raise InputError(
                "the variational method needs continuous columns: use `method` order, or set "
                "`kind` to continuous if the levels are amounts"
            )
        settings, problem = jax.tree.map(np.float32, self), self._problem(task)
        width = _SIDE_BY_SIDE_ON_A_CPU if on_cpu() else self.restarts
        # A last batch that is not full is padded, since another shape would compile again.
        indices = np.arange(self.restarts + -self.restarts % width, dtype=np.uint32)

        def run(batch: np.ndarray) -> tuple[np.ndarray, ...]:
            arguments = settings, np.uint32(task.seed), batch, problem
            program = cached_program(run_restarts, SMALL_KERNELS, *arguments)
            return jax.device_get(program(*arguments))

        task.say(f"training {self.restarts} restarts")
        graphs, losses, rounds = (
            np.concatenate(parts)[: self.restarts]
            for parts in zip(*task.pool.map(run, indices.reshape(-1, width)), strict=True)
        )
        if not np.isfinite(losses).all():
            raise NumericalError(
                f"the variational learner gave NaN or infinity at `seed` {task.seed}: "
                "lower `learning_rate`"
            )
        each = graphs.any(axis=2).mean(axis=1)
        advice = "the method order usually finds a better graph"
        spread, warnings = disagreement(task.table.names, each, "restarts", advice)
        if rounds.max() == self.rounds:
            warnings.append(f"Training had not settled after {self.rounds} rounds: allow more.")
        samples = dict(zip(MOMENTS, np.concatenate(graphs).swapaxes(0, 1), strict=True))
        diagnostics = {"spread": spread, "losses": losses.tolist(), "rounds": rounds.tolist()}
        return Found(samples, None, warnings, [], diagnostics)

    def _problem(self, task: Task) -> Problem:
        columns = np.stack([standardise(column) for column in task.table.values.T])
        columns, positions, logits = (
            part.astype(np.float32)
            for part in (columns.clip(-_FARTHEST, _FARTHEST), *self._first(task))
        )
        return Problem(columns, task.used, task.known, positions, logits)

    def _first(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The order's positions and the edges' logits."""
        names = task.table.names
        if self.start == "cold":
            return np.zeros(len(names)), np.zeros((2, len(names), len(names)))
        chances = Order().find(task).probabilities or {}
        order = causal_order(select(names, chances, task.known.before)["any"] | task.known.before)
        logits = special.logit(np.clip([chances[kind] for kind in MOMENTS], 0.05, 0.95))
        return 2 * MARGIN * (np.argsort(order) - len(names) / 2), logits


def run_restarts(
    settings: Restarts, seed: Array, indices: Array, problem: Problem
) -> tuple[Array, ...]:
    """For each: its graphs [samples, 2, N, N], its last loss, and the rounds that it took."""

    def restart(index: Array) -> tuple[Array, ...]:
        train_key, graphs_key = jax.random.split(jax.random.fold_in(fast_key(seed), index))
        trained = settings.run(train_key, problem)
        noise = draw_noise(graphs_key, (SAMPLES // settings.restarts,), len(problem.columns))
        draw = jax.vmap(settings.sample_graphs, (None, None, 0))
        graphs = draw(trained.params, problem.known, noise) > 0.5
        return graphs, trained.history[trained.rounds - 1], trained.rounds

    return jax.vmap(restart)(indices)
