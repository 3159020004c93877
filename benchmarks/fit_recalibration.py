"""Fits the weights with which `order` recalibrates its plain posterior, on simulated tables alone.

Run it after any change to the mechanisms, the search or the features. Those of each table are kept
in the folder, so it resumes: delete them first after such a change.
"""

import argparse
import json
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bcd_jax import InputError
from bcd_jax._base.machine import cores_available
from bcd_jax.diagnostics import recalibration
from bcd_jax.diagnostics.features import EdgeFeatures, Features, edge_features
from bcd_jax.discovery.design import make_design, make_evidence
from bcd_jax.discovery.gaps import posteriors
from bcd_jax.discovery.options import OrderOptions
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.metrics import SURE, skill
from bcd_jax.mechanisms.regression import RegressionEvidence
from benchmarks.wrong_models import TARGET, simulate

# The seeds of each size. Tables of two or three columns cost next to nothing, and wide ones most.
_USUAL, _WIDE, _SMALL = range(800), range(50_000, 50_030), range(100_000, 102_400)
_SOUND_WEIGHT = 2.5  # with which tables that have no fault make up half of all
_PRIOR_SPREAD = 0.15  # of the log-odds that one standard deviation of a feature adds
_FOLDS = 5

# The log-odds of each case, and their derivatives by the weights [cases, weights].
Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Example(NamedTuple):
    seed: int
    edges: EdgeFeatures
    truth: np.ndarray
    sound: bool

    @property
    def weight(self) -> float:
        return _SOUND_WEIGHT if self.sound else 1


def size(seed: int) -> tuple[int, int]:
    """Columns and rows."""
    random = np.random.default_rng([seed, 1])
    if seed in _WIDE:
        return int(random.choice([16, 20, 24])), int(random.choice([250, 500, 500, 1000]))
    if seed in _SMALL:
        columns = random.choice([2, 3], p=[0.8, 0.2])
        shares = [0.15, 0.25, 0.22, 0.2, 0.12, 0.06]
        return int(columns), int(random.choice([100, 250, 500, 1000, 3000, 10_000], p=shares))
    columns = random.choice([4, 5, 6, 8, 10, 12, 16], p=[0.12, 0.14, 0.2, 0.22, 0.17, 0.1, 0.05])
    lengths = (100, 250, 500, 500, 1000, 1000, 3000, 10_000)
    return int(columns), int(random.choice([n for n in lengths if n * columns**2 <= 250_000]))


def example(seed: int) -> Example | None:
    """None for a table that is refused, or that holds only labels."""
    simulated = simulate(seed, *size(seed))
    target = TARGET if TARGET in simulated.table else None
    try:
        table = read_table(simulated.table, target_column=target)
    except InputError:
        return None
    with ThreadPoolExecutor(cores_available()) as pool:
        design = make_design(table)
        if not design.recalibrate:
            return None
        random = np.random.default_rng(0)
        completed, evidence, found = next(
            posteriors(design, make_evidence(design, pool), random, OrderOptions().sweeps)
        )
        assert isinstance(evidence, RegressionEvidence)
        samples = dict(zip(MOMENTS, found.samples, strict=True))
        chances = dict(zip(KINDS, found.probabilities, strict=True))
        plain = GraphDistribution.from_samples(table.names, samples, chances)
        edges = edge_features(completed, evidence, plain, design.dependence)
    truth = simulated.graph.loc[list(table.names), list(table.names)].to_numpy()
    return Example(seed, edges, truth, not simulated.faults)


def fit(examples: Sequence[Example]) -> recalibration.Regressions:
    examples = [one for one in examples if one.edges.graph.any()]
    right, wrong, weights = _labels(examples, [one.edges.graph for one in examples])
    features = _joined([one.edges.of_link for one in examples])
    directions = _joined([one.edges.of_direction for one in examples])
    plain = np.concatenate([(r.plain + r.plain.T)[r.graph] for _, r, *_ in examples])
    of_edges = recalibration.Regressions(
        _logistic(features, right | wrong, weights, ceiling=plain),
        *_trusted_direction(directions, features, right, weights * (right | wrong)),
        {},
        {},
    )
    missed = [
        recalibration.missed_features(r, *recalibration.chances(r, of_edges))
        for _, r, *_ in examples
    ]
    apart, of_links, of_directions = zip(*missed, strict=True)
    forward, backward, weights = _labels(examples, apart)
    return of_edges._replace(
        missed_link=_logistic(_joined(of_links), forward | backward, weights),
        missed_direction=_logistic(_joined(of_directions), forward, weights * (forward | backward)),
    )


