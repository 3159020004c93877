"""Tables with missing cells."""

import numpy as np
import pytest
from table_helpers import assert_same, found, kinds, measured, mixed, noted, refusal, surveyed

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.table import Column


def holed(frame, share=0.2, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def test_gaps_stay_and_are_counted():
    frame = mixed()
    frame.loc[[1, 2], "a"] = frame.loc[[2, 3, 4], "soil"] = None
    table = read_table(frame)
    np.testing.assert_array_equal(table.observed, frame.notna())
    assert table.columns == read_table(mixed()).columns
    assert "5 of 480 cells (1.0%), in 4 of 120 rows" in noted(table)
    assert "3 in 'soil' and 2 in 'a'" in noted(table)
    assert not table.findings


def test_a_column_that_lacks_most_of_its_values_is_pointed_out():
    table = read_table(mixed().assign(a=lambda t: t.a[:30]))
    assert (found(table), table.findings[0].figure) == ([("many_gaps", "a")], 0.75)


def test_rows_without_any_value_are_dropped(tmp_path):
    frame = mixed().reindex(range(122))
    frame.to_csv(tmp_path / "table", index=False)
    for table in read_table(frame), read_table(tmp_path / "table"):
        assert_same(table, read_table(mixed()))
        assert "Dropped 2 " in noted(table)


@pytest.mark.parametrize(
    ("cell", "mark"),
    [(-999, -999), (-999, "-999.0"), ("-999,0", -999), (-999, "-999,0"), (".", "."), ("--", "--")],
)
def test_a_mark_is_a_gap_in_every_kind_of_column(cell, mark, tmp_path):
    gappy = holed(mixed(), 0.1)
    marked = gappy.astype(object).where(gappy.notna(), cell)
    marked.to_csv(tmp_path / "table", index=False)
    for source in (marked, tmp_path / "table"):
        table = read_table(source, missing=mark)
        assert_same(table, read_table(gappy))
        assert "No cell holds" not in noted(table)


def test_a_mark_matches_in_single_precision():
    frame = measured().astype("float32")
    frame.iloc[0, 0] = -99.9
    assert not read_table(frame, missing=-99.9).observed[0, 0]


def test_a_mark_that_never_occurs_is_noted():
    assert "No cell holds '-9'" in noted(read_table(mixed(), missing=[-9, "loam"]))


def test_a_gap_can_be_a_level():
    frame = holed(mixed(), 0.1).assign(ticked=["x", None, None] * 40)
    table = read_table(frame, missing_as_level=True)
    assert table.columns[3] == Column("visits", "nominal", ("0", "1", "5", "(missing)"))
    assert table.columns[4].levels == ("x", "(missing)")
    np.testing.assert_array_equal(table.values[:, 3] == 3, frame.visits.isna())
    assert table.observed.all(axis=0).tolist() == [False, False, True, True, True]
    assert found(table) == []


def test_only_the_named_columns_get_a_level_for_gaps():
    frame = holed(mixed(), 0.1)
    table = read_table(frame, missing_as_level="soil", drop_missing=True)
    assert kinds(table)[2:] == ["nominal", "ordinal"]
    assert len(table.values) == len(frame.drop(columns="soil").dropna())
    assert "'a', which is continuous" in refusal(frame, missing_as_level="a")


def test_computed_columns_are_found_though_no_row_is_complete():
    frame = measured(rows=300, names=[f"v{i}" for i in range(40)])
    assert not read_table(holed(frame, 0.3)).findings
    message = refusal(holed(frame.assign(sum=frame.v3 + frame.v30, copy=2 * frame.v7), 0.3))
    assert "'sum' is a linear combination of 'v3' and 'v30'" in message
    assert "'copy' is a rescaled copy of 'v7'" in message


def test_a_sum_is_found_among_gaps_though_all_columns_are_alike():
    frame = measured(rows=400, names=[f"v{i}" for i in range(30)])
    frame = frame.add(4 * frame.pop("v0"), axis=0)
    message = refusal(holed(frame.assign(sum=frame.v3 + frame.v20), 0.25))
    assert "'sum' is a linear combination of 'v3' and 'v20'" in message


def test_a_copy_of_levels_is_found_though_its_gaps_differ():
    assert "'d' is a duplicate of 'pain'" in refusal(holed(surveyed().assign(d=lambda t: t.pain)))


def test_what_holds_only_in_the_complete_rows_is_no_relation():
    frame = measured(rows=100)
    frame = frame.assign(c=frame.c[:60], d=frame.a.where(frame.index < 60, frame.b))
    assert not read_table(frame).findings


def test_suspect_columns_are_found_among_gaps():
    frame = holed(mixed().assign(t=np.arange(120) / 10, code=["unknown", 1, 2, 1] * 30), 0.1)
    assert found(read_table(frame)) == [("suspect_column", "t"), ("suspect_value", "code")]


def test_a_footnote_or_a_total_is_pointed_out():
    frame = mixed().reindex(range(121))
    frame.loc[120, "soil"] = "Source: a survey"
    assert found(read_table(frame)) == [("suspect_layout",)]
    frame.loc[120] = [1.5, 2.5, "Total", 5]
    assert found(read_table(frame)) == [("suspect_layout",)]
    labelled = mixed().assign(who=[*(f"P{i}" for i in range(119)), "Total"])
    assert found(read_table(labelled)) == [("suspect_layout",), ("identifier", "who")]
