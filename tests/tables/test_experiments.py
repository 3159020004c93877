"""Targets, counts and context, and tables that are something else."""

import itertools

import numpy as np
import pandas as pd
import pytest
from table_helpers import assert_same, found, measured, mixed, refusal, surveyed

from bcd_jax.files.tables.read import read_table


def targets_of(*cells, names=("a", "b", "c"), **options):
    """The names that each of these cells marks."""
    column = pd.Series([*cells, *[None] * (40 - len(cells))], dtype=object)
    frame = measured(rows=40, names=names).assign(do=column)
    table = read_table(frame, target_column="do", **options)
    return [list(itertools.compress(names, row)) for row in table.intervened[: len(cells)]]


@pytest.mark.parametrize(
    "cell",
    [
        *["a+c", "c,a", "a;c", "a|c", "a&c", "1+3"],
        "a  c",
        "a + c",
        "['a', 'c']",
        ["a", "c"],
        ("a", "c"),
        {3, 1},
    ],
    ids=str,
)
def test_a_cell_can_hold_several_targets(cell):
    assert targets_of(cell) == [["a", "c"]]


def test_lists_and_names_can_share_a_column():
    names = "ab", "cd", "ef"
    assert targets_of(["ab", "ef"], "cd", [], names=names) == [["ab", "ef"], ["cd"], []]


def test_a_name_goes_before_its_parts():
    names = "a", "b", "a+b", "a b (mg)"
    expected = [["a+b"], ["b", "a b (mg)"], ["a", "b"]]
    assert targets_of("a+b", "a b (mg), b", "b+a", names=names) == expected


def test_words_can_mean_no_target():
    cells = "Control", "a+CONTROL", "no drug"
    assert targets_of(*cells, no_target=["control", "No drug", "mock"]) == [[], ["a"], []]
    message = refusal(measured().assign(do=["a", "ctrl", "mock"] * 10), target_column="do")
    assert all(word in message for word in ("'ctrl'", "'mock'", "`no_target`"))


def test_numbers_from_one_may_be_pcalgs(tmp_path):
    frame = measured(rows=60).assign(do=[1, 2, 3] * 20)
    assert found(read_table(frame, target_column="do")) == [("suspect_targets",)]
    frame.set_axis(range(1, 61)).to_csv(from_r := tmp_path / "table")
    assert "target.index" in refusal(from_r, target_column="do")
    assert "target.index" in refusal(frame, target_column="do", no_target=1)
    named = frame.rename(columns={"do": "target.index"})
    assert "pcalg" in refusal(named, target_column="target.index")
    assert not read_table(from_r, target_column="do", no_target=0).findings


def test_column_numbers_do_not_count_the_weights():
    frame = measured().assign(do=[0, 1, 0] * 10)
    frame.insert(0, "n", 2)
    assert read_table(frame, target_column="do", weight_column="n").intervened[1, 0]


PATTERNS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [*"xyxy"], "n": [9, 4, 1, 11]})


@pytest.mark.parametrize(
    "frame",
    [
        PATTERNS,
        PATTERNS.assign(c=[0.5, 1.5, 4, 2.5], id=[1, 2, 3, 4]),
        mixed(rows=30).assign(who=[f"P{i}" for i in range(30)], id=range(30), n=[0, 3, 4] * 10),
        mixed().assign(who=[f"P{i}" for i in range(120)], a=lambda t: t.a[9:], n=[1, 2] * 60),
        surveyed().assign(pain=lambda t: ["stray", *t.pain[1:]], n=[0, *[2] * 59]),
    ],
)
def test_counts_give_what_their_rows_written_out_give(frame):
    rows = frame.loc[frame.index.repeat(frame.n)].drop(columns="n")
    table, expected = read_table(frame, weight_column="n"), read_table(rows)
    assert_same(table.written_out(), expected)
    # Rows written out cannot be told from copies.
    assert found(table) == [x for x in found(expected) if x != ("duplicate_rows",)]


@pytest.mark.parametrize(
    ("count", "cause"),
    [
        (1.5, "'1.5' in row 0"),
        (-1, "'-1' in row 0"),
        ("many", "'many' in row 0"),
        (None, "no value in row 0"),
        (1e300, "limit of 1,000,000,000"),
        (0, "the table has 16"),
    ],
)
def test_unusable_counts_are_the_only_problem(count, cause):
    message = refusal(PATTERNS.assign(n=[count, 4, 1, 11]), weight_column="n")
    assert cause in message
    assert "problems" not in message


def test_counts_that_were_not_declared_are_pointed_out():
    grid = pd.DataFrame(itertools.product(range(3), repeat=3), columns=[*"abc"])
    table = read_table(grid.assign(seen=np.arange(27) * 7 % 50))
    assert found(table) == [("suspect_column", "seen")]
    assert "--weight-column" in table.findings[0].message
    assert not read_table(surveyed().assign(count=np.arange(60) * 7 % 50)).findings
    assert "`weight_column`" in refusal(PATTERNS)


def test_context_columns_may_be_functions_of_each_other_but_not_copies():
    frame = mixed().assign(dose=lambda t: 2 * t.visits, log=lambda t: t.a + t.visits)
    context = ("a", "visits", "dose", "log")
    assert read_table(frame, context=context).context == context
    assert "duplicate" in refusal(frame.assign(dose=frame.visits), context=context)
    assert "'log' is a linear combination" in refusal(frame, context=context[:3])


def test_context_is_not_taken_for_targets():
    frame = mixed().assign(arm=["a", "b", None] * 40)
    assert "`target_column`" in refusal(frame)
    assert not read_table(frame, context="arm").findings


@pytest.mark.parametrize("size", [3, 25])
@pytest.mark.parametrize("what", ["covariance", "correlation"])
def test_a_matrix_of_moments_is_named(size, what, tmp_path):
    rows = measured(rows=99, names=[f"v{i}" for i in range(size)])
    matrix = (rows.cov() if what == "covariance" else rows.corr()).round(3)
    lower = np.tri(size, dtype=bool)
    ragged = ["\t".join(map(str, row[: i + 1])) for i, row in enumerate(matrix.to_numpy())]
    texts = ["\n".join(["99", "\t".join(matrix), *ragged])]
    for frame in matrix, matrix.where(lower), matrix.where(lower.T), matrix.where(lower, 0):
        assert f"a {what} matrix of {size} variables" in refusal(frame)
        texts += [
            frame.to_csv(),
            frame.to_csv(index=False),
            frame.to_csv(index=False, header=False),
        ]
    for text in texts:
        (tmp_path / "table").write_text(text)
        assert f"a {what} matrix of {size} variables" in refusal(tmp_path / "table")


def test_a_square_table_is_no_matrix():
    assert len(read_table(measured(rows=25, names=range(25)).abs()).columns) == 25


def test_all_problems_come_in_one_message_and_each_column_has_one():
    frame = mixed().assign(
        flat=1.5,
        typed=lambda t: ["1.2.", *t.a[1:]],
        twice=lambda t: 2 * t.b,
        empty=np.nan,
        rare=[7, 7] + [None] * 118,
        do=["a", "z", ""] * 40,
    )
    message = refusal(
        frame,
        target_column="do",
        ordinal="soil",
        nominal="absent",
        context=["flat", "empty", "rare"],
    )
    assert message.startswith("the table has 8 problems: (1) ")
    for name in ("flat", "typed", "twice", "empty", "rare"):
        assert message.count(f"column '{name}'") == 1
    assert all(part in message for part in ("is 'z'", "levels of 'soil'", "lacks: 'absent'"))
