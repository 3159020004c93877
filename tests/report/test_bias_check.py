import dataclasses

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, strategies
from posteriors import random_dag, randoms
from report_tables import columns_of, mixed_table, table_of
from scipy import stats

from bcd_jax.diagnostics import bias_check
from bcd_jax.diagnostics.bias_check import Agreement, Cue, agreement, cues

CHAIN = np.eye(8, k=1, dtype=bool)


def cues_of(values, **fields):
    kind = "continuous" if values.dtype == float else "nominal"
    return cues(table_of(columns_of([kind] * values.shape[1]), values, **fields))


def assert_same_cues(first, second):
    assert [cue.name for cue in cues(first)] == [cue.name for cue in cues(second)]
    for one, other in zip(cues(first), cues(second), strict=True):
        np.testing.assert_allclose(one.values, other.values, atol=1e-9)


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
    assert bias_check.explained_shares(values, np.ones(40))[0] == pytest.approx(expected, abs=1e-6)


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
    entropy, shift = cues_of(codes, intervened=np.repeat([[False, False], [True, False]], 1000, 0))
    np.testing.assert_allclose(entropy.values, [stats.entropy([1, 1]), stats.entropy([3, 1])])
    np.testing.assert_allclose(shift.values, [np.log(2), 0], atol=0.01)
    for cue in entropy, shift:
        found = agreement(cue, CHAIN[:2, :2])
        assert (found.following, found.asymmetry) == (1, cue.values[0] - cue.values[1])
    assert [cue.name for cue in cues_of(codes)] == ["entropy"]


def test_each_cue_covers_the_columns_for_which_it_means_something():
    kinds = ["continuous", "amounts", "ordinal", "nominal"]
    table = mixed_table(kinds, targets=0.1)
    numbers, levels = [True, True, False, False], [False, True, True, True]
    covered = {cue.name: cue.covers.tolist() for cue in cues(table)}
    assert covered == {"variance": numbers, "r2": numbers, "entropy": levels, "shift": levels}
    assert [agreement(cue, CHAIN[:4, :4]).edges for cue in cues(table)] == [1, 1, 2, 2]
    assert agreement(cues(table)[0], np.eye(4, k=2, dtype=bool)) is None


def test_an_ordinal_columns_variance_is_that_of_its_observed_amounts():
    table = mixed_table(["continuous", "amounts"], gaps=0.2)
    expected = np.log10(np.nanvar(table.numbers(), axis=0))
    np.testing.assert_allclose(cues(table)[0].values, expected)


def test_edges_out_of_a_context_column_are_left_out():
    table = mixed_table(["continuous"] * 4, context=("a",))
    assert [agreement(cue, CHAIN[:4, :4]).edges for cue in cues(table)] == [2, 2]


def test_renaming_and_reordering_levels_changes_no_cue():
    table = mixed_table(["nominal", "nominal", "continuous", "continuous"], gaps=0.1, targets=0.1)
    values = table.values.copy()
    values[:, 0] = (values[:, 0] + 2) % 5  # which also moves a level that never occurs
    renamed = table.columns[0]._replace(levels=tuple("vwxyz"))
    changed = dataclasses.replace(table, columns=(renamed, *table.columns[1:]), values=values)
    assert_same_cues(table, changed)


def test_weights_give_the_cues_of_the_rows_written_out():
    kinds = ["continuous", "continuous", "amounts", "nominal"]
    table = mixed_table(kinds, gaps=0.2, targets=0.1, heaviest=9)
    assert_same_cues(table, table.written_out())


def test_a_row_counts_for_each_of_its_targets():
    codes = np.repeat([[0, 0], [1, 1], [0, 0]], [50, 50, 100], axis=0)
    both = np.repeat([[False, False], [True, True]], 100, axis=0)
    one_by_one = np.repeat([[False, False], [True, False], [False, True]], 100, axis=0)
    twice = cues_of(np.vstack([codes, codes[100:]]), intervened=one_by_one)
    np.testing.assert_allclose(cues_of(codes, intervened=both)[1].values, twice[1].values)


def test_r2_survives_gaps_that_leave_no_complete_row():
    values = np.random.default_rng(0).normal(size=(6000, 4)).cumsum(axis=1)
    whole = cues_of(values)[1].values
    values[np.arange(6000), np.arange(6000) % 4] = np.nan
    np.testing.assert_allclose(cues_of(values)[1].values, whole, atol=0.03)


@pytest.mark.filterwarnings("error")
@given(randoms)
def test_r2_is_a_share_however_few_rows_the_columns_have_in_common(random):
    values = np.where(random.random((12, 5)) < 0.7, np.nan, random.normal(size=(12, 5)))
    values[np.arange(10), np.arange(10) // 2] = random.normal(size=10)
    shares = cues_of(values)[1].values
    assert ((shares >= 0) & (shares <= 1)).all()


def test_a_column_seen_only_under_interventions_still_has_an_entropy():
    values = np.array([[0, np.nan], [1, np.nan], [0, 0], [1, 1]])
    intervened = np.repeat([[False, False], [True, False]], 2, axis=0)
    table = table_of(columns_of(["nominal"] * 2), values, intervened=intervened)
    np.testing.assert_allclose(cues(table)[0].values, np.log(2))
