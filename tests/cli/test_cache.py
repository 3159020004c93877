"""The commands' compilation cache."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from bcd_jax._base import compilation
from bcd_jax.cli import cache

# `bcd`, with a small program in place of the study. Its flags are read before JAX is imported.
COMMAND = """
import sys, bcd_jax.cli.reproduce
def run(**_):
    import jax
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.monitoring.register_event_listener(lambda event, **_: print(event.rpartition("/")[2]))
    jax.jit(jax.lax.cumsum)(jax.device_put(jax.numpy.arange(3))).block_until_ready()
bcd_jax.cli.reproduce.run = run
sys.exit(bcd_jax.cli.main(["reproduce"]))
"""


@pytest.fixture
def settings(monkeypatch, tmp_path):
    """What the command sets in JAX, which here has no cache of its own."""
    changed = {}
    values = {"jax_compilation_cache_dir": None, "jax_enable_compilation_cache": True}
    monkeypatch.setattr(type(jax.config), "values", property(lambda _: values | changed))
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    return changed


@pytest.mark.skipif(sys.platform != "linux", reason="the cache's place is set as on Linux")
def test_a_later_command_finds_the_program_and_a_cut_entry_is_replaced(tmp_path):
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k}
    environment["XDG_CACHE_HOME"] = str(tmp_path)

    def events():
        command = [sys.executable, "-c", COMMAND]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert not done.stderr
        return done.stdout.split()

    assert "cache_hits" not in events()
    for entry in tmp_path.glob("bcd_jax/*/*-cache"):
        entry.write_bytes(entry.read_bytes()[:50])
    assert "cache_hits" not in events()
    last = events()
    assert "cache_hits" in last
    assert "cache_misses" not in last


@pytest.mark.parametrize(
    "own", [{"jax_compilation_cache_dir": "mine"}, {"jax_enable_compilation_cache": False}], ids=str
)
def test_the_users_own_settings_stand(settings, tmp_path, own):
    settings.update(own)
    cache.use_compilation_cache()
    assert settings == own
    assert not list(tmp_path.iterdir())


def test_a_cache_folder_that_cannot_be_made_is_no_obstacle(settings, tmp_path):
    (tmp_path / "bcd_jax").write_text("a file")
    cache.use_compilation_cache()
    assert not settings


def test_the_oldest_entries_go_when_the_cache_is_too_large(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 25)
    (folder := tmp_path / "bcd_jax" / "another-processor").mkdir(parents=True)
    for age in range(4):
        (folder / f"{age}-cache").write_bytes(bytes(10))
        os.utime(folder / f"{age}-cache", (0, 1000 - age))
    cache.use_compilation_cache()
    assert sorted(file.name for file in folder.iterdir()) == ["0-cache", "1-cache"]
    assert settings["jax_compilation_cache_dir"].startswith(str(tmp_path))


posix = pytest.mark.skipif(os.name != "posix", reason="only there do files have these modes")


@pytest.fixture
def entry(settings, tmp_path):
    """An entry in an earlier cache, which others can read."""
    (folder := cache._folder()).mkdir(parents=True)
    (entry := folder / "a-cache").touch()
    for place in (entry, folder, folder.parent):
        place.chmod(0o755)
    return entry


@posix
@pytest.mark.parametrize(
    ("levels_up", "mode"), [(0, 0o666), (1, 0o775), (2, 0o775), (2, 0o1777), (3, 0o777)]
)
def test_a_cache_that_others_can_write_to_is_not_used(settings, entry, levels_up, mode):
    (place := (entry, *entry.parents)[levels_up]).chmod(mode)
    for _ in range(2):  # nor is it mended, and then trusted with what they have put in
        with pytest.warns(UserWarning, match=f"others can write to {place},"):
            cache.use_compilation_cache()
    assert not settings


@posix
def test_another_users_cache_is_not_used(settings, entry, monkeypatch):
    entry.parents[1].chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    with pytest.warns(UserWarning, match="others can write"):
        cache.use_compilation_cache()
    assert not settings


@posix
@pytest.mark.filterwarnings("error")
def test_a_private_cache_is_used_under_tmp_and_with_any_umask(settings, entry, tmp_path):
    tmp_path.chmod(0o1777)
    for mode in (0o644, 0o666):
        settings.clear()
        entry.chmod(mode)
        cache.use_compilation_cache()
        assert settings["jax_compilation_cache_dir"] == str(entry.parent)


@posix
def test_a_chosen_cache_that_anyone_can_write_to_gets_a_warning(settings, tmp_path):
    tmp_path.chmod(0o777)
    settings["jax_compilation_cache_dir"] = str(tmp_path)
    with pytest.warns(UserWarning, match="anyone can write"):
        cache.use_compilation_cache()


TRACES = []


def root_of(matrix):
    TRACES.append(matrix.shape)
    return jax.numpy.linalg.cholesky(matrix)


def test_a_stored_program_is_not_traced_again_unless_it_is_damaged_or_the_source_changes(
    tmp_path, monkeypatch
):
    def traces_of_a_new_command():
        compilation._slot.cache_clear()
        TRACES.clear()
        matrix = np.float32([[4, 0], [0, 9]])
        with compilation.storing_programs(tmp_path):
            program = compilation.stored_program(root_of, compilation.SMALL_KERNELS, matrix)
        np.testing.assert_allclose(program(matrix).diagonal(), [2, 3])
        return len(TRACES)

    assert [traces_of_a_new_command() for _ in range(2)] == [1, 0]
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert [traces_of_a_new_command() for _ in range(2)] == [1, 0]
    monkeypatch.setattr(compilation, "_platform", lambda: "another source")
    assert traces_of_a_new_command() == 1
