"""A user's learner in sweeps and audits, on pairs and graphs, and further axes of a sweep."""

import json

import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import bcd_jax
from bcd_jax import InputError
from bcd_jax.cli import main
from bcd_jax.learners.supplied import load
from bcd_jax.sweeps import workers

pytestmark = pytest.mark.usefixtures("short_runs")

# It takes the variable that is hit more often for the cause.
SOURCE = """
import jax, jax.numpy as jnp, optax
from bcd_jax.training import Learner, Phase

def loss(params, data, key):
    assert data.rows.shape == (data.rows.shape[0], data.variables) and data.categories > 1
    return -jnp.sum(params["hits"] * jax.nn.one_hot(data.target, data.variables))

counting = Learner(
    lambda key, data: {"hits": jnp.zeros(data.variables)},
    (Phase.from_loss("hits", loss, optax.sgd(RATE)),),
    lambda params, data, records: jax.nn.sigmoid(params["hits"][:, None] - params["hits"]),
)
"""
QUICK = {"runs": 8, "epochs": 9, "progress": False}


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE.replace("RATE", "1.0"))
    return f"{tmp_path / 'mine.py'}:counting"


def test_one_learner_goes_to_pairs_and_to_graphs(mine):
    pair = bcd_jax.sweep(load(mine)[1], lam=[0, 1], **QUICK)
    np.testing.assert_allclose(pair["answer"].mean("run")[0], [1, 0], atol=1e-3)
    graphs = bcd_jax.sweep(mine, lam=[0, 1], variables=[2, 4], **QUICK)
    means = bcd_jax.summarize(graphs).set_index(["variables", "lambda"])["mean"]
    np.testing.assert_allclose(means[2], [1, 0], atol=1e-3)
    assert means[4, 0] > 0.6 > 0.4 > means[4, 1]


def test_a_graph_audit_finds_that_it_follows_the_shift_and_nothing_else(mine):
    verdict = bcd_jax.audit(
        mine, variables=4, data="interventional", runs=20, progress=False
    ).verdict
    assert (verdict["shift_bias"], verdict["entropy"]["effect"]) == ("susceptible", 0)
    assert verdict["references"]["larger-shift"]["shift"]["effect"] == 1


def test_a_table_with_interventions_names_its_targets():
    table, truth = bcd_jax.audit_table(variables=3, interventions=30, bias="shift", rows=100)
    hits = table["target"].value_counts()
    assert (hits[""], hits.sum()) == (1000, 4000)
    assert all(hits[a] > hits[b] for a in truth for b in truth if truth.loc[a, b])


@pytest.mark.slow
def test_enco_finds_causes_in_a_graph_audit():
    verdict = bcd_jax.audit("enco", variables=3, interventions=30, runs=20, progress=False).verdict
    assert verdict["accuracy"] > 0.9
    assert "susceptible" not in verdict.values()


def test_it_resumes_from_the_command_line_until_its_code_changes(
    mine, tmp_path, monkeypatch, capsys
):
    line = f"sweep --learner {mine} --variables 3 --lam 0.5 --epochs 4 --rows 5 --out {tmp_path}/o"
    assert main([*line.split(), "--runs", "4"]) == 0
    monkeypatch.delattr(workers, "chunk_program")
    assert main([*line.split(), "--runs", "4"]) == 0
    (tmp_path / "mine.py").write_text(SOURCE.replace("RATE", "0.25"))
    assert main([*line.split(), "--runs", "8"]) == 2
    assert "other code" in capsys.readouterr().err


def test_a_bad_readout_is_named_before_any_training(mine):
    learner = load(mine)[1]._replace(readout=lambda params, *_: params["hits"])
    with pytest.raises(InputError, match="3 × 3 probabilities"):
        bcd_jax.sweep(learner, lam=0.5, variables=3, **QUICK)


def test_a_schedule_is_followed_and_is_told_from_another(tmp_path):
    def sweep(last, **more):
        rate = optax.piecewise_constant_schedule(0.1, {4: last})
        return bcd_jax.sweep("mm", lam=0, learning_rate=rate, batches_per_epoch=2, **QUICK, **more)

    steps = sweep(0.0, out=tmp_path)["belief"].diff("epoch").values[0, 0]
    assert steps[:, 0].all()
    assert not steps[:, 1:].any()
    with pytest.raises(InputError, match="other code"):
        sweep(0.5, out=tmp_path)


def test_further_axes_hold_the_sweeps_of_their_values_and_can_be_extended(tmp_path):
    options = {"lam": [0, 1], "batches_per_epoch": 2, **QUICK}
    bcd_jax.sweep("mm", categories=[2, 3], learning_rate=[0.1], out=tmp_path, **options)
    both = bcd_jax.sweep("mm", categories=[3, 2], learning_rate=[0.5, 0.1], out=tmp_path, **options)
    for rate in 0.1, 0.5:
        one = bcd_jax.sweep("mm", categories=3, learning_rate=rate, **options)
        np.testing.assert_array_equal(
            both["belief"].sel(categories=3, learning_rate=rate), one["belief"]
        )
    assert bcd_jax.load_sweep(tmp_path).identical(both)
    assert json.loads(both.attrs["config"])["categories"] == [3, 2]
    assert len(bcd_jax.summarize(both)) == 8
    with pytest.raises(InputError, match="`categories`"):
        bcd_jax.sweep("mm", categories=3, learning_rate=[0.5, 0.1], out=tmp_path, **options)

    figure = Figure()
    assert bcd_jax.plot_sweep({"a": one, "b": one}, ax := figure.subplots()) is figure
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b"]
    assert len(bcd_jax.plot_sweep(both).axes) == 2


@pytest.mark.parametrize(
    ("learner", "arguments", "message"),
    [
        ("cm", {"variables": 3}, "judges one pair"),
        ("enco", {"variables": 3, "direction": "none"}, "`direction` is for a pair"),
        ("cm", {"epochs": [1, 2]}, "takes one value"),
        ("cm", {"gate": ["soft", "hard"]}, "only numbers"),
        ("cm", {"learning_rate": [0.1, -1]}, "greater than 0"),
    ],
)
def test_a_sweep_that_makes_no_sense_is_refused(learner, arguments, message):
    with pytest.raises(InputError, match=message):
        bcd_jax.sweep(learner, lam=0.5, **arguments)


def test_enco_directs_the_edges_of_graphs_under_either_shift():
    result = bcd_jax.sweep("enco", variables=3, lam=[0, 1], runs=8, progress=False)
    assert (bcd_jax.summarize(result)["mean"] > 0.8).all()
