"""Every form of a file gives the table that it holds, or one line that says why not."""

import csv
import gzip
import io
import os
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import as_bytes
from table_helpers import (
    ODD_NAMES,
    assert_same,
    levels,
    measured,
    noted,
    refusal,
    surveyed,
    targets,
    warnings,
)

from bcd_jax._base.errors import InputError
from bcd_jax.files.tables.read import read_table
from bcd_jax.files.text import text_rows
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

frames = st.builds(
    lambda make, seed: make(seed), st.sampled_from([measured, surveyed]), st.integers(0, 999)
)


def lines_of(frame, **options):
    return frame.to_csv(index=False, **options).splitlines()


def in_each_format(frame):
    text = frame.to_csv(index=False).encode()
    array = frame.to_records(index=False, column_dtypes={"pain": "U9", "city": "U9"})
    return {
        "csv": text,
        "gzip": gzip.compress(text, mtime=0),
        "xlsx": as_bytes(lambda file: frame.to_excel(file, index=False)),
        "parquet": as_bytes(frame.to_parquet),
        "npy": as_bytes(lambda file: np.save(file, array)),
        "npz": as_bytes(lambda file: np.savez_compressed(file, array)),
    }


FORMATS = in_each_format(measured())


@settings(max_examples=120)
@given(
    frame=frames,
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], ["Results"], ["Trial 7, second wave", ""], ["#", "#export", ""]]),
    layout=st.sampled_from(["plain", "pandas index", "R index", "no header", "trailing"]),
    gap=st.none() | st.integers(2, 25),
)
def test_text_gives_the_clean_table_however_it_was_saved(
    save, frame, separator, decimal, encoding, line_end, quoting, title, layout, gap
):
    lines = frame.to_csv(
        sep=separator,
        decimal=decimal,
        quoting=quoting,
        header=layout != "no header",
        index=layout.endswith("index"),
        index_label=False if layout == "R index" else None,
    ).splitlines()
    if layout == "trailing":
        lines = [line + separator for line in lines]
    if gap:
        lines.insert(gap, separator * 2)
    table = read_table(save(line_end.join(title + lines).encode(encoding)))
    assert_same(table, read_table(frame), names=layout != "no header")
    said = " ".join(table.notes + warnings(table))
    assert ("Skipped" in said) == bool(title)
    assert ("index" in said) == layout.endswith("index")
    assert ("no header" in said) == (layout == "no header")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("frame", [measured(), surveyed(), measured(names=ODD_NAMES)])
def test_all_formats_give_the_same_table_and_names(save, one_process, frame):
    for form, content in in_each_format(frame).items():
        if form == "xlsx" and "=1+1" in frame:
            book = openpyxl.load_workbook(io.BytesIO(content))
            book.active["A1"].data_type = "s"
            content = as_bytes(book.save)
        table = read_table(save(content))
        assert table.names == tuple(frame)
        assert_same(table, read_table(frame))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=10))
def test_text_keeps_every_bit_of_a_number(save, numbers):
    frame = measured()
    frame.loc[: len(numbers) - 1, "b"] = numbers
    np.testing.assert_array_equal(read_table(save(frame.to_csv(index=False))).values, frame)


@pytest.mark.parametrize(
    "text",
    [
        measured().to_string(index=False),
        measured().to_string(),
        "\n".join(line.replace(",", " , ") for line in lines_of(measured())),
        "\n".join(["sep=;", *lines_of(measured(), sep=";")]),
        "\n".join(["Title,,", "Exported,today,", ",,", *lines_of(measured())]),
        "\n".join(["inputs,,outputs", *lines_of(measured())]),
        measured().to_csv(index=False).replace("-", "−"),
        pd.read_csv(io.StringIO(measured().to_csv())).to_csv(),
        as_bytes(lambda file: np.savetxt(file, measured(), header="a b c")),
    ],
    ids=range(9),
)
def test_layouts_that_people_and_programs_make_are_read(save, text):
    assert_same(read_table(save(text)), read_table(measured()))


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("values", [measured().to_numpy(), np.sign(measured().to_numpy()) + 6])
def test_the_numbers_that_pandas_writes_as_a_header_are_not_data(save, values, index):
    table = read_table(save(pd.DataFrame(values).to_csv(index=index, float_format="%g")))
    assert (table.names, len(table.values)) == (("0", "1", "2"), 30)
    assert "holds numbers" in warnings(table)[0]


