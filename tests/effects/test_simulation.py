"""The fast simulation beside the mechanisms' own sampling, and weak edges beside their formulas."""

import functools

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, farm_posterior, stones
from hypothesis import given
from posteriors import random_dag, randoms, sizes
from scipy import special, stats

from bcd_jax.effects import program, simulator
from bcd_jax.effects.measures import Measures
from bcd_jax.effects.model import Population
from bcd_jax.effects.reach import Paths, Reach
from bcd_jax.effects.weak_edges import Widening, draw_weak
from bcd_jax.graphs.paths import causal_order, closure
from bcd_jax.mechanisms.mechanism import sample
from bcd_jax.tables.table import Column, Table

GRAPHS = np.arange(0, 500, 8)
PRIOR = np.array([4.0, 9, 16])


@functools.cache
def scales():
    """A chain through a logarithm, a ceiling, lumpy noise and a count, and many zeros."""
    random = np.random.default_rng(0)
    x, a, b = random.normal(size=(3, ROWS))
    table = {"x": x, "log": np.exp(0.7 * x + 0.6 * a)}
    table["capped"] = np.minimum(np.log(table["log"]) + 0.7 * b, 0.8)
    table["lumpy"] = table["capped"] + random.choice([-1, 1], ROWS) + 0.3 * random.normal(size=ROWS)
    table["count"] = random.poisson(np.exp(1 + 0.4 * table["lumpy"]))
    table["pay"] = np.where(x + random.normal(size=ROWS) > -0.8, np.exp(x / 2 + a), 0)
    return discover(pd.DataFrame(table), *table)


def labels():
    return discover(stones(10), "size", "treatment", "result", weight_column="n")


def plain_rows(model, mechanisms, cause, value):
    """Each graph's columns in turn, with exact functions and by the sampling of imputation."""
    random, table, parts = np.random.default_rng(0), model.table, []
    for graph in GRAPHS:
        edges, shares = model.paths.edges[graph], table.weights / table.observations
        rows = table.values[random.choice(len(shares), 500, p=shares)]
        rows[:, cause] = value
        for child in causal_order(edges):
            if closure(edges)[cause, child]:
                mechanism = mechanisms(model.of_graphs[graph, child]).drawn(random)
                rows[:, child] = sample(random, mechanism, mechanism.predict(rows))
        parts.append(rows)
    return np.concatenate(parts)


@pytest.mark.parametrize("make", [farm_posterior, scales, labels])
def test_the_program_draws_what_the_mechanisms_do(make, monkeypatch):
    with make()._interventions.simulator() as one:
        model, columns = one.model, range(len(one.model.columns))
        monkeypatch.setattr(model, "allowed", model.allowed & False)  # so there are no weak edges
        fast = one.run(np.random.default_rng(0), GRAPHS, [0], np.ones((1, 1)), columns)
        plain = plain_rows(model, lambda place: one.mechanism_and_rows(place)[0], 0, 1)
    chex.assert_shape(fast, (len(GRAPHS), 1, len(columns), None))
    for column in columns[1:]:
        assert stats.ks_2samp(fast[:, 0, column].ravel(), plain[:, column]).statistic < 0.025


def test_a_logarithm_can_be_set_to_zero_with_a_finding():
    found = scales().effect("log", "count", (0, 1))
    assert np.isfinite(found.mean_change).all()
    assert "outside_data" in [finding.code for finding in found.findings]


def test_an_accelerator_gets_the_same_rows_from_all_worlds_at_once(monkeypatch):
    calls, compiled = [], simulator.stored_program

    def remember(function, options, *arguments):
        calls.append(arguments)
        return compiled(function, options, *arguments)

    monkeypatch.setattr(simulator, "stored_program", remember)
    scales().what_if({"x": 1}, 16)
    in_turn = compiled(program.simulate, simulator.SMALL_KERNELS, *calls[0])(*calls[0])
    monkeypatch.setattr(program, "on_cpu", lambda: False)
    at_once = jax.jit(lambda *arguments: program.simulate(*arguments))(*calls[0])
    assert np.isclose(at_once, in_turn, atol=1e-3).mean() > 0.995  # rounding may tip a level


def test_one_wild_draw_leaves_the_ratios_of_the_others_alone():
    values = np.array([[[0, 1], [0, 3]], [[0, 1e200], [0, 2e200]], [[5, 5], [5, 5]]])
    np.testing.assert_allclose(Measures.of(Column("y"), values).change(0, 1).spread, [3, 2, 1])


def test_counted_rows_are_kept_by_how_often_they_were_seen():
    weights = np.append(np.ones(1000, int), 9000)
    table = Table.of((Column("x"),), np.arange(1001)[:, None], weights=weights)
    counts = Population.of(np.random.default_rng(0), table, weights, 100).counts
    assert counts.sum() == 100 > counts[-1] > 80


@given(randoms, sizes)
def test_each_order_keeps_its_graph_and_holds_what_lies_between(random, size):
    edges = np.stack([random_dag(random, size) for _ in range(5)])
    leads = closure(edges)
    reach = Reach.of(
        random, Paths(edges, leads, leads, random.integers(-1, 2, size)), np.arange(5), [0], [1]
    )
    assert (reach.ranks[:, :, None] < reach.ranks[:, None])[leads].all()
    assert reach.between[leads[:, 0] & leads[:, :, 1]].all()
    assert not reach.between[leads[:, :, 0] | leads[:, 1]].any()


@pytest.fixture
def regression():
    random = np.random.default_rng(0)
    design = random.normal(size=(40, 3)) @ np.triu(np.ones((3, 3)))
    y = design @ [0.3, 0, 0.1] + random.normal(size=40)
    return design, y, Widening(design.T @ y, design.T @ design, np.zeros((3, 0)), 40)


def test_offered_terms_follow_the_ridge_posterior_of_just_those_terms(regression):
    design, y, widening = regression
    offered = np.array([True, False, True])
    draws = draw_weak(np.random.default_rng(1), widening, PRIOR, np.tile(offered, (20_000, 1)), [])
    covariance = np.linalg.inv(design[:, ::2].T @ design[:, ::2] + np.diag(PRIOR[::2]))
    assert not draws[:, 1].any()
    np.testing.assert_allclose(
        draws[:, ::2].mean(axis=0), covariance @ design[:, ::2].T @ y, atol=0.005
    )
    np.testing.assert_allclose(np.cov(draws[:, ::2].T), covariance, atol=0.001)


def test_a_doubtful_edge_exists_as_often_as_its_evidence_says(regression):
    design, y, widening = regression

    def log_evidence(terms):
        covariance = np.eye(40) + design[:, terms] / PRIOR[terms] @ design[:, terms].T
        return stats.multivariate_normal(cov=covariance).logpdf(y)

    offered = np.ones((20_000, 3), bool)
    draws = draw_weak(np.random.default_rng(1), widening, PRIOR, offered, [np.array([1, 2])])
    expected = special.expit(log_evidence([0, 1, 2]) - log_evidence([0]))
    assert 0.1 < expected < 0.9
    assert (draws[:, 1] != 0).mean() == pytest.approx(expected, abs=0.015)
