"""Each form that a graph can come in, turned into `Graphs`."""

import csv
import dataclasses
import functools
import io
import os
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import require_known
from bcd_jax.discovery.result import Result
from bcd_jax.files import formats, opening
from bcd_jax.files.graphs.dagitty import (
    is_dagitty,
    is_model_string,
    parse_dagitty,
    parse_model_string,
)
from bcd_jax.files.graphs.dot import is_dot, parse_dot
from bcd_jax.files.graphs.edge_list import ends_in, from_edges, parse_edge_list
from bcd_jax.files.graphs.graphs import Graphs, TextRows, check_size, common_names, plain
from bcd_jax.files.graphs.matrix import bare_matrix, is_matrix, parse_matrix
from bcd_jax.files.graphs.networks import (
    from_networkx,
    is_gml,
    is_graphml,
    parse_gml,
    parse_graphml,
)
from bcd_jax.files.graphs.tetrad import is_tetrad, parse_tetrad
from bcd_jax.files.posterior import POSTERIOR_FILE, load_result
from bcd_jax.files.spreadsheets import as_name
from bcd_jax.files.text import text_rows
from bcd_jax.graphs.foreign import unwrapped
from bcd_jax.graphs.kinds import KINDS
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

_START_BYTES = 2**14  # room for comments, or for the settings that Tetrad puts before a graph
_MOST_BYTES = 20 * 10**6  # of a file that is parsed as a whole
_TEXT_FORMS = (
    (is_dot, parse_dot),
    (is_tetrad, parse_tetrad),
    (is_dagitty, parse_dagitty),
    (is_gml, parse_gml),
    (is_model_string, parse_model_string),
)

Reader = Callable[[str, str], Graphs]  # from what messages call the source, and a kind


def read_graphs(given: Any, role: str, kind: str) -> list[Graphs]:
    """One source, or one for each entry of a dict by kind.

    Messages call a source in memory by its `role`. One that states no kinds is taken as `kind`.
    """
    given = unwrapped(given)
    # networkx's view of a graph's edges is a mapping too.
    if not isinstance(given, Mapping) or isinstance(given, Set):
        return [_read(given, role, kind)]
    if not given:
        raise InputError(f"{role} is an empty dict: its keys can be {', '.join(KINDS)}")
    require_known(given, KINDS, f"{role} has an unknown kind of graph")
    return [_read(value, f"{role}[{key!r}]", key).only(key) for key, value in given.items()]


def _read(given: Any, role: str, kind: str) -> Graphs:
    if isinstance(given, str) and (parse := text_form(given)):
        return parse(given, role, kind)
    if isinstance(given, str | os.PathLike):
        file = formats.file_at(given, POSTERIOR_FILE)
        with opening.opened(file) as stream:
            reader = marked_reader(stream, file) or rows_reader(stream)
        return dataclasses.replace(reader(str(file), kind), file=file)
    if isinstance(result := getattr(given, "_result", given), Result):  # as a Posterior has one
        return _from_result(result, role)

    import networkx as nx
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return _from_rows(list(csv.reader(io.StringIO(given.to_csv()))), role, kind)
    if isinstance(given, nx.Graph):
        return from_networkx(given, role, kind)
    if isinstance(given, Sequence | Set) and all(map(_is_edge, given)):
        return from_edges(given, role, kind)
    if isinstance(given, np.ndarray):
        return _from_array(np.asarray(given), role, kind)
    if (cells := np.asarray(given, object)).ndim == 2:
        return _from_array(cells, role, kind)
    raise InputError(
        f"{role} must be a path, a Posterior, a DataFrame, a square array, a list of pairs or "
        f"of triples, a graph of networkx or causal-learn, or a dict of these, "
        f"got {type(given).__name__}"
    )


