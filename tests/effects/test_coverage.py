"""Over fresh tables, an effect's interval means what it says."""

import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, holds, study_of
from scipy import stats

from bcd_jax.effects.measures import Change, Measures
from benchmarks.parts import effect_systems


def change_of(table, values):
    """Of the last column by the last but one, adjusted for all others, with no search."""
    study = study_of(table, values)
    response = study.estimated(None, study.adjusted).response
    return Change.of(study.column, Measures.changes([(1, response)], *study.pair))


def test_intervals_hold_the_truth_for_every_kind_of_outcome(monkeypatch):
    """True rates of 80% would pass in 1 of 250 trials, and rates of 94% fail in 1 of 120."""
    monkeypatch.setattr(effect_systems, "_POPULATION", 40_000)
    held = []
    for one in map(effect_systems.assorted, range(140)):
        mean, spread, _ = change_of(one.table.head(500), one.values)
        held.append((holds(mean, one.mean_change), holds(spread, one.sd_ratio)))
    assert np.sum(held, axis=0).min() >= 124


def test_intervals_are_as_wide_as_the_error_calls_for():
    rain, a, b = np.random.default_rng(0).normal(size=(3, ROWS))
    sprayed = 1 * (0.7 * rain + a > 0)
    table = pd.DataFrame({"rain": rain, "on": sprayed, "crop": sprayed - 2 * np.tanh(rain) + b})
    change = discover(table, *table).effect("on", "crop", (0, 1)).mean_change
    terms = np.stack([sprayed, np.tanh(rain), np.ones(ROWS)])
    ideal = 2 * 1.96 * np.linalg.inv(terms @ terms.T)[0, 0] ** 0.5
    assert holds(change, 1)
    assert 0.9 < (change.high - change.low) / ideal < 1.25


@pytest.mark.parametrize("seed", range(3))
def test_close_values_on_a_line_get_under_twice_the_interval_of_least_squares(seed):
    z, a, b = np.random.default_rng(seed).normal(size=(3, ROWS))
    change = change_of(pd.DataFrame({"z": z, "x": z + a, "y": 2 * z + a + b}), (0, 0.1)).mean_change
    assert 0.9 < (change.high - change.low) / (2 * 1.96 * 0.1 / np.sqrt(a @ a)) < 2


@pytest.mark.parametrize("skew", [0, 1])
def test_a_trial_gets_the_difference_of_its_means_with_welchs_interval(skew):
    treated, noise = np.arange(200) % 3 == 0, np.random.default_rng(0).normal(size=200)
    y = (np.exp(noise) if skew else noise) * (1 + treated)
    change = change_of(pd.DataFrame({"treated": 1 * treated, "y": y}), (0, 1)).mean_change
    low, high = stats.ttest_ind(y[treated], y[~treated], equal_var=False).confidence_interval()
    assert change.estimate == pytest.approx((low + high) / 2, abs=1e-4)
    assert 0.97 < (change.high - change.low) / (high - low) < 1.2


def test_a_sharp_rule_among_three_confounders_is_adjusted_for():
    random = np.random.default_rng(0)
    w, (a, b) = random.normal(size=(3, 4 * ROWS)), random.normal(size=(2, 4 * ROWS))
    rule = (w[0] > 0) & (w[1] > -0.5) & (np.abs(w[2]) < 1)
    table = pd.DataFrame(w.T, columns=[*"uvw"]).assign(x=1 * (rule + a > 0.3), y=4 * rule + b)
    study = study_of(table, (0, 1))
    with_trees, without = (
        study.estimated(one, study.adjusted).response.mean.centre @ [-1, 1]
        for one in (random, None)
    )
    assert abs(with_trees) < min(0.12, abs(without))


def test_the_unit_of_the_outcome_scales_the_change_and_nothing_else():
    table = effect_systems.assorted(0).table
    usual, huge = (change_of(table.assign(y=table["y"] * unit), (0, 1)) for unit in (1, 1e200))
    assert np.divide(huge.mean_change, 1e200) == pytest.approx(usual.mean_change, rel=1e-4)
    assert huge.sd_ratio == pytest.approx(usual.sd_ratio, rel=1e-4)
