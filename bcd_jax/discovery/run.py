"""From a table and a method to a result.

A method is a line in `options.METHODS`, and a module of that name with the function

    find(options, table, known, seed, pool, say) -> Result

`pool` has a thread for each core, or fewer where memory is short, and `say` shows how far the work
is. What all results share, the configuration among it, is added here.
"""

import dataclasses
import functools
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import cores
from bcd_jax._base.options import Checked
from bcd_jax._base.progress import show_status
from bcd_jax._base.wording import quoted
from bcd_jax.discovery.design import evidence_bytes
from bcd_jax.discovery.result import Result, Source
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import final_grounds, target_sets
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.tables.disclosure import without_rare_names
from bcd_jax.tables.sheet import all_listed
from bcd_jax.tables.table import Table


def run(
    options: Checked,
    table: Table,
    known: Constraints,
    truth: Mapping[str, np.ndarray] | None,
    config: dict[str, Any],
    source: Source,
    progress: bool,
) -> Result:
    method = importlib.import_module(f"bcd_jax.discovery.{config['method']}")
    rows, columns = table.observations, len(table.columns)
    title = f"{columns} {table.kind} columns, {rows:,} rows, method {config['method']}"
    needed = functools.partial(evidence_bytes, table)
    with show_status(title, progress) as say, cores(needed) as pool:
        found: Result = method.find(options, table, known, config["seed"], pool, say)
    diagnostics = {
        **found.diagnostics,
        **{role: name for role in ("group", "time") if (name := getattr(table.keys, role))},
        "column_kinds": {column.name: column.kind for column in table.columns},
        "missing_cells": int(np.sum(table.weights @ ~table.observed)),
        "intervened_rows": {
            name: rows
            for name, rows in zip(table.names, table.weights @ table.intervened, strict=True)
            if rows
        },
    }
    if config["method"] != "order":
        found.findings += tuple(_unused_keys(table, config["method"]))
    if truth is not None:
        diagnostics["truth"] = [
            [table.names[cause], table.names[effect], kind]
            for kind, graph in truth.items()
            for cause, effect in np.argwhere(graph)
        ]
    return dataclasses.replace(
        found,
        graphs=_without_rare_names(_with_grounds(found.graphs, table, known), table),
        config=config,
        source=source,
        findings=(*table.findings, *found.findings),
        notes=(*table.notes, *found.notes),
        diagnostics=diagnostics,
        only_shares=tuple(column.name for column in table.columns if column.has_only_shares),
    )


def _unused_keys(table: Table, method: str) -> Iterator[Finding]:
    if names := tuple(filter(None, table.keys[:2])):
        message = (
            f"The method {method} cannot allow for {all_listed(map(quoted, names))}, and takes the "
            "rows to be independent. The default method can."
        )
        yield Finding("dependent_rows", names, message)


def _with_grounds(graphs: GraphDistribution, table: Table, known: Constraints) -> GraphDistribution:
    return graphs._replace(grounds=final_grounds(graphs, known, target_sets(table.intervened)))


def _without_rare_names(graphs: GraphDistribution, table: Table) -> GraphDistribution:
    names: list[dict[str | None, str]] = [
        dict(zip(column.levels, without_rare_names(table, index).levels, strict=True))
        for index, column in enumerate(table.columns)
    ]
    influences = {}
    for (kind, cause, effect), one in graphs.influences.items():
        lowest, highest = (names[cause].get(level) for level in (one.lowest, one.highest))
        level = names[effect].get(one.level)
        influences[kind, cause, effect] = one._replace(level=level, lowest=lowest, highest=highest)
    return graphs._replace(influences=influences)
