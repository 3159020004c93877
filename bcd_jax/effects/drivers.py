"""Every column, ranked by how far it can move an outcome's mean and its spread."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax.effects.measures import Estimate, Measures
from bcd_jax.effects.simulator import Simulator
from bcd_jax.effects.values import Dial

_DRAWS = 128
_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # of the rows, below each value that is tried
_MOST_LEVELS = 12


def drivers(
    simulator: Simulator,
    random: np.random.Generator,
    outcome: int,
    path_probabilities: Mapping[int, float],
    by_spread: bool,
) -> pd.DataFrame:
    """Each cause is moved between the two of its values that differ most, so no bend is missed."""
    column, graphs = simulator.model.columns[outcome], np.arange(simulator.graphs)
    rows = []
    for cause, probability in path_probabilities.items():
        dial = Dial(simulator.model, cause)
        points = dial.commonest(_MOST_LEVELS) if dial.column.levels else dial.at_shares(_SHARES)
        if len(points) < 2 or len(dial.column.levels) > _MOST_LEVELS and dial.column.has_order:
            points = dial.sweep(dial.usual_pair(), len(_SHARES) + 1)
        some = np.resize(random.permutation(graphs), _DRAWS)
        found = Measures.of(
            column, simulator.run(random, some, [cause], points[:, None], [outcome])[:, :, 0]
        )
        row: dict[str, Any] = {"cause": dial.column.name, "path_probability": probability}
        if found.mean is None:
            assert found.shares is not None
            level = int(np.ptp(found.shares.mean(axis=0), axis=0).argmax())
            row["level"] = column.levels[column.listed_codes[level]]
            found = Measures(found.shares[..., level], None, None)
        for name, stem, part in ("mean_change", "mean", 0), ("sd_ratio", "sd", 1):
            if (draws := found[part]) is not None:
                ends = np.sort(draws.mean(axis=0).argsort(kind="stable")[[0, -1]])
                change = Estimate.of(found.change(*ends)[part])  # type: ignore[arg-type]
                row |= {
                    name: change.estimate,
                    f"{stem}_low": change.low,
                    f"{stem}_high": change.high,
                }
                row[f"{stem}_from"], row[f"{stem}_to"] = map(dial.shown, points[ends])
        rows.append(row)
    table = pd.DataFrame(rows).sort_values("path_probability", ascending=False, kind="stable")
    sizes = np.log(table["sd_ratio"]) if by_spread else table["mean_change"]
    return table.iloc[np.argsort(-sizes.abs(), kind="stable")].set_index("cause")
