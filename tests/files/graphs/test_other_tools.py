"""The graphs of other tools: for `score`, for `audit` and as knowledge."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from posteriors import ODD_NAMES, graph_of, posterior_of
from scipy import sparse

import bcd_jax
from bcd_jax import InputError
from bcd_jax.audits.graph_audit import GraphAudit, directions
from bcd_jax.audits.graph_data import Simulation
from bcd_jax.files.graphs.export import write_result
from bcd_jax.files.graphs.sources import as_frame
from bcd_jax.files.knowledge import knowledge_from

NAMES = ["X1", "X2", "X3"]
EDGES = [("X1", "X2"), ("X2", "X3")]
MATRIX = np.eye(3, k=1)
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
STRENGTHS = pd.DataFrame(
    [
        (a, b, 1 - 0.98 * (abs(i - j) > 1), 0.9 if i < j else 0.1)
        for i, a in enumerate(NAMES)
        for j, b in enumerate(NAMES)
        if i != j
    ],
    columns=["from", "to", "strength", "direction"],
)
TEXTS = {
    "dagitty": 'dag {\nbb="0,0,1,1"\nX1 [exposure,pos="0,-.2"]\nX3\nX1 -> X2\nX2 -> X3\n}',
    "dagitty in R": "g <- dagitty('dag{ X3<-{\"X2\"} ; X1->X2 [beta=.3] X1 <-> X3 }')",
    "dagitty with latents": "dag { U [latent] V [latent] X1 -> U -> X2 -> X3 V -> {X1 X3} }",
    "model string": '[1] "[X1][X2|X1]\n  [X3|X2]"',
    "gml": "\n".join(nx.generate_gml(nx.DiGraph(EDGES))),
    "invisible edge": "digraph { X1 -> X2 -> X3; X1 -> X3 [style=invis] }",
    "strict": "strict digraph { X1 -> X2; X3 -> X2; X3 -> X2 [dir=back] }",
    "tetrad": "Graph Nodes:\nX1;X2;[X3]\n\nGraph Edges:\n1. X1 --> X2\n2. X2 --> X3\n"
    "3. X1 ... X3 [no edge]:0.9000;[X1 --> X3]:0.1000",
}
FILES = TEXTS | {
    "strengths": STRENGTHS.to_csv(index=False),
    "from and to": "from,to\nX1,X2\nX2,X3\n",
    "matrix": FRAME.astype(int).to_csv(),
}
OBJECTS = {
    "strengths": STRENGTHS,
    "networkx": nx.DiGraph(EDGES),
    "weights": FRAME * -2.5,
    "probabilities": FRAME * 0.8 + FRAME.T * 0.1,
    "causal-learn": {"G": SimpleNamespace(graph=MATRIX.T - MATRIX, get_node_names=lambda: NAMES)},
    "posterior": posterior_of({"any": MATRIX[None] > 0}, NAMES),
}


def assert_read_by_all(graph):
    assert bcd_jax.score(graph, EDGES)["any"].shd == 0
    audit = GraphAudit(len, Simulation.checked(3, None, None, None, 0), None, {}, as_frame)
    assert all(directions(audit.read(graph))[MATRIX > 0] == 1)
    knowledge, _ = knowledge_from(graph, NAMES)
    assert sorted(edge[:2] for edge in knowledge.required) == EDGES


@pytest.mark.parametrize("form", FILES)
def test_a_file_is_read_by_all(form, tmp_path):
    (tmp_path / "graph").write_text(FILES[form])
    assert_read_by_all(tmp_path / "graph")


@pytest.mark.parametrize("graph", [*OBJECTS.values(), TEXTS["dagitty"]], ids=[*OBJECTS, "text"])
def test_a_graph_in_memory_is_read_by_all(graph):
    assert_read_by_all(graph)


def test_strengths_are_probabilities_and_a_sparse_matrix_is_a_matrix():
    assert as_frame(STRENGTHS).loc["X1"].tolist() == [0, 0.9, pytest.approx(0.018)]
    assert bcd_jax.score(sparse.csr_array(MATRIX), FRAME)["any"].shd == 0


def test_graphml_may_mix_directed_and_undirected_edges(tmp_path):
    lines = "".join(nx.generate_graphml(nx.DiGraph(EDGES)))
    (tmp_path / "g").write_text(lines.replace('target="X3"', 'target="X3" directed="false"'))
    assert np.argwhere(as_frame(tmp_path / "g").to_numpy()).tolist() == [[0, 1], [1, 2], [2, 1]]


def test_a_drawing_rules_out_the_edges_that_it_lacks_and_a_list_does_not():
    drawn, _ = knowledge_from("pdag { a -> b b -- c }", "abcd")
    assert drawn == bcd_jax.Knowledge(required=[("a", "b")], forbidden=[("a", "c"), ("c", "a")])
    assert not knowledge_from(EDGES, NAMES)[0].forbidden


def test_a_matrix_that_looks_transposed_gets_a_note():
    assert "looks transposed" in bcd_jax.score(FRAME.T, EDGES).notes[-1]
    assert not bcd_jax.score(FRAME, EDGES).notes


def test_our_dagitty_file_keeps_odd_names(tmp_path):
    graph = np.eye(len(ODD_NAMES), k=1, dtype=bool)
    posterior = posterior_of({"any": graph[None]}, ODD_NAMES)
    write_result(posterior._result, tmp_path)
    assert bcd_jax.score(tmp_path / "graph.dagitty", posterior)["any"].shd == 0


def test_discover_takes_a_drawing_and_says_so():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    found = bcd_jax.discover(table, knowledge="dag { b -> a c }", progress=False)
    np.testing.assert_allclose(found.probabilities(), graph_of(list("abc"), "ba"), atol=1e-6)
    assert "requires 1 edge, and rules out an edge in 2 other pairs" in " ".join(found.notes)


MANY = " ".join(f"n{number}" for number in range(1500))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { a -> b", "lacks the brace"),
        ("dag {\n a => b }", "'=' in line 2"),
        ("dag { a -> }", "'}' in line 1"),
        (f"dag {{ {{{MANY}}} -> {{{MANY}}} }}", "past the limit"),
        ("dag " + "{" * 100_000, "past the limit"),
        ("[a][b|c]", "the parent 'c'"),
        ("[a][b|a] [c]]", "not one model string"),
        ("graph [ node [ id 0 ] edge [ source 0 target 5 ] ]", "cannot be read as GML"),
        ("graph [ " + "node [ " * 5000, "GML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_one_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        bcd_jax.score(text, EDGES)
