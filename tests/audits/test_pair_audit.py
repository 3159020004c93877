import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import assert_mean
from scipy import special
from stored_keys import keys_lost

import bcd_jax
from bcd_jax import InputError
from bcd_jax.audits.pair_data import bayes, count, is_swapped
from bcd_jax.audits.pair_rule import assess
from bcd_jax.cli import main
from bcd_jax.training import Learner, Phase

pytestmark = pytest.mark.usefixtures("long_runs")

SMALL = {"runs": 20, "interventions": 10, "rows": 50, "progress": False}


def verdicts(found):
    return found["entropy_bias"], found["shift_bias"]


@pytest.mark.parametrize(
    ("learner", "options", "expected"),
    [
        ("mm", {"epochs": 40}, "susceptible"),
        ("cm", {"epochs": 40}, "susceptible"),
        ("meta-transfer", {}, "susceptible"),
        ("enco", {"runs": 20}, "robust"),
    ],
)
@pytest.mark.slow
def test_the_built_in_learners_get_their_verdicts(learner, options, expected):
    found = bcd_jax.audit(learner, **{**SMALL, "runs": 60, **options}).verdict
    assert verdicts(found) == (expected, expected)


def test_a_constant_scores_half_and_each_control_is_caught(tmp_path, capsys):
    (tmp_path / "neighbour_of_mine.py").write_text("ANSWER = 1")
    (tmp_path / "mine.py").write_text(
        "from neighbour_of_mine import ANSWER\n"
        "def always(data, targets):\n"
        "    assert data.shape == (51, 200, 2) and data.dtype.kind == 'i' and targets[0] == -1\n"
        "    data[:] = 0\n"
        "    return ANSWER\n"
    )
    out = tmp_path / "out"
    assert main(["audit", f"{tmp_path}/mine.py:always", "--runs", "60", "--out", str(out)]) == 0
    assert "50.0% right" in capsys.readouterr().out
    found = json.loads((out / "verdict.json").read_text("utf-8"))
    assert (found["accuracy"], found["format_version"]) == (0.5, 1)
    assert not keys_lost(found, "pair_verdict_format_1.json")
    assert verdicts(found) == ("inconclusive", "inconclusive")
    entropy, shift, ceiling = found["references"].values()
    assert entropy["entropy_bias"] == shift["shift_bias"] == "susceptible"
    assert "susceptible" not in (entropy["shift_bias"], shift["entropy_bias"])
    assert 0.5 < entropy["entropy"]["flips_at"] < 2
    assert shift["shift"]["flips_at"] == pytest.approx(0.319, abs=0.07)
    assert verdicts(ceiling) == ("robust", "robust")
    assert ceiling["accuracy"] > 0.99
    summary = pd.read_csv(out / "summary.csv")
    assert list(summary)[:6] == ["learner", "epsilon", "lambda", "runs", "mean", "sem"]
    assert summary["learner"].value_counts().tolist() == [42] * 4
    page = (out / "report.html").read_text("utf-8")
    assert all(text in page for text in ("data:image/png", "audit mine.py:always", "flips at λ"))


def reading_targets(params, seen, key):
    return (params["belief"] - (seen.target == 0) * seen.rows[:, 0].mean() / 4) ** 2


def learner_with(readout):
    phase = Phase.from_loss("belief", reading_targets, optax.sgd(0.1))
    return Learner(lambda *_: {"belief": jnp.float32(0.5)}, (phase,), readout)


def test_a_jax_learner_and_a_function_see_the_same_data():
    def function(data, targets):
        belief = 0.5
        for rows, target in zip(data, targets, strict=True):
            belief -= 0.2 * (belief - (target == 0) * rows[:, 0].mean() / 4)
        return belief

    learner = learner_with(lambda params, *_: params["belief"])
    first, second = (bcd_jax.audit(method, **SMALL).summary for method in (learner, function))
    np.testing.assert_allclose(first["mean"], second["mean"], atol=1e-5)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (lambda: 1 / 0, r"ZeroDivisionError: division by zero \(test_pair_audit.py, line \d+\)"),
        (lambda: np.nan, "returned nan"),
        (lambda: np.float32(1.5), "returned 1.5"),
        (lambda: -0.1, "returned -0.1"),
        (lambda: None, "returned None"),
        (lambda: "0.5", "returned '0.5'"),
        (lambda: np.ones(2), r"returned array"),
    ],
)
def test_a_failing_function_gets_an_error_that_repeats_it(failure, message):
    seen = []

    def method(data, targets):
        seen.append(data)
        return failure() if len(seen) == 47 else np.array([0.5])

    with pytest.raises(InputError, match=message) as error:
        bcd_jax.audit(method, seed=3, **SMALL)
    assert re.search(r"ε = 0.5, λ = 0.\d+, seed 3", str(error.value))
    data, _ = eval(re.search(r"bcd_jax.audit_data\(.*\)", str(error.value))[0])
    np.testing.assert_array_equal(data, seen[-1])


