import gc
import os
from pathlib import Path

import hypothesis
import jax
import pytest
from compiling import TUNED, optimise_only_the_product

from bcd_jax import compilation

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")

optimise_only_the_product()
gc.set_threshold(100_000)  # as the command line does


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory, worker_id):
    """One cache for this run's workers, and for the commands and notebooks that they start."""
    folder = tmp_path_factory.getbasetemp()
    cache = (folder if worker_id == "master" else folder.parent) / "compiled"
    settings = {
        "jax_compilation_cache_dir": str(cache),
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
