"""Messages between the processes of `jax.distributed`, through its coordinator.

Runs are independent, so no program spans processes and there are no collectives. Process 0 asks
each of the others for its finished runs twice a second. It alone reads and writes files.
"""

import collections
import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax.sweeps.runs import pack, unpack

# Under the 50 to 100 seconds after which JAX aborts the survivors, with nothing saved or explained.
PATIENCE_SECONDS = 40.0
_WAIT_MILLISECONDS = 1000  # at a time, since Ctrl-C cannot end a wait for the coordinator
_ERRORS = {error.__name__: error for error in (InputError, NumericalError, MemoryError)}
_sweeps = itertools.count()

Message = dict[str, np.ndarray]


class Hosts:
    """This process's line to process 0, or that one's lines to all the others."""

    def __init__(self, index: int = 0, count: int = 1) -> None:
        self.index, self.count = index, count
        self.peers = [0] if index else list(range(1, count))
        self._sweep = next(_sweeps) if self.peers else None
        self._numbers: collections.Counter[tuple[int, int]] = collections.Counter()

    def send(self, message: Mapping[str, Any]) -> None:
        """To every peer."""
        for peer in self.peers:
            with self._reaching(peer):
                _coordinator().key_value_set_bytes(self._next_key(self.index, peer), pack(message))

    def receive(self, peer: int, promptly: bool = False) -> Message:
        """The peer's next message. If that is its failure, it is raised here too."""
        key = self._next_key(peer, self.index)
        with self._reaching(peer):
            packed = _await(key, PATIENCE_SECONDS if promptly else math.inf)
            _coordinator().key_value_delete(key)
        message = unpack(packed)
        if "failure" in message:
            kind, text = message["failure"].tolist()
            raise _ERRORS.get(kind, ConnectionError)(f"process {peer} stopped: {text or kind}")
        return message

    def _next_key(self, sender: int, receiver: int) -> str:
        self._numbers[sender, receiver] += 1
        return f"bcd_jax/{self._sweep}/{sender}/{receiver}/{self._numbers[sender, receiver]}"

    @contextlib.contextmanager
    def _reaching(self, peer: int) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError as error:
            raise ConnectionError(
                f"process {peer} no longer answers, so it was killed or cut off: "
                f"start all {self.count} processes again"
            ) from error


@contextlib.contextmanager
def all_hosts() -> Iterator[Hosts]:
    """A block that every process enters. If it fails in one of them, it fails in all."""
    # Not `jax.process_index()`, which on a TPU follows the wiring of the chips. The process that
    # writes the files has to hold the coordinator, or it could not outlive the others.
    state = _distributed()
    if state.client is None and jax.process_count() > 1:
        raise InputError(
            f"this is one of {jax.process_count()} processes, which cannot reach each other: give "
            "`distributed`, or in Python call jax.distributed.initialize() first"
        )
    hosts = Hosts(state.process_id, state.num_processes) if state.client is not None else Hosts()
    try:
        yield hosts
    except BaseException as error:
        with contextlib.suppress(ConnectionError):
            hosts.send({"failure": [type(error).__name__, str(error)]})
        raise
    if hosts.index == 0:
        hosts.send({"finished": True})


def process_number() -> int:
    """Among all hosts. Process 0 writes the files."""
    return int(_distributed().process_id)


def _await(key: str, seconds: float) -> bytes:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return _coordinator().blocking_key_value_get_bytes(key, _WAIT_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error) or time.monotonic() >= deadline:
                raise


def _coordinator() -> Any:
    return _distributed().client


def _distributed() -> Any:
    # JAX has no public name for its key-value store, or for a process's number there. Its
    # collectives would need every process to stop training at once, and cannot time out.
    from jax._src.distributed import global_state

    return global_state
