"""Tables as people keep them in spreadsheets and statistics packages."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from table_helpers import assert_same, found, kinds, levels, measured, mixed, noted, refusal

from bcd_jax.files.tables.read import read_table

TABLE = mixed()
AMOUNTS = np.random.default_rng(0).normal(900, 2000, len(TABLE)).round(2)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("site", "A"),
        ("spare", np.nan),
        ("seen", [1, 2] + [None] * 118),
        ("Remarks", ["call back", "late", None] * 40),
        ("why", [f"came {n} days late" for n in range(20)] + ["ok"] * 100),
    ],
)
@pytest.mark.parametrize("options", [{}, {"drop_missing": True}], ids=str)
def test_a_column_that_says_nothing_is_left_out_with_a_note(name, cells, options):
    table = read_table(TABLE.assign(**{name: cells}), **options)
    assert_same(table, read_table(TABLE))
    assert f"'{name}'" in noted(table)
    assert not table.findings


@pytest.mark.parametrize(
    "spell",
    [
        "{}%".format,
        "{} kg/m2".format,
        "${:,.2f}".format,
        "EUR {:.2f}".format,
        lambda x: f"(£{-x:,.2f})" if x < 0 else f"£{x:,.2f}",
        lambda x: f"{x:_.2f}\xa0€".replace(".", ",").replace("_", "."),
    ],
)
def test_amounts_in_one_unit_are_numbers(spell):
    cells = ["", "NA", *map(spell, AMOUNTS[2:])]
    assert_same(
        read_table(TABLE.assign(x=cells)), read_table(TABLE.assign(x=[None, None, *AMOUNTS[2:]]))
    )


def test_dollars_have_commas_between_thousands():
    table = read_table(TABLE.assign(x=[f"${1000 + 37 * n % 900:,}" for n in range(120)]))
    assert table.values[1, -1] == 1037


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_short_rows_lack_their_last_cells(tmp_path, share):
    frame = TABLE.assign(c=np.where(np.random.default_rng(0).random(120) < share, np.nan, AMOUNTS))
    (file := tmp_path / "t.csv").write_text(frame.to_csv(index=False).replace(",\n", "\n"))
    assert_same(table := read_table(file), read_table(frame))
    assert "Short rows" in noted(table)


def test_a_short_row_whose_gap_could_be_anywhere_is_refused(tmp_path):
    frame = measured().mask(np.eye(30, 3, k=-9, dtype=bool))
    (file := tmp_path / "t.txt").write_text(frame.to_csv(index=False, sep=" "))
    assert "line 11" in refusal(file)


@pytest.mark.parametrize(
    ("labels", "is_level"),
    [
        (["EU", "APAC", "NA"], True),
        (["**", "***", "*"], True),
        (["M", "F", "NA"], False),
        (["YES", "NO", "NA"], False),
        (["clay", "sand", "*"], False),
    ],
)
def test_a_mark_among_labels_like_it_is_a_level(labels, is_level):
    frame = TABLE.assign(x=labels * 40)
    assert (labels[-1] in levels(read_table(frame))[-1]) == is_level
    assert labels[-1] not in levels(read_table(frame, missing=labels[-1]))[-1]


def test_codes_written_as_numbers_are_no_measurements():
    codes = np.random.default_rng(0).integers(10_000, 99_999, 120)
    assert kinds(read_table(TABLE.assign(zip_code=np.resize(codes[:20], 120))))[-1] == "nominal"
    assert found(read_table(TABLE.assign(postCode=codes))) == [("identifier", "postCode")]
    assert kinds(read_table(TABLE.assign(lines_of_code=codes)))[-1] == "continuous"


def test_a_code_for_not_knowing_is_no_step_of_a_scale(tmp_path):
    labels = {"trust": {1: "not at all", 3: "fully", 8: "Don't know"}}
    frame = TABLE.assign(trust=[1, 2, 3, 8] * 30)
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels)
    table = read_table(tmp_path / "t.sav")
    assert (levels(table)[-1], table.observed[:, -1].sum()) == (("1", "2", "3"), 90)


def test_a_workbook_with_a_chart_first_and_a_wide_title(tmp_path):
    book = openpyxl.Workbook()
    title = [["Plot", "survey", None, "2026"], ["by", None, None, "hand"]]
    for row in [*title, list(TABLE), *TABLE.to_numpy().tolist(), ["=1+1", 2, "clay", 1]]:
        book.active.append(row)
    book.create_chartsheet("Chart", 0).add_chart(openpyxl.chart.BarChart())
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.names == tuple(TABLE)
    assert ["no stored values" in one.message for one in table.findings] == [True]


def test_an_order_that_parquet_has_lost_is_asked_for(tmp_path):
    TABLE.assign(x=pd.Categorical([1, 2, 3] * 40, [3, 1, 2], True)).to_parquet(tmp_path / "t")
    assert found(read_table(tmp_path / "t")) == [("suspect_value", "x")]
    told = read_table(tmp_path / "t", ordinal="x=3,1,2")
    assert (levels(told)[-1], found(told)) == (("3", "1", "2"), [])
