"""How often `bcd discover` gets a table that breaks its model right, or says what is wrong."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import bcd_jax
from bcd_jax._base.findings import Finding
from bcd_jax.graphs.metrics import SURE
from benchmarks.parts.case_tables import BROKEN, CLEAN, case_table

# A wrong edge up to this probability counts as doubt.
_DOUBT = 0.75


class Outcome(NamedTuple):
    truth: set[tuple[str, str]]
    selected: set[tuple[str, str]]
    worst: float  # the highest probability of an edge that is false or reversed
    of_variances: float  # the highest probability of a variance edge
    findings: tuple[Finding, ...]


Criterion = Callable[[Outcome], bool]


def right_edges(outcome: Outcome) -> bool:
    return outcome.selected == outcome.truth


def doubt(outcome: Outcome) -> bool:
    return outcome.worst <= _DOUBT


def nothing_sure_is_wrong(outcome: Outcome) -> bool:
    return outcome.worst <= SURE


def right_links(outcome: Outcome) -> bool:
    return set(map(frozenset, outcome.selected)) == set(map(frozenset, outcome.truth))


def only_means(outcome: Outcome) -> bool:
    return outcome.of_variances < 0.5


def both(first: Criterion, second: Criterion) -> Criterion:
    return lambda outcome: first(outcome) and second(outcome)


def no_alarm(outcome: Outcome) -> bool:
    return all(finding.code == "unsure_direction" for finding in outcome.findings)


def finds(code: str) -> Criterion:
    return lambda outcome: any(finding.code == code for finding in outcome.findings)


# A table passes if it meets any of its kind's criteria.
CRITERIA: dict[str, tuple[Criterion, ...]] = {
    "uniform-pair": (right_edges,),
    "capped-effect": (right_edges, finds("suspect_value")),
    "ratio-with-noise": (finds("derived_column"),),
    "designed-grid": (right_edges, both(right_links, doubt)),
    "coded-outcome": (right_edges, doubt),
    "log-normal": (right_edges, both(right_links, doubt)),
    "log-link": (right_edges, doubt),
    "time-series": (right_edges, finds("dependent_rows")),
    "missing-code": (finds("suspect_value"),),
    "mean-filled": (finds("suspect_value"),),
    "repeated-groups": (right_edges, finds("dependent_rows")),
    "shared-trend": (right_edges, finds("dependent_rows")),
    "repeated-rows": (right_edges, finds("duplicate_rows")),
    "hidden-cause": (right_edges, finds("hidden_cause")),
    "count-column": (finds("suspect_column"),),
    "one-hot": (right_edges, finds("suspect_column")),
    "nominal-codes": (right_edges, both(right_links, doubt)),
    "bounded-share": (right_edges, both(right_links, doubt)),
    "zero-spend": (right_edges, both(right_links, doubt)),
    "price-demand": (nothing_sure_is_wrong,),
    "step": (both(right_edges, only_means),),
    "tariff": (both(right_edges, only_means),),
    "exposure": (right_edges, nothing_sure_is_wrong),
    "pension": (both(right_edges, only_means),),
    "case-control": (nothing_sure_is_wrong,),
    "composition": (both(nothing_sure_is_wrong, finds("parts_of_a_whole")),),
    "labels-noisy": (nothing_sure_is_wrong,),
    "labels-in-time": (both(nothing_sure_is_wrong, finds("dependent_rows")),),
} | dict.fromkeys(CLEAN, (no_alarm,))


def run(kind: str, seed: int) -> Outcome:
    table, truth = case_table(kind, seed)
    posterior = bcd_jax.discover(table, progress=False)
    probabilities, selected = posterior.probabilities().stack(), posterior.selected().stack()
    return Outcome(
        truth=set(truth),
        selected={edge for edge, chosen in selected.items() if chosen},
        worst=max(chance for edge, chance in probabilities.items() if edge not in truth),
        of_variances=posterior.sample().get("variance", np.zeros(1)).mean(axis=0).max(),
        findings=posterior.findings,
    )


def passes(kind: str, seed: int) -> bool:
    outcome = run(kind, seed)
    passed = any(criterion(outcome) for criterion in CRITERIA[kind])
    if not passed:
        codes = sorted({finding.code for finding in outcome.findings})
        print(
            f"  {kind}, seed {seed}: wrong {sorted(outcome.selected - outcome.truth)} "
            f"(up to {outcome.worst:.2f}), missed {sorted(outcome.truth - outcome.selected)}, "
            f"findings {codes}"
        )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=list(CRITERIA), default=[*BROKEN, *CLEAN])
    parser.add_argument("--tables", type=int, default=10, help="of each kind")
    parser.add_argument("--seed", type=int, default=0, help="of the first table")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.tables)
    for kind in arguments.kinds:
        passed = sum(passes(kind, seed) for seed in seeds)
        if kind in CLEAN:
            print(f"clean, {kind}: a finding in {len(seeds) - passed} of {len(seeds)}", flush=True)
        else:
            print(f"{kind}: right or named in {passed} of {len(seeds)}", flush=True)


if __name__ == "__main__":
    main()
