"""`--method enco`."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.compilation import MATRIX_KERNELS
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import cores_that_fit, require_memory
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.discovery.design import COUNTS, MOST_SAMPLES, Design, make_design, make_evidence
from bcd_jax.discovery.influences import with_fitted_influences
from bcd_jax.discovery.method import (
    Found,
    Say,
    disagreement,
    require_complete,
    restarts_option,
)
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.learners.enco.acyclic import draw_dag
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.refined import Outcome, Refined
from bcd_jax.learners.enco.run import train_rounds, working_bytes
from bcd_jax.tables.table import Table

# The smallest categorical tables of ENCO's authors have these sizes.
_ROWS_TO_FIT, _ROWS_OF_A_TARGET = 5000, 200
_FALSE_EDGE_RISK = 0.05
_MOST_ROWS_FOR_A_PRICE = 2**15  # beyond them, the networks' own error outweighs chance
_NOTABLE_MISFIT = 0.02  # nats a row; the networks' own errors reach about half of that


class PooledENCO(Options, kw_only=True):
    """ENCO, run from several seeds whose graphs are pooled."""

    restarts: int = restarts_option()
    epochs: int = option(30, "epochs of steps on the networks and then the graph", checks.whole)
    sparsity: float | None = option(
        None,
        "an edge's price, in nats a row",
        lambda name, price: None if price is None else checks.not_negative(name, price),
    )

    def find(self, table: Table, known: Constraints, seed: int, pool: Executor, say: Say) -> Found:
        design = make_design(table, known, method="enco", seed=seed, model=COUNTS)
        table = design.table
        _require_experiments(table)
        random = np.random.default_rng(design.seed)
        graphs = []
        runs = self._train(
            design, pool, say, random.integers(2**32, size=self.restarts, dtype="uint32")
        )
        for logits, _ in runs:
            gamma, theta = (np.asarray(part[0], float) for part in logits)
            draws = range(MOST_SAMPLES // self.restarts)
            graphs.append([draw_dag(random, gamma, theta, design.known.before) for _ in draws])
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
        findings += _doubts_about_the_fit(table, np.mean([run.misfits for run in runs], axis=0))
        found = GraphDistribution.from_samples(
            table.names, {"any": np.concatenate(graphs)}, before=known.before
        )
        found = with_fitted_influences(found, table, make_evidence(design, pool))
        return Found(found, findings, notes, {"spread": spread})

    def _train(self, design: Design, pool: Executor, say: Say, seeds: np.ndarray) -> list[Outcome]:
        first = _problem(design, seeds[0])
        settings = self._settings(first)
        widest = quoted(design.table.names[first.has_level.sum(axis=1).argmax()])
        a_restart = working_bytes(settings, first)
        advice = f"merge levels of {widest}, `ignore` columns, or use `method` order"
        require_memory(a_restart, "ENCO needs", advice)
        room = threading.Semaphore(cores_that_fit(lambda restarts: restarts * a_restart))
        done, abandoned = itertools.count(1), threading.Event()

        def run(seed: int) -> Outcome:
            problem = _problem(design, seed)
            for _, outcome in train_rounds(settings, seed, problem, MATRIX_KERNELS):
                if not np.isfinite(outcome.logits).all():
                    raise NumericalError(
                        f"ENCO gave NaN or infinity at `seed` {design.seed}: lower `sparsity`, or "
                        "use `method` order"
                    )
                say(f"{next(done)} of {self.restarts * self.epochs} epochs")
                if abandoned.is_set():
                    break
            return outcome

        def in_turn(seed: int) -> Outcome | None:
            with room:
                return None if abandoned.is_set() else run(seed)

        try:
            return [found for found in pool.map(in_turn, seeds) if found]
        finally:
            # Ctrl-C reaches only this thread.
            abandoned.set()

    def _settings(self, problem: Problem) -> Refined:
        price = _price(*problem.trials.shape) if self.sparsity is None else self.sparsity
        return Refined(epochs=self.epochs, sparsity=price, prices_misfit=self.sparsity is None)


def _price(rows: int, variables: int) -> float:
    """What no false edge is likely to gain by chance, in nats a row, on rows that were not fitted.

    There the likelihood ratio of a wrong model to the right one has a mean of 1, so by Markov's
    inequality it passes 1/α with a probability of at most α. All possible edges share the risk.
    """
    edges = variables * (variables - 1)
    return float(np.log(edges / _FALSE_EDGE_RISK) / min(rows, _MOST_ROWS_FOR_A_PRICE))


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


def _problem(design: Design, seed: int) -> Problem:
    """Each restart shares the rows out in its own way."""
    random, table = np.random.default_rng(seed), design.table
    targets = _targets(table)
    fitted = _rows_to_fit(targets, random)
    return Problem.from_rows(table.values, targets, fitted, design.known, random)


def _lent_share(targets: np.ndarray) -> float:
    """Of each experiment, to the networks, if the observational rows are too few for them."""
    observed, intervened = np.sum(targets < 0), np.sum(targets >= 0)
    if observed > intervened:
        return 0.0
    return float(np.clip((_ROWS_TO_FIT - observed) / intervened, 0, 0.5))


def _rows_to_fit(targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The other rows judge the graph. A row that did both would reward overfitting."""
    fitted, share = targets < 0, _lent_share(targets)
    intervened = np.unique(targets[~fitted])
    # An experiment says nothing of its own target's parents, and small ones miss weak edges.
    if len(intervened) == 1 or fitted.mean() > 0.5:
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


def _doubts_about_the_fit(table: Table, misfits: np.ndarray) -> Iterator[Finding]:
    if changed := tuple(table.names[index] for index in np.flatnonzero(misfits > _NOTABLE_MISFIT)):
        yield Finding(
            "poor_fit",
            changed,
            f"Experiments on other columns change {listed(map(quoted, changed))} in ways that the "
            "graph does not explain, so ENCO may miss their causes or give them false ones. Check "
            "that each experiment acts on its target alone.",
            float(misfits.max()),
        )
