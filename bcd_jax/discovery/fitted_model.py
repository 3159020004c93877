"""The mechanisms of the sampled graphs."""

import numpy as np

from bcd_jax.mechanisms.families import Family, as_mask
from bcd_jax.mechanisms.mechanism import Evidence, FittedModel, Mechanism
from bcd_jax.tables.table import Table


def families_of(mean: np.ndarray, variance: np.ndarray) -> list[Family]:
    """Of one pair of graphs [N, N]."""
    return list(map(Family, range(len(mean)), map(as_mask, mean.T), map(as_mask, variance.T)))


def distinct_families(samples: np.ndarray, child: int) -> tuple[list[Family], np.ndarray]:
    """One column's families in graphs [2, samples, N, N], and which of them each sample has."""
    parents = samples[..., child]
    packed = np.packbits(np.hstack(list(parents)), axis=1)
    _, examples, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return [Family(child, *map(as_mask, parents[:, one])) for one in examples], which


class ModelBuilder:
    """Fits each family that occurs in a sample once, or once for each filling of its gaps."""

    def __init__(self, table: Table) -> None:
        self._columns, self._gappy = table.columns, as_mask(table.gappy)
        self._mechanisms: list[Mechanism] = []
        self._places: dict[Family, int] = {}
        self._of_samples: list[np.ndarray] = []

    def add(self, evidence: Evidence, samples: np.ndarray) -> None:
        """Mean and variance graphs [2, samples, N, N], with the evidence that they came from."""
        places = {f: place for f, place in self._places.items() if not f.columns & self._gappy}
        new: list[Family] = []
        of_samples = np.empty(samples.shape[1:3], np.int32)
        for child in range(len(self._columns)):
            families, which = distinct_families(samples, child)
            for family in families:
                if family not in places:
                    places[family] = len(self._mechanisms) + len(new)
                    new.append(family)
            of_samples[:, child] = np.array([places[family] for family in families])[which]
        self._mechanisms += evidence.mechanisms(new)
        self._places = places
        self._of_samples.append(of_samples)

    def model(self) -> FittedModel:
        return FittedModel(self._columns, tuple(self._mechanisms), np.concatenate(self._of_samples))
