"""Each form that a graph can come in, turned into `Graphs`."""

import csv
import dataclasses
import io
import os
from collections.abc import Collection, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import require_known
from bcd_jax.discovery.result import Result
from bcd_jax.files import formats, opening
from bcd_jax.files.graphs.cells import Rows, plain
from bcd_jax.files.graphs.edge_list import ends_in, parse_edge_list
from bcd_jax.files.graphs.graphs import Graphs
from bcd_jax.files.graphs.matrix import bare_matrix, is_matrix, parse_matrix
from bcd_jax.files.posterior import POSTERIOR_FILE, load_result
from bcd_jax.files.spreadsheets import as_name
from bcd_jax.files.text import text_rows
from bcd_jax.graphs.kinds import KINDS
from bcd_jax.tables.sheet import Remarks

if TYPE_CHECKING:
    import networkx as nx


def read_graphs(given: Any, role: str, kind: str) -> list[Graphs]:
    """One source, or one for each entry of a dict by kind.

    Messages call a source in memory by its `role`. One that states no kinds is taken as `kind`.
    """
    # networkx's view of a graph's edges is a mapping too.
    if not isinstance(given, Mapping) or isinstance(given, Set):
        return [_read(given, role, kind)]
    if not given:
        raise InputError(f"{role} is an empty dict: its keys can be {', '.join(KINDS)}")
    require_known(given, KINDS, f"{role} has an unknown kind of graph")
    return [_read(value, f"{role}[{key!r}]", key).only(key) for key, value in given.items()]


def _read(given: Any, role: str, kind: str) -> Graphs:
    if isinstance(given, str | os.PathLike):
        file = formats.file_at(given, POSTERIOR_FILE)
        return dataclasses.replace(_from_file(file, kind), file=file)
    if isinstance(given, Result):
        return _from_result(given, role)

    import networkx as nx
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return _from_rows(list(csv.reader(io.StringIO(given.to_csv()))), role, kind)
    if isinstance(given, nx.Graph):
        return _from_networkx(given, role, kind)
    if isinstance(given, Sequence | Set) and all(map(_is_edge, given)):
        return _from_edges(given, role, kind)
    rows = np.asarray(given, object)
    if rows.ndim == 2 and rows.size and not isinstance(rows[0, 0], str):
        return bare_matrix(rows.astype(str).tolist(), role, kind)
    if rows.shape[1:] in ((2,), (3,)):
        return _from_edges(rows.tolist(), role, kind)
    raise InputError(
        f"{role} must be a path, a Posterior, a DataFrame, a square array, a list of pairs or "
        f"of triples, a networkx graph or a dict of these, got {type(given).__name__}"
    )


def _is_edge(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) in (2, 3) and isinstance(entry[0], str)


def _from_file(file: Path, kind: str) -> Graphs:
    with opening.opened(file) as stream:
        stored = formats.is_netcdf(opening.peek(stream, 8))
        rows = [] if stored else [row.cells for row in text_rows(stream, Remarks())]
    if stored:
        return _from_result(load_result(file, with_model=False), str(file))
    return _from_rows(rows, str(file), kind)


def _from_result(result: Result, source: str) -> Graphs:
    graphs = result.graphs
    return Graphs(source, tuple(map(plain, graphs.names)), graphs.selected, graphs.probabilities)


def _from_rows(rows: Rows, source: str, kind: str) -> Graphs:
    rows = [_cleaned(row) for row in rows if any(row)]
    for start, row in enumerate(rows):
        if (ends := ends_in(row)) and not is_matrix(rows[start:]):
            return parse_edge_list(rows[start:], ends, source, kind)
    return parse_matrix(rows, source, kind)


def _cleaned(row: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet adds at the end, or the guard on formulas."""
    last = max(index for index, cell in enumerate(row) if cell)
    return [plain(as_name(cell)) for cell in row[: last + 1]]


def _from_edges(edges: Collection[Sequence[Any]], source: str, kind: str) -> Graphs:
    header = ["cause", "effect", "kind"][: max(map(len, edges), default=2)]
    rows = [header, *([plain(cell) for cell in edge] for edge in edges)]
    return parse_edge_list(rows, ("cause", "effect"), source, kind)


def _from_networkx(graph: "nx.Graph", source: str, kind: str) -> Graphs:
    if not graph.is_directed():
        raise InputError(f"{source} is an undirected graph: use a networkx DiGraph")
    edges = [edge if edge[2] else edge[:2] for edge in graph.edges(data="kind")]
    # Many graphs are built from their edges alone, so they may lack some variables.
    found = _from_edges(edges, source, kind).over([plain(node) for node in graph])
    return dataclasses.replace(found, complete=False)
