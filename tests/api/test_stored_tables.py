"""A stored result holds no rows. It finds its table again, and knows whether that has changed."""

import base64
import json
import pickle
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from effect_systems import ROWS, discover

import bcd_jax
from bcd_jax import InputError
from bcd_jax.cli import main
from bcd_jax.files.tables.read import read_table
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.disclosure import checksum

FIXTURES = Path(__file__).parents[1] / "fixtures"


def trial():
    x, a, b, c = np.random.default_rng(0).normal(size=(4, ROWS))
    table = pd.DataFrame({"x": x, "on": np.where(x + a > 0, "yes", "no")})
    return table.assign(y=np.where(c > 2, np.nan, (x + a > 0) - x + b), code=c)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with a table and its result, and the effect that the result gave in memory."""
    folder = tmp_path_factory.mktemp("study")
    trial().to_csv(folder / "table.csv", index=False)
    posterior = discover(folder / "table.csv", "x", "on", "y", ignore="code", header=1)
    posterior.save(folder / "result" / "posterior.nc")
    return folder, posterior, posterior.effect("on", "y").mean_change


@pytest.fixture
def moved(study, tmp_path):
    return Path(shutil.copytree(study[0], tmp_path / "moved"))


def change(*arguments, **more):
    return bcd_jax.effect(*arguments, "on", "y", **more).mean_change


def test_a_result_that_moves_with_its_table_gives_the_effect_that_it_gave_in_memory(study, moved):
    stored = bcd_jax.load_posterior(moved / "result")
    assert stored._result.source.file == moved / "table.csv"
    stored.what_if({"x": 0}, 10)  # No answer depends on what was asked before.
    assert change(stored) == study[2]


def test_saving_elsewhere_rewrites_the_way_to_the_table(study, moved):
    bcd_jax.load_posterior(moved / "result").save(moved / "deep" / "down" / "again.nc")
    assert change(moved / "deep" / "down" / "again.nc") == study[2]


def test_a_result_saved_with_its_data_needs_no_other_file(study, moved):
    bcd_jax.load_posterior(moved / "result").save(moved / "whole.nc", data=True)
    (moved / "table.csv").unlink()
    assert change(moved / "whole.nc") == study[2]


def test_the_same_data_in_another_form_is_accepted(study, moved):
    frame = pd.read_csv(moved / "table.csv")  # whose numbers differ in their last bits
    (moved / "table.csv").unlink()
    frame.to_parquet(moved / "table.parquet")
    found = change(moved / "result", table=frame, out=moved / "effect")
    assert found == pytest.approx(study[2], abs=0.01)
    assert "table=table" in (moved / "effect" / "effect.html").read_text("utf-8")
    bcd_jax.load_posterior(moved / "result", table=moved / "table.parquet").save(moved / "new.nc")
    assert bcd_jax.load_posterior(moved / "new.nc")._result.source.file == moved / "table.parquet"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.unlink(), "is no longer at"),
        (lambda file: trial()[:-1].to_csv(file, index=False), "differs from the table"),
        (lambda file: file.write_text("x\n1\n"), "cannot be read as it was"),
    ],
)
def test_a_table_that_has_changed_or_gone_gets_a_line_that_names_the_flag(
    study, moved, spoil, message, capsys
):
    spoil(moved / "table.csv")
    command = ["effect", str(moved / "result"), "on", "y", "--out", str(moved / "effect")]
    assert main(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "--table" in line
    assert len(bcd_jax.suggest(moved / "result")) == 3


def test_the_flag_says_where_the_table_is_now(study, moved):
    (moved / "table.csv").rename(moved / "renamed.csv")
    command = ["effect", moved / "result", "on", "y", "--table", moved / "renamed.csv"]
    assert main([*map(str, command), "--out", str(moved / "effect")]) == 0
    written = json.loads((moved / "effect" / "effect.json").read_text("utf-8"))
    assert written["mean_change"] == study[2]._asdict()


@pytest.mark.parametrize(
    ("column", "cell"), [("x", 0.125731), ("x", np.nan), ("on", "no"), ("stamp", 1.7e9 + 1)]
)
def test_one_changed_cell_changes_the_checksum(column, cell):
    table = trial().round(6).assign(stamp=1.7e9 + np.arange(ROWS) % 77 * 1000)
    changed = table.copy()
    changed.loc[0, column] = cell
    assert checksum(read_table(changed)) != checksum(read_table(table))


def test_other_data_is_refused_as_soon_as_it_is_given(study):
    with pytest.raises(InputError, match=r"differs from the table of this result.*`table`"):
        bcd_jax.load_posterior(study[0] / "result", table=trial().iloc[::-1])


def test_a_second_question_fits_nothing_again_and_a_pickle_still_answers(study, monkeypatch):
    _, posterior, expected = study
    assert change(pickle.loads(pickle.dumps(posterior))) == expected
    monkeypatch.setattr(RegressionEvidence, "mechanisms", None)
    assert change(posterior) == expected


def test_the_example_is_simulated_again(tmp_path):
    posterior = bcd_jax.discover(example=True, ignore=[*"DEFGH"], seed=1, progress=False)
    posterior.save(tmp_path)
    stored = bcd_jax.load_posterior(tmp_path)
    pd.testing.assert_frame_equal(stored.what_if({"A": 0}, 20), posterior.what_if({"A": 0}, 20))


@pytest.mark.parametrize("name", ["posterior_format_4.nc", "posterior_format_4_data.nc"])
def test_format_4_keeps_opening_whole(name):
    """The file beside the fixtures holds what they gave when they were made."""
    stored = bcd_jax.load_posterior(FIXTURES / name)
    then = json.loads((FIXTURES / "posterior_format_4.json").read_text("utf-8"))
    edges = stored.edges().query("selected and kind != 'any'").round(6)
    assert edges[["cause", "effect", "sign", "strength"]].to_numpy().tolist() == then["edges"]
    assert change(stored) == pytest.approx(then["mean_change"], abs=0.1)
    assert (stored._result.source.table is None) == ("data" not in name)


def patients():
    random, rows = np.random.default_rng(0), np.arange(300)
    age = random.uniform(20, 80, len(rows)).round(5)
    ward = random.choice(["east", "north", "west"], len(rows)).astype(object)
    ward[:2] = "SECRET-WARD"
    pay = 600 * age + 9000 * (ward == "east") + 4e4 * (rows < 2) + random.normal(0, 4000, len(rows))
    columns = {
        "patient_id": 880_001 + rows,
        "name": [f"SECRET-NAME-{row}" for row in rows],
        "email": [f"secret{row}@example.org" for row in rows],
        "age": age,
        "ward": ward,
        "salary": (20_000 + pay).round(2),
    }
    return pd.DataFrame(columns)


def readable(file):
    """A file's bytes, and all that is packed or embedded in them."""
    found = [file.read_bytes()]
    found += map(base64.b64decode, re.findall(rb";base64,\s*([\w+/=\s]+)", found[0]))
    for start in re.finditer(rb"stream\r?\n(?=x)", found[0]):
        found.append(zlib.decompressobj().decompress(found[0][start.end() :]))
    return b"\n".join(found)


