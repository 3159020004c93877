import functools
import gc
import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import jax
import pytest
import threadpoolctl
from compiling import TUNED, optimise_only_the_product

from bcd_jax._base import compilation

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")

optimise_only_the_product()
# LAPACK's threads would spin on cores that the other worker needs.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpoolctl.threadpool_limits(1, "blas")
gc.set_threshold(100_000)  # as the command line does


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory, worker_id):
    """One cache for this run's workers, and for the commands and notebooks that they start.

    Name a folder in BCD_TEST_CACHE to keep it from one run to the next.
    """
    folder = tmp_path_factory.getbasetemp()
    cache = (folder if worker_id == "master" else folder.parent) / "compiled"
    settings = {
        "jax_compilation_cache_dir": os.environ.get("BCD_TEST_CACHE", str(cache)),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="module", autouse=True)
def bounded_memory():
    """JAX would otherwise keep gigabytes of programs that no later module uses."""
    yield
    jax.clear_caches()
    compilation._slot.cache_clear()


@pytest.fixture
def short_runs(monkeypatch):
    """For runs so short that optimising the product's programs would take most of the time."""
    for options in TUNED:
        monkeypatch.setitem(options, "xla_backend_optimization_level", 0)


@pytest.fixture
def long_runs():
    """For tests whose own programs do enough work to be worth optimising."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def reference():
    """The folder of values from other implementations, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("BCD_REFERENCE", default))
    if not folder.is_dir():
        pytest.skip("no reference values: set BCD_REFERENCE to their folder")
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """The folder of tables with known graphs, which is not part of the project."""
    folder = Path(os.environ.get("BCD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no tables with known graphs: set BCD_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def installed_bcd(tmp_path_factory):
    """Runs `bcd` from a wheel that is installed outside the checkout, and returns its output."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "-w", folder, Path(__file__).parents[1]], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", folder, wheel], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert str(folder) in run(sys.executable, "-Pc", "import bcd_jax; print(bcd_jax.__file__)")
    return functools.partial(run, sys.executable, folder / "bin" / "bcd")
