"""The questions about interventions that a posterior answers: names in, labelled results out."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import cores, require_memory
from bcd_jax._base.wording import quoted
from bcd_jax.api.effect_result import Effect
from bcd_jax.api.source import table_of
from bcd_jax.discovery.design import (
    REGRESSIONS,
    Design,
    evidence_bytes,
    stored_design,
    stored_evidence,
)
from bcd_jax.discovery.result import Result
from bcd_jax.effects.answer import answer
from bcd_jax.effects.drivers import drivers
from bcd_jax.effects.model import MOST_ROWS, Model, graphs_for_effects
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.support import warn_outside_data
from bcd_jax.effects.treatment import Treatment, spoken
from bcd_jax.effects.weak_edges import MOST_TERMS
from bcd_jax.effects.what_if import what_if
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.tables.cells import DECIMAL_COMMAS

_MOST_SAMPLED_ROWS = 1_000_000
_BATCH_BYTES = 32 * 10**6  # of the draws that a thread simulates at once


class Interventions:
    """Reads the table for the first question, and keeps what it fits for the next ones."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._model: Model | None = None

    def effect(self, cause: str, outcome: str, values: Any, seed: int) -> Effect:
        graphs, random = self._result.graphs, np.random.default_rng(checks.seed(seed))
        source, target = graphs.places(cause, outcome)
        if source == target:
            raise InputError(
                f"the cause and the outcome are both {quoted(str(cause))}: name two columns"
            )
        probability, findings = graphs.path_probability(source, target), self._result.findings
        with self.simulator() as simulator:
            treatment = self._treatment(simulator, source)
            pair = treatment.usual_pair() if values is None else _read_pair(treatment, values)
            return Effect(answer(simulator, random, treatment, pair, target, probability, findings))

    def what_if(self, settings: Mapping[str, Any], n: int, seed: int) -> pd.DataFrame:
        if not isinstance(settings, Mapping) or not settings:
            raise InputError(f"`settings` must be a dict from columns to values, got {settings!r}")
        graphs, random = self._result.graphs, np.random.default_rng(checks.seed(seed))
        places, count = graphs.places(*settings), checks.whole("n", n, most=_MOST_SAMPLED_ROWS)
        require_memory(64 * count * len(graphs.names), f"{count:,} rows need", "lower `n`")
        with self.simulator() as simulator:
            treatments = (self._treatment(simulator, place) for place in places)
            given = zip(treatments, settings.values(), strict=True)
            values = {treatment: treatment.read(value) for treatment, value in given}
            warn_outside_data(values)
            return what_if(simulator, random, {one.index: values[one] for one in values}, count)

    def drivers(self, outcome: str, by: str, seed: int) -> pd.DataFrame:
        graphs, random = self._result.graphs, np.random.default_rng(checks.seed(seed))
        (target,) = graphs.places(outcome)
        by_spread = checks.one_of("by", by, ("mean", "spread")) == "spread"
        if by_spread and not self._design.table.columns[target].has_order:
            name = quoted(str(outcome))
            raise InputError(f"{name} is nominal, and has no spread: leave out `by`")
        others = (index for index in range(len(graphs.names)) if index != target)
        probabilities = {index: graphs.path_probability(index, target) for index in others}
        with self.simulator() as simulator:
            return drivers(simulator, random, target, probabilities, by_spread)

    @contextlib.contextmanager
    def simulator(self) -> Iterator[Simulator]:
        design = self._design
        # A thread holds some eight copies of a mechanism's terms, in float64, for every row.
        a_thread = _BATCH_BYTES + 64 * MOST_TERMS * min(len(design.table.values), MOST_ROWS)
        with cores(lambda count: evidence_bytes(design.table, count) + count * a_thread) as pool:
            scales = self._result.diagnostics.get("scales", {})
            evidence = functools.cache(functools.partial(stored_evidence, design, pool, scales))
            self._model = self._model or _make_model(self._result, design, evidence())
            yield Simulator(self._model, evidence, pool)

    @functools.cached_property
    def _design(self) -> Design:
        result, about = self._result, self._result.diagnostics
        if result.method != "order":
            raise InputError(
                f"this result is from the method {result.method}, which has no mechanisms to work "
                "out effects from: rerun discover on the table with the default method, order"
            )
        table = table_of(result)
        # Format 3 does not name the model, but only regressions are doubted.
        model = about.get("model", REGRESSIONS if about.get("doubted") else None)
        design = stored_design(table, result.config, model)
        if (weights := result.source.effective_weights) is None:
            return design
        return dataclasses.replace(design, effective_weights=weights)

    def _treatment(self, simulator: Simulator, index: int) -> Treatment:
        return Treatment(simulator.model, index, DECIMAL_COMMAS in self._result.notes)


def _make_model(result: Result, design: Design, evidence: Evidence) -> Model:
    """With the seed of the discovery, so that all questions share graphs and imputations."""
    random = np.random.default_rng(design.seed)
    assert result.plain is not None
    graphs = graphs_for_effects(random, result.graphs, design.known, *result.plain)
    return Model(
        design.table,
        design.effective_weights,
        design.known,
        evidence,
        graphs,
        evident=result.plain.probabilities > 0.5,
        imputations=design.imputations,
        random=random,
    )


def _read_pair(treatment: Treatment, values: Any) -> np.ndarray:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | set | Mapping)
    if not is_list or len(values := list(values)) != 2:
        raise InputError(f"`values` must be two values of the cause, A and B, got {values!r}")
    first, second = pair = np.array(list(map(treatment.read, values)))
    if first == second:
        both = spoken(treatment.column, first)
        raise InputError(f"both `values` are {both}: give two different ones")
    return pair
