"""`discover` on tables as people have them. Most have 1000 rows, and so share compilations."""

import re

import numpy as np
import pandas as pd
import pytest

import bcd_jax
from bcd_jax import InputError
from benchmarks.parts.mixed_tables import mixed_table, with_gaps

ROWS = 1000
KINDS = ("number", "number", "label", "rating", "switch", "count")


def discover(table, **arguments):
    return bcd_jax.discover(table, progress=False, **arguments)


def edges(posterior):
    return set(posterior.to_networkx().edges(data="kind"))


def link(posterior, first, second):
    return posterior.edge_probability(first, second) + posterior.edge_probability(second, first)


def assert_close(first, second, tolerance):
    for kind in first.kinds:
        np.testing.assert_allclose(
            first.probabilities(kind), second.probabilities(kind), atol=tolerance
        )


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def case():
    table, truth = mixed_table(0, ROWS, KINDS, edges=6)
    return table, truth, discover(table)


def test_a_mixed_graph_is_found_whole_and_with_gaps(case):
    table, truth, whole = case
    for posterior in whole, discover(with_gaps(table, 0), imputations=4):
        assert bcd_jax.score(posterior, truth)["any"].f1 > 0.8
        # The recalibration lowers the weakest link of a loop, which a shared cause could make.
        weakest, next_weakest, *_ = sorted(link(posterior, *edge) for edge in truth)
        assert weakest > 0.75
        assert next_weakest > 0.9
    assert set(whole.diagnostics["column_kinds"].values()) == {"continuous", "ordinal", "nominal"}


def test_a_nominal_cause_moves_a_mean_a_spread_or_both(random):
    code, noise = random.integers(4, size=ROWS), random.normal(size=(3, ROWS))
    mean, spread = np.array([0, 2, -1, 1])[code], np.array([1, 0.4, 2, 0.7])[code]
    columns = {"m": mean + noise[0], "s": spread * noise[1], "b": mean + spread * noise[2]}
    posterior = discover(pd.DataFrame({"soil": np.array([*"wxyz"])[code], **columns}))
    assert edges(posterior) == {
        ("soil", "m", "mean"),
        ("soil", "s", "variance"),
        ("soil", "b", "both"),
    }


def test_counts_and_switches_are_causes_and_effects(random):
    x, on, visits = random.normal(size=ROWS), random.random(ROWS) < 0.4, random.poisson(6, ROWS)
    columns = {"x": x, "on": on, "visits": visits}
    columns["count"] = random.poisson(np.exp(1 + 0.5 * x + on))
    columns["ill"] = 1 * (x + (visits - 6) / 2 + random.logistic(size=ROWS) > 0)
    posterior = discover(pd.DataFrame(columns))
    expected = {("x", "count"), ("on", "count"), ("x", "ill"), ("visits", "ill")}
    assert {edge[:2] for edge in edges(posterior)} == expected
    assert re.search(r"shares    independence  positive +0\.\d\d  x → ill", str(posterior))


@pytest.mark.parametrize("levels", [2, 3])
def test_a_weak_link_of_levels_and_a_number_has_no_favoured_direction(levels, random):
    chances = []
    for x in random.normal(size=(5, ROWS)):
        log_odds = np.outer(np.linspace(-0.4, 0.4, levels), x) + random.gumbel(size=(levels, ROWS))
        table = pd.DataFrame({"x": x, "y": np.array([*"pqr"])[log_odds.argmax(axis=0)]})
        chances.append(discover(table).edge_probability("y", "x"))
    assert 0.25 < np.median(chances) < 0.8


@pytest.mark.parametrize("gaps", [False, True])
def test_the_names_and_the_order_of_levels_do_not_matter(gaps):
    table, _ = mixed_table(1, ROWS, ("number", "label", "switch"), edges=2)
    table = with_gaps(table, 1) if gaps else table
    names = dict(zip([*"pqrst", "yes", "no"], [*"ebdac", "a", "b"], strict=True))
    renamed = table.replace(names).astype({"label1": pd.CategoricalDtype([*"cedba"])})
    assert_close(discover(table, imputations=3), discover(renamed, imputations=3), 1e-6)


def test_the_order_of_rows_hardly_matters_though_it_numbers_the_levels(case):
    assert_close(case[2], discover(case[0][::-1]), 0.05)


