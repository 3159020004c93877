"""Common misfits that are modelled, and so need no doubt. Tables of 1000 rows share programs."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bcd_jax

ROWS = 1000


def discover(columns, **arguments):
    return bcd_jax.discover(pd.DataFrame(columns), progress=False, **arguments)


def edges(posterior):
    return set(posterior.to_networkx().edges(data="kind"))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_uniform_noise_gives_the_direction(random):
    for a, noise in random.random((5, 2, ROWS)):
        posterior = discover({"b": 2 * a + noise, "a": a})
        assert posterior.edge_probability("a", "b", "mean") > 0.9


def test_noise_that_multiplies_is_one_mean_edge_between_logarithms(random):
    a, noise = random.normal(size=(2, ROWS))
    columns = {"a": np.exp(a), "b": np.exp(np.tanh(2 * a) + noise / 2)}
    known = bcd_jax.Knowledge(before=[("a", "b")])
    posterior = discover(columns, knowledge=known)
    assert edges(posterior) == {("a", "b", "mean")}
    assert posterior.diagnostics["scales"] == {"a": "log", "b": "log"}
    assert any("refer to the logarithms of 'a' and 'b'" in note for note in posterior.notes)
    drawn = discover(columns, knowledge=known, plain=True).what_if({"a": 1}, 9000)["b"]
    assert (np.log(drawn).mean(), np.log(drawn).std()) == pytest.approx((0, 0.5), abs=0.08)
    assert edges(discover(columns, knowledge=known, raw_scales=True)) == {("a", "b", "both")}


def test_a_ceiling_hides_values_and_is_no_variance_edge(random):
    a, noise = random.normal(size=(2, ROWS))
    known = bcd_jax.Knowledge(before=[("a", "b")])
    columns = {"a": a, "b": np.minimum(a + noise / 2, 1.6)}
    posterior = discover(columns, knowledge=known)
    assert edges(posterior) == {("a", "b", "mean")}
    drawn = discover(columns, knowledge=known, plain=True).what_if({"a": 1.6}, 9000)["b"]
    assert (drawn.max(), np.mean(drawn == 1.6)) == pytest.approx((1.6, 0.5), abs=0.12)


def test_the_factors_of_a_grid_get_no_edge_between_them(random):
    grid = np.resize(list(itertools.product(range(5), range(0, 20, 5))), (ROWS, 2)).T
    response = np.tanh((grid[0] + grid[1] / 4) / 3 - 1) + random.normal(0, 0.2, ROWS)
    posterior = discover({"heat": grid[0], "time": grid[1], "y": response})
    assert {edge[:2] for edge in edges(posterior)} == {("heat", "y"), ("time", "y")}
    assert posterior.link_probability("heat", "time") == 0
