"""A user's own method: loading it from a file, and training a `Learner` on the study's data."""

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any, ClassVar

import flax.struct
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.learners.base import PairLearner, Run, direction_belief, option
from bcd_jax.simulate import BayesNet, Scenario, sample_study
from bcd_jax.training import Learner, Source, Trained, train


class Observation(flax.struct.PyTreeNode):
    """What a user's learner sees in a round: one environment, and nothing of the truth."""

    rows: Array  # [rows, N]
    target: Array  # []  the intervened column, or -1
    round: Array  # []  from 0, which is observational
    categories: int = flax.struct.field(pytree_node=False)

    @property
    def variables(self) -> int:
        return self.rows.shape[-1]


def train_on_environments(
    key: Array, learner: Learner, rows: Array, targets: Array, categories: int
) -> Trained:
    """A round on each environment of rows [environments, rows, N]."""

    def observe(index: Array) -> Observation:
        return Observation(rows[index], targets[index], index, categories)

    source = Source(lambda _: observe(jnp.int32(0)), lambda _, last: observe(last.round + 1))
    trained = train(key, learner, source, len(rows))
    variables = rows.shape[-1]
    shapes = [(variables, variables), *[()] * (variables == 2)]
    if not isinstance(trained.history, Array) or trained.history.shape[1:] not in shapes:
        raise InputError(
            f"its readout must return the {variables} × {variables} probabilities of the edges"
            + " or one number, the probability of X1 → X2" * (variables == 2)
        )
    # A learner that has converged keeps its last answer.
    held = trained.history[jnp.minimum(jnp.arange(len(rows)), trained.rounds - 1)]
    return trained._replace(history=held.astype(jnp.float32))


class Supplied(PairLearner):
    """A user's `Learner`, with an intervention before each round but the first."""

    symbol: ClassVar[str] = "belief"
    takes_graphs: ClassVar[bool] = True
    cpu_chunk: ClassVar[int] = 8

    learner: Learner = flax.struct.field(pytree_node=False)
    name: str = flax.struct.field(pytree_node=False)  # type: ignore[misc]
    epochs: int = option(51, "rounds, each on the next environment", checks.whole)
    rows: int = option(200, "rows in an environment", checks.whole)

    @classmethod
    def of(cls, learner: Learner, name: str | None, **options: Any) -> "Supplied":
        hashable = learner._replace(phases=tuple(learner.phases))
        return cls(learner=hashable, name=name or "learner", **options)

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.name

    def run(self, key: Array, scenario: Scenario) -> Run:
        rows, targets, truth = sample_study(key, scenario, self.epochs - 1, self.rows)
        params, belief, *_ = train_on_environments(
            key, self.learner, rows, targets, scenario.categories
        )
        forward = jnp.array([[False, True], [False, False]])
        is_probability = jnp.all((belief >= 0) & (belief <= 1))
        if belief.ndim == 1 and isinstance(truth, BayesNet):
            belief = jnp.where(truth.adjacency[0, 1], belief, 1 - belief)
        elif belief.ndim > 1:
            edges = truth.adjacency if isinstance(truth, BayesNet) else forward
            belief = jnp.where(is_probability, direction_belief(belief, edges), jnp.nan)
        return Run(belief, belief[-1], truth, {}, params)


def load(method: Any, argument: str = "method") -> tuple[str | None, Any]:
    """NAME and what it names, if the method is "FILE.py:NAME"; or else None and the method."""
    if not (isinstance(method, str) and ":" in method):
        return None, method
    file, _, name = method.rpartition(":")
    return name, _from_file(checks.path(argument, file), name, argument)


def _from_file(file: Path, name: str, argument: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"_bcd_audited_{file.stem}", file)
    if not (file.is_file() and spec and spec.loader):
        raise InputError(f"`{argument}` names {file}, which is not a Python file that exists")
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
