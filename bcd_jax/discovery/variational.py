"""`--method variational`: Chikahara's learner, from several starts whose graphs are pooled."""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import Executor

import flax.struct
import jax
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, on_cpu
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.diagnostics.dependence import dependent_rows
from bcd_jax.diagnostics.residuals import check_model
from bcd_jax.discovery import order
from bcd_jax.discovery.design import (
    REGRESSIONS,
    Design,
    Say,
    evidence_bytes,
    make_design,
    regression_evidence,
)
from bcd_jax.discovery.influences import selected_families, with_influences
from bcd_jax.discovery.options import OrderOptions, VariationalOptions
from bcd_jax.discovery.restarts import pool_restarts, require_complete, train_restarts
from bcd_jax.discovery.result import Result
from bcd_jax.discovery.second_opinion import second_opinion
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import causal_order
from bcd_jax.learners.variational.graphs import MARGIN
from bcd_jax.learners.variational.learner import Variational
from bcd_jax.learners.variational.options import Hyperparameters
from bcd_jax.learners.variational.problem import FARTHEST, Problem, draw_noise
from bcd_jax.learners.variational.rounds import Restart, train_rounds
from bcd_jax.mechanisms.marginal import standardise
from bcd_jax.tables.table import NOMINAL, Table

_SIDE_BY_SIDE_ON_A_CPU = 2


class Restarts(Variational):
    """The learner, and how many graphs each of its restarts gives."""

    samples: int = flax.struct.field(pytree_node=False)


def find(
    options: VariationalOptions,
    table: Table,
    known: Constraints,
    seed: int,
    pool: Executor,
    say: Say,
) -> Result:
    _require_numbers(table)
    design = make_design(
        table, known, method="variational", seed=seed, model=REGRESSIONS, raw_scales=True
    )
    # Made now, so that a table too large for it is refused before training.
    fitted = [(design.table, regression_evidence(design, pool))]
    samples, losses, rounds = _train(options, design, _problem(options, design, pool, say), say)
    if not np.isfinite(losses).all():
        raise NumericalError(
            f"the variational learner gave NaN or infinity at `seed` {seed}: lower `learning_rate`"
        )
    by_kind = dict(zip(MOMENTS, np.moveaxis(samples, 2, 0), strict=True))
    advice = "the method order usually finds a better graph"
    graphs, spread, findings = pool_restarts(design, by_kind, advice)
    if rounds.max() == options.rounds:
        message = f"Training had not settled after {options.rounds} rounds: allow more."
        findings.append(Finding("not_converged", (), message))
    notes: tuple[str, ...] = ()
    if options.poster:
        findings += dependent_rows(design.table, design.dependence, discounted=False)
    else:
        graphs, doubts, notes = second_opinion(graphs, table, known, seed, pool, say)
        findings += doubts
    findings += check_model(fitted, known, graphs, findings, recalibrated=False)
    return Result(
        graphs=with_influences(graphs, fitted, selected_families(graphs)),
        method="variational",
        config={},
        findings=tuple(findings),
        notes=notes,
        diagnostics={"spread": spread, "losses": losses, "rounds": rounds},
    )


def _train(
    options: VariationalOptions, design: Design, problem: Problem, say: Say
) -> list[np.ndarray]:
    """What `outcome` gives, for all restarts."""
    restarts, (rows, columns) = options.restarts, design.table.values.shape
    learner = _learner(options, samples=max(design.samples // restarts, 1))
    a_restart = learner.working_bytes(columns, rows, learner.samples)
    width = _SIDE_BY_SIDE_ON_A_CPU if on_cpu() else restarts
    # A last batch that is not full is padded, since another shape would compile again.
    batches = np.arange(restarts + -restarts % width, dtype=np.uint32).reshape(-1, width)

    def run(batch: np.ndarray) -> Iterator[tuple[np.ndarray, ...] | None]:
        for state in train_rounds(learner, design.seed, batch, problem):  # noqa: B007
            yield None
        arguments = jax.tree.map(np.float32, learner), state, problem.known
        yield jax.device_get(cached_program(outcome, SMALL_KERNELS, *arguments)(*arguments))

    def needed(threads: int) -> int:
        at_once = min(threads * _SIDE_BY_SIDE_ON_A_CPU, restarts)
        return evidence_bytes(design.table, 1) + at_once * a_restart

    say(f"training {restarts} restarts")
    most = len(batches) * options.rounds
    each = train_restarts(
        list(map(run, batches)), needed, lambda done: say(f"{done} of at most {most} rounds")
    )
    return [np.concatenate(parts)[:restarts] for parts in zip(*each, strict=True)]


def _learner(options: VariationalOptions, samples: int) -> Restarts:
    names = [field.name for field in dataclasses.fields(Hyperparameters)]
    return Restarts(samples=samples, **{name: getattr(options, name) for name in names})


def _problem(options: VariationalOptions, design: Design, pool: Executor, say: Say) -> Problem:
    table, known, variables = design.table, design.known, len(design.table.columns)
    if options.start == "cold":
        first_logit = _learner(options, samples=0).objective.first_logit
        positions, logits = np.zeros(variables), np.full((2, variables, variables), first_logit)
    else:
        plain = OrderOptions(plain=True, raw_scales=True)
        graphs = order.find(plain, table, known, design.seed, pool, say).graphs
        places = np.argsort(causal_order(graphs.selected["any"] | known.before))
        positions = 2 * MARGIN * (places - variables / 2)
        logits = special.logit(
            np.clip([graphs.probabilities[kind] for kind in MOMENTS], 0.05, 0.95)
        )
    columns = np.stack([standardise(column) for column in table.numbers().T])
    return Problem(
        columns.clip(-FARTHEST, FARTHEST).astype(np.float32),
        ~table.intervened.T,
        known,
        positions.astype(np.float32),
        logits.astype(np.float32),
    )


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
        noise = draw_noise(restart.graphs_key, (settings.samples,), len(known.before))
        draw = jax.vmap(settings.sample_graphs, (None, None, 0))
        graphs, rounds = draw(restart.state.params, known, noise) > 0.5, restart.state.rounds
        return graphs, restart.losses[rounds - 1], rounds

    return jax.vmap(of_one)(restarts)
