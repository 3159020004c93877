"""The formats that libraries read give the table that they hold, within the limits."""

import bz2
import json
import lzma
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import TABLE, as_bytes, in_new_formats, written, zipped
from table_helpers import assert_same, kinds, levels, measured, noted, refusal, warnings

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables import limits

FORMATS = in_new_formats()


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_gives_the_same_table(save, one_process, form):
    assert_same(read_table(save(FORMATS[form])), read_table(TABLE))


@pytest.mark.parametrize("form", ["xls", "sav", "jsonl"])
def test_a_reader_in_its_own_process_gives_the_table_or_its_error(save, form):
    assert_same(read_table(save(FORMATS[form])), read_table(TABLE))
    assert "cut short" in refusal(save(FORMATS[form][:700]))


@pytest.mark.parametrize(
    "form", ["ods", "dta", "sas7bdat", "xport", "json records", "bz2", "xz", "zip"]
)
def test_a_file_that_is_cut_short_is_refused(save, one_process, form):
    assert "cut short" in refusal(save(FORMATS[form][: len(FORMATS[form]) * 3 // 4 - 1]))


def test_a_plain_csv_imports_no_reader_of_another_format(save):
    program = (
        "import sys; from bcd_jax.files.tables.read import read_table; "
        "read_table(sys.argv[1]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, save(TABLE.to_csv(index=False))]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"openpyxl", "python_calamine", "pyreadstat", "pyarrow.parquet"} & set(modules)
    assert not {"jax", "loky", "scipy.stats"} & set(modules)


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_value_labels_are_levels(save, one_process, form):
    frame = TABLE.assign(pain=[1, 2, 3, 3, 9, 1] * 4, vote=[1, 2, 7, 8] * 6)
    labels = {
        "pain": {1: "slight", 2: "bad", 3: "awful", 9: "refused"},
        "vote": {1: "yes", 2: "no", 7: "other", 8: "other"},
        "visits": {4: "four or more"},
        "dose": {0: "placebo"},
    }
    path = save(written(form, frame, variable_value_labels=labels))
    table = read_table(path)
    assert levels(table)[3:] == (
        ("awful", "bad", "refused", "slight"),
        ("no", "other (7)", "other (8)", "yes"),
    )
    assert table.values[:5, 3].tolist() == [3, 1, 0, 0, 2]
    assert levels(table)[1] == ("0", "1", "4")
    assert "4 is 'four or more'" in noted(table)
    assert "have labels: the value in row 0" in warnings(table)[0]
    for mark in (9, "refused"):
        pain = read_table(path, ordinal="pain", missing=mark)
        assert levels(pain)[3] == ("slight", "bad", "awful")
        np.testing.assert_array_equal(pain.observed[:, 3], frame.pain != 9)
    np.testing.assert_array_equal(
        read_table(path, continuous="pain").values[:, 3], frame.pain.mask(frame.pain == 9)
    )


def test_spss_states_an_order_and_its_own_missing_values(save, one_process):
    about = {
        "variable_value_labels": {"pain": {1: "slight", 2: "bad", 9: "refused"}},
        "variable_measure": {"pain": "ordinal"},
        "missing_ranges": {"pain": [9]},
    }
    table = read_table(save(written("sav", TABLE.assign(pain=[9, *[1, 2] * 11, 1]), **about)))
    assert (kinds(table)[3], levels(table)[3]) == ("ordinal", ("slight", "bad"))
    assert np.argwhere(~table.observed).tolist() == [[0, 3]]


def test_nested_records_give_a_column_for_each_key(save, one_process):
    records = [{"a": row.a, "lab": {"b": row.b}} for row in measured().itertuples()]
    assert read_table(save(json.dumps(records))).names == ("a", "lab.b")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1, "b": "x"}', "neither a list of records nor columns"),
        ('{"a": [1, 2], "b": [3]}', "columns of one length"),
        ('{"a": 1}\n{"a": 2,}', "line 2 is not valid JSON"),
        (zipped({"t.csv": "", "README": ""}), "it holds 't.csv' and 'README'"),
    ],
    ids=range(4),
)
def test_a_file_that_is_not_one_table_says_why(save, one_process, content, cause):
    assert cause in refusal(save(content))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_with_delta_encoding_is_read(save, encoding):
    encodings = {"city": encoding, "visits": "DELTA_BINARY_PACKED", "dose": "BYTE_STREAM_SPLIT"}
    options = {"use_dictionary": False, "column_encoding": encodings}
    content = as_bytes(lambda file: pq.write_table(pa.table(TABLE), file, **options))
    assert_same(read_table(save(content)), read_table(TABLE))


def test_a_sheet_is_chosen_by_name_or_by_number(save, one_process):
    def write(file):
        with pd.ExcelWriter(file) as book:
            for name, frame in {"Old": measured(), "New": TABLE, "2": measured(1)}.items():
                frame.to_excel(book, sheet_name=name, index=False)

    path = save(as_bytes(write))
    for sheet, frame in ((None, measured()), ("New", TABLE), (1, measured()), (2, measured(1))):
        table = read_table(path, sheet=sheet)
        assert_same(table, read_table(frame))
        assert bool(warnings(table)) == (sheet is None)
    assert "'new' (did you mean 'New'?)" in refusal(path, sheet="new")
    assert "`sheet` does not apply to text" in refusal(save(TABLE.to_csv()), sheet=1)


def workbook(**cells):
    book = openpyxl.Workbook()
    for row in [list(TABLE), *TABLE.to_numpy().tolist()]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    return as_bytes(book.save)


def test_formulas_without_values_are_named(save, one_process):
    (said,) = warnings(read_table(save(workbook(A3="=1+1"))))
    assert "1 cell, from A3 on, have no stored values" in said
    column = save(workbook(D1="twice", **{f"D{row}": f"=2*A{row}" for row in range(2, 26)}))
    assert "24 cells, from D2 on, have no stored values" in warnings(read_table(column))[0]
    assert_same(read_table(column, ignore="twice"), read_table(TABLE))


def test_a_cell_in_the_far_corner_is_named_as_the_cause(save, one_process):
    assert "delete what lies outside the table" in refusal(save(workbook(XFD1048576=1)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the reader's memory")
def test_a_reader_that_wants_too_much_memory_does_not_abort_the_program(save):
    # Within the reader's own limit on cells, yet 3.2 GB as a rectangle.
    assert "3,000 MB of memory" in refusal(save(workbook(CV999999=1)))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "21 rows"), ("MAX_CELLS", "21 cells")])
