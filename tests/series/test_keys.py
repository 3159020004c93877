"""Which columns become the group and the time, and how dates are read."""

import numpy as np
import pandas as pd
import pytest

from bcd_jax import InputError
from bcd_jax.discovery.design import make_design
from bcd_jax.files.tables.read import read_table
from benchmarks.parts.simulated_groups import cluster_trial, feedback, idle_dates, stores

DAYS = pd.date_range("2021-03-01", periods=60)


def with_dates(dates):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(len(dates), 2))).assign(when=dates)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M"),
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d-%m-%Y %H:%M"),
        *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %d %b %Y"),
    ],
)
def test_dates_mean_the_same_in_any_usual_spelling(spelling):
    table = read_table(with_dates(DAYS.strftime(spelling).str.upper()))
    assert (table.keys.time, table.names) == ("when", ("0", "1"))
    np.testing.assert_array_equal(table.times, 18_687 + np.arange(60))


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2015-01-01", periods=60, freq="MS").strftime("%Y-%m"),
        pd.date_range("2015-01-01", periods=60, freq="MS").strftime("%b-%y"),
        pd.date_range("2015-01-31", periods=60, freq="ME"),
        pd.period_range("2001Q1", periods=60, freq="Q").astype(str),
        pd.date_range("2021-03-01", periods=60, freq="B"),
        pd.date_range("2021-03-01", periods=60, freq="10min").strftime("%H:%M"),
        1950 + np.arange(60) / 12,
    ],
)
def test_months_quarters_working_days_and_minutes_are_even_steps(dates):
    frame = with_dates(dates)
    table = make_design(read_table(frame.sample(frac=1, random_state=0), time="when", lags=1)).table
    np.testing.assert_array_equal(
        table.values[:, :4], np.hstack([frame[[0, 1]][1:], frame[[0, 1]][:-1]])
    )


def test_a_missing_step_costs_no_other_row():
    frame = with_dates(DAYS).drop(index=30)
    frame.loc[40, 0] = np.nan
    table = make_design(read_table(frame, lags=2)).table
    assert len(table.values) == 57
    assert np.argwhere(~table.observed).tolist() == [[37, 0]]
    assert table.values[28, 4] == frame.loc[29, 0]  # the row after the gap, at lag 2


UNEVEN = pd.Timestamp(0) + pd.to_timedelta(
    np.random.default_rng(0).exponential(9, 60).cumsum(), "h"
)


@pytest.mark.parametrize(
    ("dates", "arguments", "cause"),
    [
        (
            DAYS[:30].repeat(2),
            {"time": "when"},
            "'when' repeats in the table, in rows 1, 3.*`group`",
        ),
        ([f"{d}/{m}/2021" for m in range(1, 7) for d in range(1, 11)], {}, "either way round"),
        (["13/1/2021", "1/14/2021", *DAYS[2:].strftime("%d/%m/%Y")], {}, "no one order"),
        (["2021-02-30", *DAYS[1:].strftime("%F")], {}, "'2021-02-30' is none"),
        (UNEVEN, {"time": "when"}, "too uneven.*`lags` to 0"),
        (DAYS, {"lags": 45}, "too short for 45 lags, which leave 15 rows"),
        ([*"abc"] * 20, {"time": "when"}, "needs dates or numbers.*'a'"),
        (range(60), {"group": "when"}, "no value of 'when' repeats"),
        (DAYS, {"time": "whn"}, "`time` names a column that the table lacks"),
        (DAYS, {"time": "when", "group": "when"}, "both name"),
        (DAYS, {"lags": -1}, "`lags`"),
    ],
)
def test_times_that_cannot_be_used_get_a_message_with_the_cause(dates, arguments, cause):
    with pytest.raises(InputError, match=cause):
        make_design(read_table(with_dates(dates), **arguments))


def test_a_time_may_repeat_only_between_groups():
    table = feedback(0, steps=20, count=3).table
    assert read_table(table, time="date", group="site").keys[:2] == ("site", "date")
    with pytest.raises(InputError, match="repeats within a group of 'site'"):
        read_table(table.assign(site=table["site"] % 2), time="date", group="site")


@pytest.mark.parametrize(
    ("table", "group"),
    [
        (stores(0).table, "outlet"),
        (stores(0, count=120).table, "outlet"),
        (stores(0, count=40, as_numbers=True).table, "outlet"),
        (stores(0, count=15).table.rename(columns={"outlet": "PatientID"}), "PatientID"),
        (feedback(0, steps=50, count=3).table, "site"),
        (stores(0, count=8).table, None),
    ],
)
def test_a_repeated_name_or_code_becomes_the_group(table, group):
    assert read_table(table).keys.group == group


def test_a_measurement_in_whole_numbers_or_a_named_label_stays_a_variable():
    random = np.random.default_rng(0)
    age, noise = random.integers(20, 70, 3000), random.normal(size=(3, 3000))
    effects = {
        "line": age + noise[0],
        "step": 9 * (age > 65) + noise[1],
        "wave": np.sin(age / 4) + noise[2] / 9,
    }
    assert read_table(pd.DataFrame({"age": age, **effects})).keys.group is None
    assert read_table(stores(0).table, nominal="outlet").keys.group is None
    copied = pd.DataFrame({"age": age, "idle": noise[0], "other": noise[1]})[:150]
    assert read_table(pd.concat([copied] * 8)).keys.group is None


def test_a_context_is_the_group_only_if_it_would_hide_a_cause():
    assert read_table(stores(0).table, context="outlet").keys.group is None
    trial = cluster_trial(0).table.astype({"id": str}).assign(id=lambda table: "v" + table["id"])
    assert read_table(trial, context="id").keys.group == "id"


def test_dates_are_left_out_unless_the_rows_depend_on_them():
    design = make_design(read_table(idle_dates(0).table))
    assert design.table.names == ("x", "y")
    assert design.notes == ("The rows do not depend on 'date', so it was left out.",)
    assert make_design(read_table(feedback(0).table)).table.lags == 1
    births = read_table(feedback(0).table.rename(columns={"date": "date_of_birth"}))
    assert (births.keys.time, births.names) == (None, (*"xyz",))


def test_a_spreadsheets_serial_days_are_dates_under_such_a_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["x", "y"])
    written = read_table(frame.assign(date=pd.date_range("2021-01-01", periods=50)))
    serial = 44197 + np.arange(50)
    np.testing.assert_array_equal(read_table(frame.assign(date=serial)).times, written.times)
    assert read_table(frame.assign(income=serial)).times is None
