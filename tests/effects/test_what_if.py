"""Rows that are drawn keep to their columns."""

import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, stones
from scipy import special


@pytest.fixture(scope="module")
def bounded():
    random = np.random.default_rng(0)
    x, a, b = random.normal(size=(3, ROWS))
    table = {"x": x, "share": special.expit(1.5 * x + a), "log": np.exp(0.7 * x + 0.6 * b)}
    table["count"] = random.poisson(np.exp(2.5 - x))
    table["pay"] = np.where(x + random.normal(size=ROWS) > -0.8, np.exp(x / 2 + a), 0)
    return discover(pd.DataFrame(table), *table)


def test_shares_stay_shares_and_counts_stay_counts(bounded):
    rows = bounded.what_if({"x": 2}, 3000)
    assert rows["share"].between(0, 1).all()
    assert rows["share"].median() == pytest.approx(special.expit(3), abs=0.02)
    assert (rows["count"] == rows["count"].round().clip(0)).all()
    assert rows["count"].mean() == pytest.approx(np.exp(0.5), rel=0.3)
    assert rows["pay"].min() >= 0


def test_a_logarithm_can_be_set_to_zero_with_a_finding(bounded):
    found = bounded.effect("log", "count", (0, 1))
    assert np.isfinite(found.mean_change).all()
    assert "outside_data" in [finding.code for finding in found.findings]


def test_counted_rows_are_drawn_as_often_as_they_were_seen():
    posterior = discover(stones(10), "size", "treatment", "result", weight_column="n")
    rows = posterior.what_if({"treatment": "A"}, 4000)
    assert (rows["result"] == "cured").mean() == pytest.approx(0.7, abs=0.03)
