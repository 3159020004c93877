"""Effects against interventions that are really made."""

import copy
import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, farm, farm_posterior, holds, stones, true_rows
from scipy import stats

import bcd_jax
from bcd_jax import Finding, InputError
from bcd_jax.discovery import design
from bcd_jax.effects import model
from bcd_jax.mechanisms.regression import RegressionEvidence
from benchmarks import effects
from benchmarks.parts import effect_tables


@pytest.fixture
def posterior():
    return farm_posterior()


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(4, ROWS))


def codes(effect):
    return [finding.code for finding in effect.findings]


@pytest.mark.parametrize(
    ("cause", "values", "outcome"),
    [
        ("dose", (-1, 1), "crop"),  # confounded
        ("rain", (-1, 1), "crop"),  # along two paths, which partly cancel
        ("shade", (-1, 1), "crop"),
        ("soil", ("clay", "loam"), "crop"),
        ("dose", (0, 1.5), "grade"),
    ],
)
def test_the_mean_and_the_spread_move_as_they_really_do(posterior, cause, values, outcome):
    first, second = (true_rows(**{cause: value})[outcome] for value in values)
    effect = posterior.effect(cause, outcome, values)
    assert holds(effect.mean_change, second.mean() - first.mean(), slack=0.05)
    assert holds(effect.sd_ratio, second.std() / first.std(), slack=0.02)
    assert effect.mean_change.high - effect.mean_change.low < 0.7
    assert effect.sd_ratio.high - effect.sd_ratio.low < 0.3
    assert effect.path_probability == posterior.path_probability(cause, outcome) > 0.8


@pytest.mark.parametrize("outcome", ["pest", "sold", "grade"])
def test_the_shares_of_levels_move_as_they_really_do(posterior, outcome):
    first, second = (true_rows(rain=x)[outcome].astype(str).value_counts(True) for x in (-1, 1))
    effect = posterior.effect("rain", outcome, (-1, 1))
    assert list(effect.share_changes) == sorted(first.index)
    for level, share in effect.share_changes.items():
        assert holds(share, second[level] - first[level], slack=0.01)
        assert share.high - share.low < 0.2
    if outcome == "sold":
        assert effect.mean_change == pytest.approx(effect.share_changes["yes"])
    assert (effect.mean_change is None) == (effect.sd_ratio is None) == (outcome == "pest")


def test_what_comes_first_is_not_moved_at_all(posterior):
    effect = posterior.effect("crop", "dose")
    assert (effect.mean_change, effect.sd_ratio) == ((0, 0, 0), (1, 1, 1))
    assert (effect.path_probability, effect.reverse_probability, effect.humps) == (0, 1, ())
    assert "The knowledge rules out" in str(effect)


def test_a_missing_edge_does_not_claim_an_effect_of_exactly_nothing(posterior):
    change = posterior.effect("shade", "dose", (-1, 1)).mean_change
    assert holds(change, 0)
    assert change.estimate != 0
    assert 0.01 < change.high - change.low < 0.4


def test_swapping_the_values_turns_the_effect_round(posterior):
    there, back = (
        posterior.effect("soil", "crop", pair) for pair in [("clay", "sand"), ("SAND", " clay")]
    )
    assert back.values == ("sand", "clay")
    assert back.mean_change.estimate == pytest.approx(-there.mean_change.estimate, abs=0.005)
    assert back.sd_ratio.high == pytest.approx(1 / there.sd_ratio.low, abs=0.005)
    pd.testing.assert_frame_equal(there.curve(), back.curve())


def test_the_curve_follows_the_true_mean_and_spread(posterior):
    curve = posterior.effect("shade", "crop").curve().set_index(["measure", "value"])
    shades = curve.loc["sd"].index.to_numpy(float)
    assert len(shades) == 10
    assert shades.min() < -1.8 < 1.8 < shades.max()
    truth = np.sqrt(true_rows(shade=9)["crop"].var() + np.exp(-shades))
    np.testing.assert_allclose(curve.loc["sd", "estimate"], truth, rtol=0.15)
    assert all(holds(point, 0.8 / 3, slack=0.03) for point in curve.loc["mean"].itertuples())


