"""The notebooks, the docstrings' examples and the Python in the docs all run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import bcd_jax

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb"))


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def read_notebook(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def has_a_figure(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_notebook_opens_with_its_outputs_in_place(name):
    notebook = read_notebook(name)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert has_a_figure(notebook)


@pytest.mark.parametrize(
    "name", [n if n == "two_biases" else pytest.param(n, marks=pytest.mark.slow) for n in NOTEBOOKS]
)
def test_the_notebook_runs_and_draws(name, tmp_path):
    notebook = read_notebook(name)
    client = nbclient.NotebookClient(notebook, timeout=600, extra_arguments=["--ip=127.0.0.1"])
    client.execute(cwd=tmp_path)
    assert has_a_figure(notebook)


@pytest.mark.parametrize("page", [p for p in PAGES if python_blocks(p)], ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in python_blocks(page):
        exec(block, names)
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_docstrings_examples_are_right():
    names = [module.name for module in pkgutil.walk_packages(bcd_jax.__path__, "bcd_jax.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 5
    assert sum(result.failed for result in results) == 0
