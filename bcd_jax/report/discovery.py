"""The page of `bcd discover`."""

import itertools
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
from bcd_jax.graphs.paths import causal_order
from bcd_jax.report.cards import card, strongest, what_moves
from bcd_jax.report.drawing import Drawing, draw, draw_result, highlighted
from bcd_jax.report.findings import first_sentence, titled
from bcd_jax.report.labels import numerals, shortened, text_width
from bcd_jax.report.page import write_page
from bcd_jax.report.plots import Axis
from bcd_jax.report.series import bands, lag_rows
from bcd_jax.report.summaries import deciles, sample, winsorised
from bcd_jax.tables.disclosure import rounded_outwards, without_rare_names
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import Table

_RUNNER_UP = 0.2
_MOST_LEVELS, _LONGEST_LEVEL = 8, 30  # in the list of columns
_ROWS_FOR_RANGE = 20_000
_MAP_FONT_SIZE = 11
_FAINTEST = 0.01
_MOST_TILES = 3000  # of a map, beyond the selected edges, so that a browser can open a wide table's


class Truth(NamedTuple):
    graphs: Mapping[str, np.ndarray]  # boolean [d, d] for each known kind of edge, "any" included
    scorecard: scorecard.Scorecard


class ColumnSummary(NamedTuple):
    name: str
    kind: str
    levels: int
    values: list[str]  # the ends of the middle 80%, or levels with "…" for the rare and the many
    missing: int  # observations
    intervened: int
    context: bool


class Tile(NamedTuple):
    row: int
    column: int
    probability: float
    selected: bool


class Map(NamedTuple):
    """The probabilities of one kind of edge, as a grid."""

    kind: str
    names: list[str]
    labels: list[str]
    margin: float  # for the labels
    side: int  # of a tile
    tiles: list[Tile]
    thinned: bool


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
        columns=[_column_summary(table, index) for index in range(len(table.columns))],
        fewest_rows=MANY_ROWS,
        moves={column.name: what_moves(column) for column in table.columns},
        findings=titled(result.findings),
        notes=result.notes,
        edges=edges,
        unselected=unselected,
        **_graphs(graphs.names, edges, draw_result(result), truth),
        cards=[card(table, edge, edges) for edge in strongest(edges, table)],
        lag_rows=lag_rows(graphs, edges),
        bands=list(bands(table, edges)) if "lags" in result.diagnostics else [],
        runners_up=_runners_up(graphs, [*edges, *unselected]),
        maps=_probability_maps(graphs),
        biases=_biases(table, graphs.selected["any"], true) if edges else [],
        runner_up=_RUNNER_UP,
        settled=SETTLED,
        first_sentence=first_sentence,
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


def _column_summary(table: Table, index: int) -> ColumnSummary:
    column = table.columns[index]
    if column.levels:
        allowed = without_rare_names(table, index).levels
        named = [level for level in column.levels if level in allowed]
        if len(named) > _MOST_LEVELS:
            named = named[: _MOST_LEVELS - 3] + named[-2:]
        values = []
        for is_named, levels in itertools.groupby(column.levels, named.__contains__):
            values += [shortened(level, _LONGEST_LEVEL) for level in levels] if is_named else ["…"]
    else:
        seen = sample(table.weights * table.observed[:, index], _ROWS_FOR_RANGE)
        low, _, high = deciles(winsorised(table.values[seen, index], np.ones_like(seen)))
        values = [] if np.isnan(low) else numerals(np.array(rounded_outwards(low, high, parts=10)))
    return ColumnSummary(
        column.name,
        column.kind,
        len(column.levels),
        values,
        missing=int(table.weights @ ~table.observed[:, index]),
        intervened=int(table.weights @ table.intervened[:, index]),
        context=column.name in table.context,
    )


def _probability_maps(graphs: GraphDistribution) -> list[Map]:
    """A map of each kind, causes first, which puts the selected edges above the diagonal."""
    order = causal_order(graphs.selected["any"])
    names = [graphs.names[node] for node in order]
    labels = [shortened(name, 20) for name in names]
    margin = max(text_width(label, _MAP_FONT_SIZE) for label in labels) + 26
    side = int(np.clip(360 // len(names), 15, 36))
    maps = []
    for kind in graphs.kinds:
        chances = graphs.probabilities[kind][np.ix_(order, order)]
        selected = graphs.selected[kind][np.ix_(order, order)]
        crowded = np.sort(chances[~selected])[::-1][_MOST_TILES:].max(initial=0)
        shown = np.argwhere(((chances >= _FAINTEST) & (chances > crowded)) | selected).tolist()
        tiles = [Tile(i, j, chances[i, j], selected[i, j]) for i, j in shown]
        maps.append(Map(kind, names, labels, margin, side, tiles, thinned=crowded >= _FAINTEST))
    return maps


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
