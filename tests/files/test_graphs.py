import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pygraphviz
import pytest
import xarray as xr
from hypothesis import given, strategies
from posteriors import (
    ODD_NAMES,
    doubtful_posterior,
    posterior_of,
    random_dag,
    random_posterior,
    randoms,
)

import bcd_jax
from bcd_jax import Finding, InputError
from bcd_jax.files.graphs.export import RESULT_FILES, write_result

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = FIXTURES / "posterior_format_1.nc"

texts = strategies.text(strategies.characters(exclude_categories=["Cs", "Cc"]), min_size=1)


@pytest.fixture(scope="module")
def odd():
    return random_posterior(np.random.default_rng(0), ODD_NAMES)


@pytest.fixture(scope="module")
def result(odd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    write_result(odd._result, folder)
    return folder


@given(randoms, strategies.lists(texts, min_size=1, max_size=5, unique=True))
def test_a_stored_posterior_opens_as_it_was(tmp_path_factory, random, names):
    folder = tmp_path_factory.mktemp("stored")
    saved = random_posterior(
        random,
        names,
        before=random_dag(random, len(names)),
        warnings=names,
        notes=names[::-1],
        diagnostics={"fit": np.float32([0.5, 2]), names[0]: (1, None)},
    )
    saved.save(folder)
    opened = bcd_jax.load_posterior(folder)
    np.testing.assert_equal(
        vars(opened._result),
        vars(saved._result),
    )


def test_format_1_keeps_opening_whole():
    stored = bcd_jax.load_posterior(STORED)
    names = ("dose", "温度", "=1+1")
    assert (stored.names, stored.kinds) == (names, ("mean", "variance", "any"))
    assert (stored.method, stored.config, stored.diagnostics) == ("order", {"seed": 0}, {})
    assert (stored.warnings, stored.notes) == (("Few rows.",), ())
    assert stored.versions == {
        "bcd_jax": "0.1.0",
        "python": "3.11.7",
        "jax": "0.10.2",
        "jaxlib": "0.10.2",
        "optax": "0.2.9",
        "flax": "0.12.8",
        "numpy": "2.4.6",
    }
    mean, variance = np.zeros((2, 4, 3, 3), bool)
    mean[:, 0, 1] = variance[:3, 1, 2] = True
    for kind, graphs in {"mean": mean, "variance": variance, "any": mean | variance}.items():
        np.testing.assert_array_equal(stored.sample()[kind], graphs, strict=True)
        np.testing.assert_array_equal(stored.probabilities(kind), graphs.mean(axis=0), strict=True)
        np.testing.assert_array_equal(stored.selected(kind), graphs[0], strict=True)
    assert stored.path_probability("dose", "=1+1") == 0.75


def test_format_1_is_saved_again_in_the_latest_and_loses_nothing(tmp_path):
    old = bcd_jax.load_posterior(STORED)
    old.save(tmp_path)
    assert xr.load_dataset(tmp_path / "posterior.nc").attrs["format_version"] == 4
    np.testing.assert_equal(vars(bcd_jax.load_posterior(tmp_path)._result), vars(old._result))


@pytest.mark.parametrize("file", ["posterior_format_1.nc", "posterior_format_2_counts.nc"])
def test_grounds_that_were_not_stored_are_left_empty(file, tmp_path):
    old = bcd_jax.load_posterior(FIXTURES / file)
    assert old.edges()["grounds"].isna().all()
    assert "grounds" not in str(old) + old._repr_html_()
    write_result(old._result, tmp_path)
    rows = csv.DictReader((tmp_path / "edges.csv").read_text("utf-8").splitlines())
    assert {row["grounds"] for row in rows} == {""}
    for name in "graph.graphml", "graph.dot":
        assert "link_probability" in (tmp_path / name).read_text("utf-8")
        assert "grounds" not in (tmp_path / name).read_text("utf-8")
    assert str(bcd_jax.score(tmp_path / "edges.csv", old)) == str(bcd_jax.score(old, old))


def test_stored_grounds_keep_their_meaning():
    stored = bcd_jax.load_posterior(FIXTURES / "posterior_format_2_grounds.nc")
    found = [grounds for *_, grounds in stored.to_networkx().edges(data="grounds")]
    assert found == ["none", "shape", "independence", "experiment", "knowledge"]


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored.assign(grounds=stored["grounds"] ^ 1),
        lambda stored: stored.drop_vars("grounds"),
    ],
)
def test_changed_grounds_are_refused(tmp_path, change):
    stored = xr.load_dataset(FIXTURES / "posterior_format_2_grounds.nc")
    change(stored).to_netcdf(tmp_path / "posterior.nc", engine="scipy")
    with pytest.raises(InputError, match="damaged"):
        bcd_jax.load_posterior(tmp_path)


def test_findings_json_keeps_its_form(tmp_path):
    findings = (
        Finding("hidden_cause", ("温度", 'a"b'), "Look for a common cause.", 0.25),
        Finding("few_rows", (), "Collect more."),
        Finding("poor_fit", ("=1+1",), "Far off.", np.inf),
    )
    posterior = doubtful_posterior(findings=findings)
    assert posterior.findings == findings
    write_result(posterior._result, tmp_path)
    files = tmp_path / "findings.json", FIXTURES / "findings_format_1.json"
    written, promised = (json.loads(file.read_text("utf-8")) for file in files)
    assert written == promised


