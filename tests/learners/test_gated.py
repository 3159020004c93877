"""MM and CM."""

import functools
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import SMALL, assert_mean, key, keys, seeds, sem
from hypothesis import given, strategies

import bcd_jax
from bcd_jax import simulate
from bcd_jax._base.randomness import SMALLEST
from bcd_jax.learners import CM, MM
from bcd_jax.learners.gated import arithmetic, kernel, one_pass
from bcd_jax.learners.gated.objective import GATES, Batch, Model, loss
from bcd_jax.training import Gradient, run_phase
from benchmarks.baselines import gated_jax

by_arrays = jax.jit(kernel.gradient, static_argnums=3)
in_one_pass = one_pass.gradient
autodiff = jax.jit(jax.grad(loss), static_argnums=3)


def random_step(seed, categories, inputs, rows, scale=1.0):
    generator = np.random.default_rng(seed)
    logits, weights = (generator.normal(size=size) for size in (2, (categories, inputs)))
    batch = Batch(
        generator.integers(categories**2, size=rows, dtype=np.int32),
        np.float32(generator.logistic(size=rows)),
    )
    return Model(np.float32(logits), np.float32(scale * weights)), batch


@pytest.mark.parametrize(
    ("fast", "categories", "inputs", "rows", "gate"),
    [
        *((in_one_pass, 5, inputs, 128, gate) for inputs in (1, 5) for gate in GATES),
        (in_one_pass, 2, 2, 1, "soft"),
        (in_one_pass, 3, 3, 37, "soft"),
        (in_one_pass, 7, 1, 1001, "soft"),
        (by_arrays, 9, 9, 1, "softmax"),
        (by_arrays, 16, 16, 37, "soft"),
        (by_arrays, 17, 17, 100, "hard"),
        (by_arrays, 50, 50, 128, "soft"),
        (by_arrays, 65, 1, 1001, "soft"),
    ],
)
@given(seeds, strategies.floats(0.05, 10), strategies.sampled_from([0.1, 1, 10, 300]))
def test_fast_gradient_equals_autodiff(
    fast, categories, inputs, rows, gate, seed, temperature, scale
):
    step = (*random_step(seed, categories, inputs, rows, scale), temperature, gate)
    found, expected = fast(*step), autodiff(*step)
    # A GPU rounds otherwise, and on an H200 the two differed by up to 1.7e-5.
    allowed = 1e-5 if jax.default_backend() == "cpu" else 5e-5
    np.testing.assert_allclose(found.weights, expected.weights, atol=allowed)
    tolerance = 2e-6 * max(scale, 1) / min(temperature, 1)
    np.testing.assert_allclose(found.gate_logits, expected.gate_logits, 1e-4, tolerance)


@pytest.mark.parametrize("fast", [in_one_pass, by_arrays])
@pytest.mark.parametrize("margin", [-60.0, 60.0])
def test_a_saturated_gate_keeps_its_tiny_gradient(fast, margin):
    """Adam would blow rounding up to full steps."""
    model, batch = random_step(0, 5, 5, 128)
    model = model._replace(gate_logits=np.float32([margin, 0]))
    with jax.enable_x64():
        wide = jax.tree.map(np.float64, model), batch._replace(noise=np.float64(batch.noise))
        expected = np.asarray(autodiff(*wide, 2.0, "soft").gate_logits)
    np.testing.assert_allclose(fast(model, batch, 2.0, "soft").gate_logits, expected, rtol=0.02)


def test_exp2_is_accurate_and_keeps_nan():
    x = np.linspace(-125, 120, 1_000_001, dtype=np.float32)
    exp2 = arithmetic.exp2
    np.testing.assert_allclose(exp2(x), np.exp2(np.float64(x)), rtol=3e-7)
    zero, far, missing = exp2(jnp.array([0, -np.inf, np.nan]))
    assert (zero, far) == (1, 2.0**-125)
    assert np.isnan(missing)


def test_logit_is_accurate_for_every_uniform_number():
    chances = np.maximum(np.arange(2**23, dtype=np.float32) / 2**23, SMALLEST)
    expected = scipy.special.logit(np.float64(chances))
    np.testing.assert_allclose(jax.jit(arithmetic.logit)(chances), expected, 2e-7, 1e-7)


def test_cells_are_split_exactly_for_every_size_of_one_pass():
    for categories in range(2, one_pass.MOST_WEIGHTS + 1):
        cells = np.arange(categories**2, dtype=np.int32)
        np.testing.assert_array_equal(
            one_pass._values(cells, categories), divmod(cells, categories)
        )


