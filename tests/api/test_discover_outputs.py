"""Grounds and findings, from a table to the terminal and the files."""

import json

import numpy as np
import pandas as pd
import pytest
from posteriors import doubtful_posterior

import bcd_jax
from bcd_jax import Finding, Knowledge
from bcd_jax.cli import main


def switch_and_lamp(set_lamp=0):
    """Two nominal columns that mostly agree, and then `set_lamp` rows in which the lamp was set."""
    random = np.random.default_rng(0)
    switch = random.integers(3, size=400 + set_lamp)
    follows = (random.random(len(switch)) < 0.8) & (np.arange(len(switch)) < 400)
    lamp = np.where(follows, switch, random.integers(3, size=len(switch)))
    words = np.array(["red", "green", "blue"])
    target = [""] * 400 + ["lamp"] * set_lamp
    return pd.DataFrame({"switch": words[switch], "lamp": words[lamp], "target": target})


@pytest.mark.parametrize(
    ("set_lamp", "arguments", "grounds"),
    [
        (0, {"ignore": "target"}, "none"),
        (0, {"ignore": "target", "context": "switch"}, "knowledge"),
        (0, {"ignore": "target", "knowledge": Knowledge(before=[("switch", "lamp")])}, "knowledge"),
        (300, {"target_column": "target"}, "experiment"),
    ],
)
def test_a_discovery_says_what_fixes_each_direction(set_lamp, arguments, grounds):
    posterior = bcd_jax.discover(switch_and_lamp(set_lamp), progress=False, **arguments)
    assert posterior.link_probability("switch", "lamp") > 0.9
    assert set(posterior.edges()["grounds"]) == {grounds}


def test_a_result_from_before_findings_json_is_replaced_as_a_whole(tmp_path):
    earlier = {"edges.csv", "posterior.nc", "graph.graphml", "graph.dot", "report.html"}
    for name in *earlier, "graph.pdf":
        (tmp_path / name).write_bytes(b"old")
    table = switch_and_lamp().drop(columns="target")
    posterior = bcd_jax.discover(table, out=tmp_path, overwrite=True, progress=False)
    fresh = {file.name for file in tmp_path.iterdir() if file.read_bytes() != b"old"}
    figures = (f"selected_graph.{form}" for form in ("pdf", "svg", "png"))
    assert fresh == {*earlier, "findings.json", "graph.dagitty", *figures}
    assert (tmp_path / "graph.pdf").read_bytes() == b"old"
    written = json.loads((tmp_path / "findings.json").read_text("utf-8"))["findings"]
    assert tuple(finding["message"] for finding in written) == posterior.warnings


def test_the_terminal_gives_each_finding_a_title_and_starts_with_the_gravest(monkeypatch, capsys):
    findings = Finding("new_code", (), "[b]One."), Finding("hidden_cause", ("a",), "Two.")
    monkeypatch.setattr(bcd_jax, "discover", lambda **_: doubtful_posterior(findings=findings))
    assert main(["discover", "table.csv"]) == 0
    assert capsys.readouterr().err.split("\n\n")[:2] == [
        "Warning: A likely hidden cause. Two.",
        "Warning: New code. [b]One.",
    ]
