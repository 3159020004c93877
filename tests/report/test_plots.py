import re

import numpy as np
import pytest
from hypothesis import given, strategies
from posteriors import randoms
from report_tables import columns_of, table_of

from bcd_jax.report.cards import plot_data
from bcd_jax.report.groups import grouped
from bcd_jax.report.labels import numerals
from bcd_jax.report.plots import bars, strips, trend
from bcd_jax.report.summaries import sample
from bcd_jax.tables.sheet import MANY_ROWS

ROWS = 3000
NUMBER = "continuous"


def noise(columns):
    return np.random.default_rng(0).normal(size=(columns, ROWS))


def data_of(kinds, *columns, levels=4, **fields):
    """Of the edge from the first column to the second, whose other causes are the rest."""
    table = table_of(columns_of(kinds, levels), np.column_stack(columns), **fields)
    return plot_data(table, 0, 1, range(2, len(kinds)))


def groups_of(kind, values, weights):
    places, groups = grouped(columns_of([kind], 100)[0], np.array(values), np.array(weights))
    return [group.label for group in groups], np.bincount(places + 1, weights)[1:].tolist()


@pytest.mark.parametrize(
    ("mean", "word"),
    [
        (np.negative, "falls"),
        (np.square, "dips"),
        (np.cos, "peaks"),
        (lambda x: np.sin(4 * x), "varies"),
        (np.zeros_like, "flat"),
    ],
)
def test_a_trend_shows_through_a_stronger_cause(mean, word):
    cause, other, error = noise(3)
    effect = mean(cause) + 5 * other + 0.5 * error
    assert trend(data_of([NUMBER] * 3, cause, effect, other)).centre == word


def test_a_steep_trend_does_not_pass_for_spread():
    cause, error = noise(2)
    found = trend(data_of([NUMBER] * 2, cause, 10 * cause + error))
    assert (found.centre, found.spread) == ("rises", "flat")


def test_adjusting_for_a_nominal_cause_with_gaps_undoes_a_reversal():
    cause, error = noise(2)
    other = np.arange(ROWS) % 20
    offsets = np.random.default_rng(1).normal(size=20)[other]
    effect = 10 * offsets - cause + error
    gappy = np.where(np.arange(ROWS) < 500, np.nan, other)
    assert trend(data_of([NUMBER] * 2, cause + 2 * offsets, effect)).centre == "rises"
    data = data_of([NUMBER, NUMBER, "nominal"], cause + 2 * offsets, effect, gappy, levels=20)
    assert (trend(data).centre, data.weights.sum()) == ("falls", 2500)


def test_a_cause_that_is_mostly_missing_is_not_adjusted_for():
    values = noise(4)
    values[2, 200:] = np.nan
    data = data_of([NUMBER] * 4, *values)
    assert ([column.name for column in data.columns[2:]], len(data.values)) == (["d"], ROWS)