@pytest.mark.parametrize("learner", [MM(), CM()], ids=lambda learner: learner.name)
@pytest.mark.parametrize("path", ["fast", "plain"])
def test_updates_match_the_authors_steps(reference, learner, path):
    recorded = json.loads((reference / "mm_cm_steps.json").read_text())[learner.label]

    def model_of(values):
        weights = jnp.array(values["W"]) if "W" in values else jnp.array(values["i"])[:, None]
        return Model(jnp.array(values["z"]), weights)

    phase = learner._phase()._replace(steps=1, draw=lambda key, params, batch, steps: batch)
    if path == "plain":
        phase = phase._replace(
            gradient=lambda p, _, b: Gradient(autodiff(p["model"], b, 2, "soft"))
        )
    take_step = jax.jit(functools.partial(run_phase, key(), phase))
    params, state = {"model": model_of(recorded["initial"])}, None
    assert len(recorded["steps"]) == 8
    for step in recorded["steps"]:
        x1, x2, gumbel = (jnp.array(step[name]) for name in ("x1", "x2", "gumbel"))
        batch = Batch(5 * x1 + x2, gumbel[:, 0] - gumbel[:, 1])
        assert loss(params["model"], batch, 2, "soft") == pytest.approx(step["loss"], abs=1e-4)
        params, state, _ = take_step(params, jax.tree.map(lambda x: x[None], batch), state)
        chex.assert_trees_all_close(params["model"], model_of(step["after"]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", ["MM", "CM"])
@pytest.mark.slow
def test_final_beliefs_match_an_independent_implementation(reference, model):
    table = pd.read_csv(reference / "mm_cm_curves.csv").query("model == @model")
    assert len(table) == 21
    for row in table.to_dict("records"):
        rate = {"observational": True} if np.isnan(row["lambda"]) else {"lam": row["lambda"]}
        names = ("epsilon", "categories", "batches_per_epoch")
        result = bcd_jax.sweep(
            model.lower(), **{name: row[name] for name in names}, **rate, runs=160, progress=False
        )
        assert_mean(result["belief"][..., -1].values.ravel(), row["mean_c1"], row["sem"])


@pytest.mark.parametrize(
    ("model", "categories", "batches"), [("mm", 2, 7), ("cm", 3, 1), ("cm", 20, 3)]
)
@pytest.mark.usefixtures("long_runs")
@pytest.mark.slow
def test_other_sizes_match_the_plain_version(model, categories, batches):
    shared = {"epsilon": 0.3, "lam": 0.6, "categories": categories, "epochs": 20}
    plain = functools.partial(gated_jax.run, model=model, batches=batches, rows=40, **shared)
    expected = np.asarray(jax.jit(jax.vmap(plain))(keys(600)))
    result = bcd_jax.sweep(
        model, batches_per_epoch=batches, batch_size=40, runs=600, progress=False, **shared
    )
    found = result["belief"][..., -1].values.ravel()
    assert_mean(found, expected.mean(), sem(expected))
    assert_mean(found**2, np.mean(expected**2), sem(expected**2))


def test_each_row_has_its_own_noise_while_observed_rows_stay():
    scenario = simulate.Scenario(observational=True)
    epochs = [CM()._first_epoch(key(), scenario)]
    epochs.append(CM()._next_epoch(key(3), epochs[0], scenario))
    first, second = (CM()._draw(key(number), {}, one, 32) for number, one in enumerate(epochs, 1))
    np.testing.assert_array_equal(first.cells, second.cells)
    assert len(np.unique(first.cells, axis=0)) == 32
    noise = np.concatenate([first.noise, second.noise]).ravel()
    assert len(np.unique(noise)) > 0.99 * noise.size
    assert_mean(np.stack([noise, noise**2], axis=1), [0, np.pi**2 / 3])


@pytest.mark.parametrize("observational", [[True, True], [True, False], [False, False]])
def test_kept_rows_are_those_that_would_be_drawn_again(observational):
    learner = CM(batches_per_epoch=2)

    def kept_and_drawn(key, observational):
        scenario = simulate.Scenario(observational=observational)
        epoch = learner._next_epoch(key, learner._first_epoch(key, scenario), scenario)
        return epoch.cells, learner._rows(epoch.environment)

    np.testing.assert_array_equal(
        *jax.jit(jax.vmap(kept_and_drawn))(keys(2), np.array(observational))
    )


def test_initial_parameters_are_the_papers():
    epoch = MM()._first_epoch(key(), simulate.Scenario())
    marginal = MM()._init(key(), epoch)["model"]
    chex.assert_trees_all_close(marginal, Model(np.full(2, 0.5), np.full((5, 1), 0.2)))
    weights = jax.vmap(lambda k: CM()._init(k, epoch)["model"].weights)(keys(200))
    np.testing.assert_allclose([-weights.min(), weights.max()], 5**-0.5, rtol=0.01)


@pytest.mark.parametrize(
    "option",
    [
        {"gate": "hard"},
        {"gate": "softmax"},
        {"temperature": 1},
        {"learning_rate": 0.01},
        {"adam_b1": 0},
        {"adam_b2": 0.5},
        {"adam_eps": 0.1},
        {"initial_belief": 0.9},
        {"initial_scale": 0},
    ],
    ids=str,
)
@pytest.mark.usefixtures("short_runs")
@pytest.mark.slow
def test_each_option_reaches_the_run(option):
    usual, changed = (bcd_jax.sweep("cm", lam=0.2, runs=8, **SMALL, **o) for o in ({}, option))
    assert abs(usual["belief"] - changed["belief"]).max() > 0.01