def test_the_usual_values_are_the_quartiles_or_the_commonest_labels(posterior):
    table = farm()
    assert posterior.effect("dose", "rain").values == pytest.approx(
        table["dose"].quantile([0.25, 0.75]), abs=0.06
    )
    assert set(posterior.effect("pest", "rain").values) == set(
        table["pest"].value_counts()[:2].index
    )
    assert posterior.effect("sold", "rain").values == ("no", "yes")
    assert posterior.effect("grade", "rain", (1.0, "4,0")).values == ("1", "4")


@pytest.fixture(scope="module")
def prices():
    """A table that is written with decimal commas."""
    price, noise = np.random.default_rng(0).random((2, ROWS)).round(5)
    table = pd.DataFrame({"price": 3000 * price, "pack": np.resize([1, 500, 1000], ROWS)})
    table["sold"] = noise - price
    return discover(table.astype(str).map(lambda cell: cell.replace(".", ",")), *table)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1 000", 1000),
        ("1.000,5", 1000.5),
        ("1,000.5", 1000.5),
        ("1'200", 1200),
        ("0,125", 0.125),
        ("3,250", 3.25),
        ("3.250", 3.25),
    ],
)
def test_a_value_may_have_thousands_separators(prices, text, number):
    assert prices.effect("sold", "price", (0, text)).values == (0, number)


@pytest.mark.parametrize(
    ("column", "text"), [("price", "1,000"), ("price", "1.000"), ("pack", "1,000")]
)
def test_a_mark_that_could_stand_for_thousands_or_decimals_is_refused(prices, column, text):
    with pytest.raises(
        InputError, match=r"could mark thousands or decimals: write 1000, or 1\.0000"
    ):
        prices.effect(column, "sold", (500, text))


def test_in_a_table_with_decimal_points_a_comma_separates_thousands_if_only_that_fits(noise):
    table = pd.DataFrame({"pay": 1500 + 200 * noise[0], "y": noise[1], "dose": noise[2]})
    posterior = discover(table, "y", "pay", "dose")
    assert posterior.effect("pay", "y", ("1,200", "1,800")).values == (1200, 1800)
    assert posterior.effect("dose", "y", ("0", "1.000")).values == (0, 1)
    with pytest.raises(InputError, match="could mark thousands or decimals"):
        posterior.effect("dose", "y", ("0", "1,000"))


def test_the_usual_values_and_the_range_are_no_cells_and_rare_levels_have_no_names(noise):
    rare = np.append(np.zeros(ROWS - 3), [41.2345, 57.6543, 98.7654])
    label = np.append(np.resize(["a", "b"], ROWS - 2), ["secret"] * 2)
    table = pd.DataFrame({"x": noise[0], "rare": rare, "label": label})
    posterior = discover(table, *table, continuous="rare")
    assert posterior.effect("rare", "x").values == (0, 10)
    far = posterior.effect("rare", "x", (0, 500))
    assert "'rare' is from 0 to 0." in far.findings[codes(far).index("outside_data")].message
    assert list(posterior.effect("x", "label").share_changes) == ["a", "b", "(rare level 1)"]
    assert set(posterior.effect("label", "x").curve()["value"]) == {"a", "b"}
    assert posterior.effect("label", "x", ("a", "secret")).values == ("a", "secret")


def test_a_stored_result_and_64_bits_give_the_same_effect(posterior, tmp_path):
    posterior.save(tmp_path)
    effect = posterior.effect("dose", "grade", seed=3)
    with jax.enable_x64():
        stored = bcd_jax.effect(tmp_path, "dose", "grade", table=farm(), seed=3)
    assert (stored.mean_change, stored.share_changes) == (effect.mean_change, effect.share_changes)
    other = posterior.effect("dose", "grade", seed=4).mean_change
    assert effect.mean_change == pytest.approx(other, abs=0.03)


def test_confounders_too_weak_for_an_edge_are_allowed_for():
    problem = effect_tables.weakly_confounded(0, ROWS, confounders=12, pull=0.05)
    posterior = bcd_jax.discover(problem.table, knowledge=problem.order, progress=False)
    assert posterior.selected()["outcome"].sum() <= 2
    design = problem.table.drop(columns="outcome").assign(one=1)
    adjusted = 2 * np.linalg.lstsq(design, problem.table["outcome"])[0][-2]
    naive = 2 * np.polyfit(problem.table["dose"], problem.table["outcome"], 1)[0]
    change = posterior.effect("dose", "outcome", (-1, 1)).mean_change
    assert abs(change.estimate - adjusted) < abs(naive - adjusted) / 3
    assert holds(change, 0.6)


