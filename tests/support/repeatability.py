"""How closely the same runs agree when they are trained twice."""

import jax
import xarray as xr


def assert_same_runs(found, expected, identical=False):
    """Bit for bit on a CPU. An accelerator may choose other kernels, or add in another order.

    With `identical`, the attributes are the same too.
    """
    if jax.default_backend() != "cpu":
        xr.testing.assert_allclose(found, expected, atol=1e-4)
        found = found.copy(data={name: expected[name].values for name in found})
    (xr.testing.assert_identical if identical else xr.testing.assert_equal)(found, expected)
