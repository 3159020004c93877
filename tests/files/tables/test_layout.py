"""What surrounds the observations in a file is told from them, and flags overrule the guess."""

import numpy as np
import pandas as pd
import pytest
from table_helpers import assert_same, levels, measured, mixed, noted, refusal, surveyed, warnings

from bcd_jax.files.tables.read import read_table

FRAMES = [measured(), surveyed(), mixed()]


def lines_of(frame, **options):
    return frame.to_csv(index=False, **options).splitlines()


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("count", [1, 300])
def test_comments_are_skipped_wherever_they_stand(save, frame, separator, count):
    header, *rows = lines_of(frame, sep=separator)
    as_wide = "#" + separator.join("uvwx"[: frame.shape[1]])
    notes = [*["# made by a program, in 2020"] * count, as_wide]
    text = [*notes, header, "# first day", *rows[:9], as_wide, *rows[9:], "#end"]
    table = read_table(save("\n".join(text)))
    assert_same(table, read_table(frame))
    assert f"lines {count + 3}, {count + 13} and {len(text)}" in noted(table)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("start", ["#", "# columns: "])
def test_a_comment_may_repeat_the_header(save, frame, start):
    lines = lines_of(frame)
    assert_same(read_table(save("\n".join([start + lines[0], *lines]))), read_table(frame))


def test_a_hash_can_start_a_name_an_identifier_or_a_level(save):
    frame = mixed()[["soil", "a", "b"]].replace({"clay": "#1"}).rename(columns={"soil": "# soil"})
    frame.iloc[[5, 6], 0] = "#rare", "#N/A"
    named = frame.assign(id=[f"#{i}" for i in range(120)])[["id", *frame]]
    for source in (frame, named):
        assert_same(
            read_table(save("Title,of it\n\n" + source.to_csv(index=False))), read_table(frame)
        )


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "footer", ["Source: lab 3", "Source: lab,,", "\nSource: lab, 2020", "\nSee,also,this\n* a note"]
)
def test_a_footer_is_skipped_with_a_note(save, frame, footer):
    table = read_table(save(frame.to_csv(index=False) + footer))
    assert_same(table, read_table(frame))
    assert "Skipped comments or a footer" in noted(table)


@pytest.mark.parametrize("last", ["1.5", "1.5,2"])
def test_a_last_line_that_is_cut_short_is_no_footer(save, last):
    assert "cut off" in warnings(read_table(save(measured().to_csv(index=False) + last)))[0]


def test_a_rare_last_row_with_gaps_is_no_footer(save):
    text = mixed()[["soil", "a", "b", "visits"]].to_csv(index=False)
    assert len(read_table(save(text + "peat,1.5,,")).values) == 121


@pytest.mark.parametrize("labels", [["Total"], ["Summe"], [""], ["Mean", "SD", "Max"]])
def test_summary_rows_are_left_out_with_a_finding(save, labels):
    frame = measured()
    summaries = frame.agg(["sum"] if len(labels) == 1 else ["mean", "std", "max"])
    table = read_table(save(pd.concat([frame, summaries.round(2).set_axis(labels)]).to_csv()))
    assert_same(table, read_table(frame))
    (said,) = warnings(table)
    assert "Left out line" in said


@pytest.mark.parametrize("column", [["good", "average"] * 15, [*"ab" * 14, "a", "Max"]])
def test_a_level_is_not_taken_for_a_summary(column):
    assert len(read_table(measured().assign(d=column)).values) == 30


@pytest.mark.parametrize("names", [["400", "450", "500"], ["900.5", "800.5", "700"]])
def test_numbers_far_from_their_columns_are_a_header(save, names):
    frame = measured(names=names).round()
    table = read_table(save(frame.to_csv(index=False, float_format="%d")))
    assert_same(table, read_table(frame))
    assert "--header none" in warnings(table)[0]


def test_the_header_can_be_given_or_denied(save):
    frame = measured(names=["5.5", "-3.5", "7.5"])
    path = save("Title\n\n" + frame.to_csv(index=False))
    assert "--header 3" in noted(read_table(path))
    assert_same(table := read_table(path, header=3), read_table(frame))
    assert warnings(table) == ()
    assert "`header` is 2, but that line is empty" in refusal(path, header="2")
    assert "counted from 1" in refusal(path, header=0)
    assert "does not apply" in refusal(frame, header=1)
    table = read_table(save(measured(names="012").to_csv(index=False)), header="none")
    assert (table.names, table.values[0].tolist()) == (("x0", "x1", "x2"), [0, 1, 2])


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "доза"), ("shift-jis", "温度")])
def test_the_encoding_can_be_given(save, encoding, name):
    path = save(measured(names=[name, "b"]).to_csv(index=False).encode(encoding))
    assert read_table(path, encoding=encoding).names == (name, "b")
    assert "`encoding`" in refusal(path, encoding="utf-8")
    for wrong in ("klingon", "hex", 8):
        assert "`encoding` must name one" in refusal(path, encoding=wrong)


@pytest.mark.parametrize("padding", [b"", b"\n"])
def test_text_in_no_expected_encoding_asks_for_it(save, padding):
    text = measured(names=["（温度）", "b"]).to_csv(index=False).encode("shift-jis")
    assert "`encoding`" in refusal(save(text + padding))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("level", ["é", "µg/m³", "“±½”"])
def test_one_accent_far_down_a_file_is_read_right(save, encoding, level):
    frame = mixed(rows=2000)
    frame.loc[1777, "soil"] = level
    assert level in levels(read_table(save(frame.to_csv(index=False).encode(encoding))))[2]


@pytest.mark.parametrize("mark", [".", ".a", "null", "na", "-", r"\N"])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_marks_among_numbers_are_missing(save, mark, options):
    frame = mixed()
    frame.loc[[0, 7], ["a", "visits"]] = np.nan
    table = read_table(save(frame.to_csv(index=False, na_rep=mark, **options)))
    assert_same(table, read_table(frame))
    assert "In 'visits', read the value in lines 2 and 9 as missing" in noted(table)


def test_marks_among_words_stay_levels():
    table = read_table(measured().assign(d=["-", "+"] * 15, e=["x", "y", "null"] * 10))
    assert levels(table)[3:] == (("+", "-"), ("null", "x", "y"))
    assert warnings(table)[0].startswith("'e' has 'null' as a level")


def test_levels_that_are_equal_as_numbers_stay_apart(save):
    frame = measured().assign(d=["1.1", "1.10", "1.2"] * 10, e=["1", "1.0", "2", "2", "2"] * 6)
    path, apart = save(frame.to_csv(index=False)), ("1.1", "1.10", "1.2")
    assert levels(read_table(path, nominal=["d", "e"]))[3:] == (apart, ("1", "2"))
    assert levels(read_table(frame.astype({"d": "category"})))[3] == apart
    assert levels(read_table(path, ordinal="d=1.1,1.2,1.10"))[3] == ("1.1", "1.2", "1.10")
    assert "('1.1' and '1.10') were read as one number" in warnings(read_table(path))[0]


def test_levels_that_print_alike_are_one():
    odd = measured().assign(d=["\xe9 a", "e\u0301 a", "\xe9\xa0a", "b", "b"] * 6)
    assert levels(read_table(odd))[3] == ("b", "\xe9 a")


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\xa0,", "'."])
def test_thousands_separators_are_read_where_a_cell_shows_what_they_are(save, marks):
    frame = (measured() * 31).round(2)
    text = frame.map(lambda x: f"{x:,.2f}".translate(str.maketrans(",.", marks)))
    assert_same(read_table(save(text.to_csv(index=False, sep=";"))), read_table(frame))