@pytest.mark.parametrize(
    "known", [{"before": [("treated", "gain")]}, {"no_causes": "treated"}, {"no_effects": "gain"}]
)
def test_a_trial_too_small_for_an_edge_still_shows_its_effect(noise, known):
    treated = np.random.default_rng(1).permutation(np.arange(ROWS) % 2)
    gain = noise[0] - np.where(
        treated, noise[0][treated == 1].mean(), noise[0][treated == 0].mean()
    )
    table = pd.DataFrame(
        {"a": noise[1], "b": noise[2], "treated": treated, "gain": gain + 0.17 * treated}
    )
    posterior = bcd_jax.discover(table, knowledge=bcd_jax.Knowledge(**known), progress=False)
    effect = posterior.effect("treated", "gain")
    assert effect.path_probability < 0.5
    assert effect.mean_change == pytest.approx(0.17 + np.array([0, -0.12, 0.12]), abs=0.02)


def test_a_few_strong_responders_are_not_taken_for_mistakes(noise):
    random = np.random.default_rng(1)
    treated = random.integers(2, size=ROWS)
    gain = noise[0] + 30 * treated * (random.random(ROWS) < 0.02)
    table = pd.DataFrame({"treated": treated, "gain": gain, "other": noise[1]})
    posterior = discover(table, context="treated")
    effect = posterior.effect("treated", "gain")
    assert holds(effect.mean_change, 0.6)
    assert holds(effect.sd_ratio, (1 + 900 * 0.02 * 0.98) ** 0.5)
    assert posterior.drivers("gain")["sign"].to_dict() == {
        "treated": "positive",
        "other": "unclear",
    }


def test_a_cause_that_stretches_a_waiting_time_is_found_among_many_columns(noise):
    random = np.random.default_rng(0)
    slow = random.integers(2, size=ROWS)
    table = pd.DataFrame(noise.T[:, :3], columns=[*"abc"]).assign(
        slow=slow, wait=random.exponential(1 + slow)
    )
    effect = discover(table, context="slow").effect("slow", "wait")
    assert effect.path_probability > 0.8
    assert holds(effect.mean_change, 1, slack=0.05)
    assert holds(effect.sd_ratio, 2, slack=0.05)


def test_a_count_with_many_zeros_gets_a_tight_curve(noise):
    random = np.random.default_rng(0)
    visits = random.poisson(np.exp(1.5 + 0.6 * noise[0])) * (random.random(ROWS) < 0.35)
    posterior = discover(pd.DataFrame({"x": noise[0], "visits": visits}), "x", "visits")
    curve = posterior.effect("x", "visits", (0, 1)).curve()
    (at_zero,) = curve.query("value == 0 and measure == 'mean'").itertuples()
    assert 1.1 < at_zero.low < 0.35 * np.exp(1.5) < at_zero.high < 2.2


def test_an_open_direction_gives_one_headline_beside_the_chance_of_the_reverse(noise):
    posterior = discover(pd.DataFrame({"x": noise[0], "y": noise[0] + noise[1]}))
    effect = posterior.effect("x", "y", (0, 1))
    assert 0.2 < effect.reverse_probability == posterior.path_probability("y", "x") < 0.8
    assert 0.8 < effect.mean_change.low < 1 < effect.mean_change.high < 1.3
    assert (codes(effect), effect.humps) == (["unsure_order"], ())
    assert "if the former comes first" in str(effect)


def test_a_column_that_may_be_confounder_or_mediator_gives_two_humps():
    knowledge = bcd_jax.Knowledge(no_effects=["result"])
    posterior = bcd_jax.discover(stones(20), weight_column="n", knowledge=knowledge, progress=False)
    humps = posterior.effect("treatment", "result").humps
    cured = {hump.condition: hump.share_changes["cured"].estimate for hump in humps}
    expected = {"'size' comes before 'treatment'": -0.1, "'size' comes after 'treatment'": 0.1}
    assert cured == pytest.approx(expected, abs=0.015)


