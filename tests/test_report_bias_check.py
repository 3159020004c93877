import networkx as nx
import numpy as np
import pytest
from hypothesis import given, strategies
from posteriors import random_dag, randoms
from scipy import stats

from bcd_jax.discovery import bias_check
from bcd_jax.discovery.bias_check import Agreement, Cue, agreement, cues
from bcd_jax.tables.table import Table

CHAIN = np.eye(8, k=1, dtype=bool)


def cues_of(values, targets=None):
    kind = "continuous" if values.dtype == float else "categorical"
    targets = np.full(len(values), -1) if targets is None else targets
    return cues(Table((), values, kind, None, targets, (), ()))


def test_a_random_walk_is_var_sortable_until_it_is_standardised():
    walk = np.random.default_rng(0).normal(size=(2000, 8)).cumsum(axis=1)
    raw, raw_r2 = cues_of(walk)
    scaled, scaled_r2 = cues_of((walk / walk.std(axis=0)).round(4))
    assert (agreement(raw, CHAIN).sortability, agreement(raw, CHAIN).verdict) == (1, "follows")
    assert agreement(raw, CHAIN.T).verdict == "opposes"
    assert (agreement(scaled, CHAIN).sortability, agreement(scaled, CHAIN).verdict) == (0.5, "tied")
    np.testing.assert_allclose(raw_r2.values, scaled_r2.values, atol=1e-4)


@given(randoms)
def test_r2_is_that_of_a_regression_on_the_other_columns(random):
    values = random.normal(size=(40, 4)) @ random.normal(size=(4, 4)) + 3
    others = np.column_stack([np.ones(40), values[:, 1:]])
    residual = values[:, 0] - others @ np.linalg.lstsq(others, values[:, 0])[0]
    expected = 1 - residual.var() / values[:, 0].var()
    assert bias_check.explained_shares(values)[0] == pytest.approx(expected, abs=1e-6)


@given(randoms)
def test_sortability_counts_a_pair_once_for_each_length_of_path(random):
    graph, values = random_dag(random, 6, 0.8), random.permutation(6)
    network = nx.DiGraph(graph)
    paths = (path for a in network for path in nx.all_simple_paths(network, a, set(network) - {a}))
    joined = {(path[0], path[-1], len(path)) for path in paths}
    expected = np.mean([values[first] < values[last] for first, last, _ in joined])
    assert agreement(Cue("", values, True), graph).sortability == pytest.approx(expected)


@given(strategies.integers(0, 40), strategies.integers(6, 40))
def test_the_verdict_is_a_sign_test(following, opposing):
    chance = stats.binomtest(following, following + opposing).pvalue > 0.05
    assert (Agreement(following, opposing, 0, 0, 0).verdict == "unrelated") == chance
    assert Agreement(5, 0, following, 0, 0).verdict == "too few"


def test_entropy_is_observational_and_the_target_shifts_most():
    codes = np.repeat([[0, 0], [1, 0], [1, 1], [0, 0], [0, 1]], [500, 250, 250, 750, 250], axis=0)
    entropy, shift = cues_of(codes, np.repeat([-1, 0], 1000))
    np.testing.assert_allclose(entropy.values, [stats.entropy([1, 1]), stats.entropy([3, 1])])
    np.testing.assert_allclose(shift.values, [np.log(2), 0], atol=0.01)
    for cue in entropy, shift:
        found = agreement(cue, CHAIN[:2, :2])
        assert (found.following, found.asymmetry) == (1, cue.values[0] - cue.values[1])
    assert [cue.name for cue in cues_of(codes)] == ["entropy"]
