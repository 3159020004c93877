"""Collects the answers of a method and of the references, for every run of an audit."""

from collections.abc import Callable

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import show_progress
from bcd_jax.audits import methods, references
from bcd_jax.audits.data import DataShape, data_of_run
from bcd_jax.audits.design import AuditPlan, Design, Point, is_swapped
from bcd_jax.learners.base import PairLearner
from bcd_jax.sweeps.execute import execute
from bcd_jax.sweeps.layout import choose_layout
from bcd_jax.sweeps.program import within_memory
from bcd_jax.sweeps.runs import Tally


def beliefs(
    name: str,
    subject: PairLearner | methods.Function,
    design: Design,
    shape: DataShape,
    runs: int,
    seed: int,
    progress: bool,
) -> np.ndarray:
    """In the true direction, as [the method and then the references, point, run]."""
    points, swapped = design.points, tuple(is_swapped(seed, run) for run in range(runs))

    def where(point: Point, run: int) -> str:
        unusual = [(k, v) for k, v in shape._asdict().items() if v != getattr(DataShape(), k)]
        arguments = [*point._asdict().items(), ("seed", seed), ("run", run), *unusual]
        call = f"bcd_jax.audit_data({', '.join(f'{k}={v}' for k, v in arguments)})"
        return f"at ε = {point.epsilon}, λ = {point.lam}, seed {seed}; {call} gives that run's data"

    answers = np.empty((1 + len(references.LABELS), len(points), runs))
    if isinstance(subject, PairLearner):
        epsilon, lam = zip(*points, strict=True)
        plan = AuditPlan(
            subject, epsilon, lam, None, runs, shape.categories, "forward", False, seed, swapped
        )
        answers[0] = _train(name, plan, where, progress)
    title = "Controls and ceiling" if isinstance(subject, PairLearner) else f"Auditing {name}"
    with show_progress(title, len(points) * runs, progress) as advance:
        for place, run in np.ndindex(len(points), runs):
            point = points[place]
            data, targets = data_of_run(*point, seed, run, shape)
            # These come first because a function may change its arguments.
            answers[1:, place, run] = references.answers(
                data, targets, point.epsilon, shape.categories
            )
            if not isinstance(subject, PairLearner):
                answers[0, place, run] = methods.ask(subject, data, targets, where(point, run))
            advance(1)
    return np.where(swapped, 1 - answers, answers)


def _train(
    name: str, plan: AuditPlan, where: Callable[[Point, int], str], progress: bool
) -> np.ndarray:
    layout, tally = choose_layout(plan), Tally(plan)
    points = [Point(*point) for point in zip(plan.epsilon, plan.lam or (), strict=True)]
    own = isinstance(plan.learner, methods.OnAuditData)
    try:
        layout = within_memory(plan, layout) if own else layout
        title = f"Auditing {name}: {plan.total_runs:,} runs on {layout}"
        with show_progress(title, tally.work_left, progress) as advance:
            execute(tally, layout, advance, require_finite=not own)
    except Exception as error:
        if not own:
            raise
        # Tracing fails alike for every run, so the first one repeats it.
        message = f"the method raised {methods.describe(error)} {where(points[0], 0)}"
        raise InputError(message) from error
    answers = tally.outcome()["answer"][:, 0]
    for place, run in np.argwhere(~((answers >= 0) & (answers <= 1)))[:1].tolist():
        raise methods.not_a_probability(answers[place, run], where(points[place], run))
    return answers