def test_an_edges_csv_without_links_and_grounds_scores_as_before(odd, result, tmp_path):
    with (tmp_path / "edges.csv").open("w", encoding="utf-8", newline="") as file:
        rows = csv.reader((result / "edges.csv").read_text("utf-8").splitlines())
        csv.writer(file).writerows([*row[:5], row[-1]] for row in rows)
    assert str(bcd_jax.score(tmp_path / "edges.csv", odd)) == str(bcd_jax.score(odd, odd))


def test_dot_draws_an_open_direction_without_an_arrowhead(tmp_path):
    write_result(doubtful_posterior()._result, tmp_path)
    undirected, directed = (tmp_path / "graph.dot").read_text("utf-8").splitlines()[-3:-1]
    assert "link_probability=1.000000, grounds=none, dir=none" in undirected
    assert directed.endswith("link_probability=1.000000, grounds=shape];")


def test_saving_replaces_a_file_only_on_request(odd, tmp_path):
    file = tmp_path / "new" / "mine.nc"
    posterior_of({"any": np.zeros((1, 2, 2), bool)}).save(file)
    with pytest.raises(InputError, match="`overwrite`"):
        odd.save(file)
    with pytest.raises(InputError, match="`overwrite` must be"):
        odd.save(file, overwrite="no")
    assert bcd_jax.load_posterior(file).kinds == ("any",)
    odd.save(file, overwrite=True)
    assert bcd_jax.load_posterior(file).names == odd.names
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("keep", [0, 3, 4, 30, 400, 900, -200, -8])
def test_a_file_cut_short_is_refused(tmp_path, keep):
    (tmp_path / "posterior.nc").write_bytes(STORED.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"posterior\.nc is (damaged|not a stored posterior)"):
        bcd_jax.load_posterior(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.assign_attrs(format_version=5), "version 5 .* upgrade"),
        (lambda stored: stored.drop_attrs(), "did not write it"),
        (lambda stored: stored.assign_attrs(format="bcd_jax.sweep"), "it is a bcd_jax.sweep"),
        (lambda stored: stored.assign_attrs(config="{"), "damaged"),
        (lambda stored: stored.drop_vars("selected"), "damaged"),
        (lambda stored: stored.assign(selected=~stored["selected"]), "damaged"),
        (lambda stored: stored.assign(samples=stored["samples"] ^ 2), "damaged"),
        (lambda stored: stored.isel(byte=[0]), "damaged"),
        (lambda stored: stored.assign(probability=stored["probability"] * np.nan), "damaged"),
    ],
)
def test_other_files_are_told_apart(tmp_path, change, message):
    change(xr.load_dataset(STORED)).to_netcdf(tmp_path / "posterior.nc", engine="scipy")
    with pytest.raises(InputError, match=message):
        bcd_jax.load_posterior(tmp_path)


def test_edges_csv_has_the_documented_columns_and_no_formula(result):
    assert {file.name for file in result.iterdir()} == set(RESULT_FILES) - {"lags.csv"}
    header, *rows = csv.reader((result / "edges.csv").read_text("utf-8").splitlines())
    assert header == [
        "cause",
        "effect",
        "kind",
        "probability",
        "selected",
        "link_probability",
        "grounds",
        "sign",
        "strength",
        "format_version",
    ]
    assert {row[4] for row in rows} == {"true", "false"}
    assert {row[0] for row in rows} ^ set(ODD_NAMES) == {"=1+1", "'=1+1", "'=x", "''=x"}


@pytest.mark.parametrize("file", ["", "edges.csv", "posterior.nc"])
def test_each_file_of_a_result_scores_as_the_posterior_does(odd, result, file):
    truth = random_posterior(np.random.default_rng(1), ODD_NAMES).to_networkx()
    read, direct = bcd_jax.score(result / file, truth), bcd_jax.score(odd, truth)
    assert list(read) == ["mean", "variance", "any"]
    assert str(read) == str(direct)


def test_graphml_keeps_names_and_probabilities(odd, result):
    read, graph = nx.read_graphml(result / "graph.graphml"), odd.to_networkx()
    assert list(read) == ODD_NAMES
    assert nx.to_dict_of_dicts(read) == nx.to_dict_of_dicts(graph)


def test_dot_quotes_every_name(result):
    dot = (result / "graph.dot").read_text("utf-8")
    for label in (r'"a\"b"', r'"a\\"', '"&amp;amp;"', '"<b>x</b>"', '"温度"'):
        assert f"[label={label}]" in dot


def test_graphviz_draws_the_names_as_they_are(odd, result):
    with pygraphviz.AGraph(result / "graph.dot") as graph:
        svg = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert {text.text for text in svg.iterfind(".//*[@class='node']/{*}text")} == set(ODD_NAMES)
    assert len(svg.findall(".//*[@class='edge']")) == len(odd.to_networkx().edges)
