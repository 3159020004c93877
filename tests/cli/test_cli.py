import shlex
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest
from helpers import SMALL, SMALL_FLAGS

import bcd_jax
from bcd_jax.cli import main
from bcd_jax.sweeps import program

pytestmark = pytest.mark.usefixtures("short_runs")

SWEEP = "sweep --learner cm"


@pytest.fixture
def no_work(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(program, "cached_program", lambda *_: pytest.fail("work began"))


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *(
            (f"{SWEEP} --lam 0 --epsilon 1 {bad}", "--epsilon")
            for bad in ["0", "-1", "-1e-3", "nan", "inf", "1e9", "1", "x"]
        ),
        *(
            (f"{SWEEP} --lam {bad}", "--lam")
            for bad in ("-0.1", "1.0001", "nan", "-inf", "0,5", "")
        ),
        (SWEEP, "--lam"),
        (f"{SWEEP} --lam 0 --observational", "--observational"),
        (f"{SWEEP} --observational --restore", "--restore"),
        (f"{SWEEP} --order X1", "--order"),
        ("sweep --lam 0", "--learner"),
        ("sweep --lam 0 --learner pc", "--learner"),
        *(
            (f"{SWEEP} --lam 0 {bad}", bad.split()[0])
            for bad in (
                "--categories 1",
                "--categories 40000",
                "--runs 0",
                "--runs 1.5",
                "--runs 2000000000",
                "--runs 99999999999999999999",
                "--epochs 0",
                "--batches-per-epoch 0",
                "--batches-per-epoch 2000000000",
                "--batch-size -3",
                "--learning-rate nan",
                "--temperature 0",
                "--adam-b2 1",
                "--initial-belief 1",
                "--gate fuzzy",
                "--direction up",
                "--seed -1",
                "--workers 0",
                "--chunk-size 2000000000",
                "--coordinator 127.0.0.1:1",
                "--coordinator 127.0.0.1 --processes 2 --process-id 0",
                "--process-id 2 --coordinator 127.0.0.1:1 --processes 2",
                "--distributed --processes 2",
                "--epsilom 1",
                f"--out {__file__}",
                f"--out {__file__}/below",
            )
        ),
        ("sweep --learner enco --observational", "--observational"),
        ("sweep --learner enco --lam 0 --temperature 1", "--temperature"),
        ("sweep --learner meta-transfer --lam 0 --reset never", "--reset"),
        ("audit pc", "method"),
        ("audit missing.py:f", "missing.py"),
        ("audit cm --runs 21", "--runs"),
        ("audit cm --rows 0", "--rows"),
        ("audit cm --rows 2000000000", "--rows"),
        ("audit cm --hidden 8", "--hidden"),
        (f"audit cm --out {__file__}/below", "--out"),
        ("reproduce --threads 0", "--threads"),
        ("score a b --threads many", "--threads"),
        ("reproduce --figures 2", "--figures"),
        ("reproduce --runs 0", "--runs"),
        ("reproduce --runs 2000000000", "--runs"),
        (f"reproduce --out {__file__}/below", "--out"),
    ],
)
def test_bad_input_gets_one_line_naming_the_flag_before_any_work(command, flag, capsys, tmp_path):
    assert main(command.split()) == 2
    out, error = capsys.readouterr()
    assert not out
    assert error.count("\n") == 1
    assert flag in error
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("command", [f"{SWEEP} --lam 0", "reproduce --quick", "audit mm"])
def test_an_earlier_result_is_not_overwritten(command, tmp_path, capsys):
    (tmp_path / "summary.csv").write_text("earlier")
    assert main([*command.split(), "--out", "."]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_command_gives_what_the_function_gives(tmp_path, capsys):
    flags = shlex.split("--epsilon 0.5 2 --lam 0.2 --runs 5 --seed 9 --temperature 1")
    assert main([*SWEEP.split(), *flags, *SMALL_FLAGS, "--out", str(tmp_path)]) == 0
    out, error = capsys.readouterr()
    assert "summary.csv" in out
    assert "left" in error
    same = bcd_jax.sweep("cm", epsilon=[0.5, 2], lam=0.2, runs=5, seed=9, temperature=1, **SMALL)
    expected = bcd_jax.summarize(same).assign(format_version=1)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), expected)


@pytest.mark.slow
def test_the_benchmark_script_takes_the_same_flags(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "run_sweep.py"
    flags = ["--learner", "mm", "--observational", "--runs", "1", "--quiet", *SMALL_FLAGS]
    done = subprocess.run([sys.executable, script, *flags, "--out", tmp_path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    header, row = (tmp_path / "summary.csv").read_text().splitlines()
    assert header.startswith("learner,epsilon,lambda,runs,mean,sem")
    assert row.startswith("mm,1.0,,1,0.")
    assert "nan" not in row.lower()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bcd_jax", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"jax", "numpy", "pandas", "matplotlib"}


@pytest.mark.usefixtures("no_work")
def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"--coordinator 127.0.0.1:{taken.getsockname()[1]} --processes 2 --process-id 0"
        assert main(f"{SWEEP} --lam 0 {flags}".split()) == 2
    assert "already in use" in capsys.readouterr().err


@pytest.mark.usefixtures("no_work")
def test_distributed_leaves_it_to_jax_to_find_the_cluster(monkeypatch, capsys):
    def no_cluster(**settings):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", no_cluster)
    monkeypatch.setattr(jax.config, "update", lambda name, value: None)
    assert main(f"{SWEEP} --lam 0 --distributed".split()) == 2
    assert "--distributed found no cluster" in capsys.readouterr().err