def test_no_file_that_is_written_by_default_holds_a_cell_or_an_absolute_path(tmp_path, monkeypatch):
    table, data, work = patients(), tmp_path / "data", tmp_path / "work"
    data.mkdir(), work.mkdir(), monkeypatch.chdir(work)
    table.to_csv(data / "patients.csv", index=False)
    (data / "known.txt").write_text("age before salary\n")
    result, known = work / "result", ["--knowledge", data / "known.txt"]
    for command in (
        ["discover", data / "patients.csv", *known, "--out", result],
        ["effect", result, "age", "salary"],
        ["effect", result, "salary", "ward", "--values", "0", "50000"],
        ["effect", result, "ward", "salary", "--table", data / "patients.csv"],
        ["suggest", result],
    ):
        assert main(list(map(str, command))) == 0
    bcd_jax.load_posterior(result, table=table).save(work / "again.nc")

    numbers = table[["patient_id", "age", "salary"]].to_numpy(float).ravel()
    spelled = "|".join(re.escape(f"{number:.10g}") for number in numbers)
    text = re.compile(
        rf"secret|{re.escape(str(tmp_path))}|(?<![\d.])({spelled})(?!\d)".encode(), re.I
    )
    written = [file for file in work.rglob("*") if file.is_file()]
    assert {file.suffix for file in written} >= {".nc", ".html", ".json", ".csv", ".pdf", ".svg"}
    for file in written:
        held = readable(file)
        assert not text.search(held), file
        for form in "<f8", ">f8", "<f4", ">f4":
            # Four bytes can match by chance, and a stored column would match throughout.
            matches = sum(number.tobytes() in held for number in numbers.astype(form)[:, None])
            assert matches <= 2 * ("4" in form), file
