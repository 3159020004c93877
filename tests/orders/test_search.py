"""The lazy search, beside one that fits every small family, and on long tables."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

from bcd_jax import discover
from bcd_jax._base import compilation
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms import fits, laplace, score_tests
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders import search
from bcd_jax.orders.exact import Exact
from bcd_jax.orders.infer import infer, summarise
from bcd_jax.orders.score_cache import ScoreCache, _Estimate, _FamilyList
from bcd_jax.tables.table import NOMINAL, Column, Table

LONG = 24_000  # rows, so that all long tables here share a program


@pytest.fixture(scope="module", autouse=True)
def one_lapack_thread():
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def evidence_of(values, levels=(), raw_scales=False):
    columns = [Column(f"x{index}") for index in range(values.shape[1])]
    if levels:
        columns[-1] = Column("label", NOMINAL, levels)
    return RegressionEvidence(Table.of(tuple(columns), values), ThreadPoolExecutor(1), raw_scales)


def posterior(evidence, before=None):
    random, known = np.random.default_rng(0), Constraints.none(len(evidence.models))
    if before is not None:
        known = known._replace(before=before, allowed=known.allowed & before)
    return infer(ScoreCache(evidence, known), random, Exact(random), 100)


def system(seed, rows=500):
    """Curves, a product, a variance edge, a line, and a weak edge."""
    a, b, c, d, e, f = np.random.default_rng(seed).normal(size=(6, rows))
    c = np.sin(2 * a) + c / 2
    d = b * c + d / 2
    e = 0.17 * a + np.exp(b / 2) * e
    return np.column_stack([a, b, c, d, e, d + f])


@pytest.mark.parametrize("seed", [0, 1])
def test_the_search_gives_the_posterior_of_all_small_families_from_a_few(seed):
    evidence, random = evidence_of(system(seed), raw_scales=True), np.random.default_rng(0)
    lazy, everything = posterior(evidence), ScoreCache(evidence, Constraints.none(6))
    families = itertools.starmap(Family, itertools.product(range(6), range(64), range(64)))
    everything.fit(f for f in families if f.mean.bit_count() + f.variance.bit_count() <= 3)
    plain = summarise(everything, random, Exact(random), 1)
    np.testing.assert_allclose(lazy.probabilities, plain.probabilities, atol=0.05)
    assert lazy.families < plain.families / 5


@pytest.mark.parametrize("seed", range(4))
def test_two_parents_that_act_only_as_a_product_are_not_taken_for_effects(seed):
    assert posterior(evidence_of(system(seed))).probabilities[0, [1, 2], 3].min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_siblings_that_mix_the_causes_do_not_pass_for_the_causes(seed):
    random = np.random.default_rng(seed)
    causes, noise = random.normal(size=(2, 1000, 4))
    values = np.hstack([causes, causes.sum(axis=1, keepdims=True) + noise * [0.4, 0.4, 0.4, 0.5]])
    before = np.triu(np.ones((8, 8), bool), 1)
    into_the_last = posterior(evidence_of(values), before).probabilities[0, :7, 7]
    assert into_the_last[:4].min() > 0.9
    assert into_the_last[4:].max() < 0.5


def true_changes(evidence, family):
    child, mean, variance, *_ = family
    bits = [1 << index for index in range(len(evidence.models)) if index != child]
    toggled = [Family(child, mean ^ bit, variance) for bit in bits]
    toggled += [Family(child, mean, variance ^ bit) for bit in bits]
    return (evidence.log_evidence(toggled) - evidence.log_evidence([family])).reshape(2, -1)


@pytest.mark.parametrize("family", [Family(4), Family(4, 1, 2), Family(3, 4), Family(3, 7, 16)])
def test_an_estimate_is_near_a_small_change_and_points_to_a_large_one(family):
    evidence = evidence_of(system(2))
    expected = true_changes(evidence, family)
    found = np.delete(evidence.score_tests([family])[0], family.child, axis=1)
    small = np.abs(expected) < 10
    assert np.median(np.abs(found - expected)[small]) < 3
    assert (found[expected < -10] < 0).all()
    assert (found.max(axis=0) > 0)[expected.max(axis=0) > 10].all()


def test_an_estimate_sees_a_parent_that_acts_only_on_another_ones_curve():
    a, b, noise, other = np.random.default_rng(9).normal(size=(4, 1000))
    evidence = evidence_of(np.column_stack([a, b, other, a + b * (np.cos(a) - 0.6) + noise]))
    assert (evidence.score_tests([Family(3, 1)])[0][0, 1:3] > 0).tolist() == [True, False]


def test_an_estimate_from_a_sample_of_sorted_rows_is_that_from_all(monkeypatch):
    values = system(3, 4000)
    values = values[values[:, 0].argsort()]
    (sampled,) = evidence_of(values).score_tests([Family(4, 0, 2)])
    monkeypatch.setattr(score_tests, "SAMPLE_ROWS", (4000, 4000))
    (whole,) = evidence_of(values).score_tests([Family(4, 0, 2)])
    np.testing.assert_allclose(sampled, whole, rtol=0.2, atol=1.5)


def test_an_estimate_finds_the_parent_of_a_label():
    random = np.random.default_rng(3)
    x = random.normal(size=(500, 3))
    label = np.argmax(np.outer(x[:, 1], [-1, 0, 1]) + random.gumbel(size=(500, 3)), axis=1)
    evidence = evidence_of(np.column_stack([x, label]), levels=("p", "q", "r"))
    (found,) = evidence.score_tests([Family(3)])
    assert (found[0] > 0).tolist() == [False, True, False, False]


def test_an_estimate_sees_a_column_that_a_parent_hides():
    x = np.random.default_rng(4).normal(size=(1000, 12))
    x[:, 1] = x[:, 0] + x[:, 1] / 10
    x[:, 11] += x[:, 0] + 3 * (x[:, 1] - x[:, 0])
    (found,) = evidence_of(x).score_tests([Family(11, 1)])
    assert found[0].argmax() == 1
    assert found[0, 1] > 3


def test_tables_of_different_lengths_share_one_program():
    evidence_of(system(0, 50)).log_evidence([Family(0)])
    compiled = compilation._slot.cache_info().misses
    for rows in (51, 700, 4096):
        evidence_of(system(0, rows)[:, : 3 + rows % 3]).log_evidence([Family(0, 2)])
    assert compilation._slot.cache_info().misses == compiled


def test_a_long_table_shows_an_edge_that_its_sample_cannot():
    x = np.random.default_rng(5).normal(size=(LONG, 3))
    x[:, 1] += np.sin(2 * x[:, 0])
    x[:, 2] += 0.04 * x[:, 0]
    evidence = evidence_of(x)
    whole, sample = (
        posterior(one).probabilities[2]
        for one in (evidence, evidence.abridged(np.random.default_rng(0)))
    )
    assert min(whole[0, 1], sample[0, 1]) > 0.99
    assert whole[0, 2] + whole[2, 0] > 0.9 > 0.5 > sample[0, 2] + sample[2, 0]


def test_many_rows_do_not_turn_a_slightly_wrong_curve_into_a_variance_edge():
    x = np.random.default_rng(8).normal(size=(LONG, 3))
    x[:, 1] = np.abs(x[:, 0]) + x[:, 1] / 12
    x[:, 2] = x[:, 0] + np.exp(x[:, 0] / 8) * x[:, 2]
    table = pd.DataFrame(x, columns=["a", "kinked", "spreading"])
    found, plain = (
        discover(table, context="a", plain=plain, progress=False).probabilities("variance").loc["a"]
        for plain in (False, True)
    )
    assert plain["kinked"] > 0.9
    assert found["kinked"] < 0.1 < 0.5 < found["spreading"]


def test_starting_on_a_few_blocks_of_sorted_rows_leaves_the_evidence(monkeypatch):
    values = system(6, LONG)[:, [0, 1, 4]]
    values, families = values[values[:, 0].argsort()], [Family(2, 1, 2), Family(2, 3), Family(0)]
    staged = evidence_of(values).log_evidence(families)
    monkeypatch.setattr(laplace, "_FEWEST_BLOCKS", 1000)
    monkeypatch.setattr(compilation, "_slot", lambda *_: (compilation.threading.Lock(), []))
    np.testing.assert_allclose(evidence_of(values).log_evidence(families[:1]), staged[:1], atol=1)


def test_fits_that_were_dropped_for_want_of_memory_come_out_the_same(monkeypatch):
    expected = posterior(evidence_of(system(0)))
    monkeypatch.setattr(fits, "KEPT_BYTES", 200_000)
    found = posterior(evidence_of(system(0)))
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-3)


def test_a_child_that_is_nearly_a_function_of_its_parent_loses_nothing_by_a_needless_one():
    """Left to run on, the fit with the needless parent closed its scale in on a few rows."""
    random = np.random.default_rng(7)
    x = random.lognormal(size=(500, 4))
    x[:, 3] = x[:, 0] ** 4 / (1 + x[:, 0] ** 4) * random.lognormal(0, 0.05, 500)
    changes = true_changes(evidence_of(x), Family(3, 1, 1))
    assert changes[1, 1:].min() > -30


FAMILIES_OF_A_PAIR = [Family(0), Family(0, 2), Family(0, 0, 2), Family(0, 2, 2)]


def test_a_cause_with_far_values_does_not_throw_the_fit_of_a_count():
    """An unchecked first step overshoots in those rows, and the scale follows it to infinity."""
    for random in map(np.random.default_rng, range(12)):
        count = random.poisson(0.3 * random.exponential(size=2000) ** 2)
        cause = 10 * (count - count.mean()) / count.std() + random.normal(size=2000)
        evidence = evidence_of(np.column_stack([count, cause.clip(0)]))
        assert np.isfinite(evidence.log_evidence(FAMILIES_OF_A_PAIR)).all()


def test_a_column_that_piles_up_towards_zero_can_be_fitted():
    """Its information is all but singular."""
    for random in map(np.random.default_rng, range(12)):
        evidence = evidence_of(np.column_stack([random.beta(0.3, 2, 500), random.normal(size=500)]))
        assert np.isfinite(evidence.log_evidence(FAMILIES_OF_A_PAIR)).all()


def test_a_mechanism_is_the_same_whether_or_not_its_family_was_scored_before():
    values, family = system(6, LONG)[:, [0, 1, 4]], Family(2, 1, 2)
    scored, fresh = evidence_of(values), evidence_of(values)
    scored.log_evidence([family, Family(2)])
    (first,), (second,) = (one.mechanisms([family]) for one in (scored, fresh))
    np.testing.assert_array_equal(first.root, second.root)


def test_completing_goes_on_while_one_child_among_many_still_gains_parents():
    """So it is on a long table, whose sample shows none of a child's weak causes."""
    x = np.random.default_rng(0).normal(size=(1000, 24))
    x[:, 0] += x[:, 1:5] @ [1, 0.6, 0.4, 0.3]
    before = np.tri(24, k=-1, dtype=bool)
    known = Constraints.none(24)
    known = known._replace(before=before, allowed=known.allowed & before)
    cache, orders = ScoreCache(evidence_of(x), known), SimpleNamespace()
    orders.explore = lambda scores, count: np.tile(np.arange(24)[::-1], (count, 1))
    cache.fit(map(Family, range(24)))
    assert search._complete(cache, orders, lambda words: None)
    assert cache.local_scores()[0].best(before.T[:1]) == [Family(0, 0b11110)]


