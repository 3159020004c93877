"""The kind that each column gets, and the columns that get none."""

import numpy as np
import pandas as pd
import pytest
from table_helpers import assert_same, found, kinds, levels, mixed, noted, refusal, surveyed

from bcd_jax.files.tables.read import read_table
from bcd_jax.tables.table import Column


def beside_numbers(cells, **options):
    """The column 'x' of these cells, repeated, as it is read in a mixed table."""
    frame = mixed().assign(x=np.resize(np.array(cells, object), 120))
    return read_table(frame, **options).columns[-1]


def test_each_column_gets_the_kind_of_its_cells():
    frame = mixed().assign(wet=np.arange(120) % 7 > 2)
    table = read_table(frame)
    assert table.kind == "mixed"
    assert table.columns[1:] == (
        Column("b"),
        Column("soil", "nominal", ("clay", "loam", "sand")),
        Column("visits", "ordinal", ("0", "1", "5"), (0, 1, 5)),
        Column("wet", "ordinal", ("false", "true"), (0, 1)),
    )
    np.testing.assert_array_equal(table.numbers()[:, 3:], frame[["visits", "wet"]].astype(float))


def test_whole_numbers_are_nominal_until_another_column_has_an_order():
    assert kinds(read_table(surveyed())) == ["nominal"] * 3
    assert kinds(read_table(surveyed(), ordinal="city")) == ["nominal", "ordinal", "ordinal"]


def test_the_notes_name_every_column_of_few_whole_numbers_and_the_override():
    codes = pd.DataFrame(np.random.default_rng(0).integers(3, size=(120, 9))).add_prefix("c")
    for frame, flag in ((codes, "--ordinal"), (mixed().join(codes), "--nominal")):
        said = noted(read_table(frame))
        assert all(f"'{name}'" in said for name in codes)
        assert flag in said


def test_nullable_types_read_as_their_plain_twins():
    frame = mixed().assign(wet=np.arange(120) % 7 > 2).astype(object)
    frame.iloc[range(0, 120, 9), 1:] = None
    nullable = frame.astype({"b": "Float64", "soil": "string", "visits": "Int8", "wet": "boolean"})
    assert_same(read_table(nullable), read_table(frame))


@pytest.mark.parametrize("stored", [False, True])
def test_categoricals_state_their_kind_and_order(stored, tmp_path):
    frame = mixed()
    source = frame.assign(
        soil=pd.Categorical(frame.soil, ["sand", "peat", "clay", "loam"], ordered=True),
        visits=frame.visits.astype("category"),
        grade=pd.Categorical(np.arange(120) % 15, ordered=True),
        digits=(np.arange(120) % 4).astype(str),
    )
    if stored:
        source.to_parquet(source := tmp_path / "table", row_group_size=50)
    table = read_table(source)
    assert kinds(table)[2:] == ["ordinal", "nominal", "ordinal", "ordinal"]
    assert table.columns[2] == Column("soil", "ordinal", ("sand", "clay", "loam"))
    assert [levels(table)[2][int(code)] for code in table.values[:, 2]] == frame.soil.tolist()
    assert "'sand' < 'clay' < 'loam'" in noted(table)


def test_bins_are_ordinal():
    column = read_table(mixed().assign(a=lambda t: pd.cut(t.a, [-999, 9, 10, 20, 999]))).columns[0]
    assert (column.kind, column.levels[0], column.levels[-1]) == (
        "ordinal",
        "(-999, 9]",
        "(20, 999]",
    )


def test_a_columns_own_kind_goes_before_the_tables():
    table = read_table(mixed(), kind="continuous", nominal="soil")
    assert kinds(table) == ["continuous", "continuous", "nominal", "continuous"]
    table = read_table(mixed(), kind="categorical", continuous=["a", "b"])
    assert kinds(table) == ["continuous", "continuous", "nominal", "nominal"]


@pytest.mark.parametrize(
    "ordinal", ["x=b,c, a", ["x=z,b,c,a"], {"x": ["b", "c", "a"]}, {"x": "b,c,a", "visits": None}]
)
def test_an_order_can_be_given(ordinal):
    assert beside_numbers([*"abc"], ordinal=ordinal) == Column("x", "ordinal", ("b", "c", "a"))


def test_an_order_can_hold_commas_and_numbers():
    assert beside_numbers(["a, b", "c"], ordinal={"x": ["c", "a, b"]}).levels == ("c", "a, b")
    reordered = beside_numbers([1, 2, 3], ordinal={"x": [2.0, 1, 3]})
    assert reordered == Column("x", "ordinal", ("2", "1", "3"))


@pytest.mark.parametrize(
    "scale",
    [
        ("Low", "medium", "HIGH"),
        ("never", "rarely", "sometimes", "often", "always"),
        ("strongly_disagree", "disagree", "neutral", "agree"),
        ("none", "mild", "severe"),
        ("2 - poor", "9", "10 - best"),
        ("<5", "5-9", "10-20", ">20"),
        ("$5,000", "$10,000", "$1,000,000"),
        ("left", "right"),
    ],
)
def test_levels_that_show_their_order_need_none(scale):
    assert beside_numbers(scale[::-1], ordinal="x").levels == scale


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ordinal": "soil"}, "'soil=lowest,next,highest'"),
        ({"ordinal": "wait"}, "order of the levels of 'wait'"),
        ({"ordinal": "soil=clay,sand"}, "lacks 'loam'"),
        ({"ordinal": "soil=clay,loam,sand,clay"}, "repeats 'clay'"),
        ({"ordinal": {"soil": {"clay", "loam", "sand"}}}, "a list of levels"),
        ({"ordinal": "sol=a,b"}, "'sol' (did you mean 'soil'?)"),
        ({"nominal": "soil", "ordinal": "soil=a,b"}, "`nominal` and `ordinal` both name 'soil'"),
        ({"context": "soil", "ignore": "soil"}, "`ignore` and `context` both name 'soil'"),
        ({"continuous": "soil"}, "cannot be continuous"),
    ],
)
def test_a_kind_that_cannot_be_given_is_refused(options, cause):
    assert cause in refusal(mixed().assign(wait=["2 weeks", "1 month", "3 years"] * 40), **options)


