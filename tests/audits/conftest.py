import functools

import pytest

from bcd_jax.audits.graph_data import Simulation


@pytest.fixture(scope="module", autouse=True)
def tables_made_once():
    """Many methods are audited on the same tables."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Simulation, "run", functools.cache(Simulation.run))
        yield
