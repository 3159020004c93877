"""A posterior's selected edges, strongest first, as summaries, exports and pages list them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.wording import counted

if TYPE_CHECKING:
    from bcd_jax.graphs.posterior import Posterior

_MOST_IN_SUMMARY = 15


class Edge(NamedTuple):
    cause: str
    effect: str
    kind: str  # "mean", "variance" or "both"; "any" from a method with one graph
    probabilities: dict[str, float]  # of each of the posterior's kinds

    @property
    def probability(self) -> float:
        return self.probabilities["any"]


def matrices(posterior: "Posterior") -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The selected graphs and the probabilities, by kind."""
    return (
        {kind: posterior.selected(kind).to_numpy() for kind in posterior.kinds},
        {kind: posterior.probabilities(kind).to_numpy() for kind in posterior.kinds},
    )


def selected_edges(posterior: "Posterior") -> list[Edge]:
    return edges_of(posterior.names, *matrices(posterior))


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


def summary(posterior: "Posterior") -> str:
    """A few lines for a terminal. Names come last on each, so that any width lines up."""
    edges = selected_edges(posterior)
    lines = [
        f"Method {posterior.method} selected {counted(len(edges), 'edge')} among "
        f"{counted(len(posterior.names), 'variable')}."
    ]
    moments = [kind for kind in posterior.kinds if kind != "any"]

    def line(cells: list[str], moves: str, edge: str) -> str:
        numbers = "".join(f"{cell:>13}" for cell in cells)[4:]
        return f"{numbers}  {moves:<10}{edge}" if moments else f"{numbers}  {edge}"

    if edges:
        lines.append(line([f"P({kind})" for kind in ("edge", *moments)], "moves", "edge"))
    for edge in edges[:_MOST_IN_SUMMARY]:
        cells = [f"{edge.probabilities[kind]:.2f}" for kind in ("any", *moments)]
        lines.append(line(cells, edge.kind, f"{edge.cause} → {edge.effect}"))
    if len(edges) > _MOST_IN_SUMMARY:
        lines.append(f"  and {len(edges) - _MOST_IN_SUMMARY} more")
    return "\n".join(lines)