def test_text_that_stands_for_numbers_is_no_level_and_no_name():
    frame = mixed()
    assert "`missing`" in refusal(frame.assign(a=["absent", *frame.a[1:]]))
    assert "`missing`" in refusal(frame.assign(a=["<LOD"] * 70 + [*frame.a[70:]]))
    assert "without units" in refusal(
        frame.assign(x=[f"{i % 20} {'k' * (i % 2)}g" for i in range(120)])
    )
    assert beside_numbers(["10 mg", "20 mg"]).kind == "nominal"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("who", [f"person {i}" for i in range(120)]),
        ("who", [f"P{i - (i % 4 == 1)}" for i in range(120)]),
        ("key", [f"{i * 7919:x}f{i}e" for i in range(120)]),
        *((name, np.arange(120) * 37 % 121) for name in ["id", "sample_id", "PatientID", "SEQN"]),
        ("row", [1, *range(1, 120)]),
    ],
)
def test_an_identifier_is_left_out_with_a_finding(name, cells):
    table = read_table(mixed().assign(**{name: cells}))
    assert_same(table, read_table(mixed()))
    assert found(table) == [("identifier", name)]


@pytest.mark.parametrize("name", ["lipid", "price_index", "cell number", "width"])
def test_distinct_whole_numbers_under_another_name_stay(name):
    assert read_table(mixed().assign(**{name: np.arange(120) * 37 % 500})).names[-1] == name


def test_an_override_or_context_keeps_an_identifier():
    frame = mixed(rows=60).assign(id=range(60), who=[f"P{i}" for i in range(60)])
    for options in ({"continuous": "id", "nominal": "who"}, {"context": ["id", "who"]}):
        assert kinds(read_table(frame, **options))[-2:] == ["continuous", "nominal"]
    assert "120 levels" in refusal(mixed().assign(x=[f"P{i}" for i in range(120)]), context="x")


def test_the_gaps_of_an_identifier_cost_no_rows():
    frame = mixed().assign(who=[None if i % 5 else f"P{i}" for i in range(120)])
    assert_same(read_table(frame, drop_missing=True), read_table(mixed()))


def chain(seed, rows=400):
    """Three ratings from 0 to 4, each following the one before."""
    steps = np.random.default_rng(seed).normal(size=(rows, 3)).cumsum(axis=1)
    return pd.DataFrame(
        np.digitize(steps / steps.std(axis=0), [-1, -0.3, 0.3, 1]), columns=[*"abc"]
    )


def kinds_read(frame, **arguments):
    return {column.kind for column in read_table(frame, **arguments).columns}


def test_whole_numbers_that_rise_together_are_ratings():
    assert kinds_read(chain(0)) == {"ordinal"}
    assert (
        kinds_read(chain(0), nominal=[*"abc"])
        == kinds_read(chain(0), kind="categorical")
        == {"nominal"}
    )


def test_unrelated_whole_numbers_are_ratings_if_they_share_a_scale():
    codes = np.random.default_rng(0).integers(1, [6, 6, 6, 5], size=(300, 4))
    assert (kinds_read(codes[:, :3]), kinds_read(codes)) == ({"ordinal"}, {"nominal"})


def test_labels_are_seldom_taken_for_ratings():
    def shuffled(seed):
        random = np.random.default_rng(seed)
        return chain(seed).apply(lambda codes: random.permutation(5)[codes])

    assert sum(kinds_read(shuffled(seed)) == {"ordinal"} for seed in range(50)) <= 2


def responding(means, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(len(means), size=400)
    return pd.DataFrame({"x": codes, "y": np.take(means, codes) + random.normal(size=400)})


def test_numbers_along_which_other_columns_turn_twice_are_labels():
    twice = responding([0, 1, -1, 1, 0], 0)
    each_once = responding([0, 1, 2, 1, 0], 0).assign(z=responding([2, 0, 1, 2, 3], 0)["y"])
    for frame in twice, each_once:
        table = read_table(frame)
        assert table.columns[0].kind == "nominal"
        assert any("--ordinal" in note for note in table.notes)
    assert read_table(twice, ordinal="x").columns[0].kind == "ordinal"


def test_a_few_odd_rows_do_not_cost_a_column_its_order():
    random = np.random.default_rng(0)
    x = np.repeat([3, 4, 5, 6, 8], [5, 200, 5, 100, 100])
    others = np.where(x == 3, 9, x) + random.normal(scale=0.3, size=(2, len(x)))
    frame = pd.DataFrame({"x": x, "y": others[0], "z": others[1]})
    assert read_table(frame).columns[0].kind == "ordinal"


def test_a_count_keeps_its_order_whatever_follows_it():
    random = np.random.default_rng(0)
    count = random.poisson(2, 1000)
    frame = pd.DataFrame({"x": count, "y": np.sin(2 * count) + random.normal(size=1000)})
    assert read_table(frame).columns[0].kind == "ordinal"


@pytest.mark.parametrize(
    "means", [[0] * 6, [0, 0, 0, 3, 3, 3], [4, 1, 0, 0, 1, 4], [0, 2, 2, 0, 0]]
)
def test_a_trend_or_a_single_turn_is_seldom_taken_for_labels(means):
    assert sum("nominal" in kinds_read(responding(means, seed)) for seed in range(30)) <= 1
