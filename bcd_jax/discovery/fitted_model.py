"""The mechanisms of sampled graphs, with all else that effects are worked out from."""

import numpy as np

from bcd_jax.discovery.design import Design
from bcd_jax.mechanisms.families import Family, as_mask, distinct_families
from bcd_jax.mechanisms.kept_rows import KeptRows, counts_to_keep
from bcd_jax.mechanisms.mechanism import Background, Evidence, FittedModel, Mechanism

_THINNING = 4  # which leaves 500 graphs: enough to place the ends of an interval to a tenth of a sd


def thinned(samples: np.ndarray) -> np.ndarray:
    """Those of the graphs [2, samples, N, N] that get mechanisms."""
    return samples[:, ::_THINNING]


class ModelBuilder:
    """Fits each family that occurs in a sample once, or once for each filling of its gaps."""

    def __init__(self, design: Design, evidence: Evidence, fillings: int) -> None:
        table, self._causes = design.table, tuple(evidence.causes)
        self._design, self._columns, self._gappy = design, table.columns, as_mask(table.gappy)
        self._counts = counts_to_keep(np.random.default_rng(design.seed), table, fillings)
        self._fillings: list[np.ndarray] = []
        self._mechanisms: list[Mechanism] = []
        self._places: dict[Family, int] = {}
        self._of_samples: list[np.ndarray] = []

    def add(self, values: np.ndarray, evidence: Evidence, samples: np.ndarray) -> None:
        """A completed table, its evidence, and mean and variance graphs [2, samples, N, N]."""
        self._fillings.append(values[~self._design.table.observed & (self._counts > 0)[:, None]])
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

    def model(self, plain: np.ndarray) -> FittedModel:
        """`plain` [N, N] has the edges' probabilities before any doubt."""
        design, known = self._design, self._design.known
        sizes = list(map(len, self._of_samples))
        background = Background(
            rows=KeptRows.of(design.table, self._counts, design.effective_weights, self._fillings),
            filling_of_samples=np.arange(len(sizes), dtype=np.int32).repeat(sizes),
            causes=self._causes,
            before=known.before,
            allowed=known.allowed,
            evident=plain + plain.T > 0.5,
        )
        of_samples = np.concatenate(self._of_samples)
        return FittedModel(self._columns, tuple(self._mechanisms), of_samples, background)
