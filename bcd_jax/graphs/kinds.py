"""The kinds of edge: a cause moves its effect's mean, its variance, or either ("any")."""

from collections.abc import Mapping

import numpy as np

MOMENTS = ("mean", "variance")
KINDS = (*MOMENTS, "any")


def with_union(graphs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The graphs in the order of KINDS, with "any" added where the other two determine it."""
    if "mean" in graphs and "variance" in graphs:
        graphs = {"any": graphs["mean"] | graphs["variance"], **graphs}
    return {kind: graphs[kind] for kind in KINDS if kind in graphs}
