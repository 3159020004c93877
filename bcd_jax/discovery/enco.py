"""`--method enco`: ENCO, run from several seeds whose graphs are pooled."""

from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from bcd_jax._base.compilation import MATRIX_KERNELS
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import require_memory
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.discovery.design import COUNTS, Design, Say, make_design, make_evidence
from bcd_jax.discovery.influences import selected_families, with_influences
from bcd_jax.discovery.options import ENCOOptions
from bcd_jax.discovery.restarts import pool_restarts, require_complete, train_restarts
from bcd_jax.discovery.result import Result
from bcd_jax.discovery.second_opinion import second_opinion
from bcd_jax.graphs.knowledge import Constraints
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


def find(
    options: ENCOOptions, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> Result:
    design = make_design(table, known, method="enco", seed=seed, model=COUNTS)
    given, table, random = table, design.table, np.random.default_rng(seed)
    _require_experiments(table)
    runs = _train(
        options, design, random.integers(2**32, size=options.restarts, dtype="uint32"), say
    )
    samples, draws = [], range(max(design.samples // options.restarts, 1))
    for logits, _ in runs:
        gamma, theta = (np.asarray(part[0], float) for part in logits)
        samples.append([draw_dag(random, gamma, theta, known.before) for _ in draws])
    advice = "more epochs, more rows or prior knowledge may settle them"
    graphs, spread, findings = pool_restarts(design, {"any": np.array(samples)}, advice)
    graphs, doubts, capped = second_opinion(graphs, given, known, seed, pool, say)
    notes = [*_about_the_rows(table), *capped]
    if options.restarts > 1:
        notes.append(
            f"The {options.restarts} restarts differ by at most {spread:.2f} on the probability "
            "of an edge."
        )
    findings += [*doubts, *_few_experiments(table)]
    findings += _poor_fit(table, np.mean([run.misfits for run in runs], axis=0))
    return Result(
        graphs=with_influences(
            graphs, [(table, make_evidence(design, pool))], selected_families(graphs)
        ),
        method="enco",
        config={},
        findings=tuple(findings),
        notes=tuple(notes),
        diagnostics={"spread": spread},
    )


def _train(options: ENCOOptions, design: Design, seeds: np.ndarray, say: Say) -> list[Outcome]:
    first = _problem(design, seeds[0])
    settings = _settings(options, first)
    widest = quoted(design.table.names[first.has_level.sum(axis=1).argmax()])
    a_restart = working_bytes(settings, first)
    advice = f"merge levels of {widest}, `ignore` columns, or use `method` order"
    require_memory(a_restart, "ENCO needs", advice)

    def run(seed: int) -> Iterator[Outcome | None]:
        for _, outcome in train_rounds(settings, seed, _problem(design, seed), MATRIX_KERNELS):
            if not np.isfinite(outcome.logits).all():
                raise NumericalError(
                    f"ENCO gave NaN or infinity at `seed` {design.seed}: lower `sparsity`, or "
                    "use `method` order"
                )
            yield None
        yield outcome

    return train_restarts(
        list(map(run, seeds)),
        lambda threads: threads * a_restart,
        lambda done: say(f"{done} of {options.restarts * options.epochs} epochs"),
    )


def _settings(options: ENCOOptions, problem: Problem) -> Refined:
    price = _price(*problem.trials.shape) if options.sparsity is None else options.sparsity
    return Refined(epochs=options.epochs, sparsity=price, prices_misfit=options.sparsity is None)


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


def _few_experiments(table: Table) -> Iterator[Finding]:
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


def _poor_fit(table: Table, misfits: np.ndarray) -> Iterator[Finding]:
    if changed := tuple(table.names[index] for index in np.flatnonzero(misfits > _NOTABLE_MISFIT)):
        yield Finding(
            "poor_fit",
            changed,
            f"Experiments on other columns change {listed(map(quoted, changed))} in ways that the "
            "graph does not explain, so ENCO may miss their causes or give them false ones. Check "
            "that each experiment acts on its target alone.",
            float(misfits.max()),
        )
