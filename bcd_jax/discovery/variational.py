"""`--method variational`."""

import itertools
import threading
from concurrent.futures import Executor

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
from bcd_jax.discovery.dependence import dependent_rows
from bcd_jax.discovery.design import (
    MOST_SAMPLES,
    REGRESSIONS,
    Design,
    evidence_bytes,
    make_design,
    regression_evidence,
)
from bcd_jax.discovery.influences import with_fitted_influences
from bcd_jax.discovery.method import (
    Found,
    Say,
    disagreement,
    require_complete,
    restarts_option,
)
from bcd_jax.discovery.model_check import check_model
from bcd_jax.discovery.order import Order
from bcd_jax.graphs.distribution import GraphDistribution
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

    def find(self, table: Table, known: Constraints, seed: int, pool: Executor, say: Say) -> Found:
        _require_numbers(table)
        design = make_design(
            table, known, method="variational", seed=seed, model=REGRESSIONS, raw_scales=True
        )
        rows, columns = design.table.values.shape
        a_restart = self.working_bytes(columns, rows, MOST_SAMPLES // self.restarts)

        def needed(threads: int) -> int:
            at_once = min(threads * _SIDE_BY_SIDE_ON_A_CPU, self.restarts)
            return evidence_bytes(design.table, threads) + at_once * a_restart

        with cores(needed) as pool:
            return self._find(design, pool, say)

    def _find(self, design: Design, pool: Executor, say: Say) -> Found:
        # Made now, so that a table too large for it is refused before training.
        evidence = regression_evidence(design, pool)
        graphs, losses, rounds = self._train(design, pool, say)
        if not np.isfinite(losses).all():
            raise NumericalError(
                f"the variational learner gave NaN or infinity at `seed` {design.seed}: "
                "lower `learning_rate`"
            )
        each = graphs.any(axis=2).mean(axis=1)
        advice = "the method order usually finds a better graph"
        spread, findings = disagreement(design.table.names, each, "restarts", advice)
        if rounds.max() == self.rounds:
            message = f"Training had not settled after {self.rounds} rounds: allow more."
            findings.append(Finding("not_converged", (), message))
        samples = dict(zip(MOMENTS, np.concatenate(graphs).swapaxes(0, 1), strict=True))
        found = GraphDistribution.from_samples(
            design.table.names, samples, before=design.known.before
        )
        findings += dependent_rows(design.table, design.dependence, discounted=False)
        findings += check_model(
            design.table, design.known, evidence, found, findings, doubting=False
        )
        diagnostics = {"spread": spread, "losses": losses.tolist(), "rounds": rounds.tolist()}
        return Found(
            with_fitted_influences(found, design.table, evidence), findings, [], diagnostics
        )

    def _train(self, design: Design, pool: Executor, say: Say) -> list[np.ndarray]:
        """What `outcome` gives, for all restarts."""
        settings, problem = jax.tree.map(np.float32, self), self._problem(design, pool, say)
        width = _SIDE_BY_SIDE_ON_A_CPU if on_cpu() else self.restarts
        # A last batch that is not full is padded, since another shape would compile again.
        indices = np.arange(self.restarts + -self.restarts % width, dtype=np.uint32)
        batches = indices.reshape(-1, width)
        done, abandoned = itertools.count(1), threading.Event()

        def run(batch: np.ndarray) -> tuple[np.ndarray, ...]:
            for restarts in train_rounds(self, design.seed, batch, problem):  # noqa: B007
                if abandoned.is_set():
                    return ()
                say(f"{next(done)} of at most {len(batches) * self.rounds} rounds")
            arguments = settings, restarts, problem.known
            return jax.device_get(cached_program(outcome, SMALL_KERNELS, *arguments)(*arguments))

        say(f"training {self.restarts} restarts")
        try:
            each = zip(*pool.map(run, batches), strict=True)
        finally:
            # Ctrl-C reaches only this thread.
            abandoned.set()
        return [np.concatenate(parts)[: self.restarts] for parts in each]

    def _problem(self, design: Design, pool: Executor, say: Say) -> Problem:
        columns = np.stack([standardise(column) for column in design.table.numbers().T])
        columns, positions, logits = (
            part.astype(np.float32)
            for part in (columns.clip(-_FARTHEST, _FARTHEST), *self._first(design, pool, say))
        )
        return Problem(columns, ~design.table.intervened.T, design.known, positions, logits)

    def _first(self, design: Design, pool: Executor, say: Say) -> tuple[np.ndarray, np.ndarray]:
        """The order's positions and the edges' logits."""
        names = design.table.names
        if self.start == "cold":
            logits = np.full((2, len(names), len(names)), self.objective.first_logit)
            return np.zeros(len(names)), logits
        graphs = (
            Order(plain=True, raw_scales=True)
            .find(design.table, design.known, design.seed, pool, say)
            .graphs
        )
        chances, order = (
            graphs.probabilities,
            causal_order(graphs.selected["any"] | design.known.before),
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
        noise = draw_noise(
            restart.graphs_key, (MOST_SAMPLES // settings.restarts,), len(known.before)
        )
        draw = jax.vmap(settings.sample_graphs, (None, None, 0))
        graphs, rounds = draw(restart.state.params, known, noise) > 0.5, restart.state.rounds
        return graphs, restart.losses[rounds - 1], rounds

    return jax.vmap(of_one)(restarts)
