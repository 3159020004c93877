"""The messages between processes, with threads for processes and a dict for the coordinator."""

import itertools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
from helpers import SMALL
from repeatability import assert_same_runs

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

        def state():
            return types.SimpleNamespace(
                client=coordinator, process_id=own.index, num_processes=len(changes)
            )

        with monkeypatch.context() as patch, ThreadPoolExecutor(len(changes)) as pool:
            patch.setattr(hosts, "_distributed", state)
            patch.setattr(hosts, "_sweeps", itertools.repeat(0))
            patch.setattr(execute, "_TICK_SECONDS", 0.02)
            patch.setattr(execute, "_MESSAGE_BYTES", 500)
            patch.setattr(jax, "process_count", lambda: len(changes))
            # As on a TPU, whose numbers follow its wiring and not the coordinator's.
            patch.setattr(jax, "process_index", lambda: (own.index + 1) % len(changes))
            return list(pool.map(process, range(len(changes)))), coordinator

    return together


@pytest.mark.parametrize("runs", [50, 1], ids=["an uneven grid", "fewer runs than processes"])
def test_three_processes_give_the_coordinators_process_what_one_would_get(together, runs):
    (first, *others), coordinator = together(*[{"runs": runs}] * 3)
    assert_same_runs(first, bcd_jax.sweep(**GRID | {"runs": runs}))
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


def test_hosts_of_a_tpu_that_have_no_coordinator_are_told_to_join(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(InputError, match=r"one of 4 processes.*`distributed`"):
        bcd_jax.sweep(**GRID)


def test_a_long_wait_is_made_of_short_ones_so_that_ctrl_c_gets_through(monkeypatch):
    waits = []

    def get(key, milliseconds):
        waits.append(milliseconds)
        if len(waits) < 3:
            raise jax.errors.JaxRuntimeError("DEADLINE_EXCEEDED: GetKeyValue() timed out")
        return b"late"

    coordinator = types.SimpleNamespace(blocking_key_value_get_bytes=get)
    monkeypatch.setattr(hosts, "_coordinator", lambda: coordinator)
    assert hosts._await("key", seconds=3600) == b"late"
    assert max(waits) <= 1000
