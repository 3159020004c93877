"""Fits the weights with which `order` recalibrates its links, on simulated tables alone.

Run it when the test of its staleness fails. Each table's features are kept in the folder, so it
resumes: delete them first after a change to the mechanisms or the features.
"""

import argparse
import collections
import functools
import json
import multiprocessing
import pickle
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl
from scipy import optimize, special

from bcd_jax import InputError, Knowledge
from bcd_jax._base.machine import cores_available
from bcd_jax.diagnostics import recalibration
from bcd_jax.diagnostics.directions import CAUTION, Comparison, Contests, contests
from bcd_jax.diagnostics.features import Features, link_features
from bcd_jax.diagnostics.recalibration import AT_A_LAG, IN_A_STEP, IN_A_TABLE
from bcd_jax.discovery.design import constraints
from bcd_jax.discovery.options import OrderOptions
from bcd_jax.discovery.order import plain_posterior
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.metrics import SURE, skill
from bcd_jax.mechanisms.families import edges_at, graph_of
from benchmarks.parts import simulated_series
from benchmarks.parts.wrong_models import TARGET, simulate

SEEDS, SERIES_SEEDS = range(1200), range(500)
# The features of some small tables, as they were when the weights were fitted.
WITNESSES_FILE = Path(__file__).parents[1] / "tests" / "fixtures" / "recalibration_witnesses.json"
_WITNESSES = (
    ((), "curved"),
    (("measured",), "linear"),
    (("hidden", "warped"), "saturating"),
    (("binned",), "curved"),
)
_SOUND_WEIGHT = 2.5  # with which tables that have no fault make up half of all
_PRIOR_SPREAD = 1.5  # of a weight
_FOLDS = 5


class Example(NamedTuple):
    graph: np.ndarray  # the plain posterior's
    plain: np.ndarray
    features: Features
    contests: Contests  # empty for a series
    truth: np.ndarray
    sound: bool

    @property
    def weight(self) -> float:
        """Of each edge. Those of one table share its faults, and so count for less."""
        return (_SOUND_WEIGHT if self.sound else 1) / np.sqrt(self.graph.sum())

    def probabilities(self, weights: dict[str, float], caution: float = CAUTION) -> np.ndarray:
        found, graph = self.plain.copy(), self.graph
        real = (found + found.T)[graph] * recalibration.share_real(self.features, weights)
        right = self.contests.chances(caution)[graph]
        found[graph], found.T[graph] = real * right, real * (1 - right)
        return found


def size(seed: int) -> tuple[int, int]:
    """Columns and rows."""
    random = np.random.default_rng([seed, 1])
    shares = [0.12, 0.1, 0.1, 0.12, 0.14, 0.16, 0.14, 0.07, 0.04, 0.01]
    columns = random.choice([2, 3, 4, 5, 6, 8, 10, 12, 16, 20], p=shares)
    lengths = (100, 250, 500, 500, 1000, 1000, 3000, 10_000)
    return int(columns), int(random.choice([n for n in lengths if n * columns**2 <= 250_000]))


def example(seed: int, *how: Any) -> Example | None:
    """`how` are the other arguments of `simulate`. None if the table is refused, or has no edge."""
    simulated = simulate(seed, *(how or size(seed)))
    try:
        target = TARGET if TARGET in simulated.table else None
        table = read_table(simulated.table, target_column=target)
    except InputError:
        return None
    with ThreadPoolExecutor(1) as pool, threadpoolctl.threadpool_limits(1, "blas"):
        known = constraints(Knowledge(), table)
        plain, _ = plain_posterior(OrderOptions(), table, known, 0, pool, lambda words: None)
        if not (graph := graph_of(plain.selected)).any():
            return None
        ((table, evidence),), chances = plain.checked(), plain.graphs.probabilities["any"]
        features = link_features(table, evidence, evidence, plain.selected, plain.design.dependence)
        comparison = Comparison(evidence, plain.selected, known, plain.table.groups)
        found = contests(comparison, plain.cache, chances)
    truth = simulated.graph.loc[list(table.names), list(table.names)].to_numpy()
    return Example(graph, chances, features, found, truth, not simulated.faults)


def series_example(seed: int) -> dict[str, Example]:
    """Of its links within a step, and of its lagged edges, whose direction is given."""
    simulated, no_contests = simulated_series.assorted(seed), Contests(np.zeros(0), np.zeros(0))
    table, found = read_table(simulated.table, lags=simulated.lags), {}
    with ThreadPoolExecutor(1) as pool, threadpoolctl.threadpool_limits(1, "blas"):
        known = constraints(Knowledge(), table)
        plain, _ = plain_posterior(OrderOptions(), table, known, 0, pool, lambda words: None)
        ((table, evidence),), chances = plain.checked(), plain.graphs.lags["any"]
        truth, about = simulated.graph, (table, evidence, evidence, plain.selected)
        for model, lags in {IN_A_STEP: [0], AT_A_LAG: range(1, table.lags + 1)}.items():
            if (graph := edges_at(lags, [one.parents for one in plain.selected])).any():
                features = link_features(*about, plain.design.dependence, lags)
                own = chances[lags].sum(axis=0).clip(max=1)
                found[model] = Example(
                    graph, own, features, no_contests, truth, not simulated.faults
                )
    return found


