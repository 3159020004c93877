"""What was adjusted for, how robust that is, subgroups, instruments and a survey's weights."""

import json

import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, farm, farm_posterior, holds
from scipy import signal

import bcd_jax
from bcd_jax import InputError, Knowledge
from bcd_jax.cli import main
from benchmarks import effects
from benchmarks.parts import effect_systems


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(4, ROWS))


def codes(effect):
    return [finding.code for finding in effect.findings]


def test_all_that_comes_first_is_adjusted_for_and_nothing_that_follows():
    assert farm_posterior().effect("dose", "sold").adjusted_for == ("rain", "shade", "soil")
    assert farm_posterior().effect("rain", "crop").adjusted_for == ()


def test_a_weak_mediator_of_a_trial_keeps_its_part_of_the_effect(noise):
    treated = np.random.default_rng(1).permutation(np.arange(ROWS) % 2)
    pulse = noise[0] - pd.Series(noise[0]).groupby(treated).transform("mean") + 0.13 * treated
    table = pd.DataFrame({"treated": treated, "pulse": pulse, "y": pulse + noise[1] / 10})
    effect = discover(table, context="treated").effect("treated", "y")
    assert effect.path_probability < 0.5
    assert effect.mean_change.estimate == pytest.approx(0.13, abs=0.02)
    assert not {"unsure_path", "two_answers"} & set(codes(effect))


def test_a_weak_effect_is_not_imputed_away(noise):
    treated = np.random.default_rng(1).permutation(np.arange(ROWS) % 2)
    y = pd.Series(noise[0]).mask(noise[1] > 0.25)
    y += 0.2 * treated - y.groupby(treated).transform("mean")
    effect = discover(pd.DataFrame({"on": treated, "y": y}), "on", "y").effect("on", "y")
    assert effect.mean_change.estimate == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("in_runs", [False, True])
def test_drifting_rows_widen_an_interval_only_if_the_cause_drifts_too(noise, in_runs):
    drifts = signal.lfilter([1], [1, -0.9], noise) * 0.19**0.5
    on = 1 * ((drifts[3] if in_runs else noise[3][::-1]) > 0)
    table = pd.DataFrame({"a": drifts[0], "b": drifts[1], "on": on, "y": drifts[2]})
    change = discover(table, context="on").effect("on", "y").mean_change
    ratio = (change.high - change.low) / (2 * 1.96 * 2 * table["y"].std() / ROWS**0.5)
    assert 2 < ratio < 4 if in_runs else 0.9 < ratio < 1.15


def test_rows_in_which_a_mediator_was_set_do_not_dilute_an_effect(noise):
    was_set = np.arange(ROWS) % 2 == 0
    middle = np.where(was_set, 0, noise[0]) + noise[1]
    table = pd.DataFrame({"x": noise[0], "m": middle, "y": middle + noise[2]})
    table["target"] = np.where(was_set, "m", "")
    posterior = discover(table, *"xmy", target_column="target")
    assert holds(posterior.effect("x", "y", (-1, 1)).mean_change, 2)


def test_the_robustness_value_is_that_of_least_squares_on_a_straight_line(noise):
    x = noise[0] + noise[1]
    table = pd.DataFrame(
        {"z": noise[0], "idle": noise[3], "x": x, "y": x / 4 + noise[0] + noise[2]}
    )
    effect = discover(table, *table).effect("x", "y", (-2, 2))
    design = table.drop(columns="y").assign(one=1).to_numpy()
    slopes, (squares,), *_ = np.linalg.lstsq(design, table["y"])
    f = slopes[2] / np.sqrt(squares * np.linalg.inv(design.T @ design)[2, 2])
    value, for_interval, strongest = effect.robustness
    assert 0 < for_interval < value == pytest.approx((np.sqrt(f**4 + 4 * f**2) - f**2) / 2, rel=0.2)
    assert strongest.name == "z"
    assert strongest[1:] == pytest.approx((1 / 2, 1 / 3), abs=0.06)
    labels = [line.get_label().strip() for line in effect.plot_robustness().axes[0].lines]
    assert labels == ["explains it away", "makes it unclear", "z", "idle"]


def test_subgroups_get_their_own_effects_and_a_test_of_their_difference(noise):
    on, sex = 1 * (noise[0] + noise[1] > 0), np.where(noise[3] > 0, "f", "m")
    table = pd.DataFrame({"sex": sex, "age": 50 + 10 * noise[0], "on": on})
    table["y"] = on * np.where(sex == "f", 1, -1) + noise[0] + noise[2]
    posterior = discover(table, *table)
    effect, by_age = (posterior.effect("on", "y", by=by) for by in ("sex", "age"))
    women, men = effect.subgroups.groups
    assert (women.name, women.rows + men.rows) == ("f", ROWS)
    assert holds(women.mean_change, 1, slack=0.05)
    assert holds(men.mean_change, -1, slack=0.05)
    assert effect.subgroups.p_value < 1e-6 < 0.01 < by_age.subgroups.p_value
    assert [one.rows for one in by_age.subgroups.groups] == pytest.approx([ROWS / 4] * 4, abs=10)
    assert "differs between the groups of 'sex'" in str(effect)


def test_a_subgroup_without_both_values_gets_no_figures(noise):
    site = np.resize(["a", "b"], ROWS)
    site[:8] = "c"
    on = np.where(site == "c", 0, noise[0] > 0)
    table = pd.DataFrame({"site": site, "on": on, "y": on + noise[1]})
    effect = discover(table, *table).effect("on", "y", by="site")
    assert effect.subgroups.groups[-1] == ("c", 8, None, None, {})
    assert "too few are at both values" in str(effect)


