"""Codes, piles, dummies and formulas are named, and their innocent look-alikes are not."""

import numpy as np
import pandas as pd
import pytest
from table_helpers import found, warnings

from bcd_jax.files.tables.read import read_table

ROWS = 400
RANDOM = np.random.default_rng(0)
A, B, NOISE, OTHER = RANDOM.normal(size=(4, ROWS))
AGE = (50 + 10 * A).round()
RATING = RANDOM.integers(1, 6, ROWS)
VISITS = RANDOM.poisson(np.exp(1 + A))
HEIGHT, MASS = (170 + 9 * A).round(1), (72 + 7 * A + 9 * B).round(1)


def read(options=None, **columns):
    return read_table(pd.DataFrame(columns | {"other": OTHER}), **options or {})


def filled(values, count, value):
    return np.where(np.arange(ROWS) < count, value, values)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (filled(A, 1, -999), "the value in row 0 looks like a code"),
        (filled(AGE, 8, 99), "99 looks like a code"),
        (filled(filled(AGE, 10, 998), 5, 999), "998 and 999 look like codes"),
        (filled(RATING, 8, 9), "9 looks like a code"),
        (filled(VISITS, 20, -1), "-1 looks like a code"),
        (filled(np.exp(4 + A), 1, -1), "row 0 looks like a code"),
        (filled(np.exp(9 + A).round(), 12, 9999), "9999 looks like a code"),
        (filled(MASS + 50, 12, 0), "0 looks like a code"),
        (filled(A + 3, 20, (A + 3).mean().round(2)), "as if gaps had been filled"),
        (filled(np.exp(A), 40, np.median(np.exp(A))), "the column's median"),
        (filled(AGE, 60, 50), "as if gaps had been filled"),
        (filled(RATING, 5, RATING.mean()), "the column's mean"),
        (np.minimum(A, np.quantile(A, 0.975)), "a ceiling"),
        (np.maximum(AGE, 38), '"at most 38"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_number_that_was_not_measured_is_named(values, said):
    table = read(x=values)
    assert found(table) == [("suspect_value", "x")]
    assert said in warnings(table)[0]


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(filled(VISITS, 200, 0), id="zeros of a count"),
        pytest.param(np.minimum(RATING, 3), id="top of a rating"),
        pytest.param(RATING - 2, id="rating from -1"),
        pytest.param(np.array([1, 3, 9])[RATING % 3], id="doses"),
        pytest.param(np.array([0, 0.1, 1])[RATING % 3], id="doses with a fraction"),
        pytest.param(np.exp(2 * A).round(1), id="heavy tail"),
        pytest.param(np.where(B > 0, AGE, 5 * (AGE / 5).round()), id="heaps"),
    ],
)
def test_ordinary_ties_and_tails_are_left_alone(values):
    assert found(read(x=values)) == []


def test_a_code_in_several_columns_gets_one_finding_whose_advice_ends_it():
    columns = {"x": filled(A, 60, -999), "y": filled(B, 60, -999)}
    table = read(**columns)
    assert found(table) == [("suspect_value", "x", "y")]
    assert "--missing=-999" in warnings(table)[0]
    assert found(read({"missing": -999}, **columns)) == []


def test_values_that_an_experimenter_set_are_not_suspect():
    targets = filled(np.full(ROWS, ""), 50, "x")
    assert found(read({"target_column": "do"}, x=filled(A, 50, 99), do=targets)) == []


@pytest.mark.parametrize("levels", [(1, 2), (1, 2, 3, 4), (1, 2, 3, 4, 5)])
def test_dummies_are_named_with_or_without_the_reference_level(levels):
    dummies = {f"is_{level}": np.equal(RATING, level) for level in levels}
    table = read(**dummies, coin=B > 0)
    assert found(table) == [("suspect_column", *dummies)]
    assert warnings(table)[0].startswith("Exactly" if len(levels) == 5 else "At most")


def test_both_dummies_of_two_levels_get_one_finding():
    assert found(read(yes=1 * (A > 0), no=1 * (A <= 0))) == [("suspect_column", "yes", "no")]


def test_rare_events_that_never_meet_are_not_dummies():
    assert found(read(**{f"x{i}": np.arange(ROWS) // 4 == i for i in range(6)})) == []


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ((HEIGHT, MASS, MASS / HEIGHT**2 * (1 + NOISE / 200)), "to 'b' / 'a'^2"),
        ((A, B, (A * B).round(2)), "to 'a' × 'b'"),
        ((filled(HEIGHT, 50, np.nan), MASS, (HEIGHT * MASS).round(-1)), "to 'a' × 'b'"),
        ((A, B, (B**2).round(3)), "to 'b'^2"),
        ((A, np.exp(B), B.round(2)), "a logarithm of 'b'"),
        ((A, MASS, (2.2 * MASS).round()), "a rescaled copy of 'b'"),
        ((MASS, MASS + 2 * NOISE, (2 * NOISE).round(1)), "combination of 'a' and 'b'"),
        ((HEIGHT, MASS, (100 * (MASS - HEIGHT) / HEIGHT).round(1)), "difference of 'a' and 'b'"),
        ((HEIGHT, MASS, (1 - MASS / HEIGHT).round(3)), "difference of 'a' and 'b'"),
        ((np.exp(A), MASS, np.exp(A) / (np.exp(A) + MASS / 70)), "total of 'a' and 'b'"),
        ((A, MASS, MASS + 3 * (MASS - 80).clip(0)), "a function of 'b'"),
        ((A, B, -B.argsort().argsort() / 4), "a function of 'b'"),
        ((B, AGE, np.take(["x", "z", "y"], np.digitize(AGE, [45, 60]))), "'b' passes a limit"),
        ((A, filled(B, 40, np.nan).round(1), B > 0), "'b' passes a limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_computed_column_is_named_once_with_its_formula(columns, said):
    table = read(**dict(zip("abc", columns, strict=True)))
    assert [finding[:2] for finding in found(table)] == [("derived_column", "c")]
    assert said in warnings(table)[0]


@pytest.mark.parametrize(
    "effect",
    [
        HEIGHT + MASS + NOISE,
        0.7 * MASS + NOISE / 5,
        HEIGHT**0.6 * MASS**1.4 * np.exp(NOISE / 100),
        HEIGHT * MASS * np.exp(NOISE / 10),
    ],
)
def test_a_strong_cause_is_not_a_formula(effect):
    assert found(read(a=HEIGHT, b=MASS, c=effect)) == []


def test_levels_that_cause_a_number_are_not_cut_from_it():
    species = np.where(A > 0, "large", "small")
    for distance in 4, 5, 6, 7, 12:
        assert found(read(species=species, size=distance * (A > 0) + NOISE)) == []
    smoking = read(smoker=A > 0, cigarettes=(A > 0) * (1 + VISITS))
    assert "derived_column" not in [code for code, *_ in found(smoking)]


def test_a_rounded_sum_names_only_its_own_terms():
    a, b, c, d = np.random.default_rng(1).normal(size=(4, ROWS))
    table = read(a=a, b=b, ab=(a + b).round(4), c=c, d=d, cd=(c + d).round(3))
    assert found(table) == [("derived_column", "ab", "a", "b"), ("derived_column", "cd", "c", "d")]


def test_a_ratio_is_found_among_many_columns():
    values = np.exp(np.random.default_rng(1).normal(3, 0.3, (100, 500)))
    values[:, 499] = (values[:, 3] / values[:, 77]).round(2)
    assert found(read_table(values)) == [("derived_column", "x499", "x3", "x77")]
