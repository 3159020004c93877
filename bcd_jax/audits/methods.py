"""The kinds of method that can be audited, and how each is asked for its answer."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import flax.struct
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.audits.data import DataShape, sample_data
from bcd_jax.learners import REGISTRY
from bcd_jax.learners.base import PairLearner, Run
from bcd_jax.simulate import Scenario
from bcd_jax.training import Learner, Source, train

Function = Callable[[np.ndarray, np.ndarray], float]


class Observation(NamedTuple):
    """What a user's learner sees in a round: one environment, and nothing of the truth."""

    rows: Array  # [rows, 2]
    target: Array  # []  the intervened column, or -1
    round: Array  # []  from 0, which is observational


class OnAuditData(PairLearner, kw_only=True):
    """A user's `Learner`, trained for a round on each environment of the audit's data."""

    name: ClassVar[str] = "the learner"

    learner: Learner = flax.struct.field(pytree_node=False)
    shape: DataShape = flax.struct.field(pytree_node=False)

    def run(self, key: Array, scenario: Scenario) -> Run:
        rows, targets, pair = sample_data(key, scenario, self.shape)

        def observe(index: Array) -> Observation:
            return Observation(rows[index], targets[index], index)

        source = Source(lambda _: observe(jnp.int32(0)), lambda _, last: observe(last.round + 1))
        history = train(key, self.learner, source, self.epochs).history
        if not isinstance(history, Array) or history.shape != (self.epochs,):
            raise InputError("its readout must return one number, the probability of X1 → X2")
        answer = history[-1].astype(jnp.float32)
        return Run(answer[None], answer, pair, {})

    def working_bytes(self, categories: int) -> int:
        return 4 * self.epochs * (16 * self.shape.rows + 16 * categories**2)

    def cost(self) -> int:
        return 1


def resolve(method: Any, shape: DataShape) -> tuple[str, PairLearner | Function]:
    """A name for the method, and either a vectorised learner or a function to call."""
    if isinstance(method, str) and method in REGISTRY:
        method = REGISTRY[method]()  # type: ignore[call-arg]
    name, method = from_file(method)
    if isinstance(method, PairLearner):
        return name or method.name, method
    if isinstance(method, Learner):
        hashable = method._replace(phases=tuple(method.phases))
        epochs = shape.interventions + 1
        return name or "learner", OnAuditData(learner=hashable, shape=shape, epochs=epochs)
    if is_function(method):
        if takes(method, 1) and not takes(method, 2):
            raise InputError(
                "`method` takes one argument, and a method for a pair takes two. If it takes a "
                "table and returns a graph, give the number of columns as `variables`"
            )
        return name or name_of(method), method
    raise InputError(
        f"`method` must be one of {', '.join(REGISTRY)}, FILE.py:NAME, a Learner or a function "
        f"f(data, targets), got {method!r}"
    )


def from_file(method: Any) -> tuple[str | None, Any]:
    """NAME and what it names, if the method is "FILE.py:NAME"; or else None and the method."""
    if not (isinstance(method, str) and ":" in method):
        return None, method
    file, _, name = method.rpartition(":")
    return name, _load(checks.path("method", file), name)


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


def ask(function: Function, data: np.ndarray, targets: np.ndarray, where: str) -> float:
    """Call a user's function. `where` completes the message if that goes wrong."""
    try:
        result = function(data, targets)
    except (Exception, SystemExit) as error:
        raise InputError(f"the method raised {describe(error)} {where}") from error
    try:
        # An array of one number is as good as the number. Text that spells one is not.
        answer = np.nan if isinstance(result, str | bytes) else float(np.asarray(result).item())
    except (TypeError, ValueError, RuntimeError):
        answer = np.nan
    if not 0 <= answer <= 1:
        raise not_a_probability(result, where)
    return answer


def not_a_probability(result: object, where: str) -> InputError:
    shown = " ".join(repr(result.item() if isinstance(result, np.generic) else result).split())
    return InputError(f"the method returned {shown[:80]}, not a probability in [0, 1], {where}")


def describe(error: BaseException) -> str:
    """An exception on one line, with the innermost place in code that is not a library's."""
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "site-packages" not in frame.filename
        and not frame.filename.startswith((ours, "<frozen"))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    message = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}{': ' * bool(message)}{message}{place}"


def _load(file: Path, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"_bcd_audited_{file.stem}", file)
    if not (file.is_file() and spec and spec.loader):
        raise InputError(f"`method` names {file}, which is not a Python file that exists")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As when the file is run as a script, it can import its neighbours, now or in a later call.
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {file} raised {describe(error)}") from error
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if isinstance(value, Learner) or getattr(value, "__module__", None) == spec.name
        ]
        raise InputError(f"{file} has no {name!r}; it defines {', '.join(own) or 'no function'}")
    return getattr(module, name)