@pytest.mark.parametrize(
    ("readout", "message"),
    [
        (lambda params, *_: jnp.log(-params["belief"]), "returned nan"),
        (lambda params, *_: params, "one number"),
        (lambda params, *_: params["typo"], "KeyError"),
    ],
)
def test_a_failing_learner_gets_one_too(readout, message):
    with pytest.raises(InputError, match=f"{message}.* seed 0"):
        bcd_jax.audit(learner_with(readout), **SMALL)


@pytest.mark.parametrize(
    ("text", "message"),
    [("def g(): ...", "no 'f'; it defines g"), ("def f(:", "SyntaxError"), ("f = 3", "got 3")],
)
def test_a_file_that_cannot_be_used_is_explained(tmp_path, text, message):
    (tmp_path / "method.py").write_text(text)
    with pytest.raises(InputError, match=message):
        bcd_jax.audit(f"{tmp_path}/method.py:f")


def test_half_of_the_runs_are_swapped_in_no_fixed_pattern():
    swaps = np.array([[is_swapped(seed, run) for run in range(40)] for seed in range(3)])
    assert (swaps.sum(axis=1) == 20).all()
    assert len(np.unique(swaps, axis=0)) == 3
    assert 0 < swaps[0, ::2].sum() < 20


def test_the_bayesian_answer_equals_an_average_over_the_prior():
    generator, epsilon, draws = np.random.default_rng(0), 2.0, 400_000
    data, targets = generator.integers(2, size=(4, 3, 2)), np.array([-1, 1, 0, 1])

    def evidence(cause, effect):
        mechanism = generator.dirichlet(np.full(2, 1 / (2 * epsilon)), (draws, 2))
        likelihood = np.ones(draws)
        for rows, target in zip(data, targets, strict=True):
            fresh = generator.dirichlet(np.ones(2), draws)
            if target != effect:
                marginal = fresh
            x, y = rows[:, cause], rows[:, effect]
            given = fresh[:, y] if target == effect else mechanism[:, x, y]
            likelihood *= (marginal[:, x] * given).prod(axis=1)
        return likelihood.mean()

    exact = bayes(count(data, 2), targets, epsilon)
    assert special.logit(exact) == pytest.approx(np.log(evidence(0, 1) / evidence(1, 0)), abs=0.05)


def test_the_bayesian_answer_is_calibrated_on_the_audits_data():
    errors = []
    for run in range(1500):
        data, targets = bcd_jax.audit_data(epsilon=3, run=run, interventions=2, rows=3)
        answer = bayes(count(data, 5), targets, 3)
        errors.append((answer - 0.5) * (answer - (not is_swapped(0, run))))
    assert_mean(errors, 0)


@pytest.mark.parametrize(
    ("accuracies", "verdict", "flip"),
    [
        ([0.9, 0.7, 0.3, 0.1], "susceptible", 1.5),
        ([0.1, 0.9, 0.9, 0.9], "susceptible", 0.5),
        ([0.5, 0.5, 0.45, 0.0], "susceptible", 1.0),
        ([1.0, 0.9, 0.7, 0.5], "robust", None),
        ([1.0, 1.0, 1.0, 1.0], "robust", None),
        ([1.0, 0.9, 0.7, 0.38], "inconclusive", None),
        ([0.5, 0.5, 0.5, 0.5], "inconclusive", None),
        ([0.0, 0.0, 0.0, 0.0], "inconclusive", None),
    ],
)
def test_the_verdict_follows_the_documented_rule(accuracies, verdict, flip):
    correct = (np.arange(100) < 100 * np.array(accuracies)[:, None]).astype(float)
    found = assess(correct, np.arange(4.0))
    assert (found.verdict, found.flips_at) == (verdict, pytest.approx(flip))
    assert found.effect == pytest.approx(accuracies[-1] - accuracies[0])
    assert found.interval[0] < found.effect < found.interval[1]


def test_abstaining_at_an_extreme_is_not_a_reversal():
    assert (
        assess(np.repeat([[1], [1], [1], [0.5]], 100, axis=1), np.arange(4.0)).verdict == "robust"
    )


def test_guessing_is_rarely_given_a_verdict():
    coins = np.asarray(jax.random.bernoulli(jax.random.key(0), shape=(1000, 11, 100)), float)
    found = [assess(correct, np.arange(11.0)).verdict for correct in coins]
    assert found.count("inconclusive") >= 975