def test_each_format_is_held_to_the_limits(save, one_process, monkeypatch, form, limit, cause):
    monkeypatch.setattr(limits, limit, 21)
    assert f"past the limit of {cause}" in refusal(save(FORMATS[form]))


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, lambda zeros: zipped({"t": zeros})])
def test_packed_files_are_measured_unpacked(save, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    assert "limit of 1 MB" in refusal(save(pack(bytes(1_000_001))))


def test_every_shared_file_gives_its_table(shared_data, one_process):
    files = shared_data / "files"
    clean = pd.read_csv(files / "comments.csv", comment="#")
    forms = "t.dta t.sav t.xpt t.ods t.xls rec.json footer.csv comments.csv total_index.csv"
    for name in forms.split():
        assert_same(read_table(files / name), read_table(clean))
    names = ["400", "450", "500", "550"]
    assert_same(read_table(files / "wavelengths.csv"), read_table(clean.set_axis(names, axis=1)))
    lines = pd.read_json(files / "c.jsonl", lines=True)
    assert_same(read_table(files / "c.jsonl"), read_table(lines))
    dotted = pd.read_csv(files / "cat_dot.csv", na_values=".")
    assert_same(read_table(files / "cat_dot.csv"), read_table(dotted))
    assert "no stored values" in warnings(read_table(files / "formula_nocache.xlsx"))[0]