def witnesses() -> list[dict[str, float]]:
    """Each one's mean features."""
    examples = (example(seed, 6, 1000, *how) for seed, how in enumerate(_WITNESSES))
    return [
        {name: round(float(own.mean()), 3) for name, own in one.features.items()}
        for one in examples
        if one
    ]


def fit(examples: Sequence[Example], directed: bool = False) -> dict[str, float]:
    """A link is real in either direction, unless it is `directed`."""
    features = {
        name: np.concatenate([one.features[name] for one in examples])
        for name in examples[0].features
    }
    each = [
        (truth[one.graph], np.full(one.graph.sum(), one.weight), plain[one.graph])
        for one in examples
        for truth, plain in [
            (one.truth, one.plain)
            if directed
            else (one.truth | one.truth.T, one.plain + one.plain.T)
        ]
    ]
    return logistic(features, *map(np.concatenate, zip(*each, strict=True)))


def logistic(
    features: Features, outcome: np.ndarray, weights: np.ndarray, ceiling: np.ndarray
) -> dict[str, float]:
    """The likeliest weights under normal priors, if P(outcome) = ceiling × σ(log-odds)."""
    design = np.transpose(list(features.values()))

    def loss(found: np.ndarray) -> tuple[float, np.ndarray]:
        share = special.expit(design @ found)
        chance = (ceiling * share).clip(1e-12, 1 - 1e-12)
        by_log_odds = (chance - outcome) * (1 - share) / (1 - chance)
        misfit = -np.log(np.where(outcome, chance, 1 - chance)) @ weights
        pull = found / _PRIOR_SPREAD**2
        return misfit + found @ pull / 2, weights * by_log_odds @ design + pull

    found = optimize.minimize(loss, np.zeros(len(features)), jac=True, method="L-BFGS-B")
    return dict(zip(features, found.x.round(2).tolist(), strict=True))


def report(examples: Sequence[Example]) -> None:
    """Each table is judged by weights that were fitted without it."""
    folds = [fit([x for i, x in enumerate(examples) if i % _FOLDS != k]) for k in range(_FOLDS)]
    for sound in True, False:
        chosen = [
            (one, folds[index % _FOLDS], ~np.eye(len(one.truth), dtype=bool))
            for index, one in enumerate(examples)
            if one.sound == sound and len(one.truth) > 3 and one.truth.any()
        ]
        truths = [one.truth[pairs] for one, _, pairs in chosen]
        for name, chances in {
            "plain": [one.plain[pairs] for one, _, pairs in chosen],
            "default": [one.probabilities(weights)[pairs] for one, weights, pairs in chosen],
        }.items():
            sure, true = np.concatenate(chances) > SURE, np.concatenate(truths)
            print(
                f"{len(chosen)} tables {'without' if sound else 'with'} faults, {name}: skill "
                f"{np.mean(list(map(skill, chances, truths))):.2f}; {true[sure].mean():.0%} of "
                f"{sure.sum()} sure edges are true, and {sure[true].mean():.0%} of true ones sure"
            )


def report_cautions(examples: Sequence[Example]) -> None:
    """On the directions of the real links."""
    real = [one.graph & (one.truth | one.truth.T) for one in examples]
    pairs = list(zip(examples, real, strict=True))
    right = np.concatenate([one.truth[own] for one, own in pairs])
    weights = np.concatenate([np.full(own.sum(), one.weight) for one, own in pairs])
    for caution in 0, 1, 1.5, 2, 2.5, 3:
        chances = np.concatenate([one.contests.chances(caution)[own] for one, own in pairs])
        sure = chances > SURE
        print(
            f"c = {caution}: Brier {np.average((chances - right) ** 2, weights=weights):.4f}; "
            f"{np.average(sure, weights=weights):.0%} of directions are sure, and "
            f"{np.average(right[sure], weights=weights[sure]):.1%} of those right"
        )


def _kept(folder: Path, of_a_series: bool, seed: int) -> dict[str, tuple]:
    if not (file := folder / f"{'series' * of_a_series}{seed}.pickle").is_file():
        found = series_example(seed) if of_a_series else {IN_A_TABLE: example(seed)}
        file.write_bytes(pickle.dumps({model: tuple(one) for model, one in found.items() if one}))
    return pickle.loads(file.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/recalibration"), metavar="DIR")
    parser.add_argument("--series", action="store_true", help="fit the weights of series instead")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    examples = collections.defaultdict(list)
    with ProcessPoolExecutor(cores_available(), multiprocessing.get_context("spawn")) as pool:
        work = functools.partial(_kept, arguments.out, arguments.series)
        for found in pool.map(work, SERIES_SEEDS if arguments.series else SEEDS):
            for model, one in found.items():
                examples[model].append(Example(*one))
    if not arguments.series:
        report(examples[IN_A_TABLE])
        report_cautions(examples[IN_A_TABLE])
        WITNESSES_FILE.write_text(json.dumps(witnesses(), indent=1) + "\n")
    weights = {model: fit(own, model == AT_A_LAG) for model, own in examples.items()}
    file = Path(recalibration.__file__).with_name(recalibration.WEIGHTS_FILE)
    file.write_text(json.dumps(recalibration.fitted_weights() | weights, indent=1) + "\n")
    print(f"The weights are in {file}")


if __name__ == "__main__":
    main()
