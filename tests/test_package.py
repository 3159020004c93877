"""What a stranger installs, and what we promise to keep."""

import ast
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

import pandas as pd
from public_api import public_api

import bcd_jax

ROOT = Path(__file__).parents[1]


def test_the_installed_example_works(installed_bcd, tmp_path):
    assert "The truth" in installed_bcd("discover", "--example", "--out", tmp_path)
    assert pd.read_csv(tmp_path / "edges.csv")["selected"].any()
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")
    assert bcd_jax.load_posterior(tmp_path).method == "order"


def test_every_import_is_a_declared_dependency():
    """The wheel is tried beside the test tools, which could hide a missing one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    imported = set()
    for file in (ROOT / "bcd_jax").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    libraries = {name.split(".")[0] for name in imported} - {*sys.stdlib_module_names, "bcd_jax"}
    owners = importlib.metadata.packages_distributions()
    assert {name for name in libraries if not declared & set(map(str.lower, owners[name]))} == set()


def test_the_public_api_is_the_one_that_we_promised():
    """A line changes only on purpose. One that goes needs its upgrade step in CHANGELOG.md."""
    promised = (ROOT / "tests" / "fixtures" / "public_api.txt").read_text("utf-8").splitlines()
    assert set(public_api()) == set(promised)
