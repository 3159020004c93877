"""The loop, on small learners with the shapes that real ones have."""

from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.random import key

import bcd_jax
from bcd_jax.training import (
    Gradient,
    Learner,
    Phase,
    Source,
    first_state,
    run_phase,
    run_round,
    train,
)

WALK = Source(jax.random.normal, lambda key, data: data + jax.random.normal(key))


def distance(params, data, key):
    return jnp.sum((params["x"] - data) ** 2) / 2


def learner_of(*phases, readout=lambda params, data, records: params, **start):
    return Learner(lambda key, data: jax.tree.map(jnp.float32, start), phases, readout)


class TestTransformations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_rounds_equal_a_loop_written_out(self):
        adam = optax.adam(0.1)
        learner = learner_of(Phase.from_loss("x", distance, adam, steps=3), x=0.0)
        trained = self.variant(lambda k: train(k, learner, Source.constant(2.0), 4))(key(0))
        x, state, expected = jnp.float32(0), adam.init(jnp.float32(0)), []
        for _ in range(12):
            update, state = adam.update(x - 2, state)
            x += update
            expected.append(x)
        chex.assert_trees_all_close(trained.history["x"], jnp.stack(expected[2::3]), rtol=1e-5)
        assert trained.params["x"] == trained.history["x"][-1]


def test_a_vmapped_run_equals_that_run_alone():
    learner = learner_of(Phase.from_loss("x", distance, optax.adam(0.1), steps=2), x=0.0)
    run = jax.jit(lambda k: train(k, learner, WALK, 5))
    keys = jax.random.split(key(0), 3)
    together = jax.device_get(jax.vmap(run)(keys))
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[2], together), run(keys[2]), atol=1e-6)


def test_rounds_repeated_from_the_host_equal_the_loop():
    def noisy(params, data, key):
        return distance(params, data + jax.random.normal(key), key)

    learner = learner_of(Phase.from_loss("x", noisy, optax.adam(0.1), steps=2), x=0.0)
    one_round = jax.jit(lambda state: run_round(learner, WALK, state))
    state = first_state(key(0), learner, WALK)
    for expected in train(key(0), learner, WALK, 3).history["x"].tolist():
        state, kept = one_round(state)
        assert kept["x"] == expected


def test_phases_run_in_order_and_move_only_their_group():
    follow = Phase.from_loss("y", lambda p, *_: (p["y"] - p["x"]) ** 2 / 2, optax.sgd(1.0))
    lead = Phase.from_loss("x", distance, optax.sgd(1.0))
    learner = learner_of(follow, lead, x=1.0, y=0.0, fixed=7.0)
    history = train(key(0), learner, Source.constant(5.0), 2).history
    assert jax.tree.map(np.ndarray.tolist, jax.device_get(history)) == {
        "x": [5, 5],
        "y": [1, 5],
        "fixed": [7, 7],
    }


def test_phases_on_one_group_share_the_optimiser_state():
    one = Phase.from_loss("x", distance, optax.adam(0.3))
    split, whole = learner_of(one, one, x=0.0), learner_of(one._replace(steps=2), x=0.0)
    chex.assert_trees_all_close(*(train(key(0), each, WALK, 4).history for each in (split, whole)))


def test_phases_on_one_group_may_have_optimisers_of_their_own():
    adam, sgd = (Phase.from_loss("x", distance, one) for one in (optax.adam(1.0), optax.sgd(0.5)))
    trained = train(key(0), learner_of(adam, sgd, x=0.0), Source.constant(5.0), 1)
    assert trained.params["x"] == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize(
    "optimizer",
    [optax.lbfgs(), optax.chain(optax.sgd(2.0), optax.contrib.reduce_on_plateau(0.5, 1))],
    ids=["line search", "plateau"],
)
def test_an_optimiser_that_needs_the_loss_gets_it(optimizer):
    learner = learner_of(Phase.from_loss("x", distance, optimizer, steps=5), x=0.0)
    assert train(key(0), learner, Source.constant(5.0), 1).params["x"] == pytest.approx(5)