def test_a_variance_parent_of_a_yes_or_no_can_be_tested(capfd):
    x = np.random.default_rng(0).normal(size=(300, 3))
    evidence = evidence_of(np.column_stack([x, x[:, 1] + x[:, 2] > 0]), levels=("no", "yes"))
    (found,) = evidence.score_tests([Family(3, 0, 1)])
    assert (found[0] > 0).tolist() == [False, True, True, False]
    assert capfd.readouterr() == ("", "")


def test_a_cause_with_many_labels_is_estimated_like_any_other():
    random = np.random.default_rng(0)
    x, label = random.normal(size=(600, 2)), random.integers(15, size=600)
    x[:, 0] += random.normal(size=15)[label]
    evidence = evidence_of(np.column_stack([x, label]), levels=tuple("abcdefghijklmno"))
    for family in Family(0), Family(1):
        estimate = evidence.score_tests([family])[0][0, 2]
        assert estimate == pytest.approx(true_changes(evidence, family)[0, 1], rel=0.1, abs=3)


@pytest.mark.parametrize("way", [1, -1])
def test_a_gloomy_estimate_from_another_scale_does_not_hide_a_better_family(way):
    own, wanted = _FamilyList(np.zeros(3, bool)), Family(0, 0b110, 0b010)
    hopeful, gloomy = Family(0, 0b110, 0b110), wanted._replace(scale=1)
    own.enter_fit(hopeful, -10)
    own.enter_fit(gloomy, -60)
    estimates = [_Estimate(hopeful, 7, 7), own.of_a_form(gloomy, wanted, -2)]
    for estimate in estimates[::way]:
        own.enter_test(estimate.source, {wanted: estimate})
    assert own.arrays().best(np.ones((1, 3), bool)) == [wanted]
