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
from bcd_jax._base.wording import listed, quoted
from bcd_jax.api.effect_result import Effect
from bcd_jax.api.source import table_of
from bcd_jax.diagnostics.dependence import inflation_of_effects
from bcd_jax.discovery.design import (
    REGRESSIONS,
    Design,
    evidence_bytes,
    stored_design,
    stored_evidence,
)
from bcd_jax.discovery.result import Result
from bcd_jax.effects.answer import CURVE_POINTS, answer, answer_over_time
from bcd_jax.effects.drivers import drivers
from bcd_jax.effects.lasting import responses
from bcd_jax.effects.model import LazyEvidence, Model
from bcd_jax.effects.study import Study
from bcd_jax.effects.support import warn_outside_data
from bcd_jax.effects.treatment import Treatment, spoken
from bcd_jax.effects.what_if import what_if
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.tables.cells import DECIMAL_COMMAS

_MOST_SAMPLED_ROWS, _MOST_STEPS = 1_000_000, 200


class Interventions:
    """Reads the table for the first question, and keeps it for the next ones."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def effect(
        self, cause: str, outcome: str, values: Any, by: str | None, horizon: int | None, seed: int
    ) -> Effect:
        result, random = self._result, np.random.default_rng(checks.seed(seed))
        source, target = self._places(cause, outcome)
        if source == target:
            raise InputError(
                f"the cause and the outcome are both {quoted(str(cause))}: name two columns"
            )
        groups = () if by is None else self._places(by)
        if horizon is not None and not result.graphs.lags:
            raise InputError("`horizon` is for a series with lags: rerun discover with `lags`")
        if by is not None and result.graphs.lags:
            raise InputError("`by` is not for a series with lags: leave it out")
        horizon = None if horizon is None else checks.whole("horizon", horizon, 0, _MOST_STEPS)
        with self._fitting() as (model, evidence):
            treatment = self._treatment(model, source)
            pair = treatment.usual_pair() if values is None else _read_pair(treatment, values)
            points = treatment.sweep(pair, CURVE_POINTS)
            edge = (source, target) if model.possible[source, target] else None
            if model.table.lags and model.table.varying[[source, target]].all():
                horizon = model.usual_horizon if horizon is None else horizon
                about = model.completed(evidence, edge), evidence(), (source, target), pair, horizon
                steps = responses(random, model, *about)
                return Effect(
                    answer_over_time(model, treatment, target, pair, steps, result.findings)
                )
            if horizon is not None:
                raise InputError("`horizon` is for columns that change within groups: leave it out")
            study = Study(model, model.completed(evidence, edge), source, target, points, pair)
            column = self._treatment(model, groups[0]) if groups else None
            is_confounded = result.plain is not None and result.plain.confounded[source, target]
            return Effect(answer(random, study, treatment, column, result.findings, is_confounded))

    def what_if(self, settings: Mapping[str, Any], n: int, seed: int) -> pd.DataFrame:
        if not isinstance(settings, Mapping) or not settings:
            raise InputError(f"`settings` must be a dict from columns to values, got {settings!r}")
        graphs, random = self._result.graphs, np.random.default_rng(checks.seed(seed))
        places, count = self._places(*settings), checks.whole("n", n, most=_MOST_SAMPLED_ROWS)
        require_memory(64 * count * len(graphs.names), f"{count:,} rows need", "lower `n`")
        with self._fitting() as (model, evidence):
            if fixed := [quoted(graphs.names[i]) for i in places if not model.table.varying[i]]:
                raise InputError(
                    f"each group has one value of {listed(fixed)}, and its rows cannot be redrawn "
                    "for another: ask `effect` instead"
                )
            treatments = (self._treatment(model, place) for place in places)
            given = zip(treatments, settings.values(), strict=True)
            values = {treatment: treatment.read(value) for treatment, value in given}
            warn_outside_data(values)
            chosen = {treatment.index: value for treatment, value in values.items()}
            return what_if(model, model.completed(evidence), evidence(), random, chosen, count)

    def drivers(self, outcome: str, by: str, seed: int) -> pd.DataFrame:
        random = np.random.default_rng(checks.seed(seed))
        (target,) = self._places(outcome)
        by_spread = checks.one_of("by", by, ("mean", "spread")) == "spread"
        with self._fitting() as (model, evidence):
            if by_spread and not model.as_outcome(target).has_order:
                name = quoted(str(outcome))
                raise InputError(f"{name} is nominal, and has no spread: leave out `by`")
            completed = model.completed(evidence)
            return drivers(
                random, model, completed, evidence, target, self._result.findings, by_spread
            )

    def _places(self, *names: str) -> tuple[int, ...]:
        for role, name in self._result.keys.items():
            if name in map(str, names):
                raise InputError(
                    f"{quoted(name)} is this result's {role}, and no variable: to ask about it, "
                    "rerun discover with it in `nominal` or `continuous`"
                )
        return self._result.graphs.places(*names)

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[tuple[Model, LazyEvidence]]:
        design = self._design
        with cores(functools.partial(evidence_bytes, design.table)) as pool:
            scales = self._result.diagnostics.get("scales", {})
            evidence = functools.cache(functools.partial(stored_evidence, design, pool, scales))
            yield self._model, evidence

    @functools.cached_property
    def _model(self) -> Model:
        return _make_model(self._result, self._design)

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

    def _treatment(self, model: Model, index: int) -> Treatment:
        return Treatment(model, index, DECIMAL_COMMAS in self._result.notes)


def _make_model(result: Result, design: Design) -> Model:
    """With the seed of the discovery, so that all questions share their graphs."""
    inflation = inflation_of_effects(design.table, design.dependence)
    is_categorical = result.source.reading.get("kind") == "categorical"
    weights = design.effective_weights
    if design.table.groups is not None:  # The interval allows for the rows that their levels cost.
        weights = design.table.weights * design.table.sampling_factors / design.dependence.typical
    return Model(
        design.table,
        weights,
        design.known_of_pairs,
        result.graphs,
        [one.cause for one in column_models(design.table, design.raw_scales)],
        labels=design.table.names if is_categorical else result.config.get("nominal", ()),
        reprieves=(design.dependence.typical / inflation) ** design.recalibrate,
        imputations=design.imputations,
        random=np.random.default_rng(design.seed),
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
