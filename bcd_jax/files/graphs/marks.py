"""Graphs whose edges have a mark at each end, as those of Tetrad, causal-learn and Graphviz do."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.files.graphs.edge_list import from_edges
from bcd_jax.files.graphs.graphs import Graphs, check_size, plain


class MarkedEdge(NamedTuple):
    left: str
    right: str
    head_at_left: bool = False  # an arrowhead, and not a tail or a circle
    head_at_right: bool = True
    kind: str | None = None


def from_marks(names: Sequence[str], edges: Sequence[MarkedEdge], source: str, kind: str) -> Graphs:
    """An arrowhead says that its end does not cause the other. Every other direction is kept.

    So an edge without one is undirected, and an edge with two is no direct effect at all.
    """
    check_size(source, len(names), len(edges))
    directed = []
    for left, right, head_at_left, head_at_right, stated in edges:
        more = [stated] if stated else []
        if not head_at_left:
            directed.append([left, right, *more])
        if not head_at_right:
            directed.append([right, left, *more])
    found = from_edges(directed, source, kind).over([plain(name) for name in names])
    notes = list(found.notes)
    if double := [edge for edge in edges if edge.head_at_left and edge.head_at_right]:
        shown = listed(f"{quoted(edge.left)} ↔ {quoted(edge.right)}" for edge in double)
        notes.append(
            f"{source} has {counted(len(double), 'edge')} with two arrowheads ({shown}). That "
            "stands for a hidden common cause, and counts as no edge."
        )
    # Many graphs are built from their edges alone, so they may lack some variables.
    return dataclasses.replace(found, notes=tuple(notes), complete=False, form="drawing")


def from_drawing(
    labels: Mapping[str, str | None],
    edges: Sequence[MarkedEdge],
    source: str,
    kind: str,
    ours: bool,
) -> Graphs:
    """From nodes and their labels, which are the names where a program has numbered its nodes.

    Only our own files are sure to list every variable, and in the order of the table.
    """
    numbered = all(node.removeprefix("n").isdigit() and label for node, label in labels.items())
    name = {node: str(label) if numbered else node for node, label in labels.items()}
    edges = [edge._replace(left=name[edge.left], right=name[edge.right]) for edge in edges]
    found = from_marks(list(name.values()), edges, source, kind)
    return dataclasses.replace(found, ordered=ours, complete=ours)
