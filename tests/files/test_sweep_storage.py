import errno
import json
from pathlib import Path

import pytest
import xarray as xr
from helpers import SMALL

import bcd_jax
from bcd_jax import InputError
from bcd_jax.files.output import output_folder
from bcd_jax.files.sweeps import require_storable
from bcd_jax.sweeps.plan import make_plan

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep_format_1.nc"


@pytest.mark.parametrize("rate", [{"lam": [0.1, 0.3]}, {"observational": True}], ids=str)
def test_a_stored_sweep_opens_as_it_was_returned(tmp_path, rate):
    folder = tmp_path / "résultats 1.0"
    result = bcd_jax.sweep("cm", epsilon=[0.316, 2], runs=3, out=folder, **rate, **SMALL)
    xr.testing.assert_identical(bcd_jax.load_sweep(folder), result)
    names = {file.name for file in folder.glob("[!.]*")}
    assert names == {"summary.csv", "sweep.nc", "sweep.pdf", "sweep.png"}


def test_format_1_keeps_opening_whole():
    stored = bcd_jax.load_sweep(FIXTURE)
    assert dict(stored.sizes) == {"epsilon": 2, "lam": 2, "run": 3, "epoch": 6}
    assert (stored["epsilon"].values.tolist(), stored["lam"].values.tolist()) == ([0.5, 2], [0, 1])
    sums = {name: values.sum().item() for name, values in stored.items()}
    expected = {"belief": 30.53756, "answer": 5.09574, "entropy_asymmetry": 0.11066}
    assert sums == pytest.approx(expected, abs=1e-4)
    assert json.loads(stored.attrs["config"])["batches_per_epoch"] == 4
    assert json.loads(stored.attrs["versions"])["jax"] == "0.10.2"
    assert bcd_jax.summarize(stored)["mean"].tolist() == pytest.approx(
        [0.7240, 0.0558, 0.8480, 0.0707], abs=1e-4
    )
    assert bcd_jax.plot_sweep(stored).axes


@pytest.mark.parametrize("keep", [0, 2, 4, 30, 400, 1100, -200, -1])
def test_a_file_cut_short_is_refused(tmp_path, keep):
    (tmp_path / "sweep.nc").write_bytes(FIXTURE.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"sweep\.nc is (damaged|not a stored sweep)"):
        bcd_jax.load_sweep(tmp_path)


def test_other_files_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        bcd_jax.load_sweep(tmp_path)
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="scipy")
    with pytest.raises(InputError, match="did not write it"):
        bcd_jax.load_sweep(tmp_path / "other.nc")
    newer = bcd_jax.load_sweep(FIXTURE).assign_attrs(format_version=99)
    newer.to_netcdf(tmp_path / "newer.nc", engine="scipy")
    with pytest.raises(InputError, match=r"version 99 .* upgrade"):
        bcd_jax.load_sweep(tmp_path / "newer.nc")


def test_a_result_too_large_for_its_file_is_refused():
    with pytest.raises(InputError, match="`runs`"):
        require_storable(make_plan("cm", lam=0.5, runs=2_000_000))


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


def write(folder, overwrite=False, meanwhile=lambda: None, **files):
    with output_folder(folder, ["a", "b"], overwrite) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)
        meanwhile()


def test_an_earlier_result_is_replaced_only_on_request_and_as_a_whole(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, a="old", b="old")
    with pytest.raises(InputError, match="`overwrite`"):
        write(tmp_path, a="new")
    assert contents(tmp_path) == {"a": "old", "b": "old", "notes": "mine"}
    write(tmp_path, overwrite=True, a="new")
    assert contents(tmp_path) == {"a": "new", "notes": "mine"}


def test_a_failed_run_leaves_the_earlier_result(tmp_path):
    write(tmp_path, a="old")
    with pytest.raises(ZeroDivisionError):
        write(tmp_path, overwrite=True, meanwhile=lambda: 1 / 0, a="new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_two_writers_both_keep_their_results(tmp_path):
    with pytest.raises(InputError, match="kept in") as error:
        write(tmp_path, meanwhile=lambda: write(tmp_path, a="first"), a="second")
    assert contents(tmp_path) == {"a": "first"}
    assert contents(Path(str(error.value).split("kept in ")[1])) == {"a": "second"}


def test_a_folder_without_permission_or_room_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="MB free"), output_folder(tmp_path, [], False, 10**18):
        pytest.fail("work began")

    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    # Permission bits do not stop root, who runs the tests in many containers.
    monkeypatch.setattr(type(tmp_path), "mkdir", refuse)
    with pytest.raises(InputError, match=r"`out` .* Permission denied"):
        write(tmp_path, a="new")
