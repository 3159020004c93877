"""`--method order`."""

import functools
from collections.abc import Sequence

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.method import SAMPLES, Found, Task, disagreement
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import Options, option
from bcd_jax.mechanisms.bdeu import BDeu
from bcd_jax.mechanisms.families import Score
from bcd_jax.orders import exact
from bcd_jax.orders.infer import infer
from bcd_jax.tables.limits import MIN_ROWS

_PRIOR_ROWS = 1.0


class Order(Options, kw_only=True):
    """The posterior from local evidence and a sum over orders."""

    sweeps: int = option(
        200, f"length of the chains, beyond {exact.MOST_VARIABLES} columns", checks.whole
    )
    equivalent_sample_size: float = option(
        _PRIOR_ROWS,
        "rows that BDeu's prior is worth, for a categorical table",
        functools.partial(checks.within, low=1e-6, high=1e6),
    )

    def find(self, task: Task) -> Found:
        names = task.table.names
        score = self._score(task)
        continuous = task.table.kind == "continuous"
        known, notes = _without_spread_of_binaries(task) if continuous else (task.known, [])
        _require_few_parents(names, known, score)
        found = infer(score, known, task.seed, task.pool, SAMPLES, self.sweeps, task.say)
        diagnostics: dict[str, object] = {"families": found.families, "exact": found.chains is None}
        warnings = [] if continuous else _doubts_about_the_targets(task)
        if found.chains is not None:
            advice = "longer chains (the option sweeps) or prior knowledge may settle them"
            diagnostics["spread"], doubts = disagreement(names, found.chains, "chains", advice)
            warnings += doubts
        if not found.settled:
            warnings.append(
                "The search for parents was still finding new candidates when it stopped, so "
                "edges may be missing or too sure. Fewer columns or prior knowledge would help."
            )
        if full := _at_the_limit(names, known, score, found.samples):
            warnings.append(f"The search stopped at its limit on the number of parents for {full}.")
        how = "summed exactly" if found.chains is None else f"sampled by {len(found.chains)} chains"
        notes.append(f"{found.families:,} sets of parents were scored, and orders were {how}.")
        samples = dict(zip(MOMENTS, found.samples, strict=True))
        probabilities = dict(zip(KINDS, found.probabilities, strict=True))
        if not continuous:
            samples, probabilities = {"any": samples["mean"]}, {"any": probabilities["any"]}
        return Found(samples, probabilities, warnings, notes, diagnostics)

    def _score(self, task: Task) -> Score:
        table = task.table
        if table.kind == "categorical":
            return BDeu(table.values, table.targets, self.equivalent_sample_size, task.pool)
        if self.equivalent_sample_size != _PRIOR_ROWS:
            raise InputError(
                "`equivalent_sample_size` is for categorical tables, and this one is continuous: "
                "leave it out, or set `kind` to categorical"
            )
        return task.location_scale


def _doubts_about_the_targets(task: Task) -> list[str]:
    if task.table.targets.max() < 0:
        return [
            "No row has an intervention, so graphs with the same independences fit equally well: "
            "A → B cannot be told from B → A unless other edges or prior knowledge force it. The "
            "prior alone then picks the direction, even where that gives 0.9 to one side."
        ]
    if unseen := np.flatnonzero(task.used.sum(axis=1) < MIN_ROWS).tolist():
        return [
            f"Fewer than {MIN_ROWS} rows are without an intervention on "
            f"{listed(quoted(task.table.names[index]) for index in unseen)}, so the table says "
            "little or nothing of the causes there."
        ]
    return []


def _without_spread_of_binaries(task: Task) -> tuple[Constraints, list[str]]:
    """With two values, the mean sets the variance."""
    binary = np.array([len(np.unique(column)) == 2 for column in task.table.values.T])
    mean, variance = task.known.allowed
    needed = task.known.required[1] | (task.known.required[2] & ~mean)
    known = task.known._replace(allowed=np.stack([mean, variance & (~binary | needed)]))
    notes = [
        f"{quoted(task.table.names[index])} has two values, so only its mean can have causes."
        for index in np.flatnonzero(binary)
    ]
    return known, notes


def _require_few_parents(names: Sequence[str], known: Constraints, score: Score) -> None:
    mean, variance, either = known.required
    open_kind = either & ~mean & ~variance
    graphs = (
        mean | (open_kind & known.allowed[0]),
        variance | (open_kind & ~known.allowed[0]),
    )
    for graph, most in zip(graphs, score.most_parents, strict=True):
        for child in np.flatnonzero(graph.sum(axis=0) > most).tolist():
            raise InputError(
                f"the knowledge requires {graph[:, child].sum()} parents of one kind for "
                f"{quoted(names[child])}, and this method allows {most}"
            )


def _at_the_limit(
    names: Sequence[str], known: Constraints, score: Score, samples: np.ndarray
) -> str:
    most = np.array(score.most_parents)[:, None, None]
    limited = (samples.sum(axis=2) == most) & (known.allowed.sum(axis=1)[:, None] > most)
    full = np.flatnonzero(limited.any(axis=0).mean(axis=0) > 0.5).tolist()
    return listed(quoted(names[index]) for index in full) if full else ""
