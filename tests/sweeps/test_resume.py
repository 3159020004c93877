"""Sweeps that stop, grow, or meet something else in their folder."""

import errno
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr
from helpers import SMALL, SMALL_FLAGS
from repeatability import assert_same_runs

import bcd_jax
from bcd_jax import InputError
from bcd_jax._base import versions
from bcd_jax.api import sweep as api
from bcd_jax.cli import main
from bcd_jax.files import formats
from bcd_jax.files.sweeps import read_chunk
from bcd_jax.sweeps import program, workers
from bcd_jax.sweeps.plan import make_plan

GRID = {"epsilon": [0.316, 2], "lam": [0.1, 1], "runs": 40, **SMALL}
GRID |= {"workers": 1, "chunk_size": 32}  # on any device, since the tests count chunks
FIXTURES = Path(__file__).parents[1] / "fixtures"


def sweep(out=None, **changes):
    return bcd_jax.sweep(**{"learner": "cm", **GRID, **changes}, out=out)


def chunks(folder):
    return sorted(folder.glob("chunks/sweep/*"))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module", autouse=True)
def one_device():
    """A chunk has `chunk_size` runs for each device."""
    with mock.patch.object(jax, "local_devices", return_value=jax.local_devices()[:1]):
        yield


@pytest.fixture(scope="module")
def unbroken():
    return sweep()


@pytest.fixture(autouse=True)
def no_figures(monkeypatch, request):
    """Drawing would take most of these tests' time."""
    if "redrawn" not in request.node.name:
        monkeypatch.setattr(api, "plot_sweep", lambda dataset: None)
        monkeypatch.setattr(api, "save_figure", lambda figure, stem: None)


class Trained(list):
    """The places that were trained. Ctrl-C comes when there are `limit` of them."""

    limit = None


@pytest.fixture
def trained(monkeypatch, unbroken):
    places = Trained()

    def counting_program(plan, layout):
        def train(chunk):
            if len(places) == places.limit:
                raise KeyboardInterrupt
            places.extend(chunk)
            return program.chunk_program(plan, layout)(chunk)

        return train

    monkeypatch.setattr(workers, "chunk_program", counting_program)
    return places


@pytest.fixture
def stop(trained):
    def stop(out, after=64, **changes):
        trained.clear()
        trained.limit = after
        with pytest.raises(KeyboardInterrupt) as stopped:
            sweep(out, **changes)
        assert "the same command resumes" in stopped.value.__notes__[0]
        trained.clear()
        trained.limit = None

    return stop


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_command_trains_only_what_is_missing(tmp_path, stop, trained, unbroken, overwrite):
    stop(tmp_path, overwrite=overwrite)
    stop(tmp_path, after=32, overwrite=overwrite)
    with pytest.raises(InputError, match="not finished"):
        bcd_jax.load_sweep(tmp_path)
    assert_same_runs(sweep(tmp_path, overwrite=overwrite), unbroken, identical=True)
    assert trained == list(range(96, 160))
    assert not (tmp_path / "chunks").exists()


@pytest.mark.parametrize(
    ("first", "count"),
    [
        ({"runs": 33}, 132),
        ({"epsilon": 2}, 80),
        ({"lam": [1, 0.1]}, 160),
        ({"lam": 1, "runs": 1}, 2),
    ],
    ids=str,
)
def test_a_larger_sweep_trains_only_the_new_runs(tmp_path, trained, unbroken, first, count):
    sweep(tmp_path, **first)
    trained.clear()
    assert_same_runs(sweep(tmp_path), unbroken, identical=True)
    assert len(trained) == 160 - count
    assert_same_runs(bcd_jax.load_sweep(tmp_path), unbroken, identical=True)


def test_an_observational_sweep_grows_too(tmp_path, trained):
    rate = {"lam": None, "observational": True}
    sweep(tmp_path, **rate, runs=3)
    grown = sweep(tmp_path, **rate, runs=5)
    assert len(trained) == 10
    assert_same_runs(grown, sweep(**rate, runs=5), identical=True)


def test_figures_are_redrawn_from_a_stored_sweep_which_stays_as_it_was(tmp_path, trained):
    shutil.copy(FIXTURES / "sweep_format_1.nc", tmp_path / "sweep.nc")
    stored = bcd_jax.load_sweep(tmp_path)
    bcd_jax.sweep(**json.loads(stored.attrs["config"]), out=tmp_path, progress=False)
    assert not trained
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    xr.testing.assert_identical(bcd_jax.load_sweep(tmp_path), stored)


def test_settling_for_fewer_runs_keeps_the_others(tmp_path, stop, trained, unbroken):
    stop(tmp_path)
    part = sweep(tmp_path, epsilon=0.316, runs=20)
    assert_same_runs(part, unbroken.isel(epsilon=[0], run=slice(20)))
    assert not trained
    assert_same_runs(sweep(tmp_path), unbroken, identical=True)
    assert len(trained) == 96


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "`seed` 0, not 1"),
        ({"learner": "mm"}, '`learner` "cm", not "mm"'),
        ({"learning_rate": 0.2}, "`learning_rate` 0.1, not 0.2"),
        ({"epochs": 7}, "`epochs` 6, not 7"),
        ({"lam": None, "observational": True}, "`observational` false, not true"),
    ],
    ids=str,
)
def test_other_settings_are_named_and_nothing_is_lost(tmp_path, stop, finished, change, named):
    sweep(tmp_path) if finished else stop(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        sweep(tmp_path, **change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "named"), [({"runs": 39}, "`runs` 40"), ({"lam": [0.1, 0.5]}, "`lam` 1,")], ids=str
)
def test_finished_runs_are_not_dropped_unasked(tmp_path, unbroken, change, named):
    sweep(tmp_path)
    with pytest.raises(InputError, match=named):
        sweep(tmp_path, **change)
    assert_same_runs(bcd_jax.load_sweep(tmp_path), unbroken, identical=True)


