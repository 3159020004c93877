"""`--method enco`."""

import dataclasses
import itertools
import threading
from collections.abc import Iterator

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.compilation import MATRIX_KERNELS
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import cores_that_fit, require_memory
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.discovery.influences import with_fitted_influences
from bcd_jax.discovery.method import (
    SAMPLES,
    Found,
    Task,
    disagreement,
    require_complete,
    restarts_option,
)
from bcd_jax.learners.base import Options, option
from bcd_jax.learners.enco.acyclic import draw_dag
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.rows import OnRows, train_rounds, working_bytes
from bcd_jax.learners.enco.structure import Structure
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.tables.table import Table

# The smallest categorical tables of ENCO's authors have these sizes.
_ROWS_TO_FIT, _ROWS_OF_A_TARGET = 5000, 200
# Their weight decay is 10⁻⁴ on 5000 × 25 cells. As a fixed prior, it fades with more.
_DECAY_TIMES_CELLS = 12.5


class PooledENCO(Options, kw_only=True):
    """ENCO, run from several seeds whose graphs are pooled."""

    restarts: int = restarts_option()
    epochs: int = option(30, "epochs of steps on the networks and then the graph", checks.whole)
    sparsity: float = option(0.002, "an edge's price, in nats a row", checks.not_negative)

    def find(self, task: Task) -> Found:
        task = dataclasses.replace(task, table=task.table.written_out())
        table = task.table
        _require_experiments(table)
        random = np.random.default_rng(task.seed)
        graphs = []
        for logits in self._train(task, random.integers(2**32, size=self.restarts, dtype="uint32")):
            gamma, theta = (np.asarray(part[0], float) for part in logits)
            draws = range(SAMPLES // self.restarts)
            graphs.append([draw_dag(random, gamma, theta, task.known.before) for _ in draws])
        each = np.mean(graphs, axis=1)
        advice = "more epochs, more rows or prior knowledge may settle them"
        spread, findings = disagreement(table.names, each, "restarts", advice)
        notes = _about_the_rows(table)
        if self.restarts > 1:
            notes.append(
                f"The {self.restarts} restarts differ by at most {spread:.2f} on the probability "
                "of an edge."
            )
        findings += _doubts_about_the_rows(table)
        found = task.graphs({"any": np.concatenate(graphs)})
        found = with_fitted_influences(found, table, CountEvidence(table, 1.0, task.pool))
        return Found(found, findings, notes, {"spread": spread})

    def _train(self, task: Task, seeds: np.ndarray) -> list[Structure]:
        first = _problem(task, seeds[0])
        settings = self._settings(first)
        widest = quoted(task.table.names[first.has_level.sum(axis=1).argmax()])
        a_restart = working_bytes(settings, first)
        advice = f"merge levels of {widest}, `ignore` columns, or use `method` order"
        require_memory(a_restart, "ENCO needs", advice)
        room = threading.Semaphore(cores_that_fit(lambda restarts: restarts * a_restart))
        done, abandoned = itertools.count(1), threading.Event()

        def run(seed: int) -> Structure:
            for logits in train_rounds(settings, seed, _problem(task, seed), MATRIX_KERNELS):
                if not np.isfinite(logits).all():
                    raise NumericalError(
                        f"ENCO gave NaN or infinity at `seed` {task.seed}: lower `sparsity`, or "
                        "use `method` order"
                    )
                task.say(f"{next(done)} of {self.restarts * self.epochs} epochs")
                if abandoned.is_set():
                    break
            return logits

        def in_turn(seed: int) -> Structure | None:
            with room:
                return None if abandoned.is_set() else run(seed)

        try:
            return [logits for logits in task.pool.map(in_turn, seeds) if logits]
        finally:
            # Ctrl-C reaches only this thread.
            abandoned.set()

    def _settings(self, problem: Problem) -> OnRows:
        """The authors' settings for 25 variables of 10 levels, fitted to the table's size."""
        small = problem.has_level.shape[1] < 10
        return OnRows(
            epochs=self.epochs,
            sparsity=self.sparsity,
            weight_decay=_DECAY_TIMES_CELLS / problem.fitted.size,
            hidden=32 if small else 64,
            distribution_steps=250 if small else 1000,
            # A direction is learned only in the steps on its two ends.
            graph_steps=max(100, 4 * len(problem.targets)),
        )


def _targets(table: Table) -> np.ndarray:
    """Each row's intervened column, or -1."""
    return np.where(table.intervened.any(axis=1), table.intervened.argmax(axis=1), -1)


def _require_experiments(table: Table) -> None:
    if table.kind != "categorical":
        raise InputError(
            "ENCO needs categorical columns: use `method` order, or set `kind` to categorical "
            "if the numbers are labels"
        )
    require_complete(table, "ENCO")
    if table.intervened.sum(axis=1).max() > 1:
        raise InputError("ENCO takes one target a row, and some rows have more: use `method` order")
    targets = _targets(table)
    if targets.max() < 0:
        raise InputError(
            "ENCO needs interventions, and no row has a target: name the column of targets with "
            "`target_column`, or use `method` order"
        )
    if len(np.unique(targets)) == len(targets):
        raise InputError("no two rows have the same target: add rows, or use `method` order")
    if np.ptp(targets) == 0:
        raise InputError(
            f"every row has the target {quoted(table.names[targets[0]])}, so ENCO has "
            "nothing to compare: add rows without it, or use `method` order"
        )


def _problem(task: Task, seed: int) -> Problem:
    """Each restart shares the rows out in its own way."""
    random, table = np.random.default_rng(seed), task.table
    targets = _targets(table)
    fitted = _rows_to_fit(targets, random)
    return Problem.from_rows(table.values, targets, fitted, task.known, random)


def _lent_share(targets: np.ndarray) -> float:
    """Of each experiment, to the networks, if the observational rows are too few for them."""
    return float(np.clip((_ROWS_TO_FIT - np.sum(targets < 0)) / np.sum(targets >= 0), 0, 0.5))


def _rows_to_fit(targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The other rows judge the graph. A row that did both would reward overfitting."""
    fitted, share = targets < 0, _lent_share(targets)
    intervened = np.unique(targets[~fitted])
    if len(intervened) == 1:
        # An experiment says nothing of its own target's parents, so other rows have to.
        rows = np.flatnonzero(fitted)
        fitted[random.choice(rows, -(-len(rows) // 4), replace=False)] = False
    for target in intervened:
        rows = np.flatnonzero(targets == target)
        fitted[random.choice(rows, int(share * len(rows)), replace=False)] = True
    return fitted


def _about_the_rows(table: Table) -> list[str]:
    targets = _targets(table)
    if not (share := _lent_share(targets)):
        return []
    observed = counted(int(np.sum(targets < 0)), "observational row")
    return [f"With {observed}, the networks also learned from {share:.0%} of each experiment."]


def _doubts_about_the_rows(table: Table) -> Iterator[Finding]:
    counts = dict(zip(table.names, table.intervened.sum(axis=0), strict=True))
    if few := tuple(name for name, count in counts.items() if 0 < count < _ROWS_OF_A_TARGET):
        yield Finding(
            "few_rows",
            few,
            f"ENCO has fewer than {_ROWS_OF_A_TARGET} rows for the experiments on "
            f"{listed(map(quoted, few))}, and may take their noise for edges. The method order "
            "allows for small samples.",
        )
    never = tuple(name for name, count in counts.items() if not count and name not in table.context)
    if len(never) > 1:
        yield Finding(
            "unsure_direction",
            never,
            f"There is no experiment on {listed(map(quoted, never))}, so ENCO may give edges "
            "between them the wrong direction, however sure it looks.",
        )
