"""The audit of a method that judges one pair of categorical variables under interventions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax._base.progress import show_progress
from bcd_jax.audits import methods, pair_data
from bcd_jax.audits.methods import Answers, Audit, Case, Failure, NotAnAnswer, digest_of
from bcd_jax.audits.pair_data import REFERENCES, AuditPlan, DataShape
from bcd_jax.audits.pair_rule import ENTROPY_AXIS, Grid, Point, assess_grid, correctness, make_grid
from bcd_jax.audits.verdicts import Verdicts, Wording, document, entry
from bcd_jax.learners import REGISTRY
from bcd_jax.learners.base import PairLearner
from bcd_jax.learners.supplied import Supplied, describe, load
from bcd_jax.sweeps.execute import execute
from bcd_jax.sweeps.layout import choose_layout
from bcd_jax.sweeps.plan import stored_options, with_options
from bcd_jax.sweeps.runs import FinishedRuns
from bcd_jax.training import Learner

PairMethod = Callable[[np.ndarray, np.ndarray], float] | PairLearner | Learner

_USUAL_RUNS = 100
_BIASES = {
    "entropy": Wording("Entropy", "from the lowest ε to the highest", "ε"),
    "shift": Wording("Shift", "from the lowest λ to the highest", "λ"),
}


class PairAudit(Audit):
    """An answer is the probability that column 0 causes column 1."""

    answer_shape = ()

    def __init__(
        self,
        method: Any,
        shape: DataShape,
        runs: int | None,
        seed: int,
        options: dict[str, Any],
        progress: bool,
    ) -> None:
        self.runs = checks.whole("runs", _USUAL_RUNS if runs is None else runs, least=20)
        self.shape, self.seed, self._progress = shape, checks.seed(seed), progress
        if self.runs % 2:
            raise InputError(f"`runs` must be even, so that half have swapped columns, got {runs}")
        one_run = 64 * (shape.interventions + 1) * (shape.rows + 2 * shape.categories**2)
        advice = "lower `runs`, `rows`, `interventions` or `categories`"
        require_memory(one_run + 10_000 * self.runs, "the audit needs", advice)

        name, self.method = resolve(method, shape)
        self.resumes = methods.is_function(self.method)
        self.name = name + " (yours)" * (name in REFERENCES)
        if isinstance(self.method, PairLearner) and not isinstance(self.method, Supplied):
            self.method = with_options(self.method, options)
            options = stored_options(self.method)
        elif options:
            raise InputError(f"`{next(iter(options))}` is an option of the built-in learners only")
        self.settings = {**shape._asdict(), "seed": self.seed, **options}
        self._swapped = tuple(pair_data.is_swapped(self.seed, run) for run in range(self.runs))

    @functools.cached_property
    def grid(self) -> Grid:
        with show_progress("Balancing the shifts", len(ENTROPY_AXIS), self._progress) as advance:
            return make_grid(self.shape.categories, advance)

    @property
    def points(self) -> list[Point]:
        return self.grid.points

    def cases(self) -> Iterator[Case]:
        for place, point in enumerate(self.points):
            for run in range(self.runs):
                data = pair_data.data_of_run(*point, self.seed, run, self.shape)
                others = pair_data.reference_answers(*data, point.epsilon, self.shape.categories)
                # Two points can draw the same data, and each is to have an answer of its own.
                digest = digest_of(np.array([place, run]), *data)
                yield Case(place, run, data, digest, {"references": others})

    def caller(self) -> Callable[[Case], Any]:
        """A learner is trained on all cases at once, and each then looks up its answer."""
        if not isinstance(self.method, PairLearner):
            return super().caller()
        answers = self._train()
        return lambda case: answers[case.point, case.run]

    def read(self, returned: Any) -> np.ndarray:
        try:
            # An array of one number is as good as the number. Text that spells one is not.
            is_text = isinstance(returned, str | bytes)
            answer = np.nan if is_text else float(np.asarray(returned).item())
        except (TypeError, ValueError, RuntimeError):
            answer = np.nan
        if not 0 <= answer <= 1:
            shown = repr(returned.item() if isinstance(returned, np.generic) else returned)
            raise NotAnAnswer(f"{' '.join(shown.split())[:80]}, not a probability in [0, 1],")
        return np.array(answer)

    def reason_to_stop(self, failures: list[Failure], asked: int) -> str:
        """The rule compares each run with itself at other points, so none can be left out."""
        place, run, message = failures[0]
        point, usual = self.points[place], DataShape()._asdict()
        unusual = {k: v for k, v in self.shape._asdict().items() if v != usual[k]}
        arguments = point._asdict() | {"seed": self.seed, "run": run} | unusual
        return (
            f"the method {message} at ε = {point.epsilon}, λ = {point.lam}, seed {self.seed}; "
            f"{methods.call_text('audit_data', arguments)} gives that run's data"
        )

    def judge(self, answers: Answers) -> Verdicts:
        said = np.stack([answers.values, *np.moveaxis(answers.facts["references"], -1, 0)])
        in_truth = np.where(self._swapped, 1 - said, said)  # [method or reference, point, run]
        beliefs = dict(zip([self.name, *REFERENCES], in_truth, strict=True))
        entries = {name: self._entry(correctness(belief)) for name, belief in beliefs.items()}
        verdict = document(entries, {"runs": self.runs, **self.settings})
        summary = pd.concat((self._rows(*one) for one in beliefs.items()), ignore_index=True)
        headline = f"{verdict['accuracy']:.1%} right over the ε × λ map."
        return Verdicts(verdict, summary, headline, _BIASES, REFERENCES)

    def _entry(self, correct: np.ndarray) -> dict[str, Any]:
        accuracy = float(correct[self.grid.places(self.grid.map)].mean())
        return entry(accuracy, {bias: assess_grid(correct, self.grid, bias) for bias in _BIASES})

    def _rows(self, name: str, belief: np.ndarray) -> pd.DataFrame:
        correct, parts = correctness(belief), self.grid._asdict()
        columns = {
            "learner": name,
            "epsilon": [point.epsilon for point in self.points],
            "lambda": [point.lam for point in self.points],
            "runs": self.runs,
            "mean": belief.mean(axis=1),
            "sem": belief.std(axis=1, ddof=1) / self.runs**0.5,
            "accuracy": correct.mean(axis=1),
            "accuracy_sem": correct.std(axis=1, ddof=1) / self.runs**0.5,
            "part": [" ".join(k for k in parts if point in parts[k]) for point in self.points],
        }
        return pd.DataFrame(columns)

    def _train(self) -> np.ndarray:
        """The learner's answers, as [point, run]."""
        epsilon, lam = zip(*self.points, strict=True)
        plan = AuditPlan(
            learner=self.method,
            epsilon=epsilon,
            lam=lam,
            order=None,
            runs=self.runs,
            categories=self.shape.categories,
            variables=None,
            direction="forward",
            restore=False,
            seed=self.seed,
            varied=(),
            swapped=self._swapped,
        )
        finished, is_users = FinishedRuns(plan), isinstance(self.method, Supplied)
        try:
            layout = choose_layout(plan)
            title = f"Training {self.name}: {plan.total_runs:,} runs on {layout}"
            with show_progress(title, finished.work_left, self._progress) as advance:
                execute(finished, layout, advance, require_finite=not is_users)
        except Exception as error:
            if not is_users:
                raise
            # Tracing fails alike for every run, so the first one repeats it.
            failure = Failure(0, 0, f"raised {describe(error)}")
            raise InputError(self.reason_to_stop([failure], 1)) from error
        return finished.outcome()["answer"][:, 0]


def resolve(method: Any, shape: DataShape) -> tuple[str, Any]:
    """A name for the method, and either a vectorised learner or a function to call."""
    if isinstance(method, str) and method in REGISTRY:
        method = REGISTRY[method]()
    name, method = load(method)
    if isinstance(method, PairLearner):
        return name or method.name, method
    if isinstance(method, Learner):
        supplied = Supplied.of(method, name, epochs=shape.interventions + 1, rows=shape.rows)
        return supplied.name, supplied
    if methods.is_function(method):
        if methods.takes(method, 1) and not methods.takes(method, 2):
            raise InputError(
                "`method` takes one argument, and a method for a pair takes two. If it takes a "
                "table and returns a graph, give the number of columns as `variables`"
            )
        return name or methods.name_of(method), method
    raise InputError(
        f"`method` must be one of {', '.join(REGISTRY)}, FILE.py:NAME, a Learner or a function "
        f"f(data, targets), got {method!r}"
    )