def test_overwriting_trains_afresh_and_spares_the_old_result_until_then(
    tmp_path, stop, trained, unbroken
):
    sweep(tmp_path)
    stop(tmp_path, seed=1, overwrite=True)
    assert_same_runs(bcd_jax.load_sweep(tmp_path), unbroken, identical=True)
    assert_same_runs(sweep(tmp_path, overwrite=True), unbroken, identical=True)
    assert len(trained) == 160
    assert not chunks(tmp_path)


@pytest.mark.parametrize("keep", [0, 1000, -1])
def test_a_damaged_chunk_is_named_and_trained_again(tmp_path, stop, unbroken, capsys, keep):
    stop(tmp_path)
    file = chunks(tmp_path)[0]
    file.write_bytes(file.read_bytes()[:keep])
    grid = ["--epsilon", "0.316", "2", "--lam", "0.1", "1", "--runs", "40", *SMALL_FLAGS]
    grid += ["--chunk-size", "32"]
    assert main(["sweep", "--learner", "cm", *grid, "--out", str(tmp_path)]) == 0
    assert f"bcd: warning: {file} is damaged" in capsys.readouterr().err
    assert_same_runs(bcd_jax.load_sweep(tmp_path), unbroken)
    assert not chunks(tmp_path)


def test_no_changed_byte_of_a_chunk_passes_for_a_result(tmp_path):
    plan, file = make_plan("cm", lam=0.5), tmp_path / "chunk.npz"
    whole = (FIXTURES / "chunk_format_1.npz").read_bytes()
    file.write_bytes(whole)
    expected = read_chunk(file, plan)
    refused = 0
    for place in range(0, len(whole), 3):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x04]) + whole[place + 1 :])
        if found := read_chunk(file, plan):
            np.testing.assert_equal(found._asdict(), expected._asdict())
        refused += not found
    assert refused > len(whole) / 6


def test_a_chunk_of_format_1_keeps_resuming(tmp_path, trained):
    (tmp_path / "chunks" / "sweep").mkdir(parents=True)
    shutil.copy(FIXTURES / "chunk_format_1.npz", tmp_path / "chunks" / "sweep" / "runs-0.npz")
    stored = bcd_jax.load_sweep(FIXTURES / "sweep_format_1.nc")
    resumed = bcd_jax.sweep(**json.loads(stored.attrs["config"]), out=tmp_path, progress=False)
    assert not trained
    xr.testing.assert_equal(resumed, stored)


def test_a_damaged_result_is_named_and_left_alone(tmp_path, unbroken):
    sweep(tmp_path)
    damaged = bytearray((tmp_path / "sweep.nc").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "sweep.nc").write_bytes(damaged)
    with pytest.raises(InputError, match=r"sweep\.nc is damaged.*`overwrite`"):
        sweep(tmp_path)
    assert (tmp_path / "sweep.nc").read_bytes() == damaged


@pytest.mark.parametrize("full_at", ["a chunk", "the result"])
def test_a_full_disk_costs_no_stored_run(tmp_path, stop, trained, unbroken, monkeypatch, full_at):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    stop(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(*((os, "fsync") if full_at == "a chunk" else (formats, "save_table")), full)
        with pytest.raises(OSError, match="No space left"):
            sweep(tmp_path)
    assert not list(tmp_path.rglob(".partial*"))
    trained.clear()
    assert_same_runs(sweep(tmp_path), unbroken, identical=True)
    assert len(trained) == (96 if full_at == "a chunk" else 0)


def test_what_a_killed_writer_had_begun_is_cleared_away(tmp_path, stop):
    stop(tmp_path)
    (tmp_path / ".partial-sweep-x").mkdir()
    (tmp_path / "chunks" / "sweep" / ".partial-runs-x.npz").write_bytes(b"PK")
    (tmp_path / "chunks" / "mine.npz").write_bytes(b"PK")
    sweep(tmp_path)
    assert not list(tmp_path.rglob(".partial*"))
    assert (tmp_path / "chunks" / "mine.npz").exists()


def test_runs_from_other_versions_are_pointed_out_and_recorded(tmp_path, monkeypatch):
    old = versions.versions() | {"jax": "0.1"}
    with monkeypatch.context() as patch:
        patch.setattr(versions, "_versions", lambda: old)
        sweep(tmp_path, runs=2)
    with pytest.warns(UserWarning, match=r"made with jax 0\.1"):
        sweep(tmp_path, runs=3)
    attributes = sweep(tmp_path, runs=3).attrs
    assert json.loads(attributes["earlier_versions"]) == [old]
    assert json.loads(attributes["versions"]) == versions.versions()
