"""What all stored results share."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bcd_jax
from bcd_jax import InputError
from bcd_jax._base import machine
from bcd_jax.files.posterior import as_dataset

FIXTURES = Path(__file__).parents[1] / "fixtures"
POSTERIOR = FIXTURES / "posterior_format_3.nc"


def as_netcdf4(dataset, file):
    packed = {name: {"zlib": True} for name in dataset}
    dataset.to_netcdf(file, engine="h5netcdf", encoding=packed)
    return file


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("posterior*.nc")), ids=lambda file: file.stem)
def test_a_posterior_saved_again_as_netcdf4_opens_as_it_was(file, tmp_path):
    again = as_netcdf4(xr.load_dataset(file), tmp_path / "again.nc")
    opened, original = (as_dataset(bcd_jax.load_posterior(one)._result) for one in (again, file))
    xr.testing.assert_identical(opened, original)
    assert bcd_jax.score(again, file)["any"].shd == 0


@pytest.mark.parametrize("load", [xr.load_dataset, bcd_jax.load_sweep])
def test_a_sweep_saved_again_as_netcdf4_opens_as_it_was(load, tmp_path):
    file = FIXTURES / "sweep_format_1.nc"
    as_netcdf4(load(file), tmp_path / "sweep.nc")
    xr.testing.assert_identical(bcd_jax.load_sweep(tmp_path), bcd_jax.load_sweep(file))


@pytest.mark.parametrize("keep", [8, 100, 5000, -1])
def test_netcdf4_that_is_cut_short_is_refused(tmp_path, keep):
    file = as_netcdf4(xr.load_dataset(POSTERIOR), tmp_path / "again.nc")
    file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"again\.nc is damaged"):
        bcd_jax.load_posterior(file)


def test_netcdf4_that_unpacks_past_the_memory_is_refused(tmp_path, monkeypatch):
    large = xr.load_dataset(POSTERIOR).assign(more=("long", np.zeros(10**6)))
    file = as_netcdf4(large, tmp_path / "again.nc")
    monkeypatch.setattr(machine, "available_bytes", lambda: 10**6)
    with pytest.raises(InputError, match=r"again\.nc needs 8"):
        bcd_jax.load_posterior(file)
