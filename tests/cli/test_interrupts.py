"""Ctrl-C. Work that never ends stands in for a compilation, so that no test needs a clock."""

import concurrent.futures
import contextlib
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import bcd_jax
from bcd_jax._base.machine import threads
from bcd_jax.discovery import restarts, variational
from bcd_jax.discovery.design import make_design
from bcd_jax.discovery.options import VariationalOptions
from bcd_jax.files.tables.read import read_table
from bcd_jax.sweeps import workers

PATIENCE = 120  # seconds, after which a test gives up


@pytest.fixture
def stuck():
    """A job that ends only with the test."""

    class Stuck:
        begun, released, ended = (threading.Event() for _ in range(3))

        def __call__(self, *_):
            self.begun.set()
            self.released.wait(PATIENCE)
            self.ended.set()

    yield Stuck()
    Stuck.released.set()


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_pool_drops_its_queue_and_does_not_wait_for_a_running_job(stuck):
    jobs = []

    def work():
        with threads(1) as pool:
            jobs.extend(pool.submit(stuck) for _ in range(2))
            interrupt(stuck.begun.wait(PATIENCE))

    with pytest.raises(KeyboardInterrupt):
        work()
    assert (jobs[0].running(), jobs[1].cancelled()) == (True, True)


def test_a_sweep_does_not_wait_for_its_compilation(stuck, monkeypatch):
    monkeypatch.setattr(workers, "chunk_program", stuck)
    monkeypatch.setattr(workers, "wait", lambda *_: interrupt(stuck.begun.wait(PATIENCE)))
    with pytest.raises(KeyboardInterrupt):
        bcd_jax.sweep("cm", lam=0.5, workers=1, progress=False)
    assert not stuck.ended.is_set()


def test_the_variational_restarts_end_with_their_round(stuck, monkeypatch):
    rounds = []

    def train_rounds(*_):
        while len(rounds) < 100:
            rounds.append(stuck())
            yield

    class Interrupted(concurrent.futures.ThreadPoolExecutor):
        def map(self, function, batches):
            interrupt(self.submit(function, batches[0]))

    monkeypatch.setattr(variational, "train_rounds", train_rounds)
    table = read_table(pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3))))
    with Interrupted(1) as pool:
        monkeypatch.setattr(restarts, "cores", lambda needed: contextlib.nullcontext(pool))
        with pytest.raises(KeyboardInterrupt):
            variational._train(VariationalOptions(), make_design(table), None, print)
        stuck.released.set()
    assert len(rounds) == 1


# `bcd`, with a stand-in for a command's work, which sends the signal to its own process.
COMMAND = """
import os, signal, sys, threading, time
import bcd_jax.cli.score
from bcd_jax._base.machine import threads

def send():
    os.kill(os.getpid(), int(sys.argv[2]))
    time.sleep(0.01)

def in_a_pool():
    with threads(1) as pool:
        pool.submit(lambda: (send(), threading.Event().wait())).result()

def twice():
    try:
        in_a_pool()
    finally:
        send()
        print("saved")

def in_a_finaliser():
    type("Garbage", (), {"__del__": lambda self: send()})()
    while True:
        time.sleep(0.01)

def in_an_import():
    try:
        in_a_pool()
    except BaseException:
        raise ImportError("initialization failed")

def while_writing():
    from bcd_jax.files.output import output_folder
    with output_folder(".", ["result"], False) as scratch:
        (scratch / "result").touch()
        in_a_pool()

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which nohup ignores
bcd_jax.cli.signals._SECONDS_TO_SAVE = 3600
bcd_jax.cli.score.run = lambda **_: globals()[sys.argv[1]]()
sys.exit(bcd_jax.cli.main(["score", "a", "b"]))
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send these signals")
@pytest.mark.parametrize("when", ["in_a_pool", "twice", "in_a_finaliser", "in_an_import"])
@pytest.mark.parametrize(
    ("number", "word"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")]
)
def test_a_signal_ends_a_command_with_one_line(when, number, word):
    command = [sys.executable, "-c", COMMAND, when, str(number.value)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (128 + number, f"bcd: error: {word}\n")
    assert done.stdout == "saved\n" * (when == "twice")


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send these signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_nothing_in_its_folder(name, tmp_path):
    number = signal.Signals[name].value
    command = [sys.executable, "-c", COMMAND, "while_writing", str(number)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 128 + number
    assert not list(tmp_path.iterdir())
