"""`CausalDiscovery` among scikit-learn's own tools."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bcd_jax import CausalDiscovery, InputError


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks_but_for_one_with_too_few_rows():
    results = check_estimator(CausalDiscovery(), on_fail=None)
    failed = [str(one["exception"]) for one in results if one["status"] == "failed"]
    assert len(results) > 30
    assert len(failed) <= 1
    assert all("too few rows" in message for message in failed), failed


def test_further_arguments_of_discover_are_parameters_like_the_others():
    first = CausalDiscovery(ignore=["id"])
    second = clone(first).set_params(method="variational", restarts=2, kind="continuous")
    assert repr(first) == "CausalDiscovery(ignore=['id'])"
    assert second.method == "variational"
    assert clone(second).get_params().items() >= {"ignore": ["id"], "restarts": 2}.items()
    with pytest.raises(InputError, match="did you mean 'ignore'"):
        first.set_params(ignored="id")


def test_it_ends_a_pipeline_and_keeps_its_posterior_through_a_pickle():
    cause, noise, other = np.random.default_rng(0).normal(size=(3, 200))
    table = pd.DataFrame({"other": other, "x": cause, "y": cause**2 + noise / 2})
    pipeline = make_pipeline(StandardScaler(), CausalDiscovery()).set_output(transform="pandas")
    pipeline.set_params(causaldiscovery__ignore="other").fit(table)
    fitted = pickle.loads(pickle.dumps(pipeline))[-1]
    assert (fitted.feature_names_in_.tolist(), fitted.n_features_in_) == (list(table), 3)
    assert fitted.adjacency_matrix_.tolist() == [[False, True], [False, False]]
    assert fitted.posterior_.edges().equals(pipeline[-1].posterior_.edges())
    assert not hasattr(fitted.set_params(ignore=()).fit(table.to_numpy()), "feature_names_in_")


def test_nothing_else_imports_scikit_learn():
    code = """
import importlib, pkgutil, sys, bcd_jax
for module in pkgutil.walk_packages(bcd_jax.__path__, "bcd_jax."):
    if module.name not in ("bcd_jax.__main__", "bcd_jax.api.estimator"):
        importlib.import_module(module.name)
print("sklearn" in sys.modules, bcd_jax.CausalDiscovery and "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True\n"