def test_projection_follows_every_step():
    phase = Phase.from_loss("x", distance, optax.sgd(1.0), steps=3, project=jnp.tanh)
    learner = learner_of(phase, x=0.0, readout=lambda params, data, records: records[0])
    losses = train(key(0), learner, Source.constant(5.0), 1).history[0]
    np.testing.assert_allclose(losses, np.array([5, 5 - np.tanh(5), 5 - np.tanh(5)]) ** 2 / 2, 1e-5)


def test_an_inner_phase_leaves_no_trace_but_its_records():
    inner = Phase.from_loss("x", distance, optax.sgd(0.5), steps=2)

    def regret(params, data, key):
        return Gradient(-run_phase(key, inner, params, data)[2].sum())

    learner = learner_of(Phase("total", regret, optax.sgd(1.0)), x=0.0, total=0.0)
    history = train(key(0), learner, Source.constant(2.0), 2).history
    assert history["x"].tolist() == [0, 0]
    assert history["total"].tolist() == [2.5, 5]


def test_an_estimator_can_tell_the_optimiser_which_entries_count():
    def update(gradient, counts, params, *, active):
        return active * (counts + 1), counts + active

    def gradient(params, data, active):
        return Gradient(params["x"], optimizer_args={"active": active})

    counting = optax.GradientTransformationExtraArgs(jnp.zeros_like, update)
    phase = Phase("x", gradient, counting, 3, draw=lambda *_: jnp.eye(2)[jnp.array([0, 0, 1])])
    trained = train(key(0), learner_of(phase, x=np.zeros(2)), Source.constant(None), 2)
    assert trained.params["x"].tolist() == [1 + 2 + 3 + 4, 1 + 2]


def test_every_step_of_every_phase_gets_its_own_key():
    def gradient(params, data, key):
        return Gradient(params["x"], record=jax.random.bits(key))

    phase = Phase("x", gradient, optax.sgd(0.0), steps=3)
    learner = learner_of(phase, phase, x=0.0, readout=lambda params, data, records: records)
    assert len(np.unique(train(key(0), learner, WALK, 4).history)) == 2 * 3 * 4


def test_data_depend_on_neither_the_learner_nor_the_number_of_rounds():
    phase = Phase.from_loss("x", distance, optax.sgd(0.1))
    short, long = (
        train(key(0), learner_of(*phases, x=0.0, readout=lambda p, data, r: data), WALK, rounds)
        for phases, rounds in (([phase], 3), ([phase, phase], 5))
    )
    np.testing.assert_array_equal(short.history, long.history[:3])
    assert short.history[0] == short.first_data
    assert len(np.unique(long.history)) == 5


def test_a_draw_of_the_wrong_length_is_refused():
    phase = Phase.from_loss("x", distance, optax.sgd(0.1), steps=3, draw=lambda *_: jnp.zeros(2))
    with pytest.raises(AssertionError, match="prefix"):
        train(key(0), learner_of(phase, x=0.0), WALK, 1)


def test_only_the_loop_applies_updates():
    files = Path(bcd_jax.__file__).parent.rglob("*.py")
    assert [f.name for f in files if "apply_updates" in f.read_text("utf-8")] == ["training.py"]


def test_each_run_stops_when_it_has_converged():
    learner = Learner(
        init=lambda key, data: {"x": data},
        phases=(Phase.from_loss("x", lambda params, *_: params["x"] ** 2, optax.sgd(0.25)),),
        readout=lambda params, data, records: params["x"],
        converged=lambda history, rounds: history[rounds - 1] <= 1,
    )
    trained = jax.vmap(lambda x: train(key(0), learner, Source.constant(x), rounds=4))(
        jnp.array([2.0, 8.0, 64.0])
    )
    assert trained.rounds.tolist() == [1, 3, 4]
    assert trained.params["x"].tolist() == [1, 1, 4]
    assert trained.history[1].tolist() == [4, 2, 1, 0]