@pytest.mark.parametrize("kind", ["categorical", "with gaps", "mixed"])
def test_a_weight_column_gives_what_the_rows_written_out_give(kind, random):
    if kind == "mixed":
        patterns = mixed_table(2, ROWS, ("number", "label", "rating"), edges=2)[0]
        patterns = patterns[:400].assign(n=np.resize([1, 2, 3, 4], 400))
    else:
        rows = mixed_table(2, 300, ("switch", "label", "label"), edges=2)[0]
        rows = rows.mask(random.random(rows.shape) < (0.1 if kind == "with gaps" else 0))
        patterns = rows.value_counts(dropna=False).rename("n").reset_index()
    written_out = patterns.loc[patterns.index.repeat(patterns["n"])].drop(columns="n")
    # By default, exact copies of a row of measurements count once unless their count is given.
    weighted = discover(patterns, weight_column="n", plain=True)
    repeated = discover(written_out, plain=True)
    assert_close(weighted, repeated, 0.02)
    assert set(weighted.warnings) <= set(repeated.warnings)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_independent_columns_of_all_kinds_get_at_most_one_edge(gaps):
    table = with_gaps(mixed_table(3, ROWS, KINDS, edges=0)[0], 3, gaps)
    posterior = discover(table, imputations=4)
    assert posterior.selected().to_numpy().sum() <= 1
    assert posterior.probabilities().to_numpy().max() < 0.9


def test_gaps_that_depend_on_other_cells_make_no_edge_where_dropping_rows_does(random):
    a, b, c = random.normal(size=(3, ROWS))
    table = pd.DataFrame({"a": a, "b": b, "c": np.where(a + b > 0.3, np.nan, c)})
    assert not edges(discover(table, imputations=3))
    assert link(discover(table.dropna().gt(0)), "a", "b") > 0.9


def test_a_mediator_with_gaps_still_mediates(random):
    """Filling in its mean, or any guess from its cause alone, would link a and c."""
    a, *noise = random.normal(size=(3, ROWS))
    b = np.tanh(2 * a) + 0.6 * noise[0]
    c = b**2 + b + 0.4 * noise[1]
    missing = random.random(ROWS) < np.where(c > 1, 0.6, 0.15)
    posterior = discover(
        pd.DataFrame({"a": a, "b": np.where(missing, np.nan, b), "c": c}), imputations=6
    )
    assert {edge[:2] for edge in edges(posterior)} == {("a", "b"), ("b", "c")}
    assert link(posterior, "a", "c") < 0.2


def test_columns_that_are_never_seen_together_get_a_warning_and_no_sure_link(random):
    a, b, noise = random.normal(size=(3, ROWS))
    first = np.arange(ROWS) < 500
    table = pd.DataFrame({"a": np.where(first, a, np.nan), "b": np.where(first, np.nan, b)})
    posterior = discover(table.assign(c=np.where(first, a, b) + noise / 2), imputations=8)
    assert link(posterior, "a", "b") < 0.7
    assert any("hold both of 'a' – 'b'" in warning for warning in posterior.warnings)


def test_with_gaps_the_posterior_is_that_of_the_observed_cells():
    """Two switches, the second one often missing. There, the exact answer needs no imputation."""
    complete = [("a", "u")] * 17 + [("a", "v")] * 6 + [("b", "u")] * 7 + [("b", "v")] * 16
    known = bcd_jax.Knowledge(before=[("0", "1")])
    exact = discover(pd.DataFrame(complete), knowledge=known).edge_probability("0", "1")
    gappy = pd.DataFrame(complete + [("a", None)] * 30 + [("b", None)] * 10)
    found = discover(gappy, knowledge=known, imputations=400).edge_probability("0", "1")
    assert 0.5 < exact < 0.9
    assert found == pytest.approx(exact, abs=0.08)


def test_several_targets_in_a_row_settle_a_linear_chain(random):
    target = random.choice(["control", "a+c", "b", "b, c"], ROWS)
    a, b, c = 1.4 * random.normal(size=(3, ROWS))
    b = np.where(np.char.find(target, "b") >= 0, b, (a + b) / 1.4)
    c = np.where(np.isin(target, ["control", "b"]), (b + c) / 1.4, c)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "do": target})
    posterior = discover(table, target_column="do", no_target="control")
    assert min(posterior.edge_probability(*edge) for edge in ("ab", "bc")) > 0.95


def test_a_context_of_many_levels_has_no_causes_and_explains_a_shared_shift(random):
    batch = random.integers(40, size=ROWS)
    a, b = random.normal(size=40)[batch] + random.normal(size=(2, ROWS))
    table = pd.DataFrame({"batch": [f"b{code}" for code in batch], "a": a, "b": b})
    posterior = discover(table, context="batch")
    assert edges(posterior) == {("batch", "a", "mean"), ("batch", "b", "mean")}
    assert not posterior.probabilities()["batch"].any()


def test_ordered_categoricals_alone_give_one_graph(random):
    a, b, noise = random.normal(size=(3, ROWS))
    hidden = pd.DataFrame({"a": a, "b": b, "y": 0.7 * (a + b) + noise})
    posterior = discover(hidden.apply(pd.qcut, q=7))
    assert edges(posterior) == {("a", "y", "any"), ("b", "y", "any")}


def test_counts_too_large_for_a_regression_are_refused(random):
    table = pd.DataFrame(random.normal(size=(30, 2))).assign(n=10**6)
    with pytest.raises(InputError, match="add up to 30,000,000 rows"):
        discover(table, weight_column="n")
