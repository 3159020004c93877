"""The files of graphs that people have."""

import gzip

import numpy as np
import pandas as pd
import pytest
from graph_files import FORMS, MARKS, MATRIX, NAMES, fuzz, npy
from hypothesis import given, strategies
from posteriors import doubtful_posterior, random_posterior, randoms

import bcd_jax
from bcd_jax import InputError
from bcd_jax.files.graphs import dot
from bcd_jax.files.graphs.export import write_result
from bcd_jax.files.graphs.graphs import plain

TRUTH = pd.DataFrame(MATRIX, columns=NAMES)
HEADING = "Graph Nodes:\na;b\n\nGraph Edges:\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "graph").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "graph"

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_form_gives_the_same_graph_on_either_side(saved, form, pack):
    file = saved(pack(FORMS[form]))
    for result in bcd_jax.score(file, TRUTH), bcd_jax.score(TRUTH, file):
        assert (result["any"].shd, result["any"].true_edges, result["any"].f1) == (0, 3, 1)
        assert "An undirected edge counts as one edge" in str(result)


@pytest.mark.parametrize("form", ["tetrad", "dot"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_is_read_as_windows_saves_it(saved, form, encoding):
    file = saved(FORMS[form].decode().replace("\n", "\r\n").encode(encoding))
    assert bcd_jax.score(TRUTH, file)["any"].shd == 0


def test_a_comment_in_dot_ends_with_any_kind_of_line(saved):
    file = saved('// a\rdigraph { # b\r a -> "b\\\r\nc" }')
    assert bcd_jax.score(file, [("a", "bc")])["any"].f1 == 1


def test_causal_learns_matrix_is_taken_from_memory_too():
    for marks in MARKS, MARKS.tolist(), pd.DataFrame(MARKS, NAMES, NAMES):
        assert bcd_jax.score(marks, TRUTH)["any"].shd == 0


def test_an_edge_with_two_arrowheads_is_named_and_not_counted(saved):
    result = bcd_jax.score(saved(HEADING + "1. a <-> b"), [("a", "b")])
    assert result["any"].selected_edges == 0
    assert "two arrowheads ('a' ↔ 'b')" in str(result)


def test_tetrads_names_may_have_spaces_and_brackets(saved):
    file = saved("Graph Nodes:\nx, y;x [m];x\nGraph Edges:\n1. x, y --> x [m]\n2. x --> x, y dd")
    assert bcd_jax.score([("x, y", "x [m]"), ("x", "x, y")], file)["any"].shd == 0


names = strategies.text("ab01n \"'\\&<>;,=-#{}/é温", min_size=1, max_size=5).filter(str.strip)


@given(randoms, strategies.lists(names, min_size=3, max_size=5, unique_by=plain))
def test_our_own_files_score_as_their_posterior(tmp_path_factory, random, names):
    names = [name.strip() for name in names]
    posterior, folder = random_posterior(random, names), tmp_path_factory.mktemp("result")
    write_result(posterior._result, folder)
    for name in "graph.graphml", "graph.dot", "edges.csv":
        result = bcd_jax.score(folder / name, posterior)
        assert {one.shd for one in result.values()} == {0}
        assert not result.notes
        assert "variance" in result or not result["any"].true_edges


@pytest.mark.parametrize("name", ["graph.graphml", "graph.dot"])
def test_our_own_files_keep_the_order_of_the_columns_and_an_open_edges_likelier_way(tmp_path, name):
    posterior = doubtful_posterior("dcba")
    write_result(posterior._result, tmp_path)
    assert bcd_jax.score(tmp_path / name, posterior.selected().to_numpy())["any"].shd == 0


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ('digraph { a -> {b; c} -> "e" + "f" -> -1.5 }', "a>b a>c b>ef c>ef ef>-1.5"),
        ("digraph { subgraph s {a} x -> subgraph s {c} b -> y:p:n [k=v][m=x] }", "x>a x>c b>y"),
        ('digraph {\n# a -> b\n"node" -> "a\\\nb" -> "q\\"" /* -> c */ }; // }', 'node>ab ab>q"'),
        ('digraph { charset=latin1 "é" -> "%fat"\xa0->\xa0b }', "é>%fat %fat>b"),
        ("strict digraph { a -> b [dir=back] a -> b [dir=forward] }", "a>b"),
        ("digraph { a -> b [dir=back] a -> b [dir=forward] }", "a>b b>a"),
    ],
)
def test_dot_has_the_edges_that_its_language_means(text, edges):
    found = dot.parse_dot(text, "graph", "any")
    named = np.array(found.names)[np.argwhere(found.selected["any"])]
    assert set(map(">".join, named)) == set(edges.split())


def test_dot_that_multiplies_out_is_stopped_before_the_memory_is_full(monkeypatch):
    monkeypatch.setattr(dot, "_MOST_BYTES", 60 * 10**6)
    nodes = " ".join(map(str, range(5000)))
    with pytest.raises(InputError, match="too large"):
        dot.parse_dot(f"digraph {{ {{{nodes}}} -> {{{nodes}}} }}", "graph", "any")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADING + "1. a => b", "'1. a => b' in line 5"),
        (HEADING + "1. a --> bb", "did you mean 'b'"),
        (HEADING * 2, "a second graph in line 5"),
        ("Graph Nodes:\na;b\n", "a line Graph Edges:"),
        ("digraph {\na -- b }", "line 2 near '--'"),
        ("digraph { a -> b", "DOT: syntax error"),
        ("digraph { a } digraph { b }", "line 1 near 'digraph'"),
        ("digraph { a -> b } b -> c", "goes on after the brace"),
        ("digraph { a -> b }} b -> a }", "goes on after the brace"),
        ("digraph { 1st -> b }", "badly delimited number '1s' in line 1"),
        ("digraph " + "{" * 5000, "line 1 near '{'"),
        ("digraph { " + " -> ".join(["a" + ",a" * 1001] * 2) + "}", "past the limit"),
        (FORMS["graphml"][:-30], "cannot be read as GraphML"),
        (FORMS["npy"][:-3], "damaged"),
        (FORMS["npy"].replace(b"'shape'", b"'shape "), "damaged"),
        (FORMS["npy of names"][:-4] + b"oops", "damaged"),
        (npy(np.array([{}])), "Python objects"),
        (npy(MATRIX * 0.7 + np.eye(4)), "on its diagonal"),
        (npy(MATRIX[:3]), "not a square"),
        (npy(MATRIX.ravel()), r"shape \(16,\)"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_the_reason(saved, capfd, content, message):
    with pytest.raises(InputError, match=message):
        bcd_jax.score(file := saved(content), file)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_a_changed_file_is_read_or_refused_in_one_line(tmp_path):
    assert 100 < fuzz(0, 1000, tmp_path / "fuzzed") < 900