@pytest.mark.parametrize("frame", [measured(names="ab"), surveyed()[["pain", "city"]]])
@pytest.mark.parametrize("title", ["Survey, wave 2", "Exported,today\nRows,60"])
def test_a_title_as_wide_as_the_table_ends_at_an_empty_row(save, frame, title):
    assert_same(read_table(save(f"{title}\n\n{frame.to_csv(index=False)}")), read_table(frame))


def test_years_can_name_columns(save):
    frame = measured(names=["price", "2019", "2020"])
    assert_same(read_table(save(frame.to_csv(index=False))), read_table(frame))


def test_a_first_row_with_gaps_is_not_taken_for_a_title(save):
    lines = lines_of(measured(), header=False)
    assert read_table(save("\n".join(["1.5,,", *lines]))).observed[0].tolist() == [1, 0, 0]


def test_a_first_row_of_a_common_word_among_numbers_is_data(save):
    rows = ["a,b", "None,None", "None,1", "2,None", *["1,1", "1,2", "2,2"] * 9]
    assert levels(read_table(save("\n".join(rows)))) == (("1", "2", "None"),) * 2


@pytest.mark.parametrize(
    ("line", "text", "cause"),
    [
        (2, "kg,cm,s", "lines 1 and 2 both look like a header"),
        (9, "a,b,c", "text such as 'a' in line 9"),
        (9, "Part B", "line 9, starting with 'Part B', has 1 cell"),
        (9, "1,2,3,4", "line 9, starting with '1', has 4 cells"),
        (9, '1,2,"3', "line 9 opens a quote"),
        (9, '1,"1.234,5",3', "'1.234,5' in line 9: save the table without thousands"),
        (9, "1,about 2,3", "'b' holds numbers, but has text such as 'about 2' in line 9"),
        (9, "1,1e999,3", "'b' is infinite in line 9"),
        (1, "a,b,a", "2 columns are called 'a'"),
        (1, "a,,c", "column 2 has values but no name"),
        (1, "a,b", "line 1 has 2 names"),
        (1, "a,b,c,d", "line 1 has 4 names"),
    ],
)
def test_a_faulty_line_is_named(save, line, text, cause):
    lines = lines_of(measured())
    lines[line - 1] = text
    assert cause in refusal(save("\n".join(lines)))


@pytest.mark.parametrize("mark", ["", "NA", "*", "?", "NaN", "n/a", "#DIV/0!"])
@pytest.mark.parametrize("frame", [measured(), surveyed()])
def test_missing_marks_become_gaps_or_are_dropped_by_line(save, frame, mark):
    gappy = frame.astype(str)
    gappy.iloc[[3, 7], 1] = mark
    path = save("Title\n\n" + gappy.to_csv(index=False))
    assert np.argwhere(~read_table(path).observed).tolist() == [[3, 1], [7, 1]]
    table = read_table(path, drop_missing=True)
    assert_same(table, read_table(frame.drop([3, 7])))
    assert "Dropped 2 rows" in noted(table)
    assert f"'{frame.columns[1]}' (lines 7 and 11)" in noted(table)


def test_a_mark_that_could_separate_thousands_is_never_guessed_silently(save):
    def table(first, second):
        return save("a;b\n" + "".join(f"{first(i)};{second(i * i % 31)}\n" for i in range(30)))

    assert "decimals or thousands" in refusal(table(str, "1,{:03}".format))
    assert "decimals or thousands" in refusal(table("{},5".format, "1.{:03}".format))
    assert read_table(table("{},5".format, "1,{:03}".format)).values[2].tolist() == [2.5, 1.004]
    mixed = table(str, lambda n: f"{100 * n:,}".replace(",", "."))
    assert read_table(mixed).values[3:5, 1].tolist() == [900, 1600]
    beside_decimals = table("{}.5".format, lambda n: f"{100 * n:,}".replace(",", "."))
    assert "may separate thousands" in warnings(read_table(beside_decimals))[0]


