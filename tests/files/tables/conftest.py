import pytest

from bcd_jax.files.tables import apart


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Writes text or bytes to a file whose name says nothing of its form."""
    path = tmp_path_factory.mktemp("tables") / "table"

    def write(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def one_process(monkeypatch):
    """Saves the start of a process for each file, and lets the readers see patched limits."""
    monkeypatch.setattr(apart, "_run", lambda reader, *arguments: reader(*arguments))
