"""A graph as prior knowledge."""

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted
from bcd_jax.files.graphs.graphs import Graphs
from bcd_jax.graphs.knowledge import Knowledge
from bcd_jax.tables import limits


def as_knowledge(graph: Graphs, names: dict[str, str]) -> tuple[Knowledge, str]:
    """Its arrows are required. Unless it is a list of edges, those that it lacks are forbidden.

    `names` has the table's own spelling of each name. The sentence says what was taken.
    """
    if len(graph.names) > limits.MAX_COLUMNS:
        raise InputError(
            f"{graph.source} has more variables than the limit of {limits.MAX_VARIABLES}"
        )
    if not graph.named:
        raise InputError(f"{graph.source} has no names: add a header of names to the matrix")
    own = [names.get(name, name) for name in graph.names]
    drawn = np.any(list(graph.selected.values()), axis=0) & ~np.eye(len(own), dtype=bool)
    kinds = [kind for kind in graph.selected if kind != "any"] or ["any"]
    required = [
        (own[a], own[b], kind)
        for kind in kinds
        for a, b in np.argwhere(graph.selected[kind] & drawn & ~drawn.T)
    ]
    absent = ~(drawn | drawn.T | np.eye(len(own), dtype=bool)) & (graph.form != "list")
    knowledge = Knowledge(
        required=required, forbidden=[(own[a], own[b]) for a, b in np.argwhere(absent)]
    )
    said = f"The graph given as knowledge requires {counted(int((drawn & ~drawn.T).sum()), 'edge')}"
    apart = f", and rules out an edge in {counted(absent.sum() // 2, 'other pair')}"
    return knowledge, f"{said}{apart * bool(absent.any())}."
