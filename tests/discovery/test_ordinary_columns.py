"""Shares, zeros, thresholds and designs are modelled, and what is drawn keeps to its column."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bcd_jax
from bcd_jax import Knowledge
from benchmarks import cases
from benchmarks.parts.case_tables import case_table

ROWS = 1000
KINDS = (
    "bounded-share",
    "zero-spend",
    "price-demand",
    "step",
    "tariff",
    "exposure",
    "pension",
    "case-control",
    "composition",
    "labels-in-time",
    "designed-grid",
)


def discover(columns, **arguments):
    return bcd_jax.discover(pd.DataFrame(columns), progress=False, **arguments)


def edges(posterior):
    return set(posterior.to_networkx().edges(data="kind"))


def in_order(columns, **arguments):
    return discover(columns, knowledge=Knowledge(tiers=[[name] for name in columns]), **arguments)


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(8, ROWS))


@pytest.mark.parametrize("kind", KINDS)
def test_an_ordinary_table_gets_no_sure_wrong_answer(kind):
    assert all(cases.passes(kind, seed) for seed in range(2))


@pytest.mark.parametrize(
    ("scale", "warp"),
    [
        ("raw", lambda x: x + 10),
        ("log", np.exp),
        ("logit", special.expit),
        ("logit", lambda x: 100 * special.expit(x)),
        ("normal scores", np.sinh),
    ],
)
def test_a_warp_is_undone_and_leaves_a_mean_edge_alone(scale, warp, noise):
    columns = {"a": noise[0], "b": warp(1.5 * noise[0] + noise[1] / 2)}
    posterior = in_order(columns)
    assert posterior.diagnostics["scales"]["b"] == scale
    assert edges(posterior) == {("a", "b", "mean")}
    raw = in_order(columns, raw_scales=True)
    assert set(raw.diagnostics["scales"].values()) == {"raw"}
    assert edges(raw) == {("a", "b", "mean" if scale == "raw" else "both")}


def test_a_true_variance_edge_is_not_absorbed_by_a_scale(noise):
    a = np.tanh(noise[0])
    assert edges(in_order({"a": a, "b": 9 + a + np.exp(0.7 * a) * noise[1] / 2})) == {
        ("a", "b", "both")
    }


def test_far_values_of_a_precise_line_are_no_variance_edge(noise):
    a = np.exp(noise[0])
    for raw_scales in False, True:
        posterior = in_order({"a": a, "b": a + noise[1] / 10}, raw_scales=raw_scales)
        assert posterior.edge_probability("a", "b", "variance") < 0.1


def test_a_power_law_is_straight_whatever_the_shape_of_its_cause(noise):
    a = 3 * special.ndtr(noise[0])
    assert edges(in_order({"a": a, "b": a**2 * np.exp(noise[1] / 10)})) == {("a", "b", "mean")}


def test_scales_and_steps_are_found_in_a_table_too_wide_to_fit_every_family(noise):
    columns = dict(zip("abcdefgh", noise, strict=True))
    columns["c"] = 2 * (noise[0] > 0.3) + (noise[1] + noise[2]) / 2
    columns["d"] = special.expit(columns["c"] + noise[3] / 2)
    columns["f"] = np.exp(np.sin(2 * noise[4]) + noise[5] / 3)
    posterior = discover(columns)
    assert edges(posterior) == {(*pair, "mean") for pair in ("ac", "bc", "cd", "ef")}
    assert "'c' jumps where 'a' passes about 0.3." in posterior.notes


@pytest.mark.parametrize(
    ("coding", "rule"),
    [
        (np.sign, lambda age, other: 5 * (age > 60 + 5 * (other > 0))),
        (np.positive, lambda age, other: 5 * (age > 65) * (other < 0.3)),
        (np.positive, lambda age, other: (age > 65) * (9 + 2.4 * other)),
    ],
    ids=["at two ages", "with a second limit", "in proportion"],
)
def test_a_jump_that_depends_on_another_cause_is_no_variance_edge(coding, rule, noise):
    age, other = 40 + 50 * special.ndtr(noise[0]), coding(noise[1])
    posterior = discover({"age": age, "other": other, "pension": rule(age, other) + noise[2]})
    assert edges(posterior) == {("age", "pension", "mean"), ("other", "pension", "mean")}
    drawn = posterior.what_if({"age": 68, "other": -1}, n=1000)["pension"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((rule(68, -1), 1), abs=0.4)


@pytest.mark.parametrize("end", [0, -1], ids=["detection limit", "top code"])
def test_a_cause_at_its_limit_stands_for_all_values_beyond(end, noise):
    recorded = np.exp(noise[0]).clip(0.7) if end == 0 else 10 + noise[0].clip(max=0.5)
    posterior = in_order({"cause": recorded, "effect": noise[0] + noise[1] / 2})
    assert edges(posterior) == {("cause", "effect", "mean")}
    limit = np.sort(recorded)[end]
    drawn = posterior.what_if({"cause": limit}, n=2000)["effect"]
    assert drawn.mean() == pytest.approx(noise[0, recorded == limit].mean(), abs=0.1)


def test_no_edge_beside_a_formula_gets_a_sure_direction(noise):
    random, spend = np.random.default_rng(0), np.exp(5 + 0.7 * noise[0])
    views = random.poisson(20 * spend * np.exp(noise[1] / 5))
    clicks = random.binomial(views, 0.02)
    columns = {"spend": spend, "views": views, "clicks": clicks, "rate": (clicks / views).round(4)}
    assert discover(columns).probabilities().max(axis=None) < 0.8


def test_an_age_group_follows_from_the_age_unless_the_user_knows_better(noise):
    age = (18 + 70 * special.ndtr(noise[0])).round()
    group = np.take(["young", "prime", "middle", "old"], np.digitize(age, [30, 45, 65]))
    columns = {"group": group, "age": age, "pressure": age / 20 + noise[1]}
    assert edges(discover(columns)) == {("age", "group", "mean"), ("age", "pressure", "mean")}
    assert in_order(columns).probabilities().loc["group", "age"] > 0.9


def test_an_effect_is_all_at_the_threshold():
    random = np.random.default_rng(0)
    age = random.uniform(50, 80, ROWS)
    posterior = in_order({"age": age, "income": 800 * (age > 65) + random.normal(0, 100, ROWS)})
    across, beyond = (posterior.effect("age", "income", two) for two in ((64.5, 65.5), (66, 70)))
    assert across.mean_change.estimate == pytest.approx(800, abs=30)
    assert beyond.mean_change.low < 0 < beyond.mean_change.high


def test_an_effect_takes_every_step_of_a_tariff():
    random = np.random.default_rng(0)
    use = random.uniform(0, 100, ROWS)
    posterior = in_order({"use": use, "bill": 4 * (use // 25) + random.normal(size=ROWS)})
    assert "'bill' jumps where 'use' passes about 25, 50 and 75." in posterior.notes
    for below in 24, 49, 74:
        change = posterior.effect("use", "bill", (below, below + 2)).mean_change
        assert change.estimate == pytest.approx(4, abs=0.7)
    drawn = posterior.what_if({"use": 52}, n=1000)["bill"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((8, 1), abs=0.3)


def test_the_noise_of_counting_is_no_variance_edge_and_is_drawn(noise):
    cases = np.random.default_rng(0).poisson(np.exp(2 + noise[0]))
    posterior = discover({"risk": noise[0], "cases": cases})
    assert posterior.diagnostics["scales"]["cases"] == "log rate"
    assert edges(posterior) == {("risk", "cases", "mean")}
    drawn = in_order({"risk": noise[0], "cases": cases}).what_if({"risk": -1}, n=2000)["cases"]
    assert (drawn.mean(), drawn.var()) == pytest.approx((np.e, np.e), rel=0.15)


def test_a_hurdle_moves_the_zeros_and_the_rest_apart():
    table = case_table("zero-spend", 0).table[["income", "coupon", "spend"]]
    posterior = in_order(table)
    assert posterior.diagnostics["scales"]["spend"] == "hurdle, log"
    for coupon, seen in table.groupby("coupon")["spend"]:
        drawn = posterior.what_if({"coupon": coupon}, 5000)["spend"]
        assert drawn.min() == 0
        assert np.mean(drawn == 0) == pytest.approx(np.mean(seen == 0), abs=0.06)
        assert drawn[drawn > 0].median() == pytest.approx(seen[seen > 0].median(), rel=0.15)


def test_gaps_in_a_column_with_many_zeros_leave_its_causes(noise):
    table = case_table("zero-spend", 1).table
    table = table.assign(spend=table["spend"].mask(table.index % 7 == 0))
    assert {edge[:2] for edge in edges(discover(table, imputations=3))} == {
        ("income", "spend"),
        ("coupon", "spend"),
    }


@pytest.mark.parametrize("raw_scales", [False, True])
def test_drawn_shares_stay_shares_and_counts_stay_counts(raw_scales, noise):
    count = np.random.default_rng(1).poisson(np.exp(2.5 + 0.7 * noise[0]))
    columns = {"a": noise[0], "share": special.expit(2 * noise[0] + noise[1]), "count": count}
    posterior = in_order(columns, raw_scales=raw_scales)
    drawn = pd.concat([posterior.what_if({"a": value}, 2000) for value in (-2, 2)])
    assert drawn["share"].between(0, 1).all()
    assert (drawn["count"] >= 0).all()
    assert (drawn["count"] % 1 == 0).all()


def test_a_stored_result_keeps_its_scales(noise, tmp_path):
    posterior = in_order({"a": noise[0], "b": np.exp(noise[0] + noise[1] / 2)})
    posterior.save(tmp_path, data=True)
    again = bcd_jax.load_posterior(tmp_path)
    assert again.effect("a", "b").mean_change == posterior.effect("a", "b").mean_change


def test_exact_parts_of_a_whole_are_named_and_not_refused(noise):
    amounts = np.exp(noise[:4] / 2)
    posterior = discover(
        dict(zip("abcd", amounts / amounts.sum(axis=0), strict=True)) | {"x": noise[4]}
    )
    assert [(one.code, one.columns) for one in posterior.findings] == [
        ("parts_of_a_whole", tuple("abcd"))
    ]
    assert not edges(posterior)


def test_the_edges_of_a_formula_have_open_directions():
    posterior = discover(case_table("ratio-with-noise", 0).table)
    assert posterior.probabilities().to_numpy().max() <= 0.51
