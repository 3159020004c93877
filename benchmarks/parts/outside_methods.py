"""The methods of `benchmarks.outside`: ours, and peers from their authors' libraries."""

import contextlib
import importlib
import random
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

import bcd_jax
from benchmarks.parts.outside_tables import Problem


class Answer(NamedTuple):
    """Matrices are [d, d], row = cause. A peer's undirected edge is a half in each direction."""

    graph: np.ndarray
    probability: np.ndarray  # a peer has none, so its graph is taken at its word
    cpu_seconds: float


class OutOfTime(BaseException):
    """Not an Exception, so that a peer's own handlers let it through."""


class Peer(NamedTuple):
    module: str
    find: Callable[[Any, np.ndarray], np.ndarray]  # the module and the rows → the graph


def _flop(module: Any, rows: np.ndarray) -> np.ndarray:
    """With the penalty and the restarts of its README."""
    marks = np.asarray(module.flop(rows, 2.0, restarts=50))
    return (marks == 1) + (marks == 2) / 2


def _pc(module: Any, rows: np.ndarray) -> np.ndarray:
    return _from_endpoints(module.pc(rows, show_progress=False).G.graph)


def _boss(module: Any, rows: np.ndarray) -> np.ndarray:
    random.seed(0)  # it shuffles the columns with the global generator
    return _from_endpoints(module.boss(rows, verbose=False).graph)


def _direct_lingam(module: Any, rows: np.ndarray) -> np.ndarray:
    return (module.DirectLiNGAM().fit(rows).adjacency_matrix_.T != 0).astype(float)


def _from_endpoints(marks: np.ndarray) -> np.ndarray:
    """causal-learn gives the mark at i of the edge between i and j: −1 a tail, and 1 a head."""
    return ((marks == -1) & (marks.T == 1)) + ((marks != 0) & (marks == marks.T)) / 2


OURS: dict[str, dict[str, Any]] = {
    "order": {},
    "order_plain": {"plain": True},
    "variational": {"method": "variational"},
    "poster": {"method": "variational", "poster": True},
}
PEERS = {
    "flop": Peer("flopsearch", _flop),
    "pc": Peer("causallearn.search.ConstraintBased.PC", _pc),
    "boss": Peer("causallearn.search.PermutationBased.BOSS", _boss),
    "direct_lingam": Peer("lingam", _direct_lingam),
}


def load(method: str) -> Any:
    """Its module. Importing is not part of any method's time; compiling is."""
    return importlib.import_module(
        PEERS[method].module if method in PEERS else "bcd_jax.api.discover"
    )


def answer(method: str, problem: Problem, peer_seconds: float) -> Answer:
    """Raises OutOfTime once a peer has used `peer_seconds` of CPU time."""
    module, start = load(method), time.process_time()
    if method in PEERS:
        rows = problem.numbers()
        with threadpoolctl.threadpool_limits(1), _cpu_limit(peer_seconds):
            graph = probability = PEERS[method].find(module, rows)
    else:
        arguments = problem.arguments() | OURS[method]
        posterior = bcd_jax.discover(problem.table(), progress=False, **arguments)
        # A column that was left out has no edges.
        graph, probability = (
            matrix.astype(float).reindex(problem.names, columns=problem.names).fillna(0).to_numpy()
            for matrix in (posterior.selected(), posterior.probabilities())
        )
    return Answer(graph, probability, time.process_time() - start)


@contextlib.contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise OutOfTime

    earlier = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
