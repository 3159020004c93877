import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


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
