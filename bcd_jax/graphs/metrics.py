"""How close a learned graph is to the true one. docs/formats.md defines each metric."""

import dataclasses

import numpy as np

_BINS = 10
SURE = 0.9  # an edge or a link with a higher probability is called sure


@dataclasses.dataclass(frozen=True)
class Bin:
    """The possible edges with a probability in (`low`, `high`]. The first bin has 0 too."""

    low: float
    high: float
    edges: int
    mean_probability: float
    share_true: float


@dataclasses.dataclass(frozen=True)
class Metrics:
    """One graph against its truth. A metric that is None has its reason in `undefined`."""

    true_edges: int
    selected_edges: int
    shd: int
    precision: float | None
    recall: float | None
    f1: float | None
    expected_shd: float | None
    auroc: float | None
    calibration_error: float | None
    confident_precision: float | None  # the share of the edges above 0.9 that are true
    calibration: tuple[Bin, ...]
    undefined: dict[str, str]
    skill: float | None = None  # 1 is perfect, and below 0 is worse than saying nothing
    skeleton_shd: int | None = None  # the pairs that only one of the graphs links


def measure(
    graph: np.ndarray,
    truth: np.ndarray,
    probability: np.ndarray | None = None,
    feedback: bool = False,
) -> Metrics:
    """All metrics of a boolean graph and, if it has them, of its edge probabilities.

    A pair that is joined both ways is one undirected edge, half of which lies in each direction.
    With `feedback`, as in a series, it is two edges, and the SHD counts each direction.
    """
    found, true = int(_links(graph).sum()), int(_links(truth).sum())
    right = float(np.minimum(_shares(graph), _shares(truth)).sum())
    if feedback:
        found, true, right = int(graph.sum()), int(truth.sum()), float(np.sum(graph & truth))
    # Text stands for a metric that is undefined, and says why.
    values: dict[str, float | str] = {
        "precision": right / found if found else "no edge is selected",
        "recall": right / true if true else "the truth has no edges",
        "f1": 2 * right / (found + true) if found + true else "neither graph has edges",
    }
    bins: tuple[Bin, ...] = ()
    if probability is None:
        needing = ("expected_shd", "auroc", "calibration_error", "confident_precision", "skill")
        values |= dict.fromkeys(needing, "the edges have no probabilities")
    else:
        # Where the truth gives no direction, a probability of one cannot be judged.
        pairs = ~np.eye(len(truth), dtype=bool) & (~undirected(truth) | feedback)
        chances, outcomes = probability[pairs], truth[pairs]
        bins, confident = calibration(chances, outcomes), outcomes[chances > SURE]
        gaps = sum(one.edges * abs(one.mean_probability - one.share_true) for one in bins)
        no_edge = f"the truth has no {'directed ' if true else ''}edges"
        no_pair = no_edge if true else "there is only one variable"
        values |= {
            "expected_shd": float(abs(chances - outcomes).sum())
            if feedback
            else expected_shd(probability, truth),
            "auroc": auroc(chances, outcomes) if outcomes.any() else no_edge,
            "calibration_error": gaps / chances.size if bins else no_pair,
            "confident_precision": (
                float(confident.mean()) if confident.size else f"no edge is above {SURE}"
            ),
            "skill": skill(chances, outcomes) if outcomes.any() else no_edge,
        }
    return Metrics(
        true_edges=true,
        selected_edges=found,
        shd=int(np.sum(graph != truth)) if feedback else shd(graph, truth),
        skeleton_shd=int((_links(graph) != _links(truth)).sum()),
        calibration=bins,
        undefined={name: value for name, value in values.items() if isinstance(value, str)},
        **{name: None if isinstance(value, str) else value for name, value in values.items()},
    )


def undirected(graph: np.ndarray) -> np.ndarray:
    return graph & graph.T


def _links(graph: np.ndarray) -> np.ndarray:
    """Each linked pair once."""
    return np.triu(graph | graph.T, 1)


def _shares(graph: np.ndarray) -> np.ndarray:
    return graph - undirected(graph) / 2


def shd(graph: np.ndarray, truth: np.ndarray) -> int:
    """The pairs of variables on which two graphs differ, so that a reversed edge counts once."""
    differs = graph != truth
    return int(np.triu(differs | differs.T, 1).sum())


def expected_shd(probability: np.ndarray, truth: np.ndarray) -> float:
    """The mean SHD over DAGs with these edge probabilities.

    A true edge is wrong with probability 1 − P(i → j), and a pair without one with
    P(i → j) + P(j → i). No DAG matches an undirected edge.
    """
    missed = (1 - probability[truth & ~truth.T]).sum() + _links(undirected(truth)).sum()
    return float(missed + probability[~(truth | truth.T)].sum())


def auroc(chances: np.ndarray, outcomes: np.ndarray) -> float:
    """How often a true edge is rated above a false one. A tie counts a half."""
    true, false = chances[outcomes], np.sort(chances[~outcomes])
    beaten = np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")
    return float(beaten.mean() / (2 * false.size))


def skill(chances: np.ndarray, outcomes: np.ndarray) -> float:
    """1 − the Brier score ÷ that of giving every pair the true share s of edges, s (1 − s)."""
    return float(1 - np.mean((chances - outcomes) ** 2) / outcomes.var())


def calibration(chances: np.ndarray, outcomes: np.ndarray) -> tuple[Bin, ...]:
    """Those of ten equal bins of probability that hold an edge."""
    place = np.searchsorted(np.arange(1, _BINS) / _BINS, chances)
    members = {int(index): place == index for index in np.unique(place)}
    return tuple(
        Bin(
            low=index / _BINS,
            high=(index + 1) / _BINS,
            edges=int(inside.sum()),
            mean_probability=float(chances[inside].mean()),
            share_true=float(outcomes[inside].mean()),
        )
        for index, inside in members.items()
    )