def test_doubt_about_a_link_is_said_beside_the_interval_that_leaves_it_out(posterior):
    result = posterior._result
    samples = {kind: graphs.copy() for kind, graphs in result.graphs.samples.items()}
    samples["any"][:600] = False
    graphs = result.graphs._replace(samples=samples)
    doubted = bcd_jax.Posterior(dataclasses.replace(result, graphs=graphs))
    effect = doubted.effect("dose", "crop")
    assert effect.mean_change.low > 0
    assert "% of them have a path" in effect.findings[codes(effect).index("unsure_path")].message
    assert "unsure_path" not in codes(posterior.effect("dose", "crop"))


def test_a_link_with_the_marks_of_a_hidden_cause_keeps_its_doubt():
    random = np.random.default_rng(0)
    hidden, (a, b) = 1.5 * random.exponential(size=ROWS), random.normal(size=(2, ROWS))
    effect = discover(pd.DataFrame({"x": hidden + a, "y": hidden + b}), "x", "y").effect("x", "y")
    assert "hidden_cause" in codes(effect)
    assert holds(effect.mean_change, 0)


def test_a_value_outside_the_data_gets_a_warning(posterior):
    assert "outside_data" not in codes(posterior.effect("crop", "rain", (-2, 2)))
    (finding,) = (
        one
        for one in posterior.effect("crop", "rain", (0, 40)).findings
        if one.code == "outside_data"
    )
    assert "40 lies outside the data" in finding.message
    with pytest.warns(UserWarning, match="outside the data"):
        posterior.what_if({"crop": 40}, 10)


@pytest.mark.parametrize(("pull", "warned"), [(0.7, False), (6, True)])
def test_groups_that_hardly_overlap_get_a_warning(noise, pull, warned):
    treated = np.where(
        pull * noise[0] + np.random.default_rng(1).logistic(size=ROWS) > 0, "yes", "no"
    )
    table = pd.DataFrame(
        {"age": noise[0], "treated": treated, "y": noise[0] + (treated == "yes") + noise[1]}
    )
    effect = discover(table, *table).effect("treated", "y")
    assert ("poor_overlap" in codes(effect)) == warned
    assert holds(effect.mean_change, 1, slack=0.05)


def test_gaps_widen_the_interval_and_do_not_bias_it(noise):
    z, x = noise[0], noise[0] + noise[1]
    table = pd.DataFrame({"z": z, "x": x, "y": x - z + noise[2]})
    gappy = table.assign(y=table["y"].mask(x + noise[3] > 0))
    whole, part = (
        discover(one, *table, imputations=6).effect("x", "y", (0, 1)).mean_change
        for one in (table, gappy)
    )
    assert holds(part, 1, slack=0.03)
    assert part.high - part.low > whole.high - whole.low


