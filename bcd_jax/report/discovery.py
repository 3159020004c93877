"""The page of `bcd discover`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bcd_jax.discovery import bias_check
from bcd_jax.graphs import scorecard
from bcd_jax.graphs.edges import Edge, edges_of, matrices, selected_edges
from bcd_jax.graphs.kinds import with_union
from bcd_jax.graphs.posterior import Posterior
from bcd_jax.graphs.score import score
from bcd_jax.report.axes import Axis
from bcd_jax.report.drawing import draw
from bcd_jax.report.frequencies import Frequencies, frequencies
from bcd_jax.report.labels import shortened
from bcd_jax.report.maps import probability_maps
from bcd_jax.report.page import write_page
from bcd_jax.report.strongest import strongest
from bcd_jax.report.trends import Trend, trend
from bcd_jax.tables.prepare import Table
from bcd_jax.wording import counted

_RUNNER_UP = 0.2


def write_report(
    path: Path,
    posterior: Posterior,
    table: Table,
    *,
    command: str,
    truth: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write one HTML file about a posterior and the table it came from.

    `truth` has a boolean [d, d] for each kind of edge that is known.
    """
    edges = selected_edges(posterior)
    true = with_union({kind: np.asarray(graph, bool) for kind, graph in (truth or {}).items()})
    write_page(
        path,
        "discover.html",
        posterior=posterior,
        table=table,
        warnings=list(dict.fromkeys([*posterior.warnings, *table.warnings])),
        notes=list(dict.fromkeys([*table.notes, *posterior.notes])),
        edges=edges,
        **_graphs(posterior, edges, true),
        plots=[(edge, _evidence(table, edge, edges)) for edge in strongest(edges, table)],
        runners_up=_runners_up(posterior),
        maps=probability_maps(posterior),
        biases=_biases(table, posterior.selected().to_numpy(), true.get("any")) if edges else [],
        runner_up=_RUNNER_UP,
        counted=counted,
        shortened=shortened,
        command=command,
        versions=posterior.versions,
    )


def _graphs(
    posterior: Posterior, edges: Sequence[Edge], truth: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The selected graph and any true one, each with a mark on the edges that the other lacks."""
    names = posterior.names
    if "any" not in truth:
        return {"drawing": draw(names, edges), "truth": None}
    true_edges = edges_of(names, truth, truth)
    common = {edge[:2] for edge in edges} & {edge[:2] for edge in true_edges}
    extra, missed = ([e for e in side if e[:2] not in common] for side in (edges, true_edges))
    scores = score(posterior, truth)
    return {
        "drawing": draw(names, edges, extra),
        "truth": {
            "drawing": draw(names, true_edges, missed),
            "kinds": list(scores),
            "scores": scorecard.table(scores),
            "reasons": list(scorecard.reasons(scores)),
        },
    }


def _evidence(table: Table, edge: Edge, edges: Sequence[Edge]) -> Trend | Frequencies | None:
    cause, effect = table.names.index(edge.cause), table.names.index(edge.effect)
    if table.kind == "categorical":
        return frequencies(table, cause, effect)
    others = [e for e in edges if e.effect == edge.effect and e != edge and e.kind != "variance"]
    return trend(table, cause, effect, [table.names.index(other.cause) for other in others])


def _runners_up(posterior: Posterior) -> list[Edge]:
    selected, chances = matrices(posterior)
    left_out = (chances["any"] >= _RUNNER_UP) & ~selected["any"]
    return edges_of(posterior.names, {"any": left_out}, chances)


def _biases(table: Table, graph: np.ndarray, truth: np.ndarray | None) -> list[dict[str, Any]]:
    if truth is not None and not truth.any():
        truth = None
    found = []
    for cue in bias_check.cues(table):
        axis = Axis.around(cue.values)
        found.append(
            {
                "cue": cue,
                "learned": bias_check.agreement(cue, graph),
                "true": None if truth is None else bias_check.agreement(cue, truth),
                "axis": axis,
                "points": axis.place(cue.values)[np.argwhere(graph)],
            }
        )
    return found
