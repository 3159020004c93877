"""The page of `bcd discover`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from bcd_jax._base.wording import counted
from bcd_jax.diagnostics import bias_check
from bcd_jax.discovery.result import Result
from bcd_jax.graphs import scorecard
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.edges import Edge, edges_of, selected_edges, unselected_links
from bcd_jax.graphs.grounds import SETTLED
from bcd_jax.report.axes import Axis
from bcd_jax.report.columns import summaries
from bcd_jax.report.drawing import Drawing, draw, draw_result, highlighted
from bcd_jax.report.evidence import evidence, what_moves
from bcd_jax.report.findings import titled
from bcd_jax.report.labels import shortened
from bcd_jax.report.maps import probability_maps
from bcd_jax.report.page import write_page
from bcd_jax.report.strongest import strongest
from bcd_jax.tables.table import Table

_RUNNER_UP = 0.2


class Truth(NamedTuple):
    graphs: Mapping[str, np.ndarray]  # boolean [d, d] for each known kind of edge, "any" included
    scorecard: scorecard.Scorecard


@threadpoolctl.threadpool_limits.wrap(1, "blas")  # whose threads would spin on these small fits
def write_report(
    path: Path,
    result: Result,
    table: Table,
    *,
    command: str,
    truth: Truth | None = None,
) -> None:
    """Write one HTML file about a posterior and the table it came from."""
    graphs, edges = result.graphs, selected_edges(result.graphs)
    unselected = unselected_links(graphs)
    true = truth.graphs["any"] if truth else None
    write_page(
        path,
        "discover.html",
        result=result,
        graphs=graphs,
        observations=table.observations,
        patterns=len(table.weights),
        interventions=int(table.weights @ table.intervened.any(axis=1)),
        columns=summaries(table),
        moves={column.name: what_moves(column) for column in table.columns},
        findings=titled(result.findings),
        notes=result.notes,
        edges=edges,
        unselected=unselected,
        **_graphs(graphs.names, edges, draw_result(result), truth),
        cards=[evidence(table, edge, edges) for edge in strongest(edges, table)],
        runners_up=_runners_up(graphs, [*edges, *unselected]),
        maps=probability_maps(graphs),
        biases=_biases(table, graphs.selected["any"], true) if edges else [],
        runner_up=_RUNNER_UP,
        settled=SETTLED,
        counted=counted,
        shortened=shortened,
        command=command,
        versions=result.versions,
    )


def _graphs(
    names: Sequence[str], edges: Sequence[Edge], drawing: Drawing, truth: Truth | None
) -> dict[str, Any]:
    """The selected graph and any true one, each with a mark on the edges that the other lacks."""
    if truth is None:
        return {"drawing": drawing, "truth": None}
    true_edges = edges_of(names, truth.graphs, truth.graphs)
    scores = truth.scorecard
    return {
        "drawing": highlighted(drawing, true_edges),
        "truth": {
            "drawing": highlighted(draw(names, true_edges), edges),
            "kinds": list(scores),
            "scores": scorecard.table(scores),
            "reasons": list(scorecard.reasons(scores)),
        },
    }


def _runners_up(graphs: GraphDistribution, listed: Sequence[Edge]) -> list[Edge]:
    """Single directions, without those that a `listed` edge or open link stands for."""
    covered = {(edge.cause, edge.effect) for edge in listed}
    covered |= {(edge.effect, edge.cause) for edge in listed if edge.is_open}
    chances = graphs.probabilities
    likely = edges_of(graphs.names, {"any": chances["any"] >= _RUNNER_UP}, chances)
    arrows = [edge._replace(is_open=False) for edge in likely if edge[:2] not in covered]
    return sorted(arrows, key=lambda edge: -edge.probability)


def _biases(table: Table, graph: np.ndarray, truth: np.ndarray | None) -> list[dict[str, Any]]:
    found = []
    for cue in bias_check.cues(table):
        axis = Axis.around(cue.values[cue.covers])
        found.append(
            {
                "cue": cue,
                "learned": bias_check.agreement(cue, graph),
                "true": None if truth is None else bias_check.agreement(cue, truth),
                "axis": axis,
                "points": axis.place(cue.values)[np.argwhere(cue.edges(graph))],
            }
        )
    return found
