"""Each form in which a method may return its graph, turned into one matrix.

The row is the cause. An edge points the way of the larger of its two entries, and is undirected if
they are the same.
"""

import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bcd_jax._base.wording import listed, quoted
from bcd_jax.audits.methods import NotAnAnswer
from bcd_jax.graphs.foreign import unwrapped

_TAIL, _HEAD, _CIRCLE = -1, 1, 2  # causal-learn's marks for the ends of an edge


def as_matrix(answer: Any, names: Sequence[str]) -> np.ndarray:
    """Finite [d, d] over the columns with these `names`, and 0 on the diagonal."""
    matrix = np.where(np.eye(len(names), dtype=bool), 0, _read(answer, names))
    if not np.isfinite(matrix).all():
        raise NotAnAnswer("a matrix with NaN or infinity in it")
    return _from_marks(matrix) if _is_of_marks(matrix) else matrix


def _read(given: Any, names: Sequence[str]) -> np.ndarray:
    answer = unwrapped(given)
    if isinstance(answer, pd.DataFrame) and answer is not given and set(answer) - set(names):
        answer = answer.to_numpy()  # names that a wrapper made up stand for the columns in order
    elif callable(getattr(answer, "probabilities", None)):  # a Posterior
        answer = answer.probabilities()
    elif _is_edge_list(answer):
        answer = nx.DiGraph(list(map(tuple, answer)))
    if isinstance(answer, nx.Graph):
        answer = nx.to_pandas_adjacency(answer, multigraph_weight=max)
    if isinstance(answer, pd.DataFrame):
        return _from_frame(answer, names)
    matrix = _numbers(answer)
    if matrix.shape != (len(names),) * 2:
        raise NotAnAnswer(f"an array of shape {matrix.shape} for {len(names)} columns")
    return matrix


def _is_edge_list(answer: Any) -> bool:
    """A table has three columns or more, so no matrix is a list of pairs."""
    return isinstance(answer, list | tuple | set) and all(
        isinstance(edge, list | tuple) and len(edge) == 2 for edge in answer
    )


def _from_frame(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Columns that it leaves out have no edges, and rows without labels follow its columns."""
    if frame.shape[0] != frame.shape[1]:
        raise NotAnAnswer(f"a DataFrame of shape {frame.shape}, which is not a square matrix")
    effects = _places(frame.columns, names)
    unlabelled = isinstance(frame.index, pd.RangeIndex) and set(frame.columns) <= set(names)
    causes = effects if unlabelled else _places(frame.index, names)
    matrix = np.zeros((len(names), len(names)))
    matrix[np.ix_(causes, effects)] = _numbers(frame)
    return matrix


def _places(labels: Collection[Any], names: Sequence[str]) -> np.ndarray:
    """Labels are the columns' names, or their positions from 0."""
    by_position = all(isinstance(label, numbers.Integral) for label in labels)
    known: Sequence[Any] = range(len(names)) if by_position else names
    if strangers := [label for label in labels if label not in known]:
        raise NotAnAnswer(
            f"a graph over {_shown(strangers)}, and the columns are {names[0]} to {names[-1]}, "
            f"or 0 to {len(names) - 1} by position"
        )
    if len(set(labels)) < len(labels):
        raise NotAnAnswer("a DataFrame that has a label twice")
    return np.array([known.index(label) for label in labels], int)


def _shown(labels: Iterable[Any]) -> str:
    return listed(quoted(str(label)) for label in labels)


def _numbers(answer: Any) -> np.ndarray:
    try:
        matrix = np.asarray(answer)
        if matrix.ndim and matrix.dtype.kind in "biufO":
            return matrix.astype(float)
    except (TypeError, ValueError, RuntimeError):
        pass
    what = "None" if answer is None else f"a {type(answer).__name__} that is no matrix of numbers"
    raise NotAnAnswer(f"{what}, in place of a graph")


def _is_of_marks(matrix: np.ndarray) -> bool:
    """As causal-learn's: [i, j] is the mark at i of the edge between i and j."""
    ends = matrix != 0
    marked = np.isin(matrix[ends], (_TAIL, _HEAD, _CIRCLE)).all()
    return bool(marked and (ends == ends.T).all())


def _from_marks(marks: np.ndarray) -> np.ndarray:
    """An edge with one arrowhead points that way. With none or two it is undirected."""
    backwards = (marks == _HEAD) & (marks.T != _HEAD)
    return ((marks != 0) & ~backwards).astype(float)
