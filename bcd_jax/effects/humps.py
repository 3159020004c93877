"""Whether the graphs fall into two camps on an effect, and what they disagree about."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.wording import arrows, quoted
from bcd_jax.effects.reach import Paths

_LEAST_SHARE = 0.025  # of the graphs. A smaller camp lies outside a 95% interval
_LEAST_OPEN = 0.05  # for the edges, which are many, and for both directions of the path
_CORE = (0.05, 0.95)  # two camps are humps if these parts of them do not meet


class Split(NamedTuple):
    first: np.ndarray  # [graphs] bool, the graphs in the first camp
    conditions: tuple[str, str]  # what holds in each


def split(
    names: Sequence[str], paths: Paths, cause: int, outcome: int, changes: np.ndarray
) -> Split | None:
    """`changes` [graphs, measures] has one draw for each graph."""
    forward, backward = paths.leads[:, cause, outcome], paths.leads[:, outcome, cause]
    source, target = quoted(names[cause]), quoted(names[outcome])
    reverse = f"{target} leads to {source}"
    if backward.sum() < 0.9 * np.sum(~forward):
        reverse = f"{source} does not lead to {target}"
    by_path = Split(forward, (f"{source} leads to {target}", reverse))
    is_open = min(forward.mean(), backward.mean()) >= _LEAST_OPEN
    if is_open or (_minority(forward) >= _LEAST_SHARE and _distance(changes, forward) > 1):
        return by_path

    edges = np.argwhere(_minority(paths.edges) >= _LEAST_OPEN)
    distances = [_distance(changes, paths.edges[:, a, b]) for a, b in edges]
    if max(distances, default=0) <= 1:
        return None
    a, b = edges[np.argmax(distances)]
    has, edge = paths.edges[:, a, b], arrows(names[a], names[b])
    turned = paths.edges[:, b, a].sum() >= 0.9 * np.sum(~has)
    return Split(has, (edge, arrows(names[b], names[a]) if turned else f"there is no edge {edge}"))


def _minority(flags: np.ndarray) -> np.ndarray:
    share = flags.mean(axis=0)
    return np.minimum(share, 1 - share)


def _distance(changes: np.ndarray, first: np.ndarray) -> float:
    """Between two camps, in the measure that parts them best. Above 1, their cores do not meet."""
    one, other = (np.quantile(changes[camp], _CORE, axis=0) for camp in (first, ~first))
    apart, widths = np.abs((one - other).sum(axis=0)), np.ptp(one, axis=0) + np.ptp(other, axis=0)
    return float(np.max(apart / widths.clip(np.finfo(float).tiny * 1e9 + apart * 1e-9)))
