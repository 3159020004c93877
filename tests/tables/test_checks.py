"""What `read_table` decides about columns, and what it refuses."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_helpers import assert_same, levels, measured, refusal, surveyed, targets, warnings

from bcd_jax.files.tables.read import read_table

seeds = st.integers(0, 999)
units = st.sampled_from([(1, 0), (1e-200, 0), (-1e200, 0), (1, 1e9), (1.8, 32), (1e305, 0)])


@given(seeds)
def test_codes_spell_the_cells_and_do_not_depend_on_row_order(seed):
    frame = surveyed(seed)
    table = read_table(frame)
    assert levels(table) == (("None", "a bit", "très fort"), ("Köln", "Paris, TX"), ("2", "10"))
    assert table.values.dtype == np.float64
    for name, codes, labels in zip(table.names, table.values.T, levels(table), strict=True):
        assert [labels[int(code)] for code in codes] == frame[name].astype(str).tolist()
    np.testing.assert_array_equal(read_table(frame[::-1]).values, table.values[::-1])


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (np.arange(60) % 12, "categorical"),
        (np.arange(60) % 12 * 1.0, "categorical"),
        (np.arange(60) % 7 > 2, "categorical"),
        (np.arange(60) % 13, "continuous"),
        (np.arange(60) % 2 / 2, "continuous"),
    ],
)
def test_the_kind_follows_the_columns_unless_it_is_given(column, kind):
    frame = pd.DataFrame({"x": column, "y": np.arange(60) % 5})
    table = read_table(frame)
    assert table.kind == kind
    assert all(levels(read_table(frame, kind="categorical")))
    np.testing.assert_array_equal(read_table(frame, kind="continuous").values, frame.astype(float))


@pytest.mark.parametrize("dtype", ["Int64", "float32", "category", "object", "str", "Sparse[int]"])
def test_a_columns_dtype_does_not_matter(dtype):
    assert_same(read_table(surveyed().astype({"n": dtype})), read_table(surveyed()))


def test_arrays_and_other_tables_are_accepted():
    frame = measured(names=["x0", "x1", "x2"])
    values = frame.to_numpy()
    for source in (values, values.astype(">f8"), values.tolist(), pa.table(frame)):
        assert_same(read_table(source), read_table(frame))
    assert read_table(pd.DataFrame(values), ignore=["1"]).names == ("0", "2")
    assert not read_table(np.ma.masked_equal(values, values[0, 1])).observed[0, 1]
    binned = frame.apply(pd.cut, bins=[-999, 0, 999])
    assert levels(read_table(binned))[0] == ("(-999, 0]", "(0, 999]")


@given(seeds, units, units)
def test_units_never_make_a_table_invalid(seed, first, second):
    frame = measured(seed)
    frame["a"], frame["b"] = frame.a * first[0] + first[1], frame.b * second[0] + second[1]
    table = read_table(frame)
    np.testing.assert_array_equal(table.values, frame)
    assert warnings(table) == ()


@given(seeds, units)
def test_a_computed_column_is_refused_in_any_units(seed, unit):
    frame = measured(seed, names="abcd")
    scale, offset = unit
    copy = refusal(frame.assign(e=frame.b * scale + offset))
    assert re.search("'e' is a (duplicate|rescaled copy) of 'b':", copy)
    total = frame.assign(e=(frame.a - 2 * frame.d) * scale + offset)
    assert "'e' is a linear combination of 'a' and 'd':" in refusal(total)


def test_a_copy_is_found_in_tables_that_are_wide_or_long():
    for rows, columns in ((20, 40), (50_000, 3)):
        frame = measured(rows=rows, names=numbered(columns))
        assert warnings(read_table(frame)) == ()
        assert "'z' is a rescaled copy of 'v2'" in refusal(frame.assign(z=3 * frame.v2))


def test_a_total_of_many_columns_is_refused():
    frame = measured(rows=60, names=numbered(30))
    assert "'v3', 'v4' and 25 more:" in refusal(frame.assign(total=frame.sum(axis=1)))


def test_among_more_columns_than_rows_a_sum_is_refused_but_not_a_chance_one_of_switches():
    switches = np.unique(np.random.default_rng(0).random((24, 90)) < 0.1, axis=1)
    frame = measured(rows=24).join(pd.DataFrame(switches[:, switches.any(axis=0)]))
    assert not any("combination" in said for said in warnings(read_table(frame)))
    assert "'z' is a linear combination of 'a' and 'c'" in refusal(
        frame.assign(z=frame.a - frame.c)
    )


def numbered(count):
    return [f"v{i}" for i in range(count)]


def test_a_shared_outlier_is_not_a_linear_relation():
    frame = measured()
    frame.iloc[0] = 1e15
    assert warnings(read_table(frame)) == ()


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (measured().assign(d=1.5), {"context": "d"}, "column 'd' is constant"),
        (measured().assign(b="x", c=True), {}, "'b' is constant and 'c' is constant"),
        (surveyed().assign(d=surveyed().pain), {}, "'d' is a duplicate of 'pain'"),
        (measured().assign(d=np.nan), {"continuous": "d"}, "'d' has only missing values"),
        (measured() * np.nan, {}, "'c' has only missing values"),
        (measured().assign(d=[-np.inf, *range(29)]), {}, "'d' is infinite in row 0"),
        (
            measured().assign(d=[None, None, 1, 2, 3] * 6),
            {"ordinal": "d"},
            "'d' has only 18 values",
        ),
        (
            measured().assign(d=[None, 1, 2] * 10, e=[1, 2, None, 1, 2, 3] * 5),
            {"drop_missing": True},
            "15 are complete",
        ),
        (
            measured().assign(d=["M", "F"] * 15),
            {"kind": "continuous"},
            "'d' holds text such as 'M'",
        ),
        (measured().assign(d=[f"{i} {'k' * (i % 2)}g" for i in range(30)]), {}, "without units"),
        (measured().assign(d=pd.date_range("2020", periods=30)), {"continuous": "d"}, "like dates"),
        (measured().assign(d=[[1], [2]] * 15), {}, "'d' holds list"),
        (measured(), {"kind": "categorical"}, "'a' has a different value in every row"),
        (
            surveyed(rows=202).assign(d=numbered(101) * 2),
            {"nominal": "d"},
            "101 levels and the limit is 100",
        ),
        (measured(names=["a", "b\x1b"]), {}, r"'b\x1b' has a control character"),
        (measured(names=["a", "b\rc"]), {}, r"'b\rc' has a control character"),
        (measured().set_axis(pd.Index([*"ab", "\udc80"], object), axis=1), {}, "in its name"),
        (measured(rows=19), {}, "too few rows: the table has 19"),
        (measured(rows=0), {}, "too few rows: the table has 0"),
        (measured(), {"ignore": ["a", "b"]}, "only the column 'c'"),
        (measured(names=numbered(501)), {}, "501 columns and the limit is 500"),
        (surveyed(), {"ignore": ["City"]}, "'City' (did you mean 'city'?)"),
        (surveyed(), {"target_column": "pains"}, "'pains' (did you mean 'pain'?)"),
        (surveyed(), {"kind": "discrete"}, "`kind` must be one of"),
        (np.ones((3, 3, 3)), {}, "shape (3, 3, 3)"),
        ([[1, 2], [3]], {}, "the same length"),
        ({"a": [1, 2]}, {}, "is a dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_table_is_refused_with_its_cause(source, options, cause):
    assert cause in refusal(source, **options)


@pytest.mark.parametrize("frame", [measured(), surveyed()])
def test_a_word_in_a_dropped_row_leaves_no_trace(frame):
    gappy = frame.astype(object)
    gappy.iloc[0, [0, 2]] = [None, "absent"]
    table = read_table(gappy, drop_missing=True)
    assert_same(table, read_table(frame[1:]))
    assert table.notes[1:] == read_table(frame[1:]).notes


def test_an_ignored_column_may_hold_anything():
    frame = measured().assign(d=[[1], None] * 15, e=np.inf, f="x")
    assert_same(read_table(frame, ignore=["d", "e", "f"]), read_table(measured()))


def test_a_name_cannot_pass_for_a_flag_or_break_the_line():
    frame = measured().assign(**{"`kind`\n": 1})
    for options in ({"context": "`kind`\n"}, {"ignore": ["kind"]}):
        assert set(re.findall("`(.*?)`", refusal(frame, **options))) == {"ignore"}


@pytest.mark.parametrize(
    ("frame", "warning"),
    [
        (measured().assign(d=np.arange(30) * 7 % 30 + 1), "'d' looks like row numbers"),
        (measured().assign(d=1.7e12 + np.arange(30) // 2 * 500), "'d' looks like timestamps"),
        (measured().assign(d=np.arange(30) / 10), "'d' looks like row numbers or timestamps"),
        (measured().assign(INT=[0, 1, 3] * 10), "'INT' looks like a column of intervention"),
        (measured().assign(d=(measured().a / 7).round(3)), "very nearly a rescaled copy of 'a'"),
        (surveyed().assign(d=["pain", "city"] * 30), "'d' looks like a column of intervention"),
        (surveyed().assign(d=["2020-01-01", "2020-01-02"] * 30), "'d' looks like dates"),
        (surveyed().assign(d=["x", 1, *[1, 2] * 29]), "numbers but for the value in row 0"),
        (surveyed().assign(d=["a b", "A\xa0b", "c"] * 20), "look alike"),
        (surveyed().assign(d=["yes.", "no", *["yes", "no"] * 29]), "'yes' and the value in row 0"),
        (surveyed().assign(d=["a\nb", "c"] * 30), "line break"),
        (surveyed().assign(d=surveyed().n + 1), "'n' and 'd' are the same but for"),
        (pd.concat([surveyed(), surveyed(rows=1).map(lambda _: "all")]).iloc[:, :2], "in row 60"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_suspect_column_is_kept_and_pointed_out(frame, warning):
    table = read_table(frame)
    assert table.values.shape == frame.shape
    assert [warning in said for said in warnings(table)] == [True]


@given(st.lists(st.integers(-1, 2), min_size=30, max_size=30), st.integers(0, 3))
def test_targets_by_name_and_by_number_agree_wherever_their_column_stands(some, position):
    chosen = np.array(some + [-1] * 30)
    names = np.array(["pain", "city", "n", None])[chosen]
    for column in (names, chosen + 1, chosen + 1.0):
        frame = surveyed()
        frame.insert(position, "do", column)
        table = read_table(frame, target_column="do")
        assert table.names == ("pain", "city", "n")
        assert targets(table) == chosen.tolist()


def test_targets_follow_ignored_columns_and_dropped_rows():
    frame = measured(rows=60).assign(do=[0, 1, 2, 3] * 15)
    frame.loc[0, "c"] = np.nan
    table = read_table(frame, target_column="do", ignore=["a"], drop_missing=True)
    assert targets(table) == ([-1, -1, 0, 1] * 15)[1:]
    assert "target is left out ('a')" in warnings(table)[0]


def test_numbers_that_are_names_are_targets_only_beside_empty_cells():
    frame = measured(rows=60, names=range(3))
    table = read_table(frame.assign(do=[0, 2, None] * 20), target_column="do")
    assert targets(table) == [0, 2, -1] * 20
    assert "names or their numbers" in refusal(frame.assign(do=[0, 2] * 30), target_column="do")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["", "a", "B"] * 10, "row 2 is 'B' (did you mean 'b'?)"),
        (["", "a", "?"] * 10, "row 2 is '?'"),
        ([0, 1, 4] * 10, "row 2 is '4': `target_column` must hold column numbers from 1 to 3"),
        (["a"] * 11 + [""] * 19, "'a' is the target in all but 19 rows"),
    ],
)
def test_unusable_targets_are_refused(cells, cause):
    assert cause in refusal(measured().assign(do=cells), target_column="do")


def test_a_column_that_varies_only_when_it_is_set_is_refused():
    frame = measured().assign(d=[1, 2.5, *[0] * 28], do=["d", "d", *[""] * 28])
    assert "'d' is constant in the rows where" in refusal(frame, target_column="do")
