"""The notebooks, the docstrings' examples and the code in the docs run, and links resolve."""

import ast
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
TUTORIAL = ROOT / "docs" / "tutorial.md"
NOTEBOOKS = sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb"))


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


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


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page):
        exec(block, names)
    assert len(names) > 1


def test_the_tutorials_commands_print_what_it_shows_from_a_wheel(
    installed_bcd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    exec(blocks(TUTORIAL)[0], {})
    knowledge, _, *shown = blocks(TUTORIAL, "text")  # the second is on standard error
    Path("knowledge.txt").write_text(knowledge, "utf-8")
    # The installed command runs in a folder of its own.
    paths = {name: tmp_path / name for name in ("clinic.csv", "knowledge.txt", "result")}
    commands = [[paths.get(word, word) for word in line.split()] for line in blocks(TUTORIAL, "sh")]
    printed = "".join(installed_bcd(*command[1:]) for command in commands)

    def words(line):
        """Without the numbers, which follow the machine, or the further questions after one."""
        return " ".join(re.sub(r"[-+]?\d[\d.]*|…|\?.*", " ", line).split())

    all_words = " ".join(map(words, printed.splitlines()))
    assert [line for line in "".join(shown).splitlines() if words(line) not in all_words] == []
    named = re.findall(r"`(result/[\w/.-]+)`", prose(TUTORIAL))
    assert named
    assert [file for file in named if not Path(file).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in prose(PAGES[0])] == []


def test_the_tests_that_guard_the_claims_exist_and_are_not_slow():
    guards = re.findall(r"`(\w+/test_\w+\.py)`, `(\w+)`", prose(ROOT / "docs" / "architecture.md"))
    assert len(guards) > 10
    for file, words in guards:
        tree = ast.parse((ROOT / "tests" / file).read_text("utf-8"))
        (test,) = (one for one in tree.body if words in getattr(one, "name", ""))
        needs = " ".join(map(ast.unparse, [*test.decorator_list, test.args]))
        assert not re.search("mark.slow|shared_data|reference", needs), test.name


def test_the_docstrings_examples_are_right():
    names = [module.name for module in pkgutil.walk_packages(bcd_jax.__path__, "bcd_jax.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 5
    assert sum(result.failed for result in results) == 0