def test_a_workbook_is_found_behind_a_cover_sheet_a_title_and_a_margin(save):
    def write(file):
        with pd.ExcelWriter(file) as book:
            pd.DataFrame({"About": ["A trial"]}).to_excel(book, sheet_name="Cover")
            measured().to_excel(book, sheet_name="Data", startrow=3, startcol=2)
            book.sheets["Data"]["A1"] = "Results"

    table = read_table(save(as_bytes(write)))
    assert_same(table, read_table(measured()))
    assert warnings(table) == ("Only the sheet 'Data' was read, not 'Cover'. Choose with --sheet.",)


def test_the_index_in_a_parquet_file_is_left_out(save):
    shuffled = measured().sample(frac=1, random_state=0)
    assert_same(read_table(save(as_bytes(shuffled.to_parquet))), read_table(shuffled))


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("uint8", "categorical"), ("int64", "categorical"), ("float32", "continuous")],
)
def test_encos_arrays_become_rows_with_targets(save, dtype, kind):
    random = np.random.default_rng(0)
    observed = random.integers(15, size=(40, 3)).astype(dtype)
    intervened = random.integers(15, size=(3, 10, 3)).astype(dtype)
    intervened[1] = 0
    path = save(as_bytes(lambda file: np.savez(file, data_obs=observed, data_int=intervened)))
    table = read_table(path)
    assert table.kind == kind
    assert targets(table) == [-1] * 40 + [0] * 10 + [2] * 10
    expected = read_table(np.concatenate([observed, *intervened[::2]]), kind=kind)
    np.testing.assert_array_equal(table.values, expected.values)
    assert read_table(path, ignore=["x1"]).intervened.sum(axis=0).tolist() == [10, 10]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"a,b\n", "no rows"),
        (b"a\n" + b"1\n2\n" * 20, "only the column 'a'"),
        (bytes(range(256)), "not text"),
        ("a,b\n1,2".encode("utf-16")[:-1], "cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "damaged or cut short, has a password"),
        (as_bytes(lambda file: np.save(file, np.full((30, 2), None))), "pickled"),
        (as_bytes(lambda file: np.save(file, np.ones(30))), "shape (30,)"),
        (as_bytes(lambda file: np.savez(file, x=[1], y=[2])), "'x' and 'y'"),
        (as_bytes(lambda file: np.savez(file, data_obs=[[1]], data_int=[2])), "N × rows × N"),
    ],
    ids=range(11),
)
def test_a_file_without_a_table_says_what_it_is(save, content, cause):
    assert cause in refusal(save(content))


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    assert f"cannot read {tmp_path}" in refusal(tmp_path)
    assert "absent.csv: No such file" in refusal(tmp_path / "absent.csv")


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_a_pipe_is_read_like_a_file():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb") as pipe:
        pipe.write(FORMATS["gzip"])
        pipe.close()
        assert_same(read_table(f"/dev/fd/{reading}"), read_table(measured()))


@given(st.floats(0, 0.99))
def test_a_packed_file_that_is_cut_short_is_refused(save, share):
    for form in ("gzip", "xlsx", "parquet", "npy", "npz"):
        content = FORMATS[form]
        assert "cut short" in refusal(save(content[: max(8, int(share * len(content)))]))


def assert_read_or_refused_in_one_line(path):
    try:
        outcome = not np.isinf(read_table(path).values).any()
    except InputError as error:
        outcome = len(str(error).splitlines()) == 1
    assert outcome


