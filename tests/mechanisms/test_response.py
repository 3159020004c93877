"""The sign of an edge."""

import numpy as np
from scipy.optimize import isotonic_regression

from bcd_jax.mechanisms import response


def test_the_isotonic_regressions_of_all_curves_are_those_of_each():
    random = np.random.default_rng(0)
    curves, shares = random.normal(size=(20, 9)).cumsum(axis=1), random.dirichlet(np.ones(9))
    each = [isotonic_regression(curve, weights=shares).x for curve in curves]
    np.testing.assert_allclose(response._rising(curves, shares), each)