def as_frame(given: Any) -> Any:
    """Any graph that `score` reads, as a DataFrame of its edges or their probabilities."""
    import pandas as pd

    sources = read_graphs(given, "it", "any")
    names = common_names(sources)
    layers = [
        matrix
        for one in (source.over(names) for source in sources)
        for matrix in (one.probabilities or one.selected).values()
    ]
    frame = pd.DataFrame(np.max(layers, axis=0).astype(float))
    return frame.set_axis(names, axis=0).set_axis(names, axis=1) if sources[0].named else frame


def _is_edge(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) in (2, 3) and isinstance(entry[0], str)


def text_form(start: str) -> Callable[[str, str, str], Graphs] | None:
    return next((parse for is_form, parse in _TEXT_FORMS if is_form(start[:_START_BYTES])), None)


def marked_reader(stream: IO[bytes], file: Path) -> Reader | None:
    """For a file whose first bytes tell a form of graph. Its name plays no part."""
    start = opening.peek(stream, _START_BYTES)
    # The words that tell the forms apart are ASCII, so this does for any encoding.
    words = start.replace(b"\0", b"").decode("ascii", "ignore")
    if formats.is_netcdf(start):
        return lambda source, _: _from_result(load_result(file), source)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return functools.partial(_from_array, _load_array(stream))
    if is_graphml(words):
        return functools.partial(parse_graphml, _whole(stream))
    if parse := text_form(words):
        return functools.partial(
            parse, opening.as_text(io.BytesIO(_whole(stream)), Remarks()).read()
        )
    return None


def rows_reader(stream: IO[bytes]) -> Reader:
    """For a list of edges or a matrix."""
    return functools.partial(_from_rows, [row.cells for row in text_rows(stream, Remarks())])


def _whole(stream: IO[bytes]) -> bytes:
    content = opening.peek(stream, _MOST_BYTES + 1)
    limits.check_size(len(content), _MOST_BYTES)
    return content


def _load_array(stream: IO[bytes]) -> np.ndarray:
    try:
        array: np.ndarray = np.load(stream, allow_pickle=False)
        if array.dtype.kind == "U":  # NumPy does not check that these are characters
            array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
    except (ValueError, TypeError, SyntaxError, TokenError, MemoryError, OverflowError) as error:
        raise InputError(
            "this .npy file is damaged, or holds Python objects: save an array of numbers"
        ) from error
    return array


def _from_array(array: np.ndarray, source: str, kind: str) -> Graphs:
    if array.ndim == 2 and array.size:
        if array.dtype.kind in "biuf":
            return bare_matrix(array, source, kind)
        check_size(source, 0, array.size)
        if array.dtype.kind == "O" and not isinstance(array[0, 0], str):
            return bare_matrix(array.astype(str).tolist(), source, kind)
    if array.shape[1:] in ((2,), (3,)) and (array.dtype.kind in "OUT" or not array.size):
        return from_edges(array.tolist(), source, kind)
    raise InputError(
        f"{source} is an array of {array.dtype.name} with the shape {array.shape}, and a graph is "
        "a square of numbers, or rows of two names"
    )


def _from_result(result: Result, source: str) -> Graphs:
    graphs = result.graphs
    names, keys = (tuple(map(plain, some)) for some in (graphs.names, result.keys.values()))
    matrices = graphs.selected, graphs.probabilities
    return Graphs(source, names, *matrices, has_lags=bool(graphs.lags), keys=keys)


def _from_rows(rows: TextRows, source: str, kind: str) -> Graphs:
    rows = [_cleaned(row) for row in rows if any(row)]
    rows = [row for row in rows if row != ["```"]]  # the end of what was copied from Markdown
    for start, row in enumerate(rows):
        if (ends := ends_in(row)) and not is_matrix(rows[start:]):
            return parse_edge_list(rows[start:], ends, source, kind)
    return parse_matrix(rows, source, kind)


def _cleaned(row: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet adds at the end, or the guard on formulas."""
    last = max(index for index, cell in enumerate(row) if cell)
    return [plain(as_name(cell)) for cell in row[: last + 1]]
