from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bcd_jax
from bcd_jax.audits.graph_audit import are_probabilities, directions
from bcd_jax.audits.methods import NotAnAnswer
from bcd_jax.audits.returned import as_matrix

NAMES = ["X1", "X2", "X3", "X4"]
# X2 → X1, X2 – X3, and X4 alone.
MATRIX = np.array([[0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
MARKS = np.array([[0, 1, 0, 0], [-1, 0, -1, 0], [0, -1, 0, 0], [0, 0, 0, 0]])
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
EDGES = [("X2", "X1"), ("X2", "X3"), ("X3", "X2")]


def causal_learn(marks=MARKS, names=NAMES):
    """What the audit uses of its GeneralGraph."""
    return SimpleNamespace(graph=marks, get_node_names=lambda: names)


FORMS = {
    "array": MATRIX,
    "booleans": MATRIX.astype(bool),
    "lists": MATRIX.tolist(),
    "sparse": sparse.csr_array(MATRIX),
    "weights": MATRIX * -2.5,
    "NaN diagonal": MATRIX + np.diag([np.nan] * 4),
    "FLOP": MATRIX + (MATRIX & MATRIX.T),
    "frame": FRAME,
    "shuffled frame": FRAME.iloc[[2, 0, 3, 1], ::-1],
    "unlabelled frame": pd.DataFrame(MATRIX),
    "frame with a header": FRAME.iloc[::-1, ::-1].reset_index(drop=True),
    "part of a frame": FRAME.iloc[:3, :3],
    "networkx": nx.DiGraph(EDGES),
    "networkx by position": nx.DiGraph([(2, 1), (1, 2), (1, 0)]),
    "networkx with two edges a pair": nx.MultiDiGraph(EDGES + EDGES[-1:]),
    "networkx with weights": nx.DiGraph(MATRIX * -2.5),
    "edges": EDGES,
    "marks": MARKS,
    "marks with circles": np.where(MARKS == -1, 2, MARKS),
    "BOSS": causal_learn(),
    "PC": SimpleNamespace(G=causal_learn(names=list("abcd"))),
    "GES": {"G": causal_learn(MARKS[::-1, ::-1], NAMES[::-1])},
    "FCI": (causal_learn(), []),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_graph_reads_the_same(form):
    matrix = as_matrix(FORMS[form], NAMES)
    np.testing.assert_array_equal(matrix != 0, MATRIX)
    np.testing.assert_array_equal(directions(matrix), MATRIX - MATRIX.T)
    assert not are_probabilities(matrix)


def test_an_undirected_networkx_graph_has_links_and_no_directions():
    matrix = as_matrix(nx.Graph(EDGES), NAMES)
    np.testing.assert_array_equal(matrix, MATRIX | MATRIX.T)


def test_a_posterior_is_read_by_its_probabilities():
    table, _ = bcd_jax.audit_table(variables=3, data="categorical", rows=200)
    posterior = bcd_jax.discover(table.iloc[:, ::-1], nominal=list(table), progress=False)
    matrix = as_matrix(posterior, NAMES[:3])
    assert matrix[0, 1] == posterior.edge_probability("X1", "X2")
    assert matrix[2, 0] == posterior.edge_probability("X3", "X1")
    assert are_probabilities(matrix)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "None"),
        (0.5, "a float"),
        ("X1 -> X2", "a str"),
        ({"X1": ["X2"]}, "a dict"),
        (np.zeros((3, 3)), r"shape \(3, 3\) for 4 columns"),
        ([[0, 1, 0], [0]], "a list"),
        (np.full((4, 4), np.nan), "NaN"),
        (FRAME.iloc[:2], "not a square"),
        (FRAME.iloc[[0, 0, 1, 2]], "a label twice"),
        (nx.DiGraph([("a", "b")]), "over 'a' and 'b', and the columns are X1 to X4"),
        ([(1, 4)], "over '4'"),
    ],
)
def test_what_is_not_a_graph_is_named(answer, message):
    with pytest.raises(NotAnAnswer, match=message):
        as_matrix(answer, NAMES)
