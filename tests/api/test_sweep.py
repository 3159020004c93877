import json
import tracemalloc

import jax
import numpy as np
import pytest
import xarray as xr
from helpers import SMALL, assert_mean
from repeatability import assert_same_runs

import bcd_jax
from bcd_jax import InputError, NumericalError
from bcd_jax._base import compilation, progress
from bcd_jax.api import sweep as api
from bcd_jax.sweeps.execute import execute
from bcd_jax.sweeps.layout import _RESULT_COPIES, choose_layout
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.runs import FinishedRuns

GRID = {"epsilon": [3, 0.5], "lam": [0, 0.4, 1], "runs": 7, **SMALL}


@pytest.fixture(scope="module")
def result():
    return bcd_jax.sweep("cm", **GRID)


def test_the_result_is_labelled(result):
    assert result["belief"].dims == ("epsilon", "lam", "run", "epoch")
    assert result["epsilon"].values.tolist() == [3, 0.5]
    assert result["epoch"].values.tolist() == [1, 2, 3, 4, 5, 6]
    assert json.loads(result.attrs["versions"])["jax"] == jax.__version__
    assert len(np.unique(result["belief"].sel(lam=0, epoch=6))) == 14


@pytest.mark.parametrize(
    "arguments",
    [
        {"lam": np.linspace(0, 1, 3), "epsilon": np.float32(2), "seed": 2**32 - 1},
        {"observational": True, "temperature": 0.5},
        {"order": ["cause", "effect"], "restore": True, "direction": "reverse"},
    ],
)
@pytest.mark.slow
def test_the_stored_config_repeats_the_sweep(arguments):
    first = bcd_jax.sweep("cm", runs=3, **arguments, **SMALL)
    again = bcd_jax.sweep(**json.loads(first.attrs["config"]), progress=False)
    assert_same_runs(first, again, identical=True)
    assert ("lam" in first.dims) != ("observational" in arguments)


@pytest.mark.parametrize(("chunk_size", "workers"), [(1, 1), (5, 3)])
def test_results_do_not_depend_on_chunking(result, chunk_size, workers):
    other = bcd_jax.sweep("cm", **GRID, chunk_size=chunk_size, workers=workers)
    xr.testing.assert_allclose(other, result, atol=1e-5)


def test_a_run_is_the_same_in_any_grid_and_on_any_number_of_cores(result):
    part = bcd_jax.sweep("cm", epsilon=0.5, lam=[1, 0.4], runs=3, workers=1, **SMALL)
    assert_same_runs(part, result.sel(epsilon=[0.5], lam=[1, 0.4], run=[0, 1, 2]))


def test_another_seed_gives_other_runs(result):
    other = bcd_jax.sweep("cm", **GRID, seed=1)
    assert not np.isin(other["entropy_asymmetry"], result["entropy_asymmetry"]).any()


def test_learners_meet_the_same_pairs(result):
    other = bcd_jax.sweep("mm", **GRID)
    xr.testing.assert_allclose(other["entropy_asymmetry"], result["entropy_asymmetry"], atol=1e-6)


def test_with_no_edge_and_no_bias_neither_direction_is_preferred():
    level = bcd_jax.sweep("mm", lam=0.5, direction="none", runs=2000, **SMALL)
    assert_mean(level["belief"][0, 0, :, -1], 0.5)


def test_a_grid_compiles_once_and_so_do_all_grids_of_that_shape():
    compilations = []

    def listen(event, seconds, **_):
        compilations.extend([event] if event.endswith("backend_compile_duration") else [])

    shape = {**SMALL, "epochs": 7}
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        bcd_jax.sweep("mm", epsilon=[0.1, 1, 10], lam=[0, 0.5, 1], runs=11, **shape)
        assert len(compilations) == 1
        bcd_jax.sweep("mm", observational=True, runs=1, seed=5, learning_rate=0.02, **shape)
        assert len(compilations) == 1
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.slow
def test_an_option_that_xla_has_dropped_is_no_obstacle(result, monkeypatch):
    monkeypatch.setitem(compilation.SMALL_KERNELS, "xla_cpu_no_such_option", True)
    with pytest.warns(RuntimeWarning, match="without the tuning"):
        untuned = bcd_jax.sweep("cm", **GRID, chunk_size=3)
    xr.testing.assert_allclose(untuned, result, atol=1e-4)


