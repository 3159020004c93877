"""Bagged directions, for numbers and for labels, and knowledge that the table contradicts."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bcd_jax
from bcd_jax import Knowledge
from bcd_jax.diagnostics.directions import Contests
from bcd_jax.discovery.second_opinion import held_to
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from benchmarks.parts.case_tables import case_table

ROWS = 1000


def discover(columns, **arguments):
    return bcd_jax.discover(pd.DataFrame(columns), progress=False, **arguments)


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(10, ROWS))


def test_rows_that_agree_leave_the_plain_probability():
    leads = np.linspace(-4, 4, 9)
    np.testing.assert_allclose(
        Contests(leads, 0 * leads).chances(), special.expit(leads), atol=0.01
    )


def test_no_edge_in_the_middle_of_a_long_chain_of_lines_is_sure(noise):
    """Turning it alone would make a collider, and costs hundreds of nats."""
    chain = pd.DataFrame(noise.cumsum(axis=0).T)
    default, plain = (discover(chain, plain=p).probabilities().to_numpy() for p in (False, True))
    assert np.maximum(plain, plain.T).diagonal(1)[1:-1].max() > SURE
    assert (default + default.T).diagonal(1).min() > SURE > default.max()


def test_a_curve_stays_sure_and_so_does_the_line_that_follows_it(noise):
    b = np.sin(2 * noise[0]) + noise[1] / 3
    posterior = discover({"a": noise[0], "b": b, "c": b + noise[2]})
    assert min(posterior.edge_probability(*edge) for edge in ("ab", "bc")) > SURE


def test_one_more_row_of_labels_changes_nothing():
    table = case_table("labels-noisy", 1).table
    shorter, longer = (discover(table[:rows]) for rows in (10_000, 10_001))
    assert shorter.diagnostics["doubted"]
    assert longer.diagnostics["doubted"]
    np.testing.assert_allclose(shorter.probabilities(), longer.probabilities(), atol=0.03)


def test_labels_that_were_sorted_are_no_series():
    table = case_table("labels-noisy", 1).table[:2000].sort_values([*"xzmy"])
    assert "dependent_rows" not in [finding.code for finding in discover(table).findings]


@pytest.mark.parametrize(
    ("knowledge", "complaint"),
    [
        (Knowledge(tiers=[["a"], ["b"], ["c"]], required=[("a", "b")]), None),
        (Knowledge(before=[("a", "b")], forbidden=[("a", "b")]), "forbids 'a' → 'b'"),
        (Knowledge(before=[("b", "a")]), "directs 'b' → 'a'"),
        (Knowledge(required=[("a", "c")]), "requires 'a' → 'c'"),
    ],
)
def test_knowledge_that_the_table_contradicts_is_named(knowledge, complaint, noise):
    a, b, c = noise[:3]
    posterior = discover({"a": a, "b": np.sin(2 * a) + b / 3, "c": c}, knowledge=knowledge)
    found = [one.message for one in posterior.findings if one.code == "contradicted_knowledge"]
    assert [complaint in message for message in found] == ([True] if complaint else [])


def test_a_learners_edge_is_sure_only_if_order_is_sure_of_it():
    edges = np.zeros((2, 300, 3, 3), bool)
    edges[0, :, 0, 1] = edges[:, :, 1, 2] = edges[0, :, 0, 2] = True
    learnt = GraphDistribution.from_samples("abc", {"mean": edges[0], "variance": edges[1]})
    edges = edges & np.eye(3, k=1, dtype=bool) & np.array([True, False])[:, None, None, None]
    other = GraphDistribution.from_samples("abc", {"mean": edges[0], "variance": edges[1]})
    held = held_to(np.random.default_rng(0), learnt, other, Constraints.none(3))
    assert held.probabilities["any"][[0, 1, 0], [1, 2, 2]] == pytest.approx([1, 1, 2 / 3], abs=0.01)
    assert held.probabilities["variance"][1, 2] == pytest.approx(2 / 3, abs=0.01)
    assert (held.selected["any"] == learnt.selected["any"]).all()
