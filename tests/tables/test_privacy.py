"""Notes and findings are stored in results that people share, so they quote no rare cell."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from table_helpers import measured, noted, warnings

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.sheet import MANY_ROWS

ROWS = 200
RANDOM = np.random.default_rng(0)
# Four decimals keep these cells from being part of a message by chance.
BASE = (measured(rows=ROWS, names="ab") + 500.0037).round(4)
AGE = RANDOM.integers(30, 60, ROWS)
RATING = RANDOM.integers(1, 6, ROWS)
SIZE = RANDOM.choice(["small", "large"], ROWS)


def holding(values, value, count):
    column = np.array(values, object)
    column[:count] = value
    return column


def text(**columns):
    return BASE.assign(**columns).to_csv(index=False)


def said(table):
    figures = (finding.figure for finding in table.findings)
    return " ".join(map(str, [noted(table), *warnings(table), *figures]))


def read(tmp_path, content, **options):
    (path := tmp_path / "table.csv").write_text(content, encoding="utf-8")
    remarks = said(read_table(path, **options))
    assert str(tmp_path) not in remarks
    return remarks


@pytest.mark.parametrize(
    ("values", "value", "options", "remark"),
    [
        (AGE, "9997", {}, "like a code"),
        (AGE, "4321", {}, "like a code"),
        (RATING, f"{RATING[MANY_ROWS:].mean():.4f}", {}, "the column's mean"),
        (AGE, ".q", {}, "as missing"),
        (RATING, "Zebulon", {"nominal": "x"}, "holds numbers but for"),
        (SIZE, "null", {}, "as a level"),
        (SIZE, "sMALL", {}, "look alike"),
        (SIZE, "huge", {"ordinal": "x"}, "The order of"),
        (np.array(["7.31", "8.25"])[RATING % 2], "7.3100", {}, "one number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_is_quoted_only_if_many_rows_hold_it(tmp_path, values, value, options, remark):
    few, many = (
        read(tmp_path, text(x=holding(values, value, count)), **options)
        for count in (MANY_ROWS - 1, MANY_ROWS)
    )
    assert remark in few
    assert remark in many
    assert value in many
    assert value not in few
    assert "lines 2, 3, 4 and 5" in few


@pytest.mark.parametrize(
    ("content", "remark"),
    [
        (text(name=[f"Zebulon {chr(0x4E00 + i)}" for i in range(ROWS)]), "identifiers"),
        (text(patient_id=880001 + np.arange(ROWS)), "identifiers"),
        (text(x=880001 + np.arange(ROWS)), "row numbers"),
        ("Records of Zebulon\n\n" + text(), "above the table"),
        (text() + "\nSeen by Zebulon\n", "a footer"),
        (text() + "# Zebulon was late\n", "comments"),
        (text(x=SIZE) + "500.1234,500.4321,Grand Total\n", "summary"),
        (text() + f"{BASE.a.sum()},{BASE.b.sum()}\n", "the totals"),
        (text(x=holding(SIZE, "small Zebulon", 1)), "look alike"),
        (text(x=holding(SIZE, "Zebulon\nStreet", 1)), "line break"),
        (text() + "".join(text().splitlines(True)[1:30]), "exact copies"),
        (text(x=(BASE.a * BASE.b).round(3)), "proportional"),
        (text(x=RATING == 1, y=RATING == 2), "dummies"),
        (text(x=holding(AGE, "", 150)), "lacks"),
        (text().partition("\n")[2], "no header"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_no_remark_holds_a_cell_that_is_found_once(tmp_path, content, remark):
    remarks = read(tmp_path, content)
    assert remark in remarks
    cells = pd.Series(content.replace("\n", ",").split(",")).value_counts()
    rare = {cell for cell in cells.index[cells < MANY_ROWS] if len(cell) > 4} - {"patient_id"}
    assert not [cell for cell in {*rare, "Zebulon"} if cell in remarks]


def test_the_label_of_a_rare_code_is_not_quoted(tmp_path):
    frame = BASE.assign(x=holding(holding(AGE, 61, 9), 62, 1).astype(float))
    labels = {"x": {61: "capped", 62: "Zebulon"}}
    pyreadstat.write_sav(frame, tmp_path / "table.sav", variable_value_labels=labels)
    remarks = said(read_table(tmp_path / "table.sav"))
    assert "61 is 'capped' and the value in row 0" in remarks
    assert "Zebulon" not in remarks


def test_no_remark_on_the_patients_holds_a_cell(shared_data):
    path = shared_data / "files" / "patients.csv"
    private = pd.read_csv(path, dtype=str)[["patient_id", "name", "email", "ssn", "salary"]]
    remarks = said(read_table(path))
    assert not [cell for cell in private.to_numpy().flat if cell in remarks]


def test_a_code_with_dashes_is_an_identifier_and_no_date():
    table = read_table(BASE.assign(number=[f"123-45-{6000 + row}" for row in range(ROWS)]))
    assert [(one.code, one.columns) for one in table.findings] == [("identifier", ("number",))]


def test_a_level_that_many_counted_rows_hold_is_named():
    table = pd.DataFrame({"size": np.repeat(["low", "mid", "high"], 2), "ill": ["no", "yes"] * 3})
    table["n"] = [200, 30, 150, 60, 90, 80]
    assert "'low' < 'mid' < 'high'" in said(read_table(table, weight_column="n", ordinal="size"))
