"""Other estimates of a change of the mean, for `benchmarks.effects`."""

import importlib
import logging
from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold

from bcd_jax.effects.measures import Estimate
from benchmarks.parts.effect_tables import Problem, Question


def naive(problem: Problem, question: Question) -> float:
    """The difference between the rows at the two levels, or along a line through the rows."""
    return _regression(problem.table[[question.cause, question.outcome]], question)


def on_all_columns(problem: Problem, question: Question) -> float:
    return _regression(problem.table, question)


def dowhy_backdoor(problem: Problem, question: Question) -> float:
    """DoWhy's linear regression on the back-door set that it finds in the true graph."""
    dowhy, cause, outcome = importlib.import_module("dowhy"), question.cause, question.outcome
    logging.getLogger("dowhy").setLevel(logging.CRITICAL)
    table = problem.table.assign(**{outcome: _outcome(problem.table, question)})
    first, second = question.values
    if isinstance(first, str):  # It compares numbers.
        table = table[table[cause].isin(question.values)]
        table, first, second = table.assign(**{cause: 1 * (table[cause] == second)}), 0, 1
    model = dowhy.CausalModel(_as_objects(table), cause, outcome, graph=problem.graph)
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    values = {"control_value": first, "treatment_value": second, "effect_modifiers": []}
    return float(model.estimate_effect(estimand, "backdoor.linear_regression", **values).value)


def dowhy_gcm(problem: Problem, question: Question) -> float:
    """DoWhy's graphical causal model on the true graph, with the mechanisms that it picks."""
    gcm = importlib.import_module("dowhy.gcm")
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    gcm.util.general.set_random_seed(0)
    ends = {question.cause, question.outcome}
    graph = problem.graph.subgraph(ends.union(*(nx.ancestors(problem.graph, end) for end in ends)))
    model, table = gcm.StructuralCausalModel(nx.DiGraph(graph)), _as_objects(problem.table)
    gcm.auto.assign_causal_mechanisms(model, table)
    gcm.fit(model, table)
    first, second = (
        gcm.interventional_samples(
            model, {question.cause: lambda _, v=value: v}, num_samples_to_draw=20_000
        )
        for value in question.values
    )
    return float(_outcome(second, question).mean() - _outcome(first, question).mean())


def aipw(problem: Problem, question: Question) -> Estimate:
    """No library's: a plain AIPW for a cause of 0 or 1, with boosted trees in five folds."""
    table, cause = problem.table, question.cause
    given = pd.get_dummies(table.drop(columns=[cause, question.outcome])).to_numpy(float)
    treated, y = table[cause].to_numpy(), _outcome(table, question).to_numpy()
    scores, settings = np.zeros(len(y)), {"max_depth": 3, "random_state": 0}
    for seen, held in KFold(5, shuffle=True, random_state=0).split(given):
        chances = HistGradientBoostingClassifier(**settings).fit(given[seen], treated[seen])
        for arm, propensity in enumerate(chances.predict_proba(given[held]).clip(0.02).T):
            own = seen[treated[seen] == arm]
            mean = HistGradientBoostingRegressor(**settings).fit(given[own], y[own])
            predicted = mean.predict(given[held])
            corrected = predicted + (treated[held] == arm) * (y[held] - predicted) / propensity
            scores[held] += (2 * arm - 1) * corrected
    return Estimate(*scores.mean() + np.array([0, -1.96, 1.96]) * scores.std() / np.sqrt(len(y)))


PEERS: dict[str, Callable[[Problem, Question], float]] = {
    "naive": naive,
    "all columns": on_all_columns,
    "DoWhy back-door": dowhy_backdoor,
    "DoWhy GCM": dowhy_gcm,
}


def _regression(table: pd.DataFrame, question: Question) -> float:
    given = table.drop(columns=question.outcome)
    both = [given.head(1).assign(**{question.cause: value}) for value in question.values]
    design = pd.get_dummies(pd.concat([given, *both])).assign(constant=1).to_numpy(float)
    slopes = np.linalg.lstsq(design[:-2], _outcome(table, question))[0]
    return float((design[-1] - design[-2]) @ slopes)


def _outcome(table: pd.DataFrame, question: Question) -> pd.Series:
    values = table[question.outcome]
    return (values if question.level is None else values == question.level).astype(float)


def _as_objects(table: pd.DataFrame) -> pd.DataFrame:
    """DoWhy does not know pandas' own type for text."""
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object))
