"""The mechanisms of sampled graphs, with all else that effects are worked out from."""

import numpy as np

from bcd_jax.discovery.order_setting import Setting
from bcd_jax.mechanisms.families import Family, as_mask
from bcd_jax.mechanisms.kept_rows import KeptRows, counts_to_keep
from bcd_jax.mechanisms.mechanism import Background, Evidence, FittedModel, Mechanism

_THINNING = 4  # which leaves 500 graphs: enough to place the ends of an interval to a tenth of a sd


def thinned(samples: np.ndarray) -> np.ndarray:
    """Those of the graphs [2, samples, N, N] that get mechanisms."""
    return samples[:, ::_THINNING]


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

    def __init__(self, setting: Setting, fillings: int) -> None:
        table = setting.task.table
        self._setting, self._columns, self._gappy = setting, table.columns, as_mask(table.gappy)
        self._counts = counts_to_keep(np.random.default_rng(setting.task.seed), table, fillings)
        self._fillings: list[np.ndarray] = []
        self._mechanisms: list[Mechanism] = []
        self._places: dict[Family, int] = {}
        self._of_samples: list[np.ndarray] = []

    def add(self, values: np.ndarray, evidence: Evidence, samples: np.ndarray) -> None:
        """A completed table, its evidence, and mean and variance graphs [2, samples, N, N]."""
        self._fillings.append(
            values[~self._setting.task.table.observed & (self._counts > 0)[:, None]]
        )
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
        setting, known = self._setting, self._setting.task.known
        sizes = list(map(len, self._of_samples))
        background = Background(
            rows=KeptRows.of(setting.task.table, self._counts, setting.worth, self._fillings),
            filling_of_samples=np.arange(len(sizes), dtype=np.int32).repeat(sizes),
            causes=tuple(setting.evidence.causes),
            before=known.before,
            allowed=known.allowed,
            evident=plain + plain.T > 0.5,
        )
        of_samples = np.concatenate(self._of_samples)
        return FittedModel(self._columns, tuple(self._mechanisms), of_samples, background)