def test_a_cause_with_a_level_for_every_few_rows_is_not_adjusted_for():
    cause, effect = noise(2)[:, :200]
    data = data_of([NUMBER, NUMBER, "nominal"], cause, effect, np.arange(200) // 2, levels=100)
    assert len(data.columns) == 2


def test_strips_show_a_shift_and_no_spread_through_a_stronger_cause():
    other, error = noise(2)
    cause = other > 0
    found = strips(
        data_of(["nominal", NUMBER, NUMBER], cause, 9 * other - 2 * cause + error, other)
    )
    highest, lowest = found.centre
    assert (highest.group.label, lowest.group.label, found.spread) == ("L0", "L1", [])
    assert float(highest.amount) - float(lowest.amount) == pytest.approx(2, abs=0.5)


def test_a_rare_level_among_a_billion_rows_keeps_its_strip_but_is_not_quoted():
    weights = np.array([500_000_000, 499_999_991, 7, 2])
    found = strips(data_of(["nominal", NUMBER], [0, 1, 2, 3], [1, 2, 50, 9], weights=weights))
    *_, rare = found.strips
    assert (rare.group.label, rare.rows, rare.band) == ("L2", 7, None)
    assert 0 < rare.median < 1
    assert [extreme.amount for extreme in found.centre] == ["2", "1"]


def test_a_step_is_sharp_and_does_not_pass_for_spread():
    cause, error = noise(2)
    found = trend(data_of([NUMBER] * 2, cause, 10 * (cause > 0) + error))
    rises = np.diff(found.median[:, 1])
    assert np.sort(rises)[-2:].sum() > 0.9 * rises.sum()
    lower, upper = np.split(found.band[:, 1], 2)
    widths = upper[::-1] - lower
    assert np.sort(widths)[-2] < 1.3 * np.median(widths)


def test_two_groups_of_rows_show_as_two_ridges_of_the_density():
    cause, error = noise(2)
    found = trend(data_of([NUMBER] * 2, cause, 10 * (np.arange(ROWS) % 2) + error))
    filled = found.density.any(axis=0)
    assert np.count_nonzero(np.diff(filled, prepend=0) == 1) == 2


def test_a_tile_needs_five_rows():
    cause, effect = noise(2)
    found = trend(data := data_of([NUMBER] * 2, cause, effect))
    places = found.x.place(data.values[:, 0]), found.y.place(data.values[:, 1])
    counts, *_ = np.histogram2d(*places, found.density.shape, [(0, 1), (0, 1)])
    assert ((counts > 0) & (counts < 5)).any()
    np.testing.assert_array_equal(found.density > 0, counts >= 5)


def test_no_part_of_a_bar_stands_for_fewer_than_five_rows():
    weights = np.array([50, 1, 3, 7, 40])
    found = bars(data_of(["nominal"] * 2, [0, 0, 1, 1, 2], [0, 1, 0, 1, 1], weights=weights))
    np.testing.assert_allclose(found.shares * found.rows[:, None], [[50, 0], [5, 7], [0, 40]])


@given(
    strategies.sampled_from(["nominal", "ordinal", NUMBER]),
    strategies.lists(strategies.integers(1, 12), min_size=1, max_size=30).filter(
        lambda counts: sum(counts) >= MANY_ROWS
    ),
)
def test_every_group_has_five_rows_and_no_label_names_a_rarer_level(kind, counts):
    labels, rows = groups_of(kind, range(len(counts)), counts)
    assert len(labels) == len(rows)
    assert min(rows) >= 5
    assert sum(counts) - sum(rows) < (5 if kind == "nominal" else 1)
    assert all(counts[int(code)] >= 5 for code in re.findall(r"L(\d+)", " ".join(labels)))


def test_rare_ordinal_levels_join_their_neighbours_under_a_true_label():
    labels, rows = groups_of("ordinal", range(7), [1, 9, 9, 9, 2, 9, 1])
    assert labels == ["below L2", "L2", "L3 to below L5", "L5 or higher"]
    assert rows == [10, 9, 11, 10]


def test_ordered_levels_are_compared_from_one_level_upwards():
    found = bars(data_of(["nominal", "ordinal"], [0, 0, 1, 1] * 5, [0, 1, 2, 3] * 5))
    assert (found.contrast.outcome, found.contrast.shares.tolist()) == ("“L2” or higher", [0, 1])


def test_each_of_a_dozen_conditions_has_its_own_strip():
    codes = np.arange(12).repeat(30)
    assert (
        len(
            strips(
                data_of(["nominal", "continuous"], codes, np.sin(np.arange(360)), levels=12)
            ).strips
        )
        == 12
    )


def test_rare_nominal_levels_are_pooled_and_no_row_is_lost():
    labels, rows = groups_of("nominal", range(9), range(1, 10))
    assert labels == ["L4", "L5", "L6", "L7", "L8", "(4 others)"]
    assert rows == [5, 6, 7, 8, 9, 10]


def test_ordinal_levels_keep_their_order_and_neighbours_are_pooled():
    labels, rows = groups_of("ordinal", range(9), [5, 5, 5, 15, 15, 15, 15, 10, 5])
    assert labels == ["L0 to L2", "L3", "L4", "L5", "L6", "L7 to L8"]
    assert rows == [15] * 6


@given(randoms, strategies.sampled_from([1e-9, 1, 1e9]), strategies.sampled_from([0, 1e6]))
def test_a_range_holds_exactly_the_rows_that_its_label_names(random, scale, offset):
    values = scale * (offset + random.normal(size=300))
    labels, rows = groups_of(NUMBER, values, np.ones(300))
    limits = [float(label.split()[0]) for label in labels[1:]]
    assert rows == np.bincount(np.digitize(values, limits)).tolist()
    assert min(rows) > 35


def test_the_limits_of_ranges_are_round_numbers_and_not_cells():
    salaries = np.random.default_rng(0).integers(3000, 9000, 300) * 10 + 7
    labels, _ = groups_of(NUMBER, salaries, np.ones(300))
    assert all(int(label.split()[0]) % 100 == 0 for label in labels[1:])


def test_five_different_numbers_beside_many_zeros_are_not_named_as_one_value():
    cause = np.append(np.zeros(95), [1234, 2000, 3000, 4000, 5000])
    found = bars(data_of([NUMBER, "nominal"], cause, cause > 0))
    assert [group.label for group in found.causes] == ["below 1200", "1200 or more"]


def test_a_common_value_does_not_swallow_the_other_ranges():
    labels, rows = groups_of(NUMBER, range(11), [900] + [10] * 10)
    assert (labels[0], labels[-1], rows) == ("below 1", "9 or more", [900] + [20] * 5)


def test_a_sample_follows_the_weights():
    shares = np.bincount(sample(np.array([900_000_000, 100_000_000]), 10_000)) / 10_000
    np.testing.assert_allclose(shares, [0.9, 0.1], atol=0.01)


def test_close_numbers_get_the_digits_that_tell_them_apart():
    assert numerals(np.array([0.12345, 3751.2])) == ["0.123", "3750"]
    assert numerals(np.array([100.012, 100.034])) == ["100.012", "100.034"]


def test_a_sample_does_not_fall_in_with_a_period_of_the_rows():
    rows = sample(np.ones(40_000, int), 10_000)
    np.testing.assert_allclose(np.bincount(rows % 4) / 10_000, 0.25, atol=0.01)
