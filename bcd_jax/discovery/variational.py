"""`--method variational`."""

import dataclasses
import itertools
import threading

import jax
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, on_cpu
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import cores
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.dependence import dependent_rows, row_dependence
from bcd_jax.discovery.influences import with_fitted_influences
from bcd_jax.discovery.method import (
    SAMPLES,
    Found,
    Task,
    disagreement,
    require_complete,
    restarts_option,
    table_bytes,
)
from bcd_jax.discovery.model_check import check_model
from bcd_jax.discovery.order import Order
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import causal_order
from bcd_jax.learners.base import option
from bcd_jax.learners.variational.graphs import MARGIN
from bcd_jax.learners.variational.learner import Variational
from bcd_jax.learners.variational.problem import Problem, draw_noise
from bcd_jax.learners.variational.rounds import Restart, train_rounds
from bcd_jax.mechanisms.marginal import standardise
from bcd_jax.tables.table import NOMINAL, Table

_SIDE_BY_SIDE_ON_A_CPU = 2
_FARTHEST = 4  # standard deviations. A few outliers would otherwise win edges of their own


class Restarts(Variational, kw_only=True):
    """Chikahara's learner, run from several starts whose graphs are pooled."""

    restarts: int = restarts_option()
    start: str = option(
        "cold",
        "cold, or order to start from that method's result",
        lambda name, value: checks.one_of(name, value, ("cold", "order")),
    )

    def find(self, task: Task) -> Found:
        _require_numbers(task.table)
        table = task.table.written_out()
        rows, columns = table.values.shape
        a_restart = self.working_bytes(columns, rows, SAMPLES // self.restarts)

        def needed(threads: int) -> int:
            at_once = min(threads * _SIDE_BY_SIDE_ON_A_CPU, self.restarts)
            return table_bytes(table, threads) + at_once * a_restart

        with cores(needed) as pool:
            return self._find(dataclasses.replace(task, table=table, pool=pool))

    def _find(self, task: Task) -> Found:
        # Made now, so that a table too large for it is refused before training.
        evidence = task.regression(raw_scales=True)
        graphs, losses, rounds = self._train(task)
        if not np.isfinite(losses).all():
            raise NumericalError(
                f"the variational learner gave NaN or infinity at `seed` {task.seed}: "
                "lower `learning_rate`"
            )
        each = graphs.any(axis=2).mean(axis=1)
        advice = "the method order usually finds a better graph"
        spread, findings = disagreement(task.table.names, each, "restarts", advice)
        if rounds.max() == self.rounds:
            message = f"Training had not settled after {self.rounds} rounds: allow more."
            findings.append(Finding("not_converged", (), message))
        found = task.graphs(dict(zip(MOMENTS, np.concatenate(graphs).swapaxes(0, 1), strict=True)))
        findings += dependent_rows(task.table, row_dependence(task.table), discounted=False)
        findings += check_model(task.table, task.known, evidence, found, findings, doubting=False)
        diagnostics = {"spread": spread, "losses": losses.tolist(), "rounds": rounds.tolist()}
        return Found(with_fitted_influences(found, task.table, evidence), findings, [], diagnostics)

    def _train(self, task: Task) -> list[np.ndarray]:
        """What `outcome` gives, for all restarts."""
        settings, problem = jax.tree.map(np.float32, self), self._problem(task)
        width = _SIDE_BY_SIDE_ON_A_CPU if on_cpu() else self.restarts
        # A last batch that is not full is padded, since another shape would compile again.
        indices = np.arange(self.restarts + -self.restarts % width, dtype=np.uint32)
        batches = indices.reshape(-1, width)
        done, abandoned = itertools.count(1), threading.Event()

        def run(batch: np.ndarray) -> tuple[np.ndarray, ...]:
            for restarts in train_rounds(self, task.seed, batch, problem):  # noqa: B007
                if abandoned.is_set():
                    return ()
                task.say(f"{next(done)} of at most {len(batches) * self.rounds} rounds")
            arguments = settings, restarts, problem.known
            return jax.device_get(cached_program(outcome, SMALL_KERNELS, *arguments)(*arguments))

        task.say(f"training {self.restarts} restarts")
        try:
            each = zip(*task.pool.map(run, batches), strict=True)
        finally:
            # Ctrl-C reaches only this thread.
            abandoned.set()
        return [np.concatenate(parts)[: self.restarts] for parts in each]

    def _problem(self, task: Task) -> Problem:
        columns = np.stack([standardise(column) for column in task.table.numbers().T])
        columns, positions, logits = (
            part.astype(np.float32)
            for part in (columns.clip(-_FARTHEST, _FARTHEST), *self._first(task))
        )
        return Problem(columns, ~task.table.intervened.T, task.known, positions, logits)

    def _first(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The order's positions and the edges' logits."""
        names = task.table.names
        if self.start == "cold":
            logits = np.full((2, len(names), len(names)), self.objective.first_logit)
            return np.zeros(len(names)), logits
        graphs = Order(plain=True, raw_scales=True).find(task).graphs
        chances, order = (
            graphs.probabilities,
            causal_order(graphs.selected["any"] | task.known.before),
        )
        logits = special.logit(np.clip([chances[kind] for kind in MOMENTS], 0.05, 0.95))
        return 2 * MARGIN * (np.argsort(order) - len(names) / 2), logits


def _require_numbers(table: Table) -> None:
    """Ordinal columns and those with two levels pass as numbers, beside a continuous one."""
    unordered = [c.name for c in table.columns if c.kind == NOMINAL and len(c.levels) > 2]
    if table.kind == "categorical":
        raise InputError(
            "the variational method needs continuous columns: use `method` order, or set "
            "`kind` to continuous if the levels are amounts"
        )
    if unordered:
        raise InputError(
            f"the variational method cannot use the unordered levels of "
            f"{listed(map(quoted, unordered))}: use `method` order, which takes every kind of "
            "column, or leave them out with `ignore`"
        )
    require_complete(table, "the variational method")


def outcome(settings: Restarts, restarts: Restart, known: Constraints) -> tuple[Array, ...]:
    """For each: its graphs [samples, 2, N, N], its last loss, and the rounds that it took."""

    def of_one(restart: Restart) -> tuple[Array, ...]:
        noise = draw_noise(restart.graphs_key, (SAMPLES // settings.restarts,), len(known.before))
        draw = jax.vmap(settings.sample_graphs, (None, None, 0))
        graphs, rounds = draw(restart.state.params, known, noise) > 0.5, restart.state.rounds
        return graphs, restart.losses[rounds - 1], rounds

    return jax.vmap(of_one)(restarts)
