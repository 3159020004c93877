"""`bcd_jax.discover`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import threadpoolctl

from bcd_jax import checks
from bcd_jax.discovery.command import command_line
from bcd_jax.discovery.enco import PooledENCO
from bcd_jax.discovery.example import example_table
from bcd_jax.discovery.method import Method, Task
from bcd_jax.discovery.model_check import check_model
from bcd_jax.discovery.order import Order
from bcd_jax.discovery.variational import Restarts
from bcd_jax.errors import InputError
from bcd_jax.graphs.export import RESULT_FILES, write_result
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints, Knowledge
from bcd_jax.graphs.posterior import Posterior, from_samples
from bcd_jax.learners.order.location_scale import working_bytes
from bcd_jax.machine import cores_available, require_memory, threads
from bcd_jax.output import output_folder
from bcd_jax.progress import show_status
from bcd_jax.report.discovery import write_report
from bcd_jax.tables.knowledge_file import read_knowledge
from bcd_jax.tables.prepare import Table, prepare

METHODS: dict[str, Any] = {"order": Order, "variational": Restarts, "enco": PooledENCO}
_FILES = (*RESULT_FILES, "report.html")


def discover(
    table: Any = None,
    *,
    method: str = "order",
    knowledge: Knowledge | str | os.PathLike[str] | None = None,
    target_column: str | None = None,
    ignore: str | Iterable[str] = (),
    kind: str = "auto",
    drop_missing: bool = False,
    example: bool = False,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Posterior:
    """Find which columns of a table act on which, and how sure that is.

    Args:
        table: A DataFrame, an array of rows × columns, or the path of a file.
        method: "order", "variational" or "enco".
        knowledge: A `Knowledge`, or the path of a knowledge file.
        target_column: The column that names each row's intervened variable, if any.
        ignore: A column, or several, to leave out.
        kind: "continuous", "categorical", or "auto" to choose from the columns.
        drop_missing: Leave out rows with missing values instead of refusing them.
        example: Use a simulated table. The posterior's `diagnostics["truth"]` lists its edges.
        seed: From 0 to 2³² − 1.
        out: A folder for `edges.csv`, the stored posterior, GraphML, DOT and `report.html`. By
            default nothing is written.
        overwrite: Replace an earlier result in `out`.
        progress: Show progress on standard error.
        **options: Of the method.

    Raises:
        InputError: If an argument, the table or the knowledge cannot be used.
    """
    method, seed = checks.one_of("method", method, METHODS), checks.seed(seed)
    settings = METHODS[method]().with_options(options, method)
    example, ignore = checks.switch("example", example), _as_names(ignore)
    drop_missing = checks.switch("drop_missing", drop_missing)
    if example == (table is not None):
        raise InputError("give either a table or `example`, which simulates one")
    source, truth = example_table(seed) if example else (table, None)
    data = prepare(
        source, kind=kind, target_column=target_column, ignore=ignore, drop_missing=drop_missing
    )
    _require_memory(data)
    prior = _as_knowledge(knowledge)
    known = Constraints.of(prior, data.names, MOMENTS if data.kind == "continuous" else ("any",))
    if truth is not None:
        kept = [source.columns.get_loc(name) for name in data.names]
        truth = {key: graph[np.ix_(kept, kept)] for key, graph in truth.items()}
    config = {
        "table": os.fspath(table) if isinstance(table, str | os.PathLike) else None,
        "example": example,
        "method": method,
        "kind": data.kind,
        "target_column": None if target_column is None else str(target_column),
        "ignore": ignore,
        "drop_missing": drop_missing,
        "knowledge": dataclasses.asdict(prior),
        "seed": seed,
        **vars(settings),
    }
    if out is None:
        return _run(settings, data, known, truth, config, progress)
    with output_folder(out, _FILES, checks.switch("overwrite", overwrite)) as folder:
        posterior = _run(settings, data, known, truth, config, progress)
        write_result(posterior, folder)
        command = command_line(config, knowledge, options)
        write_report(folder / "report.html", posterior, data, command=command, truth=truth)
    return posterior


def _require_memory(table: Table) -> None:
    if table.kind == "continuous":
        rows, columns = table.values.shape
        require_memory(
            working_bytes(rows, columns, cores_available()),
            f"{rows:,} rows of {columns} columns need about",
            "use a random sample of the rows, or `ignore` some columns",
        )


def _as_names(columns: Any) -> list[str]:
    """Names are text, whatever a DataFrame labels its columns with."""
    if columns is None:
        return []
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    return [str(name) for name in (columns if several else [columns])]


def _as_knowledge(knowledge: Any) -> Knowledge:
    if isinstance(knowledge, str | os.PathLike):
        return read_knowledge(knowledge)
    if knowledge is None or isinstance(knowledge, Knowledge):
        return knowledge or Knowledge()
    raise InputError(f"`knowledge` must be a bcd_jax.Knowledge or a file's path, got {knowledge!r}")


def _run(
    method: Method,
    table: Table,
    known: Constraints,
    truth: Mapping[str, np.ndarray] | None,
    config: Mapping[str, Any],
    progress: bool,
) -> Posterior:
    rows, columns = table.values.shape
    title = f"{columns} {table.kind} columns, {rows:,} rows, method {config['method']}"
    with show_status(title, progress) as say, _cores() as pool:
        task = Task(table, known, config["seed"], pool, say)
        found = method.find(task)
        diagnostics = dict(found.diagnostics)
        if truth is not None:
            diagnostics["truth"] = [
                [table.names[cause], table.names[effect], kind]
                for kind, graph in truth.items()
                for cause, effect in np.argwhere(graph)
            ]
        posterior = from_samples(
            table.names,
            found.samples,
            probabilities=found.probabilities,
            before=known.before,
            method=config["method"],
            config=config,
            warnings=[*table.warnings, *found.warnings],
            notes=[*table.notes, *found.notes],
            diagnostics=diagnostics,
        )
        if table.kind == "continuous":
            selected = {kind: posterior.selected(kind).to_numpy() for kind in posterior.kinds}
            warnings = (*posterior.warnings, *check_model(task, selected))
            posterior = dataclasses.replace(posterior, warnings=warnings)
    return posterior


@contextlib.contextmanager
def _cores() -> Iterator[Executor]:
    # Each core has small matrices of its own. LAPACK's threads would only spin, at five times
    # the cost.
    with threadpoolctl.threadpool_limits(1, "blas"), threads(cores_available()) as pool:
        yield pool
