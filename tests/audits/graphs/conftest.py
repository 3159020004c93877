import functools

import pytest

from bcd_jax.audits.graphs.design import Design


@pytest.fixture(scope="module", autouse=True)
def tables_made_once():
    """Many methods are audited on the same tables."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Design, "run", functools.cache(Design.run))
        yield
