"""From matrices to the share of true edges that they direct rightly."""

import numpy as np

from bcd_jax.audits.graphs.answers import Answers

# Entries this close, as a share of their sum, differ by rounding and leave the edge undirected.
_TIE = 1e-5


def directions(matrices: np.ndarray) -> np.ndarray:
    """At [..., i, j]: 1 for i → j, −1 for j → i, 0 for no edge or no direction, NaN for none."""
    forward = abs(matrices)
    backward = forward.swapaxes(-1, -2)
    return np.sign(forward - backward) * (abs(forward - backward) > _TIE * (forward + backward))


def sorted_by(lateness: np.ndarray) -> np.ndarray:
    """The directions of a control, from each variable's number [..., d]."""
    return np.sign(lateness[..., None, :] - lateness[..., None])


def tested_edges(answers: Answers, bias: str, opposing: int, agreeing: int) -> np.ndarray:
    """[run, d, d]: the edges on which, between these two points, this bias alone changed sides.

    It is read from the rows as the method saw them. A method that sorts by another bias therefore
    directs these edges the same way in both tables, and cannot be accused of this one.
    """
    edges = answers.graphs.copy()
    for name, lateness in answers.lateness.items():
        before, after = sorted_by(lateness[[opposing, agreeing]])
        edges &= (before < 0) & (after > 0) if name == bias else before == after
    return edges


def accuracies(pointing: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[..., run]: a right edge counts 1, a reversed one 0 and any other a half.

    It is NaN for a run without such edges, and where the method failed.
    """
    count = edges.sum(axis=(-1, -2))
    return (1 + (pointing * edges).sum(axis=(-1, -2)) / np.where(count, count, np.nan)) / 2


def are_probabilities(matrices: np.ndarray) -> bool:
    """Whether all of a method's answers lie in [0, 1], and some of them strictly inside it."""
    values = matrices[~np.isnan(matrices)].round(6)
    return bool(((values >= 0) & (values <= 1)).all() and ((values > 0) & (values < 1)).any())


def links(matrices: np.ndarray, probabilities: bool) -> np.ndarray:
    """The pairs that are joined in either direction."""
    return abs(matrices) + abs(matrices.swapaxes(-1, -2)) > (0.5 if probabilities else 0)
