"""A hidden common cause as the rival of an edge between two columns with no other causes.

If x = a h + e and y = b h + e', with normal errors, then one blend s of x and y holds all that
they say about h, and what s leaves of either is independent of it. An edge is the extreme case in
which s is one of the two columns. So where a blend in between makes the two parts independent,
something that the table lacks moves both. If h is normal, every blend fits, and nothing shows.
"""

from concurrent.futures import Executor

import numpy as np
from scipy import special

from bcd_jax.mechanisms.continuous import ContinuousEffect
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.table import Column, Table

# The second column's share in s. The first two are the edges, and a blend near them is one too.
_BLENDS = np.array([0, 1, 0.2, 0.32, 0.44, 0.56, 0.68, 0.8])
_PRIOR_ODDS = 0.05  # that a lone link is wholly of this form


def common_cause_chance(
    table: Table, evidence: RegressionEvidence, edge: Family, kept: np.ndarray, pool: Executor
) -> float:
    """For the family of an effect with one parent. `kept` is the share of each row that counts."""
    ends = [edge.parents.bit_length() - 1, edge.child]
    effects = [evidence.models[end].effect for end in ends]
    units = [effect.units for effect in effects if isinstance(effect, ContinuousEffect)]
    if len(units) < 2 or table.intervened[:, ends].any():
        return 0.0
    weights = table.weights * kept
    pair = np.stack([one.standard(table.values[:, end]) for one, end in zip(units, ends, strict=True)])
    covariance = np.cov(pair, aweights=weights)

    # Each blend with its remainder, as a map of the pair whose determinant is 1.
    blends = np.stack([1 - _BLENDS, _BLENDS * np.sign(covariance[0, 1])], axis=1)
    turned = blends @ covariance @ [[0, 1], [-1, 0]]
    remainders = turned / np.sum(blends @ covariance * blends, axis=1, keepdims=True)
    parts = np.vstack([blends, remainders]) @ pair
    columns = tuple(Column(str(index)) for index in range(len(parts)))
    own = RegressionEvidence(Table.of(columns, parts.T, weights=table.weights), pool, True)
    if not all(isinstance(model.effect, ContinuousEffect) for model in own.models):
        return 0.0
    logs = own.on_rows(kept).log_evidence(list(map(Family, range(len(parts)))))
    logs += [m.effect.log_constant(x) @ weights for m, x in zip(own.models, parts, strict=True)]

    # The slope was fitted, not integrated out, so it is charged as BIC would.
    of_blends = logs.reshape(2, -1).sum(axis=0) - np.log(weights.sum()) / 2
    curved = evidence.log_evidence([Family(ends[0]), edge]).sum()
    rival = special.logsumexp(of_blends[2:]) - np.log(len(_BLENDS) - 2)
    return float(special.expit(rival - max(*of_blends[:2], curved) + np.log(_PRIOR_ODDS)))