def test_a_nan_is_an_error_that_says_how_to_repeat_it(tmp_path):
    with pytest.raises(NumericalError, match=r"run \d+ of cm .*`epsilon` 2, `lam` 0.25, `seed` 4"):
        bcd_jax.sweep("cm", epsilon=2, lam=0.25, seed=4, learning_rate=3e38, out=tmp_path, **SMALL)
    assert not list(tmp_path.glob("[!.]*"))


def test_a_failure_stops_the_other_workers():
    finished, saved = (
        FinishedRuns(make_plan("cm", lam=0.5, runs=10**6, epochs=6, batches_per_epoch=4)),
        [],
    )

    def interrupt(work):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(finished, choose_layout(finished.plan, chunk_size=32), interrupt, saved.extend)
    assert 0 < sum(len(runs.places) for runs in saved) < 10**6


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"epsilon": []}, "epsilon"),
        ({"epsilon": "1"}, "epsilon"),
        ({"epsilon": [[1, 2]]}, "epsilon"),
        ({"lam": True}, "lam"),
        ({"runs": 2.5}, "runs"),
        ({"restore": "no"}, "restore"),
        ({"learning_rte": 1}, "learning_rte"),
        ({"out": 5}, "out"),
        ({"temperature": 0}, "temperature"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(InputError, match=f"`{named}`"):
        bcd_jax.sweep(**{"learner": "cm", "lam": 0.5, **arguments})


def test_progress_gives_the_time_left(monkeypatch, capsys):
    clock = iter([0, 15, 30, 120])
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        with progress.show_progress("Work", 8, enabled=True) as advance:
            for work in (1, 1, 6):
                advance(work)
    assert capsys.readouterr().err.splitlines() == [
        "Work",
        " 25%  0:00:30 elapsed, 0:01:30 left",
        "100%  0:02:00 elapsed, 0:00:00 left",
    ]


def test_the_summary_describes_the_last_epoch(result):
    table = bcd_jax.summarize(result)
    assert list(table)[:6] == ["learner", "epsilon", "lambda", "runs", "mean", "sem"]
    row, final = table.iloc[4], result["belief"].values[1, 1, :, -1]
    assert (row["epsilon"], row["lambda"], row["runs"]) == (0.5, 0.4, 7)
    assert row["mean"] == pytest.approx(final.mean())
    assert row["sem"] == pytest.approx(final.std(ddof=1) / 7**0.5)
    selected = bcd_jax.summarize(result.sel(epsilon=0.5, lam=0.4))
    assert selected.iloc[0].equals(row)


@pytest.mark.parametrize(
    "selection", [{}, {"lam": 0}, {"epsilon": [3]}, {"epsilon": 3, "lam": 1, "run": 0}], ids=str
)
def test_every_shape_of_grid_gets_a_labelled_figure(result, selection):
    figure = bcd_jax.plot_sweep(result.sel(selection))
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes[:2])
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("selection", [{}, {"lam": 0}], ids=str)
def test_a_figure_is_the_same_in_whatever_order_the_grid_was_given(result, selection):
    def curves(dataset):
        figure = bcd_jax.plot_sweep(dataset.sel(selection))
        return [line.get_xydata().tolist() for axes in figure.axes for line in axes.lines]

    assert curves(result.isel(lam=[1, 2, 0])) == curves(result.sortby("epsilon"))


@pytest.mark.slow
def test_writing_a_result_takes_no_more_memory_than_was_checked_for(result, tmp_path):
    point = result.isel(epsilon=[0], lam=[0], run=np.zeros(10_000, int), epoch=np.zeros(300, int))
    large = point.assign_coords(run=np.arange(10_000), epoch=np.arange(300))
    api._write(result, tmp_path)  # which loads the fonts and the writers
    tracemalloc.start()
    try:
        api._write(large, tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert large.nbytes + peak < _RESULT_COPIES * large.nbytes
