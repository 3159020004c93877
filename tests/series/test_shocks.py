"""What many rows share, on a date, along a trend or in a group, confounds nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bcd_jax
from bcd_jax import Knowledge

STORES, WEEKS = 20, 40
STORE, WEEK = np.repeat(np.arange(STORES), WEEKS), np.tile(np.arange(WEEKS), STORES)
KEYS = {"store": STORE, "date": pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * WEEK, "D")}


def discover(columns, **arguments):
    return bcd_jax.discover(pd.DataFrame(columns), progress=False, **arguments)


def links(posterior):
    chances = posterior.probabilities()
    return {"".join(sorted(pair)) for pair, p in (chances + chances.T).stack().items() if p > 0.5}


def holds(change, truth):
    return change.low < truth < change.high


@pytest.fixture
def random():
    return np.random.default_rng(0)


def of_a_store(random):
    return random.normal(size=len(STORE)) + random.normal(size=STORES)[STORE]


def of_a_week(random):
    return random.normal(size=WEEKS)[WEEK]


def shocked(random):
    shock = 1.5 * of_a_week(random)
    a = shock + of_a_store(random)
    return {"a": a, "b": shock + of_a_store(random), "c": a / 2 + shock + of_a_store(random)}


@pytest.mark.parametrize("keys", [KEYS, {"store": STORE, "year": 1980 + WEEK}], ids=" ".join)
def test_a_shock_to_all_groups_makes_no_link_and_biases_no_effect(keys, random):
    posterior = discover(keys | shocked(random))
    assert {link for link in links(posterior) if "year" not in link} == {"ac"}
    assert posterior.diagnostics.get("lags", 0) == 0
    change = posterior.effect("a", "c", (0, 1)).mean_change
    assert holds(change, 0.5)
    assert change.high - change.low < 0.3


@pytest.mark.parametrize("years", [7, WEEKS])
def test_nothing_surely_causes_the_year(years, random):
    law = 1 * ((years / 2 < WEEK) & (STORE % 2 == 0))
    table = pd.DataFrame({"store": STORE, "year": 1980 + WEEK, "law": law} | shocked(random))
    assert discover(table[years > WEEK]).probabilities()["year"].max() < 0.55


def test_rows_of_one_day_share_its_shock_without_any_groups_and_with_gaps(random):
    shock = of_a_week(random)
    a, b, noise = shock + random.normal(size=(3, len(WEEK)))
    b[random.random(len(b)) < 0.05] = np.nan
    table = pd.DataFrame({"date": KEYS["date"], "a": a, "b": b, "c": np.sin(2 * a) + noise / 2})
    assert links(discover(table.sample(frac=0.9, random_state=0))) == {"ac"}


def test_a_lagged_effect_is_told_from_a_lasting_shock(random):
    values, levels = np.zeros((WEEKS + 20, STORES, 3)), random.normal(size=(STORES, 3))
    for week in range(1, len(values)):
        values[week] = (
            values[week - 1] / 2 + levels + random.normal() + random.normal(size=levels.shape)
        )
        values[week, :, 2] += 0.4 * values[week - 1, :, 0]
    posterior = discover(KEYS | dict(zip("abc", values[20:].T.reshape(3, -1), strict=True)))
    assert links(posterior) == {"ac"}
    assert posterior.diagnostics["lags"] == 1
    assert holds(posterior.effect("a", "c", (0, 1)).mean_change, 0.8)


@pytest.mark.parametrize("lags", [0, 1])
def test_columns_that_all_groups_share_count_once_for_each_date(lags, random):
    a, b, c = (of_a_week(random) for _ in range(3))
    columns = {"a": a, "b": b, "c": c, "d": 1.5 * a + of_a_week(random) + of_a_store(random)}
    posterior = discover(KEYS | columns, time="date", lags=lags, context="a")
    assert links(posterior) == {"ad"}
    change = posterior.effect("a", "d", (-0.5, 0.5)).mean_change
    assert holds(change, 1.5)
    assert 0.5 < change.high - change.low < 2.5  # Least squares on the 40 weeks gives 0.65.
    low, high = (posterior.what_if({"a": value}, n=1000)["d"].mean() for value in (-0.5, 0.5))
    assert high - low == pytest.approx(1.5, abs=0.8)


def test_a_faint_trend_does_not_pass_for_the_effect_of_a_law():
    def holds_the_truth(seed):
        random, months = np.random.default_rng(seed), np.arange(120)
        law, noise = 1 * (months >= 80), signal.lfilter([1], [1, -0.4], random.normal(size=120))
        columns = {"month": months, "law": law, "y": 0.03 * months - 3 * law + noise}
        posterior = discover(columns, time="month", context="law")
        return holds(posterior.effect("law", "y").mean_change, -3)

    assert sum(map(holds_the_truth, range(10))) >= 8


def test_the_effect_of_a_treatment_of_groups_holds_beside_other_traits_of_theirs():
    def holds_the_truth(seed):
        random, group = np.random.default_rng(seed), np.arange(600) // 20
        first, second, own = random.normal(size=(3, 30))[:, group]
        columns = {"first": first, "second": second, "x": group % 2}
        columns |= {"y": columns["x"] + first / 2 + own + random.normal(size=600), "g": group}
        known = Knowledge(tiers=[["first", "second"], ["x"], ["y"]])
        return holds(discover(columns, group="g", knowledge=known).effect("x", "y").mean_change, 1)

    assert sum(map(holds_the_truth, range(25))) >= 19


def test_a_column_that_a_group_or_a_date_fixes_contradicts_no_knowledge(random):
    columns = {"size": random.normal(size=STORES)[STORE], "temp": of_a_week(random)}
    columns |= {"y": of_a_week(random) + of_a_store(random), "x": of_a_store(random)}
    known = Knowledge(no_causes=["size", "temp"], forbidden=[("size", "y"), ("temp", "y")])
    assert not discover(KEYS | columns, knowledge=known).findings


def test_a_forbidden_link_within_groups_leaves_the_effect_unidentified(random):
    x = of_a_store(random)
    columns = {"store": STORE, "x": x, "y": x + of_a_store(random)}
    known = Knowledge(forbidden=[("x", "y"), ("y", "x")])
    effect = discover(columns, group="store", knowledge=known).effect("x", "y")
    assert effect.findings[0].code == "not_identified"


def test_a_law_may_come_too_late_to_have_a_past(random):
    law = 1 * ((WEEK == WEEKS - 1) & (STORE % 2 == 0))
    table = pd.DataFrame(KEYS | {"law": law, "y": 4 * law + of_a_store(random)})
    posterior = discover(table.drop(index=[5, 90]), time="date", lags=1, context="law")
    assert links(posterior) == {"lawy"}
