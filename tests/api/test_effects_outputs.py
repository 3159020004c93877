"""`bcd effect`: its files, its page and its refusals."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover, farm, farm_posterior
from posteriors import contents, doubtful_posterior

import bcd_jax
from bcd_jax import Finding
from bcd_jax.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    farm_posterior().save(folder / "farm" / "posterior.nc", data=True)
    farm_posterior().save(folder / "bare.nc")
    doubtful_posterior(["dose", "crop", "c", "d"], method="variational").save(folder / "other.nc")
    stored = (folder / "farm" / "posterior.nc").read_bytes()
    (folder / "cut.nc").write_bytes(stored[: len(stored) // 2])
    middle = len(stored) // 2
    (folder / "changed.nc").write_bytes(stored[:middle] + b"damage" + stored[middle + 6 :])
    return folder


def shape(value):
    return (
        {key: shape(one) for key, one in value.items()} if isinstance(value, dict) else type(value)
    )


def test_the_command_writes_what_python_gives_and_says_how_to_repeat_it(
    result, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    command = ["effect", str(result / "farm"), "dose", "crop", "--values", "-1", "0,5"]
    assert main(command) == 0
    effect, folder = (
        farm_posterior().effect("dose", "crop", (-1, 0.5)),
        Path("results/effect/dose-crop"),
    )
    assert str(effect) in capsys.readouterr().out
    assert {file.name for file in folder.iterdir()} == {
        *(f"effect.{end}" for end in ("json", "html", "png", "pdf")),
        *(f"robustness.{end}" for end in ("png", "pdf")),
    }
    written = json.loads((folder / "effect.json").read_text("utf-8"))
    assert (written["mean_change"], written["values"]) == (effect.mean_change._asdict(), [-1, 0.5])
    earlier = shape(json.loads((FIXTURES / "effect_format_1.json").read_text("utf-8")))
    assert {key: shape(written[key]) for key in earlier} == earlier
    assert (written["adjusted_for"], written["reverse_probability"]) == (
        ["rain", "shade", "soil"],
        0,
    )
    assert written["robustness"]["strongest"]["name"] == "rain"

    assert main(command) == 2
    again = re.search(r"<code>bcd (.*?)</code>", (folder / "effect.html").read_text("utf-8"))[1]
    assert main([*shlex.split(again), "--out", "again"]) == 0
    for name in "effect.json", "effect.pdf":
        assert (folder / name).read_bytes() == Path("again", name).read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("farm dos crop", "no such variable: 'dos' (did you mean 'dose'?)"),
        ("farm dose dose", "the cause and the outcome are both 'dose'"),
        ("farm soil crop --values clay lime", "'soil' has no level 'lime' ("),
        (
            "farm grade crop --values 1 7",
            "'grade' has no level '7' (not one of '1', '2', '3' and '4')",
        ),
        ("farm dose crop --values low high", "'dose' holds numbers, and 'low' is not one"),
        ("farm dose crop --values 0 inf", "'inf' is not one"),
        ("farm dose crop --values 1 1.0", "both --values are 1"),
        ("farm dose crop --values 1", "expected 2 arguments"),
        ("farm dose crop --by pest", "--by names 'pest', which seems to come after 'dose'"),
        ("nowhere dose crop", "cannot read"),
        ("cut.nc dose crop", "damaged or cut short"),
        ("changed.nc dose crop", "damaged or cut short"),
        ("bare.nc dose crop", "give the same data as --table"),
        ("farm dose crop --values 0 1,000", "comma in '1,000' could mark thousands or decimals"),
        ("other.nc dose crop", "rerun discover on the table with the default method, order"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(result, words, message, tmp_path, capsys):
    file, *rest = words.split()
    assert main(["effect", str(result / file), *rest, "--out", str(tmp_path / "out")]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["1", "2_mixed", "2_counts"])
def test_an_older_result_says_what_to_rerun(name):
    stored = bcd_jax.load_posterior(FIXTURES / f"posterior_format_{name}.nc")
    with pytest.raises(bcd_jax.InputError, match="rerun discover"):
        stored.effect(*stored.names[:2])


def test_a_result_saved_without_data_keeps_its_graph_and_none_of_the_rows(result):
    bare = bcd_jax.load_posterior(result / "bare.nc")
    pd.testing.assert_frame_equal(bare.edges(), farm_posterior().edges())
    cell = farm()["rain"].to_numpy(">f8")[:1].tobytes()
    assert cell in (result / "farm" / "posterior.nc").read_bytes()
    assert cell not in (result / "bare.nc").read_bytes()


def test_format_3_keeps_opening_whole(tmp_path):
    """The file beside the fixture holds what it gave when it was made."""
    stored = bcd_jax.load_posterior(FIXTURES / "posterior_format_3.nc")
    then = json.loads((FIXTURES / "posterior_format_3.json").read_text("utf-8"))
    edges = stored.edges().query("selected and kind != 'any'").round(6)
    assert (
        edges[["cause", "effect", "kind", "sign", "strength"]].to_numpy().tolist() == then["edges"]
    )
    table = stored._result.source.table
    assert (table.values.shape, (~table.observed).sum()) == ((120, 3), 2)
    effect = stored.effect("on", "y")
    assert effect.values == ("no", "yes")
    assert effect.mean_change == pytest.approx(then["mean_change"], abs=0.1)
    stored.save(tmp_path)  # which must not lose the only copy of the rows
    np.testing.assert_equal(contents(bcd_jax.load_posterior(tmp_path)), contents(stored))
    stored.save(tmp_path, overwrite=True, data=False)
    with pytest.raises(bcd_jax.InputError, match="rerun discover"):
        bcd_jax.effect(tmp_path, "on", "y")


@pytest.mark.parametrize(
    ("cause", "outcome", "labels"),
    [
        ("dose", "crop", ["mean\nof crop", "standard deviation\nof crop"]),
        ("soil", "sold", ["share of yes\nin sold"]),
        ("dose", "pest", ["share of each level\nof pest"]),
    ],
)
def test_the_figure_suits_the_outcome_and_draws_the_curve(cause, outcome, labels):
    effect = farm_posterior().effect(cause, outcome)
    *panels, change = effect.plot().axes
    assert [axes.get_ylabel() for axes in panels] == labels
    assert sum(bar.get_height() for bar in change.patches) == pytest.approx(1, abs=0.01)
    measure = "measure == 'mean'" if outcome == "crop" else "level in ('yes', 'mite')"
    drawn = panels[0].lines[0].get_ydata().astype(float)
    np.testing.assert_allclose(drawn, effect.curve().query(measure)["estimate"])


def test_odd_names_and_earlier_findings_reach_the_page_as_text(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    table = pd.DataFrame({"<b>$x^": np.where(x > 0, "<u>", "$a_{$"), "温度$\\q$": (x > 0) + y})
    posterior = discover(table)
    posterior._result.findings = (Finding("few_rows", (), "<script>"),)
    with pytest.warns(UserWarning, match="font lacks some letters") as raised:
        effect = bcd_jax.effect(posterior, *table, out=tmp_path)
    assert len(raised) == 2  # one for each figure
    for page in (tmp_path / "effect.html").read_text("utf-8"), effect._repr_html_():
        assert not re.search("<b>|<u>|<script>", page)
        assert "Few rows.</strong> &lt;script&gt;" in page
    written = json.loads((tmp_path / "effect.json").read_text("utf-8"))
    assert (written["values"], written["findings"][-1]["message"]) == (["$a_{$", "<u>"], "<script>")