def _labels(examples: Sequence[Example], chosen: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Whether each chosen edge is true, whether its reverse is, and its weight."""
    each = [
        (one.truth[edges], one.truth.T[edges], np.full(edges.sum(), one.weight))
        for one, edges in zip(examples, chosen, strict=True)
    ]
    return [np.concatenate(part) for part in zip(*each, strict=True)]


def _joined(each: Sequence[Features]) -> Features:
    return {name: np.concatenate([features[name] for features in each]) for name in each[0]}


def _design(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The features [cases, features], and the prior spread of each one's weight."""
    design = np.transpose(list(features.values()))
    spreads = design.std(axis=0)
    return design, np.where(spreads > 0, _PRIOR_SPREAD / spreads.clip(1e-9), 10)


def _logistic(
    features: Features, outcome: np.ndarray, weights: np.ndarray, ceiling: np.ndarray | float = 1
) -> recalibration.Weights:
    design, spreads = _design(features)
    found = _peak(lambda w: (design @ w, design), spreads, outcome, weights, ceiling)
    return dict(zip(features, found, strict=True))


def _trusted_direction(
    directions: Features, features: Features, outcome: np.ndarray, weights: np.ndarray
) -> tuple[recalibration.Weights, recalibration.Weights]:
    leads, (design, spreads), count = _design(directions)[0], _design(features), len(directions)

    def model(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lead, trust = leads @ w[:count], 2 * special.expit(design @ w[count:])
        slopes = leads * trust[:, None], design * (lead * trust * (1 - trust / 2))[:, None]
        return lead * trust, np.hstack(slopes)

    found = _peak(model, np.append(np.ones(count), spreads), outcome, weights, 1)
    of_directions = dict(zip(directions, found[:count], strict=True))
    return of_directions, dict(zip(features, found[count:], strict=True))


def _peak(
    model: Model,
    spreads: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray,
    ceiling: np.ndarray | float,
) -> list[float]:
    """The likeliest weights under normal priors, if P(outcome) = ceiling × σ(log-odds)."""

    def loss(standard: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, slopes = model(standard * spreads)
        share = special.expit(log_odds)
        chance = (ceiling * share).clip(1e-12, 1 - 1e-12)
        by_log_odds = (chance - outcome) * (1 - share) / (1 - chance)
        misfit = -np.log(np.where(outcome, chance, 1 - chance)) @ weights
        return misfit + standard @ standard / 2, weights * by_log_odds @ slopes * spreads + standard

    found = optimize.minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B")
    return (found.x * spreads).round(3).tolist()


def report(examples: Sequence[Example]) -> None:
    """Each table is judged by weights that were fitted without it."""
    folds = [fit([one for one in examples if one.seed % _FOLDS != k]) for k in range(_FOLDS)]
    for sound in True, False:
        chosen = [one for one in examples if one.sound == sound and one.seed not in _SMALL]
        chosen = [one for one in chosen if one.truth.any()]
        truths = [one.truth[~np.eye(len(one.truth), dtype=bool)] for one in chosen]
        plain = [one.edges.plain for one in chosen]
        default = [
            recalibration.edge_probabilities(r, folds[seed % _FOLDS]) for seed, r, *_ in chosen
        ]
        for name, found in ("plain", plain), ("default", default):
            chances = [one[~np.eye(len(one), dtype=bool)] for one in found]
            sure, true = np.concatenate(chances) > SURE, np.concatenate(truths)
            print(
                f"{len(chosen)} tables {'without' if sound else 'with'} faults, {name}: skill "
                f"{np.mean(list(map(skill, chances, truths))):.2f}; {true[sure].mean():.0%} of "
                f"{sure.sum()} sure edges are true, and {sure[true].mean():.0%} of true ones sure"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/recalibration"), metavar="DIR")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    examples = []
    for seed in (*_USUAL, *_WIDE, *_SMALL):
        if not (file := arguments.out / f"{seed}.pickle").is_file():
            found = example(seed)
            file.write_bytes(pickle.dumps(tuple(found) if found else None))
        if stored := pickle.loads(file.read_bytes()):
            examples.append(Example(*stored))
    report(examples)
    file = Path(recalibration.__file__).with_name(recalibration.WEIGHTS_FILE)
    file.write_text(json.dumps(fit(examples)._asdict(), indent=1) + "\n")
    print(f"The weights from {len(examples)} tables are in {file}")


if __name__ == "__main__":
    main()