def test_one_gap_in_an_unrelated_column_of_a_long_table_leaves_an_interval_alone(
    noise, monkeypatch
):
    """Samples of the rows serve for checks, and the fits still take all of them."""
    monkeypatch.setattr(design, "MOST_CHECKED_ROWS", ROWS // 8)
    on = 1 * (noise[0] > 0)
    table = pd.DataFrame({"on": on, "other": noise[1], "y": on + noise[2]})
    for one in table, table.assign(other=table["other"].mask(table.index == 7)):
        change = discover(one, "on", "y", "other").effect("on", "y").mean_change
        assert change.high - change.low == pytest.approx(2 * 1.96 * 2 / ROWS**0.5, rel=0.2)


def test_an_ordered_level_that_only_spreads_out_does_so_in_a_table_without_numbers(noise):
    wide = 1 * (noise[0] > 0)
    rating = np.digitize(noise[1] * (0.5 + wide), [-1.2, -0.4, 0.4, 1.2])
    table = pd.DataFrame({"wide": wide, "rating": rating})
    posterior = discover(table, *table, ordinal="rating")
    assert posterior.kinds == ("any",)
    ratio = posterior.effect("wide", "rating").sd_ratio
    assert ratio.low > 1.5
    assert holds(ratio, rating[wide == 1].std() / rating[wide == 0].std())


def test_a_family_that_cannot_be_fitted_still_gives_what_if_rows(posterior, monkeypatch):
    fit = RegressionEvidence.mechanisms

    def failing(self, families):
        fitted = zip(families, fit(self, families), strict=True)
        return [None if one.parents.bit_count() > 3 else found for one, found in fitted]

    monkeypatch.setattr(RegressionEvidence, "mechanisms", failing)
    crop = copy.copy(posterior).what_if({"dose": 1})["crop"]
    assert crop.mean() == pytest.approx(true_rows(dose=1)["crop"].mean(), abs=0.25)


def test_a_sample_of_a_long_table_gives_the_same_effect_less_surely(posterior, monkeypatch):
    every = posterior.effect("dose", "crop", (-1, 1)).mean_change
    monkeypatch.setattr(model, "_MOST_CELLS", 400 * 30 * len(posterior.names))
    sampled = copy.copy(posterior)
    some = sampled.effect("dose", "crop", (-1, 1)).mean_change
    assert len(sampled._interventions._model.counts) == 400
    assert holds(some, every.estimate, slack=0.05)
    assert 1.2 < (some.high - some.low) / (every.high - every.low) < 2.2


def test_any_number_of_labels_can_be_cause_and_outcome():
    cause, other, luck = np.random.default_rng(0).integers(20, size=(3, 4 * ROWS))
    outcome = np.where(luck < 8, cause, other)
    posterior = discover("k" + pd.DataFrame({"a": cause, "b": outcome}).astype(str), "a", "b")
    changes = posterior.effect("a", "b", ("k3", "k17")).share_changes
    assert len(changes) == 20
    assert holds(changes["k17"], 0.4)
    assert holds(changes["k3"], -0.4)
    assert sum(change.estimate for change in changes.values()) == pytest.approx(0, abs=1e-4)


def test_a_count_among_labels_has_a_mean_unless_it_is_called_nominal():
    arm = np.resize(["a", "b"], ROWS)
    table = pd.DataFrame({"arm": arm, "falls": np.random.default_rng(0).poisson(1 + (arm == "b"))})
    change = discover(table, context="arm").effect("arm", "falls").mean_change
    assert change.estimate == pytest.approx(table.groupby("arm")["falls"].mean().diff()["b"])
    assert not discover(table, context="arm", nominal="falls").effect("arm", "falls").mean_change


def test_a_column_of_mostly_zeros_is_compared_with_the_median_of_the_rest(noise):
    cigarettes = np.where(noise[0] > 1, np.exp(2.3 + 0.6 * noise[1]).round(), 0)
    table = pd.DataFrame({"cigarettes": cigarettes, "weight": noise[2] - cigarettes / 20})
    values = discover(table, *table).effect(*table).values
    assert values == pytest.approx((0, np.median(cigarettes[cigarettes > 0])), abs=0.5)


def test_an_effect_shows_only_the_findings_that_bear_on_it_and_briefly(posterior):
    findings = (
        Finding("hidden_cause", ("pest", "sold"), "Elsewhere."),
        Finding("suspect_value", ("rain",), "Of 'Mr. Rain'. Second. Third."),
        Finding("unsure_direction", ("dose", "crop"), "Of the graph."),
    )
    doubted = bcd_jax.Posterior(dataclasses.replace(posterior._result, findings=findings))
    shown = [one.message for one in doubted.effect("dose", "crop").findings]
    assert shown == ["Of 'Mr. Rain'. Second."]


def test_what_if_rows_follow_several_interventions_at_once(posterior):
    settings = {"dose": 1.0, "soil": "loam"}
    rows, truth = posterior.what_if(settings, 4000), true_rows(**settings)
    assert list(rows) == list(truth)
    assert (len(rows), set(rows["dose"]), set(rows["soil"])) == (4000, {1}, {"loam"})
    assert (rows["grade"].dtype, list(rows["pest"].cat.categories)) == (
        int,
        ["mite", "moth", "slug"],
    )
    for name in "rain", "crop", "grade":
        assert rows[name].mean() == pytest.approx(truth[name].mean(), abs=0.15)
        assert rows[name].std() == pytest.approx(truth[name].std(), rel=0.1)
    assert rows["rain"].corr(rows["crop"]) == pytest.approx(
        truth["rain"].corr(truth["crop"]), abs=0.06
    )
    assert (rows["pest"] == "moth").mean() == pytest.approx(
        (truth["pest"] == "moth").mean(), abs=0.06
    )
    assert len(posterior.what_if(settings, 1)) == 1


def test_drivers_tell_what_moves_the_mean_from_what_steadies_it(posterior):
    by_mean, by_spread = (posterior.drivers("crop", by) for by in ("mean", "spread"))
    assert list(by_mean.index[:3]) == ["dose", "soil", "rain"]
    assert tuple(by_mean.loc["soil", ["mean_from", "mean_to"]]) == ("clay", "loam")
    assert by_spread.index[0] == "shade"
    assert by_spread.loc["shade", "sd_high"] < 0.85
    assert by_spread.loc["shade", "mean_low"] <= 0 <= by_spread.loc["shade", "mean_high"]
    assert set(by_mean.index) == set(posterior.names) - {"crop"}


def test_picking_the_largest_difference_does_not_make_drivers_of_idle_columns():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 31))).add_prefix("x")
    found = discover(table, context=list(table)[1:]).drivers("x0")
    clear = (found["sign"] != "unclear").sum() + found.eval("sd_low > 1 or sd_high < 1").sum()
    assert clear <= stats.binom.ppf(0.999, 2 * len(found), 0.05)


