"""The questions about interventions that a posterior answers: names in, labelled results out."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import cores, require_memory
from bcd_jax._base.wording import quoted
from bcd_jax.api.effect_result import Effect
from bcd_jax.discovery.result import Result
from bcd_jax.effects.answer import answer
from bcd_jax.effects.drivers import drivers
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.support import warn_outside_data
from bcd_jax.effects.treatment import Treatment, spoken
from bcd_jax.effects.weak_edges import MOST_TERMS
from bcd_jax.effects.what_if import what_if
from bcd_jax.mechanisms.mechanism import FittedModel

_MOST_ROWS = 1_000_000
_BATCH_BYTES = 32 * 10**6  # of the draws that a thread simulates at once


def estimate_effect(result: Result, cause: str, outcome: str, values: Any, seed: int) -> Effect:
    source, target = result.graphs.places(cause, outcome)
    if source == target:
        raise InputError(
            f"the cause and the outcome are both {quoted(str(cause))}: name two columns"
        )
    treatment, random = Treatment(_model(result), source), np.random.default_rng(checks.seed(seed))
    pair = treatment.usual_pair() if values is None else _read_pair(treatment, values)
    probability = result.graphs.path_probability(source, target)
    with _simulator(result) as simulator:
        return Effect(
            answer(simulator, random, treatment, pair, target, probability, result.findings)
        )


def sample_rows(result: Result, settings: Mapping[str, Any], n: int, seed: int) -> pd.DataFrame:
    if not isinstance(settings, Mapping) or not settings:
        raise InputError(f"`settings` must be a dict from columns to values, got {settings!r}")
    model, count = _model(result), checks.whole("n", n, most=_MOST_ROWS)
    require_memory(64 * count * len(model.columns), f"{count:,} rows need", "lower `n`")
    treatments = [Treatment(model, place) for place in result.graphs.places(*settings)]
    values = {
        treatment: treatment.read(given)
        for treatment, given in zip(treatments, settings.values(), strict=True)
    }
    random = np.random.default_rng(checks.seed(seed))
    warn_outside_data(values)
    with _simulator(result) as simulator:
        return what_if(simulator, random, {one.index: values[one] for one in treatments}, count)


def rank_causes(result: Result, outcome: str, by: str, seed: int) -> pd.DataFrame:
    graphs, by_spread = result.graphs, checks.one_of("by", by, ("mean", "spread")) == "spread"
    (target,), random = graphs.places(outcome), np.random.default_rng(checks.seed(seed))
    if by_spread and not _model(result).columns[target].has_order:
        raise InputError(f"{quoted(str(outcome))} is nominal, and has no spread: leave out `by`")
    others = (index for index in range(len(graphs.names)) if index != target)
    probabilities = {index: graphs.path_probability(index, target) for index in others}
    with _simulator(result) as simulator:
        return drivers(simulator, random, target, probabilities, by_spread)


def _read_pair(treatment: Treatment, values: Any) -> np.ndarray:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | set | Mapping)
    if not is_list or len(values := list(values)) != 2:
        raise InputError(f"`values` must be two values of the cause, A and B, got {values!r}")
    first, second = pair = np.array(list(map(treatment.read, values)))
    if first == second:
        raise InputError(
            f"both `values` are {spoken(treatment.column, first)}: give two different ones"
        )
    return pair


def _model(result: Result) -> FittedModel:
    if result.method != "order":
        raise InputError(
            f"this result is from the method {result.method}, which keeps no mechanisms to work "
            "out effects from: rerun discover on the table with the default method, order"
        )
    if result.model is None or result.model.background is None:
        raise InputError(
            "this result was stored without the mechanisms and the rows that effects need: rerun "
            "discover on the table"
        )
    return result.model


@contextlib.contextmanager
def _simulator(result: Result) -> Iterator[Simulator]:
    model = _model(result)
    assert model.background is not None
    # A thread holds some eight copies of a mechanism's terms, in float64, for every kept row.
    a_thread = _BATCH_BYTES + 64 * MOST_TERMS * len(model.background.rows.weights)
    with cores(lambda threads: threads * a_thread) as pool:
        yield Simulator(model, pool)