@pytest.mark.parametrize("make", [effect_systems.rare_costs, effect_systems.pension])
def test_a_long_tail_and_a_threshold_get_their_true_effects(make):
    study = make(0)
    assert holds(effects.effect_of(study).mean_change, study.mean_change)


def test_an_instrument_that_disagrees_gives_the_estimate():
    effect = effects.effect_of(effect_systems.instrument(0))
    assert holds(effect.mean_change, 1, slack=0.1)  # where adjusting gives 3
    assert (codes(effect), effect.sd_ratio, effect.robustness) == (["instrument"], None, None)
    assert "for the rows whose 'schooling' follows 'voucher'" in effect.findings[0].message
    assert len(effect.plot().axes) == 2


def test_an_instrument_that_agrees_changes_nothing(noise):
    x = noise[0] + noise[1]
    table = pd.DataFrame({"z": noise[0], "x": x, "y": x + x**2 / 2 + noise[2]})
    known = Knowledge(tiers=[["z"], ["x"], ["y"]], forbidden=[("z", "y")])
    effect = bcd_jax.discover(table, knowledge=known, progress=False).effect("x", "y", (0, 1))
    assert "instrument" not in codes(effect)
    assert holds(effect.mean_change, 1.5)


@pytest.mark.parametrize("make", [effect_systems.front_door, effect_systems.non_compliance])
def test_an_effect_that_nothing_identifies_gets_no_number(make, tmp_path):
    study = make(0)
    posterior = bcd_jax.discover(study.table, progress=False, **study.arguments)
    effect = bcd_jax.effect(posterior, study.cause, study.outcome, out=tmp_path)
    written = json.loads((tmp_path / "effect.json").read_text("utf-8"))
    assert (written["mean_change"], written["sd_ratio"]) == (None, None)
    assert codes(effect)[0] == written["findings"][0]["code"] == "not_identified"
    assert "not identified" in str(effect)
    assert effect.curve().empty
    assert posterior.drivers(study.outcome).loc[study.cause, "sign"] == "not identified"


def test_an_invitation_is_an_instrument_once_the_knowledge_says_so():
    study = effect_systems.non_compliance(0)
    known = Knowledge(tiers=study.arguments["knowledge"].tiers, forbidden=[("invited", "score")])
    effect = effects.effect_of(study._replace(arguments={"knowledge": known}))
    assert codes(effect)[0] == "instrument"
    assert holds(effect.mean_change, 1)


def test_sampling_weights_give_the_populations_effect_and_add_no_evidence(tmp_path):
    study = effect_systems.survey(0)
    posterior = bcd_jax.discover(study.table, progress=False, **study.arguments)
    change = posterior.effect("insured", "health").mean_change
    assert holds(change, study.mean_change)
    assert 0.35 < change.high - change.low < 0.8
    assert "worth 3" in " ".join(posterior.notes)

    shares = study.table.assign(weight=study.table["weight"] / 7000)
    other = bcd_jax.discover(shares, progress=False, **study.arguments)
    np.testing.assert_allclose(other.probabilities(), posterior.probabilities(), atol=0.02)
    posterior.save(tmp_path, data=True)
    assert bcd_jax.effect(tmp_path, "insured", "health").mean_change == change
    with pytest.raises(InputError, match="differs from the table"):
        bcd_jax.load_posterior(tmp_path, table=study.table.assign(weight=1))


def test_a_link_that_only_the_sampling_made_goes_with_the_weights():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 4 * ROWS))
    chance = np.where(a * b > 0, 0.4, 0.1)
    table = pd.DataFrame({"a": a, "b": b, "w": 1 / chance})[random.random(len(a)) < chance]
    assert discover(table, ignore="w").link_probability("a", "b") > 0.5
    assert discover(table, sampling_weights="w").link_probability("a", "b") < 0.2


@pytest.mark.parametrize(
    ("weights", "flags", "message"),
    [
        ([24, 31], "--weight-column w", "give them as --sampling-weights"),
        ([0.5, 1.5], "--weight-column w", "give them as --sampling-weights"),
        ([1, -1], "--sampling-weights w", "it must hold numbers from 0"),
        ([1, None], "--sampling-weights w", "give each row its weight"),
        ([0], "--sampling-weights w", "too few rows"),
        ([1e6] + [1] * 199, "--sampling-weights w", "so uneven"),
        ([1, 2], "--sampling-weights v", "names a column that the table lacks"),
        ([1, 2], "--sampling-weights w --method variational", "cannot use --sampling-weights"),
        ([1, 2], "--sampling-weights w --weight-column grade", "and not both"),
    ],
)
def test_bad_weights_get_one_line(weights, flags, message, tmp_path, capsys):
    farm(200).assign(w=np.resize(weights, 200)).to_csv(file := tmp_path / "t.csv", index=False)
    assert main(["discover", str(file), *flags.split(), "--out", str(tmp_path / "out")]) == 2
    printed = capsys.readouterr().err
    assert printed.count("\n") == 1
    assert message in printed


def test_a_survey_of_labels_is_told_from_a_table_of_counts():
    table = farm(300)[["soil", "pest", "sold"]].assign(w=np.resize([40, 95, 61], 300))
    with pytest.raises(InputError, match="the same row recurs"):
        discover(table, weight_column="w")
    assert discover(table, sampling_weights="w").names == ("soil", "pest", "sold")
