"""No command loses what is in its folder, or leaves anything behind."""

import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bcd_jax
from bcd_jax import InputError
from bcd_jax.cli import main
from bcd_jax.files import formats, output
from bcd_jax.files.output import output_folder, sole_writer

POSTERIOR = Path(__file__).parents[1] / "fixtures" / "posterior_format_3.nc"
GRAPH = ["edges.csv", "report.html"]
RESULTS = {
    "audit mm": ["verdict.json", "summary.csv", "report.html"],
    "discover table.csv": GRAPH,
    "reproduce --quick": ["claims.csv", "summary.csv", "report.html"],
    "sweep --learner cm --lam 0": ["sweep.nc", "summary.csv"],
}
CLASHES = [(a, b) for a in RESULTS for b in RESULTS if a != b and {*RESULTS[a]} & {*RESULTS[b]}]


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write(folder, names, content=b"old", overwrite=True):
    with output_folder(folder, names, overwrite) as scratch:
        for name in names:
            (scratch / name).write_bytes(content)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    table.to_csv("table.csv", index=False)
    Path("known.txt").write_text("a before b\n")
    Path("truth.csv").write_text("cause,effect\na,b\n")
    shutil.copy(POSTERIOR, "stored.nc")
    Path("out").mkdir()
    return tmp_path


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    ("command", "given", "name"),
    [
        ("discover {}", "table.csv", "edges.csv"),
        ("discover table.csv --knowledge {}", "known.txt", "graph.dot"),
        ("score {} truth.csv", "truth.csv", "score.json"),
        ("score stored.nc stored.nc {}", "stored.nc", "score.json"),
        ("suggest {}", "stored.nc", "suggestions.csv"),
    ],
)
def test_no_command_replaces_its_own_input(here, capsys, command, given, name, linked):
    path = Path(shutil.copy(given, Path("out", name)))
    if linked:
        (path := Path("link")).symlink_to(Path("out", name))
    before = contents(here)
    assert main([*command.format(path).split(), "--out", str(here / "out"), "--overwrite"]) == 2
    assert f"its own input, {here / 'out' / name}" in capsys.readouterr().err
    assert contents(here) == before


def test_an_effect_spares_its_input_too(here, monkeypatch):
    found = SimpleNamespace(cause="a", outcome="b", values=(0, 1))
    monkeypatch.setattr(bcd_jax.Posterior, "effect", lambda *_, **__: found)
    stored = shutil.copy(POSTERIOR, "out/effect.json")
    with pytest.raises(InputError, match="its own input"):
        bcd_jax.effect(stored, "a", "b", out="out", overwrite=True)


@pytest.mark.parametrize(("first", "second"), CLASHES)
def test_no_command_replaces_a_part_of_anothers_result(here, capsys, first, second):
    write("out", RESULTS[first])
    assert main([*second.split(), "--out", "out", "--overwrite"]) == 2
    assert f"holds a result of bcd {first.split()[0]}" in capsys.readouterr().err
    assert contents(here / "out") == dict.fromkeys(RESULTS[first], b"old")


def test_what_was_made_from_an_old_graph_is_set_aside(here):
    for number in (1, 2):
        bcd_jax.score("truth.csv", "truth.csv", out="out")
        bcd_jax.suggest("stored.nc", out="out")
        Path("out/effect.json").write_text("{}")
        made = {k: v for k, v in contents(here / "out").items() if "/" not in k and k not in GRAPH}
        with pytest.raises(InputError, match="`overwrite`"):
            write("out", GRAPH, overwrite=False)
        with pytest.warns(UserWarning, match=f"moved score.json, .* to out.outdated-{number}"):
            write("out", GRAPH)
        assert {file.name for file in Path("out").iterdir() if file.is_file()} == set(GRAPH)
        assert contents(here / "out" / f"outdated-{number}") == made


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("edges.csv", lambda file: formats.save_table(pd.DataFrame({"x": range(9999)}), file)),
        ("a.nc", lambda file: formats.save_dataset(xr.Dataset({"x": np.ones(9999)}), file)),
        ("a.pdf", lambda file: Figure().text(0, 0, "x" * 99).figure.savefig(file)),
        ("report.html", lambda file: file.write_text("x" * 9999)),
    ],
)
def test_a_failed_write_names_its_file_and_spares_the_earlier_result(tmp_path, name, save):
    resource = pytest.importorskip("resource")
    write(tmp_path, [name])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk():
        with output_folder(tmp_path, [name], True) as scratch:
            (scratch / "first").touch()
            os.utime(scratch / "first", (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            try:
                save(scratch / name)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(OSError, match=re.escape(f"too large: {str(tmp_path / name)!r}")):
        fill_the_disk()
    assert contents(tmp_path) == {name: b"old"}


def test_a_result_that_cannot_move_in_is_kept_for_good(tmp_path, monkeypatch):
    def in_use(file, unlink=Path.unlink, **options):
        if file.name == "a":  # as on Windows, while a spreadsheet has it open
            raise PermissionError(errno.EACCES, "in use", str(file))
        unlink(file, **options)

    write(tmp_path, ["a"])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", in_use)
        with pytest.raises(PermissionError) as error:
            write(tmp_path, ["a"], b"new")
    write(tmp_path, ["b"])
    kept = Path(error.value.__notes__[0].split("kept in ")[1])
    assert contents(tmp_path) == {"a": b"old", "b": b"old", f"{kept.name}/a": b"new"}


# Takes the folder as a sweep does, on a file system without flock, and waits to be killed.
HOLDER = """
import errno, fcntl, pathlib, socket, sys
from bcd_jax.files import output
def no_flock(*_):
    raise OSError(errno.ENOSYS, "not implemented")
fcntl.flock, output._LEASE_SECONDS = no_flock, 0.5
if sys.argv[2] == "elsewhere":
    socket.gethostname = lambda: "elsewhere"
with output.sole_writer(pathlib.Path(sys.argv[1])):
    with output.output_folder(sys.argv[1], ["a"], False) as scratch:
        (scratch / "a").write_text("half")
        print(flush=True)
        input()
"""


@pytest.fixture
def holder(tmp_path, request, monkeypatch):
    pytest.importorskip("fcntl")
    monkeypatch.setattr(output, "_LEASE_SECONDS", 0.5)
    command = [sys.executable, "-c", HOLDER, tmp_path, getattr(request, "param", "here")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


def test_the_next_command_clears_away_a_killed_ones_files_but_not_a_running_ones(tmp_path, holder):
    write(tmp_path, ["b"])
    assert b"half" in contents(tmp_path).values()
    holder.kill()
    holder.wait()
    write(tmp_path, ["b"])
    assert not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize("holder", ["here", "elsewhere"], indirect=True)
def test_a_killed_writer_does_not_block_the_next(tmp_path, holder):
    holder.kill()
    holder.wait()
    (tmp_path / ".lock").touch()  # as earlier releases left it
    with sole_writer(tmp_path):
        assert f"pid={os.getpid()}" in (tmp_path / ".lease").read_text()
    assert not (tmp_path / ".lease").exists()


def test_a_writer_whose_lease_was_taken_says_so(tmp_path):
    def write():
        with sole_writer(tmp_path):
            (tmp_path / ".lease").unlink()
            (tmp_path / "gone" / "chunk").write_text("")

    with pytest.raises(OSError, match="another process took over"):
        write()
