"""Failures, resuming, and the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from graph_methods import CUES, in_order_of, knowing_the_truth
from stored_keys import FIXTURES, keys_lost

import bcd_jax
from bcd_jax import InputError
from bcd_jax.cli import main
from bcd_jax.files.audit_journal import JOURNAL_FILE, Journal

SMALL = {"variables": 4, "runs": 20, "progress": False}
PAIRS = {"runs": 20, "interventions": 10, "rows": 50, "progress": False}


class Interrupted:
    """Sorts by variance, until it has answered `limit` tables."""

    def __init__(self, limit=None):
        self.calls, self.limit = 0, limit

    def __call__(self, table):
        if self.calls == self.limit:
            raise KeyboardInterrupt
        self.calls += 1
        return in_order_of(CUES["scale"](table)) * 0.7


@pytest.fixture
def unfinished(tmp_path):
    with pytest.raises(KeyboardInterrupt) as stop:
        bcd_jax.audit(Interrupted(50), out=tmp_path, **SMALL)
    assert "the same command resumes" in stop.value.__notes__[0]
    return tmp_path


def test_a_stopped_audit_resumes_to_the_same_result_even_after_a_torn_write(unfinished):
    file = unfinished / JOURNAL_FILE
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(KeyboardInterrupt):
        bcd_jax.audit(Interrupted(10), out=unfinished, **SMALL)
    resumed, whole = Interrupted(), Interrupted()
    found = bcd_jax.audit(resumed, out=unfinished, **SMALL).verdict
    assert found == bcd_jax.audit(whole, **SMALL).verdict
    assert resumed.calls == whole.calls - 59
    assert not file.exists()


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 1}, "`seed` 0"), ({"method": lambda t: []}, "Interrupted")]
)
def test_answers_to_another_audit_are_neither_used_nor_lost(unfinished, change, message):
    before = (unfinished / JOURNAL_FILE).read_bytes()
    with pytest.raises(InputError, match=message):
        bcd_jax.audit(**{"method": Interrupted(), "out": unfinished, **SMALL} | change)
    assert (unfinished / JOURNAL_FILE).read_bytes() == before


def test_an_edited_method_does_not_resume_from_its_old_answers(tmp_path):
    file, source = tmp_path / "mine.py", "n = iter(range(9))\ndef f(t):\n    {}\n"
    arguments = {"method": f"{file}:f", "out": tmp_path / "out", **SMALL}
    file.write_text(source.format("if next(n) > 5: raise KeyboardInterrupt\n    return [(0, 1)]"))
    with pytest.raises(KeyboardInterrupt):
        bcd_jax.audit(**arguments)
    file.write_text(source.format("return []"))
    with pytest.raises(InputError, match="before a change"):
        bcd_jax.audit(**arguments)
    assert bcd_jax.audit(**arguments, overwrite=True).verdict["links"]["precision"] is None


def test_failures_are_reported_with_a_call_that_repeats_them():
    failed_on = []

    def method(table):
        truth = knowing_the_truth(4)(table)
        if np.random.default_rng(int(1e6 * abs(table.iat[0, 0]))).random() < 0.1:
            failed_on.append(table.copy())
            return 1 / 0 if len(failed_on) % 2 else None
        table.iloc[:] = 0
        return truth

    result = bcd_jax.audit(method, **SMALL)
    failures = result.verdict["failures"]
    assert len(failures) == len(failed_on) > 2
    assert "ZeroDivisionError" in failures[0]["message"]
    assert "returned None" in failures[1]["message"]
    pd.testing.assert_frame_equal(eval(failures[-1]["table"])[0], failed_on[-1])
    assert f"Failed on {len(failures)} of 140 tables" in str(result)
    assert (result.verdict["accuracy"], result.verdict["scale_bias"]) == (1, "robust")


def test_failing_whenever_a_bias_opposes_is_not_robust(tmp_path):
    def method(table):
        truth = knowing_the_truth(4)(table)
        assert np.triu(truth).any(), "<b>unsorted</b>"
        return truth

    found = bcd_jax.audit(method, out=tmp_path, **SMALL).verdict
    assert (found["column_order_bias"], found["column_order"]["effect"]) == ("inconclusive", None)
    assert "100% of the opposing" in found["column_order"]["reason"]
    assert "&lt;b&gt;unsorted" in (tmp_path / "report.html").read_text("utf-8")


def test_no_file_names_an_absolute_path(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def f(table):\n"
        "    if table.iat[0, 0] > 0:\n"
        "        open(__file__ + '.weights')\n"
        "    assert table.iat[1, 0] > 0, r'1/2/3 of C:\\Users\\ann\\w.pt, https://a.org/b/c'\n"
        "    return []\n"
    )
    out = tmp_path / "out"
    failures = bcd_jax.audit(f"{tmp_path}/mine.py:f", out=out, **SMALL).verdict["failures"]
    assert {failure["message"].split(": ", 1)[1] for failure in failures} == {
        "[Errno 2] No such file or directory: '…/mine.py.weights' (mine.py, line 3)",
        "1/2/3 of …/w.pt, https://a.org/b/c (mine.py, line 4)",
    }
    assert not [file for file in out.iterdir() if tmp_path.name.encode() in file.read_bytes()]


class Judge:
    """Judges pairs by their targets, and raises `error` once it has answered `limit` of them."""

    def __init__(self, limit=None, error=KeyboardInterrupt):
        self.calls, self.limit, self.error = 0, limit, error

    def __call__(self, data, targets):
        if self.calls == self.limit:
            raise self.error
        self.calls += 1
        return (targets[1:] == 0).mean()


def test_a_stopped_audit_of_pairs_resumes_to_the_same_result(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        bcd_jax.audit(Judge(500), out=tmp_path, **PAIRS)
    found = bcd_jax.audit(resumed := Judge(), out=tmp_path, **PAIRS)
    pd.testing.assert_frame_equal(found.summary, bcd_jax.audit(Judge(), **PAIRS).summary)
    assert resumed.calls == 42 * 20 - 500
    assert not (tmp_path / JOURNAL_FILE).exists()


def test_the_answers_of_a_method_that_stops_its_audit_are_not_kept(tmp_path):
    with pytest.raises(InputError, match="raised KeyError") as stop:
        bcd_jax.audit(Judge(5, KeyError), out=tmp_path, **PAIRS)
    assert isinstance(stop.value.__cause__, KeyError)
    assert not hasattr(stop.value, "__notes__")
    assert not list(tmp_path.iterdir())


def test_a_method_that_always_fails_is_stopped_early():
    with pytest.raises(InputError, match=r"first 35 tables. It raised KeyError.*audit_table\("):
        bcd_jax.audit(lambda table: table["age"], variables=4, progress=False)


def test_the_command_writes_all_that_format_1_had(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def by_place(table):\n"
        "    assert table.dtypes.iloc[0].kind == 'i' and list(table) == ['X1', 'X2', 'X3', 'X4']\n"
        "    assert table.iloc[0].sum() != 6\n"
        "    return 0.9 * np.triu(np.ones((4, 4)))\n"
    )
    flags = "--variables 4 --data categorical --runs 40"
    command = ["audit", f"{tmp_path}/mine.py:by_place", *flags.split(), "--out", str(tmp_path)]
    assert main(command) == 0
    assert "Column order bias: susceptible" in capsys.readouterr().out
    found = json.loads((tmp_path / "verdict.json").read_text("utf-8"))
    assert not keys_lost(found, "graph_verdict_format_1.json")
    assert (found["entropy_bias"], found["format_version"]) == ("inconclusive", 1)
    summary = pd.read_csv(tmp_path / "summary.csv").set_index(["learner", "bias", "lean"])
    assert summary["accuracy"]["by_place", "column_order", "opposing"] == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("data:image/png", "--variables 4", "overconfident"))
    assert main(command) == 2


def test_answers_in_format_1_still_open_and_a_later_format_is_refused(tmp_path):
    file = Path(shutil.copy(FIXTURES / "audit_answers_format_1.jsonl", tmp_path))
    kept = Journal(file, {"method": "by_place", "variables": 3}, (3, 3), overwrite=False)
    assert [answer[0].tolist() for answer in kept.values()] == [[0, 0.9, 0.9]] * 2
    file.write_text(file.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="upgrade"):
        Journal(file, {"variables": 3}, (3, 3), overwrite=False)
