"""The benchmark on outside tables, on made-up tables and with stand-ins for the peers."""

import numpy as np
import pytest

from benchmarks import outside
from benchmarks.parts import outside_methods, outside_scores, outside_tables
from benchmarks.parts.outside_methods import Answer, Peer
from benchmarks.parts.outside_store import stored

FORWARD = np.array([[0.0, 1.0], [0.0, 0.0]])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Each suite has three tables in which a → b, and `flop` is whatever a test makes it."""
    monkeypatch.setattr(outside_tables, "DATA", tmp_path)
    for suite in "outside/syntren", "outside/tuebingen":
        (folder := tmp_path / suite).mkdir(parents=True)
        for name in "one", "two", "three":
            (folder / f"{name}.csv").write_text("a,b,target\n1,low,\n2,high,b\n4,low,\n")
            (folder / f"{name}.graph.csv").write_text("cause,effect\na,b\n")
    (folder / "weights.csv").write_text("name,weight\none,2\nthree,1\ntwo,1\n")

    def run(find, *words, module="math"):
        monkeypatch.setitem(outside_methods.PEERS, "flop", Peer(module, find))
        out = str(tmp_path / "out")
        outside.main(["--suites", "syntren", "--methods", "flop", "--out", out, *words])
        return " ".join("".join(capsys.readouterr()).split())

    return run


def test_stored_answers_are_reported_and_not_worked_out_again(run, tmp_path):
    first = run(lambda *_: FORWARD, "--skip", "two")
    assert "syntren flop 2/2 1.00 0.0 1.0 1.00 1.00 2 100% 100%" in first
    assert "pooled flop 3/3 0.67 0.3 1.0 -0.33 0.83 3 67% 67%" in run(lambda *_: FORWARD.T)
    assert (tmp_path / "out" / "reliability.png").is_file()
    assert (tmp_path / "out" / "accuracy_and_time.png").is_file()


def test_a_missing_library_is_reported_and_leaves_nothing_stored(run, tmp_path):
    assert "flop is not run: No module named 'absent_peer'" in run(None, module="absent_peer")
    assert stored(tmp_path / "out", "flop", next(outside_tables.problems("syntren"))) is None


def test_a_peer_that_runs_out_of_time_is_given_up_on(run):
    def endless(*_):
        while True:
            pass

    assert "flop on syntren/two gave up after 0.01" in run(endless, "--peer-seconds", "0.01")


def test_average_precision_takes_tied_edges_together():
    chances, truth = np.array([0.9, 0.8, 0.5, 0.5, 0]), np.array([1, 0, 1, 0, 0], bool)
    assert outside_scores.average_precision(chances, truth) == pytest.approx((1 + 2 / 4) / 2)


def test_an_undirected_edge_counts_a_half():
    halves = outside_methods._from_endpoints(np.array([[0, -1], [-1, 0]]))
    figures = outside_scores.measured(Answer(halves, halves, 0), FORWARD > 0)
    assert (figures["shd"], figures["f1"], figures["sure"]) == (0.5, 0.5, 0)
    assert (outside_methods._from_endpoints(np.array([[0, -1], [1, 0]])) == FORWARD).all()


@pytest.mark.usefixtures("run")
def test_pairs_are_weighted_and_judged_by_their_direction_given_the_link():
    answers = [Answer(one, one, 0) for one in (0.4 * FORWARD, FORWARD.T, 0 * FORWARD)]
    pairs = zip(outside_tables.problems("tuebingen"), answers, strict=True)
    figures = outside_scores.of_pairs([outside_scores.Run("flop", *pair) for pair in pairs])
    expected = {"accuracy": 2.5 / 4, "Brier": 1.25 / 4, "sure": 3 / 4, "sure right": 2 / 3}
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
