"""`bcd_jax.discover`."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import obey_thread_limit
from bcd_jax.api.posterior import Posterior
from bcd_jax.api.score import score
from bcd_jax.api.source import source_of
from bcd_jax.discovery.design import constraints
from bcd_jax.discovery.example import example_table
from bcd_jax.discovery.options import METHODS
from bcd_jax.discovery.run import run
from bcd_jax.files.formats import shareable
from bcd_jax.files.graphs.export import RESULT_FILES, write_result
from bcd_jax.files.knowledge import knowledge_from
from bcd_jax.files.output import output_folder
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.kinds import with_union
from bcd_jax.graphs.knowledge import Knowledge
from bcd_jax.report.command import python_line, shell_line
from bcd_jax.report.discovery import Truth, write_report
from bcd_jax.report.graph_figure import GRAPH_FIGURES, write_graph_figures
from bcd_jax.tables.choices import Choices

_FILES = (*RESULT_FILES, *GRAPH_FIGURES, "report.html")


def discover(
    table: Any = None,
    *,
    method: str = "order",
    knowledge: Knowledge | str | os.PathLike[str] | None = None,
    sheet: str | int | None = None,
    header: int | str | None = None,
    encoding: str | None = None,
    target_column: str | None = None,
    no_target: str | Iterable[str] = (),
    context: str | Iterable[str] = (),
    time: str | None = None,
    lags: int | None = None,
    group: str | None = None,
    weight_column: str | None = None,
    sampling_weights: str | None = None,
    ignore: str | Iterable[str] = (),
    kind: str = "auto",
    nominal: str | Iterable[str] = (),
    ordinal: str | Iterable[str] | Mapping[str, Iterable[Any] | None] = (),
    continuous: str | Iterable[str] = (),
    missing: str | float | Iterable[str | float] = (),
    missing_as_level: bool | str | Iterable[str] = False,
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
        knowledge: A `Knowledge`, the path of a knowledge file, or any graph that `score` reads.
        sheet: The sheet of a workbook, by name or by number from 1.
        header: The line or row of a file that holds the names, counted from 1, or "none". By
            default it is found from the cells.
        encoding: Of a text file that is not in UTF-8, UTF-16, UTF-32 or Windows-1252.
        target_column: The column that names each row's intervened variables, if any.
        no_target: Words in that column that mean no intervention, such as "control".
        context: Columns that were set from outside, such as a condition, a batch or a design
            factor. They have no causes.
        time: The column of dates or numbers that orders the rows. By default, a column of dates
            on which the rows depend.
        lags: The longest lag at which one column may act on another. By default the evidence
            chooses. Without `time`, the rows are taken to be in order.
        group: The column of subjects, sites or clusters, each of which has its own levels. By
            default, a repeated identifier or a label with very many levels.
        weight_column: The column that says how many times each row was seen.
        sampling_weights: The column of a survey's weights, which say how much of the population
            each row stands for and add no evidence.
        ignore: A column, or several, to leave out.
        kind: "continuous" or "categorical" for every column, or "auto" to choose for each.
        nominal: Columns to read as labels without an order, whatever `kind` says.
        ordinal: Columns to read as ordered levels. Give an order that the levels do not show as
            "size=small,medium,large", or as a dict from names to lists of levels.
        continuous: Columns to read as measurements.
        missing: Further marks for a missing cell, such as -999.
        missing_as_level: Columns in which a gap is a level of its own, or True for all that have
            levels.
        drop_missing: Leave out rows with missing values instead of using what they hold.
        example: Use a simulated table. The posterior's `diagnostics["truth"]` lists its edges.
        seed: From 0 to 2³² − 1.
        out: A folder for `edges.csv`, `findings.json`, the stored posterior, the graph as GraphML,
            DOT, dagitty, PDF, SVG and PNG, and `report.html`. By default nothing is written.
        overwrite: Replace an earlier result in `out`.
        progress: Show progress on standard error.
        **options: Of the method.

    Raises:
        InputError: If an argument, the table or the knowledge cannot be used.
    """
    method, seed = checks.one_of("method", method, METHODS), checks.seed(seed)
    settings = METHODS[method]().with_options(options, method)
    example = checks.switch("example", example)
    choices = Choices(
        sheet=sheet,
        header=header,
        encoding=encoding,
        kind=kind,
        nominal=nominal,
        ordinal=ordinal,
        continuous=continuous,
        ignore=ignore,
        context=context,
        time=time,
        lags=lags,
        group=group,
        target_column=target_column,
        no_target=no_target,
        weight_column=weight_column,
        sampling_weights=sampling_weights,
        missing=missing,
        missing_as_level=missing_as_level,
        drop_missing=drop_missing,
    )
    if example == (table is not None):
        raise InputError("give either a table or `example`, which simulates one")
    for name in "sampling_weights", "time", "lags", "group":
        if getattr(choices, name) is not None and method != "order":
            raise InputError(f"the method {method} cannot use `{name}`: leave out `method`")
    obey_thread_limit()
    source, truth = example_table(seed) if example else (table, None)
    data = read_table(source, **vars(choices))
    if knowledge is None or isinstance(knowledge, Knowledge):
        prior = knowledge or Knowledge()
    else:
        prior, notes = knowledge_from(knowledge, data.names)
        data = dataclasses.replace(data, notes=(*data.notes, *notes))
        is_file = isinstance(knowledge, os.PathLike | str) and os.path.exists(knowledge)  # noqa: PTH110
        knowledge = knowledge if is_file else prior
    known = constraints(prior, data)
    if truth is not None:
        kept = [source.columns.get_loc(name) for name in data.names]
        truth = {key: graph[np.ix_(kept, kept)] for key, graph in truth.items()}
    config = {
        "table": shareable(table) if isinstance(table, str | os.PathLike) else None,
        "example": example,
        "method": method,
        **vars(choices),
        "kind": data.kind,
        "knowledge": dataclasses.asdict(prior),
        "seed": seed,
        **vars(settings),
    }
    origin = source_of(table, choices, data)
    if out is None:
        return Posterior(run(settings, data, known, truth, config, origin, progress))
    overwrite = checks.switch("overwrite", overwrite)
    with output_folder(out, _FILES, overwrite, inputs=[table, knowledge]) as folder:
        result = run(settings, data, known, truth, config, origin, progress)
        write_result(result, folder, home=checks.path("out", out))
        write_graph_figures(result, folder)
        command = _command_line(config, choices, knowledge, options)
        shown = None if truth is None else Truth(with_union(truth), score(result, truth))
        write_report(folder / "report.html", result, data, command=command, truth=shown)
    return Posterior(result)


def _command_line(
    config: Mapping[str, Any], choices: Choices, knowledge: Any, options: Iterable[str]
) -> str:
    """For the shell if the table and the knowledge are files, and otherwise for Python."""
    # The kind in `config` is the one that was found. Asking for it would change how columns read.
    given = {"method": config["method"], **vars(choices)}
    given |= {key: config[key] for key in ("example", *options)}
    if knowledge is not None:
        given["knowledge"] = knowledge if isinstance(knowledge, Knowledge) else shareable(knowledge)
    given["seed"] = config["seed"]
    table = config["table"]
    if isinstance(knowledge, Knowledge) or not (table or config["example"]):
        source = None if config["example"] else repr(table) if table else "table"
        return python_line("discover", source, given)
    return shell_line("discover", table, given)
