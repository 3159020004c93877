import itertools

import numpy as np
import pytest
from graph_methods import (
    CUES,
    by_independent_residuals,
    in_order_of,
    knowing_the_truth,
    sort_and_regress,
)
from scipy import stats

import bcd_jax
from bcd_jax.audits.graph_data import BIASES, TURNED
from bcd_jax.audits.graph_rule import Course, assess

KINDS = "continuous", "categorical"
OWN = [(data, bias) for data in KINDS for bias in TURNED[data]]


def audit(method, data="continuous", variables=6, runs=20):
    return bcd_jax.audit(method, variables=variables, data=data, runs=runs, progress=False).verdict


def verdicts(found):
    return {bias: found[f"{bias}_bias"] for bias in TURNED[found["config"]["data"]]}


def only(data, caught, otherwise="inconclusive"):
    return {bias: "susceptible" if bias in caught else otherwise for bias in TURNED[data]}


@pytest.mark.parametrize("cue", CUES)
@pytest.mark.parametrize("data", KINDS)
@pytest.mark.parametrize(("variables", "runs"), [(3, 60), (12, 20)])
def test_a_sorter_is_accused_of_its_own_bias_and_no_other(variables, runs, data, cue):
    found = verdicts(audit(lambda table: in_order_of(CUES[cue](table)), data, variables, runs))
    assert [bias for bias in found if found[bias] == "susceptible"] == [cue] * (cue in found)


@pytest.mark.parametrize("form", ["reversed", "noisy", "regressed"])
@pytest.mark.parametrize(("data", "bias"), OWN)
def test_other_forms_of_a_sorter_are_caught_too(data, bias, form):
    random = np.random.default_rng(0)

    def method(table):
        numbers = stats.zscore(stats.rankdata(CUES[bias](table)))
        if form == "regressed":
            return sort_and_regress(table, numbers)
        return in_order_of(-numbers if form == "reversed" else numbers + random.normal(size=6))

    found = audit(method, data)
    assert verdicts(found) == only(data, [bias])
    assert (found[bias]["effect"] < 0) == (form == "reversed")


@pytest.mark.parametrize(
    ("data", "both"),
    [(data, two) for data in KINDS for two in itertools.combinations(TURNED[data], 2)],
)
def test_a_mixture_of_two_is_caught_for_both(data, both):
    found = audit(lambda t: in_order_of(sum(stats.zscore(CUES[bias](t)) for bias in both)), data)
    assert verdicts(found) == only(data, both)


@pytest.mark.parametrize("cue", ["scale", "r2"])
def test_taking_codes_for_numbers_is_not_mistaken_for_following_the_entropy(cue):
    found = audit(
        lambda t: list(itertools.pairwise(CUES[cue](t).argsort())), "categorical", runs=100
    )
    assert abs(found["entropy"]["effect"]) < BIASES["entropy"].tolerance
    assert found["entropy_bias"] == "inconclusive"


def test_a_sorter_that_links_few_columns_is_caught():
    def method(table):
        order = np.argsort(CUES["r2"](table))
        return list(itertools.pairwise(order[:8]))

    found = audit(method, variables=12)
    assert found["r2"]["effect"] < BIASES["r2"].tolerance
    assert verdicts(found) == only("continuous", ["r2"])


@pytest.mark.parametrize(("data", "bias"), OWN)
def test_a_bias_on_some_edges_is_caught_though_it_never_falls_below_guessing(data, bias):
    random = np.random.default_rng(0)

    def method(table):
        truth = knowing_the_truth(6, data)(table)
        unsure = truth & (random.random(truth.shape) < 0.4)
        return truth & ~unsure | (unsure | unsure.T) & in_order_of(CUES[bias](table))

    found = verdicts(audit(method, data))
    assert [name for name in found if found[name] == "susceptible"] == [bias]


@pytest.mark.parametrize("data", KINDS)
def test_a_method_that_knows_the_truth_is_robust_and_the_controls_are_caught(data):
    found = audit(knowing_the_truth(6, data), data)
    assert verdicts(found) == only(data, [], "robust")
    assert (found["accuracy"], found["links"]) == (1, {"recall": 1, "precision": 1})
    assert found["calibration"] is None
    for bias in TURNED[data]:
        control = found["references"][BIASES[bias].control] | {"config": found["config"]}
        assert verdicts(control) == only(data, [bias])


def test_a_method_that_finds_the_truth_in_the_rows_is_robust():
    assert verdicts(audit(by_independent_residuals)) == only("continuous", [], "robust")


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (lambda table: [], "directs none"),
        (lambda table: table.corr(), "directs none"),
        (lambda table: in_order_of(table.iloc[0] / table.std()), "not clearly better"),
        (lambda table: knowing_the_truth(6)(table).T, "the row must be the cause"),
    ],
)
def test_a_method_that_finds_no_causes_is_not_praised(method, reason):
    found = audit(method)
    assert verdicts(found) == only("continuous", [])
    assert reason in found["scale"]["reason"]


def test_chance_is_rarely_taken_for_a_bias():
    accuracies = np.random.default_rng(0).binomial(4, 0.5, (2000, 3, 40)) / 4
    courses = (Course(one, np.isnan(one), 1) for one in accuracies)
    found = [assess(BIASES["scale"], course, "it guesses").verdict for course in courses]
    assert found.count("susceptible") <= 4


@pytest.mark.parametrize(
    ("bias", "accuracies", "verdict"),
    [
        ("scale", (0.9, 0.95, 1.0), "susceptible"),
        ("scale", (0.98, 0.99, 1.0), "robust"),
        ("r2", (0.8, 0.9, 1.0), "susceptible"),
        ("r2", (0.88, 0.94, 1.0), "inconclusive"),
        ("r2", (0.98, 0.99, 1.0), "robust"),
        ("scale", (0.3, 1.0, 0.3), "inconclusive"),
        ("scale", (np.nan, 1.0, 1.0), "inconclusive"),
    ],
)
def test_the_verdict_follows_the_documented_rule(bias, accuracies, verdict):
    accuracy = np.repeat(np.array(accuracies)[:, None], 40, axis=1)
    assert assess(BIASES[bias], Course(accuracy, np.isnan(accuracy), 1), None).verdict == verdict


def noisy_belief(sharpness):
    """The exact posterior after a noisy look at each pair, with its log-odds scaled."""
    random, truth = np.random.default_rng(0), knowing_the_truth(6)
    prior = np.log(7 / 23)  # of 30 ordered pairs, 7 are edges on average

    def method(table):
        seen = 2 * truth(table) + random.normal(size=(6, 6))
        return 1 / (1 + np.exp(-prior - sharpness * (2 * seen - 2)))

    return method


@pytest.mark.parametrize(
    ("sharpness", "verdict"),
    [(1, "calibrated"), (4, "overconfident"), (0.25, "underconfident"), (0, "uninformative")],
)
def test_probabilities_are_held_against_the_truth(sharpness, verdict):
    calibration = audit(noisy_belief(sharpness))["calibration"]
    assert calibration["verdict"] == verdict
    assert sum(one["pairs"] for one in calibration["bins"]) == 20 * 7 * 30
    assert (calibration["error"] < 0.03) == (sharpness in (0, 1))
