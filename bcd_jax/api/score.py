"""`bcd score`: a learned graph against the true one."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import FORMAT_VERSION
from bcd_jax._base.wording import arrows, counted, listed, quoted
from bcd_jax.files.graphs.graphs import Graphs, common_names
from bcd_jax.files.graphs.sources import read_graphs
from bcd_jax.files.output import output_folder
from bcd_jax.graphs.kinds import KINDS, with_union
from bcd_jax.graphs.metrics import measure, undirected
from bcd_jax.graphs.paths import shortest_cycle
from bcd_jax.graphs.scorecard import Scorecard

_HOW_UNDIRECTED_EDGES_COUNT = (
    "An undirected edge counts as one edge. Against a directed one it adds 1 to the SHD, and is "
    "half right in precision, recall and F1."
)


def score(
    edges: Any,
    truth: Any,
    *,
    kind: str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Scorecard:
    """Compare a learned graph with the true one, for each kind of edge that both tell apart.

    Args:
        edges, truth: Each is a Posterior, a result's folder or one of its files, an edge list
            (cause, effect and perhaps kind), bnlearn's strengths, a matrix with row = cause, a
            graph of networkx or causal-learn, a file of GraphML, or the text or file of DOT, GML,
            dagitty, Tetrad or a model string.
            A dict of these by kind gives the mean
            and the variance graph. Undirected edges and cycles are scored, with a note.
        kind: Score only this graph: "mean", "variance" or "any". A list or matrix that states no
            kinds is taken as this graph, and by default as "any".
        seed: Every command takes one. No metric is random.
        out: A folder to write `score.json` to.
        overwrite: Replace an earlier `score.json` there.

    >>> found = score([("a", "b"), ("c", "b")], [("a", "b"), ("b", "c")])["any"]
    >>> found.shd, found.f1
    (1, 0.5)
    """
    checks.seed(seed)
    unstated = "any" if kind is None else checks.one_of("kind", kind, KINDS)
    learned, true = (
        read_graphs(given, role, unstated) for given, role in ((edges, "edges"), (truth, "truth"))
    )
    keys = [key for one in learned for key in one.keys if any(key in own.names for own in true)]
    true, is_series = (
        [one.without(keys) for one in true],
        any(x.has_lags for x in (*learned, *true)),
    )
    names = common_names([*learned, *true])
    notes = list(_assumptions([*learned, *true], names))
    if keys:
        notes.append(
            f"The edges of {listed(map(quoted, keys))} are not scored, as it is no variable."
        )
    learned, true = ([graphs.over(names) for graphs in side] for side in (learned, true))

    selected, wanted = _selected(learned), _selected(true)
    for row in np.flatnonzero(_union(selected).diagonal()):
        raise InputError(f"{_called(learned)} has an edge from {quoted(names[row])} to itself")
    for side, graphs in ((learned, selected), (true, wanted)) if not is_series else ():
        notes += _unlike_a_dag(_union(graphs), names, _called(side))
    if is_series:
        notes.append(
            "These are summary graphs, in which each direction of a pair counts by itself."
        )
    elif any(np.triu(undirected(_union(graphs)), 1).any() for graphs in (selected, wanted)):
        notes.append(_HOW_UNDIRECTED_EDGES_COUNT)
    kinds = [key for key in selected if key in wanted and kind in (None, key)]
    if not kinds:
        raise InputError(
            f"no {kind or 'kind of'} graph is in both {_called(learned)} ({', '.join(selected)}) "
            f"and {_called(true)} ({', '.join(wanted)})"
        )
    chances = {key: matrix for graphs in learned for key, matrix in graphs.probabilities.items()}
    pairs = ~np.eye(len(names), dtype=bool)
    metrics = {
        key: measure(selected[key], wanted[key] & pairs, chances.get(key), is_series)
        for key in kinds
    }
    matrices = [one.source for one in (*learned, *true) if one.form == "matrix"]
    if matrices and _is_far_better_turned(_union(selected), _union(wanted)):
        notes.append(
            f"Most edges are the wrong way round, so {' or '.join(matrices)} looks transposed. "
            "Here the row is the cause. In pcalg's amat.cpdag and in lingam it is the effect."
        )
    result = Scorecard(names, tuple(notes), metrics)
    if out is not None:
        overwrite = checks.switch("overwrite", overwrite)
        files = [graphs.file for graphs in (*learned, *true)]
        with output_folder(out, ["score.json"], overwrite, inputs=files) as folder:
            (folder / "score.json").write_text(_as_json(result), encoding="utf-8")
    return result


def _is_far_better_turned(learned: np.ndarray, true: np.ndarray) -> bool:
    directed = learned & ~learned.T
    right, wrong = np.sum(directed & true), np.sum(directed.T & true)
    return bool(wrong >= max(2, 3 * right))


def _selected(side: Sequence[Graphs]) -> Mapping[str, np.ndarray]:
    return with_union({kind: graph for graphs in side for kind, graph in graphs.selected.items()})


def _called(side: Sequence[Graphs]) -> str:
    return " with ".join(graphs.source for graphs in side)


def _union(graphs: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.any([*graphs.values()], axis=0)


def _unlike_a_dag(graph: np.ndarray, names: Sequence[str], source: str) -> Iterator[str]:
    both_ways = undirected(graph)
    if pairs := np.argwhere(np.triu(both_ways, 1)).tolist():
        shown = listed(f"{quoted(names[a])} — {quoted(names[b])}" for a, b in pairs)
        edges = counted(len(pairs), "undirected edge")
        yield f"{source} has {edges} (or pairs joined both ways): {shown}."
    if cycle := shortest_cycle(graph & ~both_ways):
        yield (
            f"{source} has the cycle {arrows(*(names[index] for index in cycle))}. Its edges count "
            "like any others, so no graph without cycles can match it."
        )
    if loops := [quoted(names[row]) for row in np.flatnonzero(graph.diagonal()).tolist()]:
        yield f"{source} has an edge from a variable to itself, which is left out: {listed(loops)}."


def _assumptions(sources: Sequence[Graphs], names: Sequence[str]) -> Iterator[str]:
    named = [graphs for graphs in sources if graphs.named]
    for graphs in sources:
        yield from graphs.notes
        if named and not graphs.named:
            order = listed(map(quoted, names))
            yield f"{graphs.source} has no names, so it is matched by position to {order}."
    if len(named) > 1 and not any(graphs.complete for graphs in named):
        for graphs in named:
            elsewhere = {name for other in named if other is not graphs for name in other.names}
            if alone := [name for name in graphs.names if name not in elsewhere]:
                yield f"Only {graphs.source} names {listed(map(quoted, alone))}: is it misspelt?"


def _as_json(result: Scorecard) -> str:
    contents = {
        **{kind: dataclasses.asdict(metrics) for kind, metrics in result.items()},
        "names": result.names,
        "notes": result.notes,
        "format_version": FORMAT_VERSION,
    }
    return json.dumps(contents, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
