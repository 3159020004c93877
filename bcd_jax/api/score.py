"""`bcd score`: a learned graph against the true one."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import FORMAT_VERSION
from bcd_jax._base.wording import arrows, listed, quoted
from bcd_jax.api.posterior import Posterior
from bcd_jax.files.graphs.graphs import Graphs, common_names
from bcd_jax.files.graphs.sources import read_graphs
from bcd_jax.files.output import output_folder
from bcd_jax.graphs.kinds import KINDS, with_union
from bcd_jax.graphs.metrics import measure
from bcd_jax.graphs.paths import shortest_cycle
from bcd_jax.graphs.scorecard import Scorecard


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
        edges, truth: Each is a Posterior, a result's folder, its `posterior.nc` or `edges.csv`,
            an edge list (cause, effect and perhaps kind) or a 0/1 matrix with row = cause. A list
            or matrix can be a file, a DataFrame, an array or a networkx graph. A dict of these by
            kind gives the mean and the variance graph. The truth has to be a DAG.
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
        read_graphs(_unwrapped(given), role, unstated)
        for given, role in ((edges, "edges"), (truth, "truth"))
    )
    for graphs in true:
        _require_acyclic([graphs], graphs.names)
    names = common_names([*learned, *true])
    notes = tuple(_notes([*learned, *true]))
    learned, true = ([graphs.over(names) for graphs in side] for side in (learned, true))
    _require_acyclic(true, names)

    selected, wanted = _selected(learned), _selected(true)
    for row in np.flatnonzero(np.any([*selected.values()], axis=0).diagonal()):
        raise InputError(f"{_called(learned)} has an edge from {quoted(names[row])} to itself")
    kinds = [key for key in selected if key in wanted and kind in (None, key)]
    if not kinds:
        raise InputError(
            f"no {kind or 'kind of'} graph is in both {_called(learned)} ({', '.join(selected)}) "
            f"and {_called(true)} ({', '.join(wanted)})"
        )
    chances = {key: matrix for graphs in learned for key, matrix in graphs.probabilities.items()}
    metrics = {key: measure(selected[key], wanted[key], chances.get(key)) for key in kinds}
    result = Scorecard(names, notes, metrics)
    if out is not None:
        overwrite = checks.switch("overwrite", overwrite)
        files = [graphs.file for graphs in (*learned, *true)]
        with output_folder(out, ["score.json"], overwrite, inputs=files) as folder:
            (folder / "score.json").write_text(_as_json(result), encoding="utf-8")
    return result


def _unwrapped(given: Any) -> Any:
    """The same, with the result behind each Posterior in its place."""
    # networkx's view of a graph's edges is a mapping too.
    if isinstance(given, Mapping) and not isinstance(given, Set):
        return {kind: _unwrapped(value) for kind, value in given.items()}
    return given._result if isinstance(given, Posterior) else given


def _selected(side: Sequence[Graphs]) -> Mapping[str, np.ndarray]:
    return with_union({kind: graph for graphs in side for kind, graph in graphs.selected.items()})


def _called(side: Sequence[Graphs]) -> str:
    return " with ".join(graphs.source for graphs in side)


def _require_acyclic(truth: Sequence[Graphs], names: Sequence[str]) -> None:
    if cycle := shortest_cycle(np.any([*_selected(truth).values()], axis=0)):
        raise InputError(
            f"the truth has to be a DAG, but {_called(truth)} has the cycle "
            f"{arrows(*(names[index] for index in cycle))}: remove one of its edges"
        )


def _notes(sources: Sequence[Graphs]) -> Iterator[str]:
    """What had to be assumed."""
    named = [graphs for graphs in sources if graphs.named]
    for graphs in sources:
        yield from graphs.notes
        if named and not graphs.named:
            yield f"{graphs.source} has no names, so its variables are matched by position."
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
