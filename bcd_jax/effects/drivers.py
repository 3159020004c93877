"""Every column, ranked by how far it can move an outcome's mean and its spread."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax.effects.measures import Estimate, Outcome
from bcd_jax.effects.reality_check import reality_check
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.treatment import Treatment

_DRAWS = 128
_SHARES = np.linspace(0.1, 0.9, 6)  # of the rows, below each value that is tried
_MOST_LABELS = 12


def drivers(
    simulator: Simulator,
    random: np.random.Generator,
    outcome: int,
    path_probabilities: Mapping[int, float],
    by_spread: bool,
) -> pd.DataFrame:
    """For the causes that have these probabilities of a path, which also break ties."""
    rows = [
        _row(simulator, random, Treatment(simulator.model, cause), outcome)
        | {"path_probability": path}
        for cause, path in sorted(path_probabilities.items(), key=lambda pair: -pair[1])
    ]
    table = pd.DataFrame(rows).set_index("cause")
    sizes = np.log(table["sd_ratio"]) if by_spread else table["mean_change"]
    return table.iloc[np.argsort(-np.abs(sizes.to_numpy()), kind="stable")]


def _row(
    simulator: Simulator, random: np.random.Generator, treatment: Treatment, outcome: int
) -> dict[str, Any]:
    """The cause is moved between the two of its values that differ most, so no bend is missed."""
    watched, points = Outcome(simulator, outcome), _usual_values(treatment)
    graphs = np.resize(random.permutation(simulator.graphs), _DRAWS)
    column, found = watched.column, watched.measure(random, graphs, treatment.index, points)
    row: dict[str, Any] = {"cause": treatment.column.name}
    ends = points[[0, -1]]
    if correction := reality_check(simulator, random, treatment.index, outcome, points, ends):
        found = correction.applied(found, graphs, points)
    if column.has_only_shares and not column.amounts:
        shares = [one for one in found.each(column) if one.level][::-1]  # of two, the later
        most = max(shares, key=lambda one: np.ptp(one.draws.mean(axis=0)).round(9))
        row["level"], found = most.level, found._replace(mean=most.draws)

    for index, (name, stem) in enumerate([("mean_change", "mean"), ("sd_ratio", "sd")]):
        if (draws := found[index]) is not None:
            ends = np.sort(draws.mean(axis=0).argsort(kind="stable")[[0, -1]])
            change = Estimate.of(np.asarray(found.change(*ends)[index]))
            row[name], row[f"{stem}_low"], row[f"{stem}_high"] = change
            row[f"{stem}_from"], row[f"{stem}_to"] = map(treatment.shown, points[ends])
    return row | {"corrected": correction is not None}


def _usual_values(treatment: Treatment) -> np.ndarray:
    if not treatment.column.has_order:
        return treatment.commonest(_MOST_LABELS)
    points = treatment.at_shares(_SHARES)
    return points if len(points) > 1 else treatment.usual_pair()
