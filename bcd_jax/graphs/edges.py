"""A posterior's selected edges, strongest first, as summaries, exports and pages list them."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bcd_jax._base.wording import counted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import MOMENTS

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_MOST_IN_SUMMARY = 15


class Edge(NamedTuple):
    cause: str
    effect: str
    kind: str  # "mean", "variance" or "both"; "any" from a method with one graph
    probabilities: dict[str, float]  # of each of the posterior's kinds

    @property
    def probability(self) -> float:
        return self.probabilities["any"]


def selected_edges(graphs: GraphDistribution) -> list[Edge]:
    return edges_of(graphs.names, graphs.selected, graphs.probabilities)


def edges_of(
    names: Sequence[str], graphs: Mapping[str, np.ndarray], probabilities: Mapping[str, np.ndarray]
) -> list[Edge]:
    """The edges of `graphs["any"]`, by falling probability and then by name."""
    edges = []
    for row, column in np.argwhere(graphs["any"]):
        moved = [kind for kind in MOMENTS if kind in graphs and graphs[kind][row, column]]
        label = "both" if len(moved) == 2 else next(iter(moved), "any")
        chances = {kind: float(matrix[row, column]) for kind, matrix in probabilities.items()}
        edges.append(Edge(names[row], names[column], label, chances))
    return sorted(edges, key=lambda edge: (-edge.probability, edge.cause, edge.effect))


def summary(graphs: GraphDistribution, method: str, shares: Collection[str] = ()) -> str:
    """A few lines for a terminal. Names come last on each, so that any width lines up.

    Edges into the columns that `shares` names move the shares of their levels.

    >>> mean, variance = np.zeros((2, 4, 3, 3), bool)
    >>> mean[:, 0, 1] = variance[:3, 1, 2] = True
    >>> graphs = GraphDistribution.from_samples("abc", {"mean": mean, "variance": variance})
    >>> print(summary(graphs, "mine"))
    Method mine selected 2 edges among 3 variables.
      P(edge)      P(mean)  P(variance)  moves     edge
         1.00         1.00         0.00  mean      a → b
         0.75         0.00         0.75  variance  b → c
    """
    edges = selected_edges(graphs)
    lines = [
        f"Method {method} selected {counted(len(edges), 'edge')} among "
        f"{counted(len(graphs.names), 'variable')}."
    ]
    moments = [kind for kind in graphs.kinds if kind != "any"]

    def line(cells: list[str], moves: str, edge: str) -> str:
        numbers = "".join(f"{cell:>13}" for cell in cells)[4:]
        return f"{numbers}  {moves:<10}{edge}" if moments else f"{numbers}  {edge}"

    if edges:
        lines.append(line([f"P({kind})" for kind in ("edge", *moments)], "moves", "edge"))
    for edge in edges[:_MOST_IN_SUMMARY]:
        cells = [f"{edge.probabilities[kind]:.2f}" for kind in ("any", *moments)]
        moves = "shares" if edge.effect in shares else edge.kind
        lines.append(line(cells, moves, f"{edge.cause} → {edge.effect}"))
    if len(edges) > _MOST_IN_SUMMARY:
        lines.append(f"  and {len(edges) - _MOST_IN_SUMMARY} more")
    return "\n".join(lines)


def edge_table(graphs: GraphDistribution) -> "pd.DataFrame":
    """Every ordered pair and kind, the likeliest pairs first."""
    import pandas as pd

    rows, columns = np.nonzero(~np.eye(len(graphs.names), dtype=bool))
    order = np.argsort(-graphs.probabilities["any"][rows, columns], kind="stable")
    table = [
        (
            graphs.names[row],
            graphs.names[column],
            kind,
            graphs.probabilities[kind][row, column],
            graphs.selected[kind][row, column],
        )
        for row, column in zip(rows[order], columns[order], strict=True)
        for kind in graphs.kinds
    ]
    return pd.DataFrame(table, columns=["cause", "effect", "kind", "probability", "selected"])


def as_networkx(graphs: GraphDistribution) -> "nx.DiGraph":
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(graphs.names)
    for cause, effect, kind, chances in selected_edges(graphs):
        split = {f"{key}_probability": chances[key] for key in MOMENTS if key in chances}
        graph.add_edge(cause, effect, kind=kind, probability=chances["any"], **split)
    return graph
