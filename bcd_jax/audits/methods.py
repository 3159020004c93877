"""The one loop that asks a user's method about every case of an audit."""

import abc
import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import show_progress
from bcd_jax.audits.verdicts import Verdicts
from bcd_jax.learners.supplied import describe


class Case(NamedTuple):
    """One run's data at one of an audit's points."""

    point: int
    run: int
    arguments: tuple[Any, ...]  # of the method
    digest: str  # of the data, by which an unfinished audit finds its answer again
    facts: dict[str, np.ndarray]  # what the verdicts need of the data, which is not kept


class Failure(NamedTuple):
    point: int
    run: int
    message: str  # completes "the method …"


class Answers(NamedTuple):
    values: np.ndarray  # [point, run, ...], NaN where the method failed
    facts: dict[str, np.ndarray]  # each [point, run, ...]
    failures: list[Failure]


class NotAnAnswer(Exception):
    """The message completes "the method returned …"."""


class Audit(abc.ABC):
    """A checked method, the data that it is to be given, and how its answers are judged."""

    name: str  # of the method
    method: Any
    resumes: bool  # a learner does not, since a change in its code may not show
    runs: int
    settings: dict[str, Any]  # the arguments of `bcd_jax.audit` on which a run depends
    answer_shape: tuple[int, ...]

    @property
    @abc.abstractmethod
    def points(self) -> Sequence[Any]:
        """The settings of the biases. Each run is repeated at all of them."""

    @abc.abstractmethod
    def cases(self) -> Iterator[Case]:
        """Every run at every point, in the order in which the method meets them."""

    @abc.abstractmethod
    def read(self, returned: Any) -> np.ndarray:
        """What the method returned as finite numbers, or else raise `NotAnAnswer`."""

    @abc.abstractmethod
    def reason_to_stop(self, failures: list[Failure], asked: int) -> str | None:
        """After each failure. Without a reason, that case is left out and the audit goes on."""

    @abc.abstractmethod
    def judge(self, answers: Answers) -> Verdicts:
        """Of the method and of the references that it is shown beside."""

    def caller(self) -> Callable[[Case], Any]:
        """What gives the method's answer to a case."""
        return lambda case: self.method(*case.arguments)


def digest_of(*parts: np.ndarray) -> str:
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]


def collect(audit: Audit, kept: MutableMapping[str, np.ndarray], progress: bool) -> Answers:
    """`kept` has earlier answers under the digests of their cases, and takes each new one."""
    grid, call = (len(audit.points), audit.runs), audit.caller()
    answers = Answers(np.full((*grid, *audit.answer_shape), np.nan), {}, [])
    total = grid[0] * grid[1]
    with show_progress(f"Auditing {audit.name} on {total:,} cases", total, progress) as advance:
        for asked, case in enumerate(audit.cases(), 1):
            for name, fact in case.facts.items():
                if name not in answers.facts:
                    answers.facts[name] = np.empty((*grid, *fact.shape), fact.dtype)
                answers.facts[name][case.point, case.run] = fact
            answer = kept[case.digest] if case.digest in kept else _ask(audit, call, case)
            if isinstance(answer, BaseException):
                answers.failures.append(Failure(case.point, case.run, _message(answer)))
                if reason := audit.reason_to_stop(answers.failures, asked):
                    kept.clear()  # The method will be mended, and may then answer otherwise.
                    raise InputError(reason) from answer
            else:
                answers.values[case.point, case.run] = kept.setdefault(case.digest, answer)
            advance(1)
    return answers


def _ask(audit: Audit, call: Callable[[Case], Any], case: Case) -> np.ndarray | BaseException:
    try:
        return audit.read(call(case))
    except BaseException as error:
        # A library written in Rust fails with a PanicException, which is not an Exception.
        if isinstance(error, Exception | SystemExit) or type(error).__name__ == "PanicException":
            return error
        raise


def _message(error: BaseException) -> str:
    return f"returned {error}" if isinstance(error, NotAnAnswer) else f"raised {describe(error)}"


def is_function(method: Any) -> bool:
    return callable(method) and not isinstance(method, type)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # compiled code need not say, so the call will show
        pass
    return True


def fingerprint(function: Any) -> str:
    """Changes with the function's source, the file around it, and the arguments bound to it."""
    parts = []
    while isinstance(function, functools.partial):
        bound = [*enumerate(function.args), *function.keywords.items()]
        # Other objects show an address, which differs in the next process.
        parts += [f"{key}={value}" for key, value in bound if isinstance(value, int | float | str)]
        function = function.func
    owner = function if inspect.isroutine(function) else type(function)
    for code in (owner, inspect.getmodule(owner)):
        with contextlib.suppress(OSError, TypeError):  # compiled, or typed at a prompt
            parts.append(inspect.getsource(code))  # type: ignore[arg-type]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def call_text(function: str, arguments: dict[str, Any]) -> str:
    """The Python that gives a case's data again."""
    return f"bcd_jax.{function}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"