@settings(max_examples=120)
@given(st.sampled_from(list(FORMATS)), st.floats(0, 1), st.binary(min_size=1, max_size=6))
def test_damage_never_gives_a_traceback(save, form, share, damage):
    content = FORMATS[form]
    at = int(share * len(content))
    assert_read_or_refused_in_one_line(save(content[:at] + damage + content[at + len(damage) :]))


@settings(max_examples=120)
@given(st.lists(st.text('01.,;"\t -ae#²', max_size=9), max_size=6), st.integers(1, 12))
def test_jumbled_text_never_gives_a_traceback(save, lines, repeats):
    assert_read_or_refused_in_one_line(save("\n".join(lines + lines[1:] * repeats)))


def npy_header(shape, dtype="<f8"):
    header = {"shape": shape, "descr": dtype, "fortran_order": False}
    return as_bytes(lambda file: np.lib.format.write_array_header_1_0(file, header))


def one_long_cell_in_every_row(file):
    cells = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"a": cells, "b": cells}), file, store_schema=False)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(b"0,1\n" * (limits.MAX_ROWS + 1) + b"0,1\n", 1), "5,000,000 rows"),
        (lambda: gzip.compress((b"0," * 199 + b"0\n") * 2600, 1) * 100, "50,000,000 cells"),
        (lambda: (b"0," * 999 + b"0\n") * 30, "1,000 columns"),
        (lambda: b"0," * limits.MAX_LINE, "1,000,000 characters"),
        (lambda: npy_header((10**9, 2)), "5,000,000 rows"),
        (lambda: npy_header((1000, 2), "<U1000000"), "1,000 MB"),
        (lambda: as_bytes(one_long_cell_in_every_row), "1,000 MB"),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused_without_being_loaded(save, make, cause):
    path = save(make())
    tracemalloc.start()
    try:
        assert cause in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_archives_are_measured_unpacked(save, one_process, monkeypatch):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/workbook.xml", bytes(3_000_000))

    monkeypatch.setattr(limits, "MAX_SLOW_BYTES", 2_000_000)
    assert "limit of 2 MB" in refusal(save(as_bytes(write)))
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    assert "limit of 1 MB" in refusal(save(gzip.compress(bytes(3_000_000))))


@pytest.mark.parametrize("separator", ",;\t ")
def test_rows_of_names_come_back_as_they_were_written(separator):
    rows = [["cause", "effect"], *map(list, zip(ODD_NAMES, ODD_NAMES[::-1], strict=True))]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    stream = io.BytesIO(text.getvalue().encode("utf-16"))
    assert [row.cells for row in text_rows(stream, Remarks())] == rows


def test_the_public_tables_are_read_as_pandas_reads_them(shared_data):
    paths = [path for path in shared_data.glob("mean_variance/*.csv") if len(path.suffixes) == 1]
    others = "sachs/observational.csv light_tunnel/table.csv uci/airfoil.txt uci/auto_mpg.txt"
    for path in paths + [shared_data / name for name in others.split()]:
        separator = "\t" if path.suffix == ".txt" else ","
        frame = pd.read_csv(path, sep=separator)
        table = read_table(path)
        assert (table.names, table.kind) == (tuple(frame), "continuous")
        # Sachs has floors, for one. Nothing else is amiss in these tables.
        assert {finding.code for finding in table.findings} <= {"suspect_value"}
        np.testing.assert_allclose(table.numbers(), frame, rtol=1e-14)


def test_the_public_tables_with_text_are_read(shared_data):
    assert levels(read_table(shared_data / "uci/abalone.txt"))[0] == ("F", "I", "M")
    pooled = shared_data / "sachs/all_conditions.csv"
    assert "`target_column`" in refusal(pooled, drop_missing=True)
    assert read_table(pooled, target_column="target", context="condition").kind == "mixed"
    assert read_table(pooled, target_column="target", ignore=["condition"]).values.shape == (
        7466,
        11,
    )
    table = read_table(shared_data / "sachs/discrete_interventional.csv", target_column="target")
    assert levels(table) == (("1", "2", "3"),) * 11
    assert table.intervened[:, table.names.index("PKC")].sum() == 1200
