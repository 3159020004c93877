"""The generator of mean-variance models."""

import functools

import chex
import jax
import numpy as np
import pytest
from scipy import stats

from bcd_jax import InputError
from bcd_jax.simulate import sample_mean_variance_model, sample_table
from bcd_jax.simulate.mean_variance import MECHANISMS, NOISES


def keys(count):
    """JAX's own keys give the same numbers as the product's, and compile sooner."""
    return jax.random.split(jax.random.key(0), count)


def simulated(seed_key, variables=6, rows=4000, **settings):
    model_key, rows_key = jax.random.split(seed_key)
    model = sample_mean_variance_model(model_key, variables, **settings)
    return model, sample_table(rows_key, model, rows)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_graphs_share_an_order_and_no_scale_gives_it_away(mechanism):
    models, tables = jax.device_get(jax.vmap(lambda k: simulated(k, mechanism=mechanism))(keys(10)))
    chex.assert_shape(tables, (10, 4000, 6))
    for mean, variance, order in zip(
        models.mean_graph, models.variance_graph, models.order, strict=True
    ):
        assert (mean.sum(), variance.sum()) == (6, 4)
        assert not np.tril((mean | variance)[np.ix_(order, order)]).any()
    assert len(set(models.order[:, 0].tolist())) > 2
    np.testing.assert_allclose(tables.std(axis=1), 1, atol=0.2)


@pytest.mark.slow
def test_a_vmapped_table_equals_that_table_alone():
    together = jax.jit(jax.vmap(lambda k: simulated(k, rows=50)[1]))(keys(3))
    chex.assert_trees_all_close(together[1], simulated(keys(3)[1], rows=50)[1], atol=1e-3)


@pytest.mark.parametrize("noise", NOISES)
def test_a_variance_edge_moves_the_spread_and_not_the_mean(noise):
    model_key, rows_key = keys(2)
    draw = functools.partial(
        sample_mean_variance_model, model_key, 2, mean_edges=0, variance_edges=1
    )
    assert jax.eval_shape(lambda: draw(noise=noise)).noise == noise
    # Every noise has variance 1, so one pilot run, and its compilation, can serve them all.
    model = draw().replace(noise=noise)
    table = sample_table(rows_key, model, 40_000)
    cause, effect = np.asarray(table).T[np.asarray(model.order)]
    groups = effect[np.argsort(cause)].reshape(10, -1)
    assert stats.alexandergovern(*groups).pvalue > 1e-3
    assert groups.std(axis=1).max() > 1.5 * groups.std(axis=1).min()


@pytest.mark.parametrize(
    "bad", [{"mean_edges": 16}, {"variance_edges": -1}, {"noise": "pink"}, {"mechanism": "x"}]
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulated(jax.random.key(0), **bad)
