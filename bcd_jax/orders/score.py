"""The score of a family: the one place where its evidence and its prior are pooled."""

from collections.abc import Sequence

import numpy as np

from bcd_jax.mechanisms.families import Family


def edge_log_odds(variables: int) -> float:
    """Each edge of each graph has prior odds of 1 to N, given an order that permits it.

    A column then expects about half a parent of each kind, however wide the table is. So the
    number of false edges does not grow with the square of the columns.
    """
    return -np.log(variables)


def log_prior(families: Sequence[Family], variables: int) -> np.ndarray:
    edges = np.array([family.mean.bit_count() + family.variance.bit_count() for family in families])
    return edges * edge_log_odds(variables)


def log_scores(families: Sequence[Family], log_evidence: np.ndarray, variables: int) -> np.ndarray:
    """A graph's posterior in an order is proportional to the product of its families' scores."""
    return log_evidence + log_prior(families, variables)
