"""What all stored results share."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from posteriors import contents

import bcd_jax
from bcd_jax import InputError
from bcd_jax._base import machine

FIXTURES = Path(__file__).parents[1] / "fixtures"
POSTERIOR = FIXTURES / "posterior_format_3.nc"


def as_netcdf4(dataset, file):
    packed = {name: {"zlib": True} for name in dataset}
    dataset.to_netcdf(file, engine="h5netcdf", encoding=packed)
    return file


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("posterior*.nc")), ids=lambda file: file.stem)
def test_a_posterior_saved_again_as_netcdf4_opens_as_it_was(file, tmp_path):
    again = as_netcdf4(xr.load_dataset(file), tmp_path / "again.nc")
    opened, original = (contents(bcd_jax.load_posterior(one)) for one in (again, file))
    for one in opened, original:  # The table is looked for beside each file.
        one["source"] = one["source"]._replace(file=None)
    np.testing.assert_equal(opened, original)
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


@pytest.mark.parametrize("name", ["mixed", "counts", "scales"])
def test_format_2_keeps_opening_whole(name, tmp_path):
    """The file beside each fixture holds what it gave when it was made."""
    file = FIXTURES / f"posterior_format_2_{name}.nc"
    stored, then = (
        bcd_jax.load_posterior(file),
        json.loads(file.with_suffix(".json").read_text("utf-8")),
    )
    assert [finding.code for finding in stored._result.findings] == then["codes"]
    np.testing.assert_allclose(stored.probabilities(), then["probabilities"], atol=1e-6)
    stored.save(tmp_path)
    np.testing.assert_equal(vars(bcd_jax.load_posterior(tmp_path)._result), vars(stored._result))


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored.assign(model=stored["model"] ^ 1),
        lambda stored: stored.drop_vars("model"),
        lambda stored: stored.assign_attrs(findings="[]"),
    ],
)
def test_a_changed_model_or_finding_is_refused(tmp_path, change):
    stored = xr.load_dataset(FIXTURES / "posterior_format_2_counts.nc")
    change(stored).to_netcdf(tmp_path / "posterior.nc", engine="scipy")
    with pytest.raises(bcd_jax.InputError, match="damaged"):
        bcd_jax.load_posterior(tmp_path)
