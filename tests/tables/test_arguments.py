"""How the arguments about a table pass from the command line to the method, and back."""

import importlib
import json
import shlex
import types

import pytest
from table_helpers import assert_same, mixed, surveyed

import bcd_jax
from bcd_jax import InputError, Knowledge
from bcd_jax.cli import discover as command
from bcd_jax.cli.parser import Parser


class ReachedError(Exception):
    """Ends a call once it has shown what the test is after."""


@pytest.fixture
def given_to_run(monkeypatch, tmp_path):
    """Calls `discover` or the command with no method behind it, and gives what it passed on."""
    api, seen = importlib.import_module("bcd_jax.api.discover"), {}

    def run(method, table, known, truth, config, source, progress):
        seen.update(table=table, known=known, config=config)

    def write_report(*_, command, **__):
        seen.update(command=command)
        raise ReachedError

    monkeypatch.setattr(api, "run", run)
    monkeypatch.setattr(api, "write_result", lambda *_, **__: None)
    monkeypatch.setattr(api, "write_graph_figures", lambda *_: None)
    monkeypatch.setattr(api, "write_report", write_report)

    def call(function, *table, **arguments):
        with pytest.raises(ReachedError):
            function(*table, **arguments | {"out": tmp_path / "out"})
        return types.SimpleNamespace(**seen)

    return call


@pytest.mark.parametrize(
    "arguments",
    [
        {"missing_as_level": True, "nominal": "visits", "header": 1, "encoding": "utf-8"},
        {"missing_as_level": ["soil"], "missing": [-999, "--", "-x", "clay"], "drop_missing": True},
        {"ordinal": {"soil": ["sand", "a, b", "clay", "loam"]}, "continuous": {"visits"}},
        {"context": "soil", "weight_column": "visits", "no_target": ["-", "mock"]},
    ],
)
def test_the_command_on_the_page_repeats_the_run(given_to_run, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)  # The page holds no absolute path.
    frame = mixed().assign(**{"-do": ["a+b", "", ""] * 40})
    frame.loc[:5, "soil"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    first = given_to_run(bcd_jax.discover, tmp_path / "t.csv", target_column="-do", **arguments)
    command.add_flags(parser := Parser())
    again = given_to_run(command.run, **vars(parser.parse_args(shlex.split(first.command)[2:])))
    assert_same(again.table, first.table)
    assert json.dumps(again.config) == json.dumps(first.config)
    assert first.config["kind"] == first.table.kind
    assert "--kind auto" in first.command


def test_context_has_no_causes(given_to_run):
    allowed = given_to_run(bcd_jax.discover, mixed(), context="soil").known.allowed
    assert (allowed[:, :, 2].sum(), allowed[:, 2].sum()) == (0, 6)
    with pytest.raises(InputError, match="'soil' is in `context`"):
        bcd_jax.discover(mixed(), context="soil", knowledge=Knowledge(required=[("a", "soil")]))


def test_only_a_categorical_table_has_no_variance_edges(given_to_run):
    assert given_to_run(bcd_jax.discover, mixed()).known.allowed[1].any()
    assert not given_to_run(bcd_jax.discover, surveyed()).known.allowed[1].any()


def test_knowledge_of_an_identifier_says_why_it_is_gone():
    with pytest.raises(InputError, match=r"left out as an identifier \('id'\)"):
        bcd_jax.discover(mixed().assign(id=range(120)), knowledge=Knowledge(no_causes="id"))
