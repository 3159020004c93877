"""`bcd_jax.discover`."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.api.posterior import Posterior
from bcd_jax.api.score import score
from bcd_jax.discovery.example import example_table
from bcd_jax.discovery.run import METHODS, run
from bcd_jax.files.graphs.export import RESULT_FILES, write_result
from bcd_jax.files.knowledge import read_knowledge
from bcd_jax.files.output import output_folder
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.kinds import MOMENTS, with_union
from bcd_jax.graphs.knowledge import Constraints, Knowledge
from bcd_jax.report.command import python_line, shell_line
from bcd_jax.report.discovery import Truth, write_report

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
    data = read_table(
        source, kind=kind, target_column=target_column, ignore=ignore, drop_missing=drop_missing
    )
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
        return Posterior(run(settings, data, known, truth, config, progress))
    with output_folder(out, _FILES, checks.switch("overwrite", overwrite)) as folder:
        result = run(settings, data, known, truth, config, progress)
        write_result(result, folder)
        command = _command_line(config, knowledge, options)
        shown = None if truth is None else Truth(with_union(truth), score(result, truth))
        write_report(folder / "report.html", result, data, command=command, truth=shown)
    return Posterior(result)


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


def _command_line(config: Mapping[str, Any], knowledge: Any, options: Iterable[str]) -> str:
    """For the shell if the table and the knowledge are files, and otherwise for Python."""
    keys = ("method", "kind", "target_column", "ignore", "drop_missing", "example", *options)
    given = {key: config[key] for key in keys}
    if knowledge is not None:
        given["knowledge"] = knowledge if isinstance(knowledge, Knowledge) else os.fspath(knowledge)
    given["seed"] = config["seed"]
    table = config["table"]
    if isinstance(knowledge, Knowledge) or not (table or config["example"]):
        source = None if config["example"] else repr(table) if table else "table"
        return python_line("discover", source, given)
    return shell_line("discover", table, given)
