import itertools

import jax
import numpy as np
import pytest
from helpers import seeds
from hypothesis import given, strategies
from portability import assert_portable
from scipy import special

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.learners.enco import run
from bcd_jax.learners.enco.masks import flip_effects
from bcd_jax.learners.enco.misfit import misfit
from bcd_jax.learners.enco.networks import Conditional
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.refined import Refined, slopes
from bcd_jax.learners.enco.structure import Structure, along_paths, estimate

NETWORK = Conditional(3, 2, 4)
OFF_DIAGONAL = ~np.eye(3, dtype=bool)
turned_along_paths = jax.jit(along_paths)


def weights(fill):
    shapes = jax.eval_shape(NETWORK.init_all, jax.random.key(0))
    return jax.tree.map(lambda x: np.float32(fill(x.shape)), shapes)


def problem_of(values, targets):
    known, random = Constraints.none(values.shape[1]), np.random.default_rng(0)
    return Problem.from_rows(values, targets, targets < 0, known, random)


def test_a_flips_effect_is_the_loss_with_the_edge_less_that_without():
    random = np.random.default_rng(0)
    networks = weights(random.standard_normal)
    values = np.float32(random.integers(2, size=(3, 1, 9)) == np.arange(2)[:, None])
    parents = (random.random((3, 3, 9)) < 0.5) & OFF_DIAGONAL[..., None]

    @jax.jit
    def losses(parents):
        log_p = jax.vmap(NETWORK.apply)(networks, parents[:, :, None] * values)
        return -(log_p * values).sum(axis=1)

    found = np.asarray(jax.jit(flip_effects, static_argnums=0)(NETWORK, networks, values, parents))
    for cause in range(3):
        edge = (OFF_DIAGONAL & (np.arange(3) == cause))[..., None]
        expected = losses(parents | edge) - losses(parents & ~edge)
        np.testing.assert_allclose(found[cause], expected, atol=1e-5)


@pytest.mark.parametrize("targeted", [[True, True, True], [True, False, False]])
def test_on_one_experiment_the_slopes_are_the_authors_without_the_sigmoids_slope(targeted):
    random, targeted = np.random.default_rng(0), np.array(targeted)
    gamma, theta, effects = np.float32(random.normal(size=(3, 3, 3)))
    logits, effects = Structure(gamma[None], (theta - theta.T)[None]), effects * OFF_DIAGONAL
    masks = np.reshape(list(itertools.product([False, True], repeat=9)), (-1, 3, 3)) & OFF_DIAGONAL
    theirs, _ = jax.jit(estimate)(logits, masks, (masks * effects).sum(axis=1), 0, targeted, 0.1)
    is_target, untargeted = np.arange(3)[:, None] == 0, ~targeted[:, None] & ~targeted
    ours = jax.jit(slopes)(logits, effects[..., None], is_target, untargeted, np.full(3, 0.1))
    for logit, slope, expected in zip(logits, ours, theirs, strict=True):
        flatness = special.expit(logit) * special.expit(-logit)
        np.testing.assert_allclose(flatness * slope, expected, atol=1e-5)


@given(seeds, strategies.sampled_from([0.2, 0.5, 1]))
def test_directions_along_paths_leave_no_cycle_and_keep_a_dag(seed, density):
    random = np.random.default_rng(seed)
    exists, theta = random.random((8, 8)) < density, np.triu(random.normal(size=(8, 8)), 1)

    def dag(upper):
        logits = Structure((exists - 0.5)[None], (upper - upper.T)[None])
        turned = np.asarray(turned_along_paths(logits).orientation[0])
        np.testing.assert_array_equal(turned, -turned.T)
        return exists & (turned > 0)

    assert not closure(dag(theta)).diagonal().any()
    np.testing.assert_array_equal(dag(np.abs(theta)), np.triu(exists, 1))


def test_a_ring_gives_way_at_its_weakest_edge():
    ring = np.roll(np.eye(8, dtype=bool), 1, axis=1)
    theta = 5.0 * ring
    theta[1, 2] = 0.5
    turned = turned_along_paths(Structure((ring - 0.5)[None], (theta - theta.T)[None]))
    assert np.argwhere(ring & (np.asarray(turned.orientation[0]) < 0)).tolist() == [[1, 2]]


def test_misfit_is_the_information_in_the_experiment_but_not_about_its_target():
    random, targets = np.random.default_rng(0), np.repeat([0, 1], 20_000)
    chances = np.full((40_000, 3), 0.5)
    chances[targets == 0, 0] = 0.9
    chances[:, 2] = np.where(targets, 0.4, 0.6)
    problem = problem_of(random.random(chances.shape) < chances, targets)
    batches, no_edges = np.arange(40_000).reshape(4, -1), np.zeros((3, 3), bool)
    found = jax.jit(misfit, static_argnums=0)(
        NETWORK, weights(np.zeros), no_edges, problem, batches
    )
    information = np.log(2) - special.entr([0.4, 0.6]).sum()
    np.testing.assert_allclose(found, [0, 0, information], rtol=0.15)


def test_an_epoch_exports_for_accelerators():
    values = np.random.default_rng(0).integers(3, size=(70, 5))

    def first_epoch(seed, problem):
        return run.advance(Refined(), run.start(Refined(), seed, problem), problem)[1]

    assert_portable(first_epoch, np.uint32(0), problem_of(values, np.arange(70) % 3 - 1))