def test_drivers_find_a_cause_whose_ends_are_alike(noise):
    table = pd.DataFrame(
        {"u": noise[0], "v": noise[1], "y": noise[0] ** 2 + 0.3 * noise[1] + noise[2]}
    )
    posterior = discover(table, *table)
    assert posterior.drivers("y")["sign"].to_dict() == {"u": "non-monotone", "v": "positive"}
    assert list(posterior.drivers("y").index) == ["u", "v"]
    assert "not monotone: 'y' falls until 'u' is about" in str(posterior.effect("u", "y"))
    assert "monotone" not in str(posterior.effect("v", "y"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.effect("dose", "crop", 3), "`values` must be two values"),
        (lambda p: p.effect("dose", "crop", (1, 2, 3)), "`values` must be two values"),
        (lambda p: p.effect("dose", "crop", (1, np.nan)), "'nan' is not one"),
        (lambda p: p.effect("dose", "crop", seed=-1), "`seed` must be at least 0"),
        (lambda p: p.effect("dose", "crop", by="sail"), "did you mean 'soil'"),
        (lambda p: p.effect("dose", "crop", by="dose"), "which is in the question"),
        (lambda p: p.effect("dose", "crop", by="pest"), "seems to come after 'dose'"),
        (lambda p: p.what_if({}), "`settings` must be a dict"),
        (lambda p: p.what_if({"dos": 1}), "did you mean 'dose'"),
        (lambda p: p.what_if({"dose": 1}, 0), "`n` must be at least 1"),
        (lambda p: p.drivers("crop", "variance"), "`by` must be one of mean, spread"),
        (lambda p: p.drivers("pest", "spread"), "'pest' is nominal, and has no spread"),
        (lambda p: bcd_jax.effect(3, "dose", "crop"), "`result` must be the path"),
    ],
)
def test_bad_arguments_are_named(posterior, ask, message):
    with pytest.raises(InputError, match=message):
        ask(posterior)


def test_intervals_hold_the_true_effects_of_a_table_from_elsewhere(shared_data):
    found = effects.measure([next(effect_tables.whole())])
    assert found["held"].mean() >= 0.85
    assert found["error"].median() <= 0.06


@pytest.mark.slow
def test_quitting_smoking_adds_what_the_textbook_says(shared_data):
    table, knowledge = (
        shared_data / "ordinary" / f"nhefs_weight.{end}" for end in ("csv", "knowledge.txt")
    )
    posterior = bcd_jax.discover(table, knowledge=knowledge, progress=False)
    change = posterior.effect("qsmk", "wt82_71").mean_change
    assert 2.5 < change.estimate < 4.5
    assert 1.3 < change.high - change.low < 2.7


def test_the_curve_of_a_short_table_ends_short_of_its_extreme_rows(noise):
    age = np.array([18, *range(30, 68), 92])
    table = pd.DataFrame({"age": age, "y": age / 10 + noise[0, :40]}).sample(frac=1, random_state=0)
    values = discover(table, "age", "y").effect("age", "y").curve()["value"]
    assert (values.min(), values.max()) == (33, 64)


@pytest.mark.parametrize("values", [None, (0.2, 0.4)])
def test_a_number_with_two_values_has_a_line_between_them(values):
    random = np.random.default_rng(0)
    dose = random.choice([0.1234, 0.5678], ROWS)
    table = pd.DataFrame({"dose": dose, "y": 5 * dose + random.normal(size=ROWS)})
    effect = discover(table, "dose", "y").effect("dose", "y", values)
    assert effect.mean_change.estimate == pytest.approx(5 * np.ptp(effect.values), rel=0.1)
