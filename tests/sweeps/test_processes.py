"""Real processes: killed, resumed, and working together on the loopback interface."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import SMALL, SMALL_FLAGS
from repeatability import assert_same_runs

import bcd_jax
from bcd_jax.cli import main

GRID = {"epsilon": [0.5, 2.0, 3.0], "lam": 0.3, "runs": 1001}
SWEEP = ["sweep", "--learner", "cm", "--epsilon", "0.5", "2", "3", "--lam", "0.3", "--runs", "1001"]
SWEEP += [*SMALL_FLAGS, "--workers", "1"]
PAUSE = 1.0  # for each of the 94 chunks
LAUNCH = Path(__file__).parents[1] / "support" / "launch.py"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def unbroken():
    return bcd_jax.sweep("cm", **GRID, **SMALL)


@pytest.fixture
def launch():
    started = []

    def launch(out, *flags, pause=0.0):
        command = [sys.executable, LAUNCH, str(pause), *SWEEP]
        environment = {k: v for k, v in os.environ.items() if "_proxy" not in k.lower()}
        started.append(
            subprocess.Popen(
                [*command, "--out", out, *flags],
                env=environment | {"JAX_PLATFORMS": "cpu"},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def launch_two(launch, tmp_path):
    """Each has a folder of its own, as on hosts that share no disk."""

    def launch_two(pause=0.0):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        # With all three flags, JAX listens on this address alone and detects no cluster.
        flags = ["--coordinator", address, "--processes", "2", "--process-id"]
        return [launch(tmp_path / index, *flags, index, pause=pause) for index in "01"]

    return launch_two


def wait_for_a_chunk(folder, epsilon, processes):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        for file in folder.glob("chunks/sweep/runs-*.npz"):
            with np.load(file) as chunk:
                if epsilon in chunk["epsilon"]:
                    return
        for process in processes:
            assert process.poll() is None, process.communicate()
        time.sleep(0.1)
    pytest.fail("no chunk was written")


def end_of(process):
    out, error = process.communicate(timeout=300)
    return process.returncode, out, error


@pytest.mark.parametrize(
    ("number", "code", "words"),
    [
        (signal.SIGKILL, -signal.SIGKILL, ""),
        pytest.param(signal.SIGINT, 130, "interrupted. Finished runs are kept in", marks=slow),
        pytest.param(signal.SIGTERM, 143, "terminated. Finished runs are kept in", marks=slow),
    ],
)
def test_a_killed_sweep_resumes_and_gives_the_same_numbers(
    launch, unbroken, tmp_path, capsys, number, code, words
):
    process = launch(tmp_path, pause=PAUSE)
    wait_for_a_chunk(tmp_path, 0.5, [process])
    assert main([*SWEEP, "--out", str(tmp_path), "--overwrite"]) == 2
    assert f"is being written by process {process.pid} on" in capsys.readouterr().err

    process.send_signal(number)
    ended, _, error = end_of(process)
    assert ended == code
    assert words in error
    assert main([*SWEEP, "--out", str(tmp_path)]) == 0
    assert "of 3,003 runs are stored" in capsys.readouterr().err
    assert_same_runs(bcd_jax.load_sweep(tmp_path), unbroken)
    assert not (tmp_path / "chunks").exists()


def test_two_processes_outlive_a_kill_and_match_one(launch_two, unbroken, tmp_path):
    first, second = launch_two(PAUSE)
    wait_for_a_chunk(tmp_path / "0", 2.0, [first, second])  # the second one's share begins there
    second.kill()
    code, _, error = end_of(first)
    assert code == 1
    assert error.splitlines()[-1].startswith("bcd: error: process 1 no longer answers")
    assert "the same command resumes" in error

    (code, out, error), other = map(end_of, launch_two())
    assert (code, other[:2]) == (0, (0, "")), error + other[2]
    assert "Devices: 1 CPU core in each of 2 processes" in error
    assert "of 3,003 runs are stored" in error
    assert "Wrote summary.csv" in out
    result = bcd_jax.load_sweep(tmp_path / "0")
    assert_same_runs(result, unbroken)
    assert json.loads(result.attrs["machine"])["processes"] == 2
    assert not (tmp_path / "1").exists()


@slow
def test_the_others_end_when_process_0_is_killed(launch_two, unbroken, tmp_path):
    first, second = launch_two(PAUSE)
    wait_for_a_chunk(tmp_path / "0", 2.0, [first, second])
    first.kill()
    code, _, error = end_of(second)
    assert code != 0
    # JAX aborts a process whose coordinator is gone, and may get there before our message.
    assert "process 0 no longer answers" in error or "another task died" in error
    assert_same_runs(bcd_jax.sweep("cm", **GRID, **SMALL, out=tmp_path / "0"), unbroken)


ON_DEVICES = """
import json, sys, jax, bcd_jax
arguments, devices, settings = json.loads(sys.argv[2]), jax.local_devices(), dict(jax.config.values)
for count in (2, 8):
    jax.local_devices = lambda: devices[:count]
    bcd_jax.sweep(**arguments).to_netcdf(f"{sys.argv[1]}/{count}.nc", engine="scipy")
assert settings == jax.config.values
"""


@pytest.mark.parametrize(
    "learner",
    [
        {"learner": "cm", **SMALL},
        pytest.param({"learner": "meta-transfer", "epochs": 9}, marks=slow),
        pytest.param({"learner": "enco", "epochs": 2, "distribution_steps": 3}, marks=slow),
    ],
    ids=lambda arguments: arguments["learner"],
)
def test_1_2_and_8_devices_agree_even_with_64_bits_on(learner, tmp_path):
    arguments = {**GRID, "runs": 91, "progress": False, **learner}
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "8",
        "JAX_ENABLE_X64": "1",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    command = [sys.executable, "-c", ON_DEVICES, tmp_path, json.dumps(arguments)]
    subprocess.run(command, env=os.environ | settings, check=True)
    one = bcd_jax.sweep(**arguments)
    for count in (2, 8):
        several = bcd_jax.load_sweep(tmp_path / f"{count}.nc")
        assert json.loads(several.attrs["machine"])["devices"] == f"{count} CPU devices"
        xr.testing.assert_allclose(several, one, atol=1e-4)


SHARDED = """
import jax, numpy as np
from portability import assert_portable
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.program import chunk_arguments, chunk_function
arguments = chunk_arguments(make_plan("cm", lam=0.5), width=8)(np.arange(8))
print(*assert_portable(chunk_function(tuple(jax.devices())), *arguments).values())
"""


def test_a_sharded_chunk_exports_for_accelerators_and_its_devices_never_talk():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-c", SHARDED]
    modules = subprocess.check_output(command, env=environment, cwd=LAUNCH.parent, text=True)
    assert modules.count("mhlo.num_partitions = 4") == 2
    assert not re.search(r"stablehlo\.(all_|collective_|reduce_scatter)", modules)
