"""The metrics of each kind of graph, as a mapping and as a table to print."""

import dataclasses
from collections.abc import Iterator, Mapping

from bcd_jax.graphs.metrics import Metrics

_LABELS = {
    "true_edges": "True edges",
    "selected_edges": "Selected edges",
    "shd": "SHD",
    "skeleton_shd": "SHD without arrows",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "expected_shd": "Expected SHD",
    "auroc": "AUROC",
    "calibration_error": "Calibration error",
    "confident_precision": "Precision above 0.9",
    "skill": "Skill",
}


@dataclasses.dataclass(frozen=True, repr=False)
class Scorecard(Mapping[str, Metrics]):
    """What `bcd_jax.score` returns: metrics by kind, as in `score["any"].f1`."""

    names: tuple[str, ...]
    notes: tuple[str, ...]
    _metrics: dict[str, Metrics]

    def __getitem__(self, kind: str) -> Metrics:
        return self._metrics[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        rows = {"Graph": list(self), **table(self)}
        lines = [f"{label:<20}" + "".join(f"{c:>11}" for c in row) for label, row in rows.items()]
        kind, last = list(self.items())[-1]
        if last.calibration:
            lines += ["", f"Calibration ({kind})       edges  predicted       true"]
        for one in last.calibration:
            lines.append(
                f"  {one.low:.1f} to {one.high:.1f}".ljust(21 + len(kind))
                + f"{one.edges:>5}{one.mean_probability:>11.3f}{one.share_true:>11.3f}"
            )
        remarks = [*reasons(self), *self.notes]
        return "\n".join([*lines, "", *remarks] if remarks else lines)


def table(score: Mapping[str, Metrics]) -> dict[str, list[str]]:
    """Each metric's label, and its value in each graph as text."""
    return {
        label: [_spelled(getattr(metrics, name)) for metrics in score.values()]
        for name, label in _LABELS.items()
    }


def reasons(score: Mapping[str, Metrics]) -> Iterator[str]:
    """A sentence for each reason that leaves metrics undefined."""
    for kind, metrics in score.items():
        for reason in dict.fromkeys(metrics.undefined.values()):
            labels = [_LABELS[name] for name, why in metrics.undefined.items() if why == reason]
            yield f"{', '.join(labels)} ({kind}): undefined, as {reason}."


def _spelled(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
