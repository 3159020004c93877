"""The study's main results, from short runs. X1 causes X2 throughout."""

import numpy as np
import pytest
from helpers import sem

import bcd_jax


def side(result, **point):
    """1 or -1 if the mean answer lies above or below a half by three standard errors, or else 0."""
    answers = result["answer"].sel(point).to_numpy()
    lead = answers.mean() - 0.5
    return np.sign(lead) * (abs(lead) > 3 * sem(answers))


@pytest.mark.parametrize("learner", ["mm", "cm"])
def test_either_bias_alone_reverses_mm_and_cm(learner):
    short = {"epochs": 30, "runs": 100, "progress": False}
    shifted = bcd_jax.sweep(learner, lam=[0, 1], **short)
    assert [side(shifted, epsilon=1, lam=lam) for lam in (0, 1)] == [1, -1]
    observed = bcd_jax.sweep(learner, epsilon=[0.1, 10], observational=True, **short)
    assert [side(observed, epsilon=epsilon) for epsilon in (0.1, 10)] == [-1, 1]


def test_shift_asymmetry_reverses_meta_transfer():
    shifted = bcd_jax.sweep("meta-transfer", lam=[0, 1], epochs=250, runs=32, progress=False)
    assert [side(shifted, epsilon=1, lam=lam) for lam in (0, 1)] == [1, -1]


def test_neither_bias_reverses_enco():
    result = bcd_jax.sweep("enco", epsilon=[0.1, 10], lam=[0, 0.9], runs=8, progress=False)
    assert result["answer"].mean("run").min() > 0.8
