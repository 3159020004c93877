"""The messages between processes, with threads for processes and a dict for the coordinator."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
import xarray as xr
from helpers import SMALL

import bcd_jax
from bcd_jax import InputError, NumericalError
from bcd_jax.sweeps import execute, hosts

GRID = {"learner": "cm", "epsilon": [0.5, 2], "lam": 0.3, "runs": 50, **SMALL}


class Coordinator(dict):
    changed = threading.Condition()

    def key_value_set_bytes(self, key, value):
        with self.changed:
            assert key not in self
            self[key] = value
            self.changed.notify_all()

    def blocking_key_value_get_bytes(self, key, milliseconds):
        with self.changed:
            assert self.changed.wait_for(lambda: key in self, 120), f"nobody sent {key}"
            return self[key]

    def key_value_delete(self, key):
        del self[key]


@pytest.fixture
def together(monkeypatch):
    coordinator, own = Coordinator(), threading.local()

    def together(*changes):
        def process(index):
            own.index = index
            try:
                return bcd_jax.sweep(**GRID | changes[index])
            except Exception as error:
                return error

        with monkeypatch.context() as patch, ThreadPoolExecutor(len(changes)) as pool:
            patch.setattr(hosts, "_coordinator", lambda: coordinator)
            patch.setattr(hosts, "_sweeps", itertools.repeat(0))
            patch.setattr(execute, "_TICK_SECONDS", 0.02)
            patch.setattr(execute, "_MESSAGE_BYTES", 500)
            patch.setattr(jax, "process_count", lambda: len(changes))
            patch.setattr(jax, "process_index", lambda: own.index)
            return list(pool.map(process, range(len(changes)))), coordinator

    return together


@pytest.mark.parametrize("runs", [50, 1], ids=["an uneven grid", "fewer runs than processes"])
def test_three_processes_give_process_0_what_one_would_get(together, runs):
    (first, *others), coordinator = together(*[{"runs": runs}] * 3)
    xr.testing.assert_equal(first, bcd_jax.sweep(**GRID | {"runs": runs}))
    assert [len(other) for other in others] == [0, 0]
    assert not coordinator


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ([{}, {}, {"seed": 4}], InputError, "process 2 was given another sweep"),
        ([{}, {"workers": 0}, {}], InputError, "`workers` must be at least 1"),
        ([{"out": __file__}, {}, {}], InputError, "is a file"),
        ([{"learning_rate": 3e38}] * 3, NumericalError, "gave NaN"),
    ],
    ids=["another sweep", "a bad flag on one host", "a bad folder", "NaN"],
)
def test_a_failure_in_one_process_is_raised_in_all(together, changes, kind, words):
    errors, _ = together(*changes)
    assert [type(error) for error in errors] == [kind] * 3
    assert all(words in str(error) for error in errors)
