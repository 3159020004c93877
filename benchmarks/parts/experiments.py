"""Rounds of experiments until the selected graph is the true one: by `suggest`, and at random."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

import bcd_jax

KINDS = ("labels", "linear")
_OBSERVED, _EACH_ROUND = 1000, 200

Draw = Callable[[np.random.Generator, int, str], pd.DataFrame]  # rows and a target → a table
Policy = Callable[[bcd_jax.Posterior], str]


def system(kind: str, seed: int, variables: int) -> tuple[Draw, set[tuple[str, str]]]:
    """One whose directions only colliders and experiments show, and its edges.

    Each variable but the first has one earlier parent or, one time in four, two.
    """
    random = np.random.default_rng(seed)
    names = [f"v{index}" for index in random.permutation(variables)]
    parents = [
        random.permutation(child)[: 1 + (random.random() < 0.25)] for child in range(variables)
    ]
    slopes = random.choice([-1, 1], (variables,) * 2) * random.uniform(0.5, 1, (variables,) * 2)
    favoured = random.permuted(np.tile(np.arange(3), (variables, variables, 1)), axis=2)

    def draw(random: np.random.Generator, rows: int, target: str) -> pd.DataFrame:
        values = np.zeros((variables, rows), int if kind == "labels" else float)
        for child, name in enumerate(names):
            causes = parents[child][: 0 if name == target else None]
            if kind == "labels":
                log_odds = random.gumbel(size=(rows, 3))
                for cause in causes:
                    pull = 2.5 * abs(slopes[cause, child])
                    log_odds[np.arange(rows), favoured[cause, child, values[cause]]] += pull
                values[child] = log_odds.argmax(axis=1)
            else:
                values[child] = slopes[causes, child] @ values[causes] + random.normal(size=rows)
        cells = np.array(list("pqr"))[values] if kind == "labels" else values
        return pd.DataFrame(cells.T, columns=names)[sorted(names)].assign(target=target)

    edges = {
        (names[cause], name) for name, own in zip(names, parents, strict=True) for cause in own
    }
    return draw, edges


def rounds(draw: Draw, edges: set[tuple[str, str]], policy: Policy, seed: int, most: int) -> int:
    """`most` if the true graph is not reached by then."""
    random = np.random.default_rng(seed)
    table = draw(random, _OBSERVED, "")
    for done in range(most):
        column = {"target_column": "target"} if done else {"ignore": "target"}
        posterior = bcd_jax.discover(table, progress=False, **column)  # type: ignore[arg-type]
        if set(posterior.to_networkx().edges) == edges:
            return done
        table = pd.concat([table, draw(random, _EACH_ROUND, policy(posterior))], ignore_index=True)
    return most


def suggested(posterior: bcd_jax.Posterior) -> str:
    return str(posterior.suggest(rows=_EACH_ROUND)["target"].iloc[0])


def at_random(seed: int, variables: int) -> Policy:
    """No target is tried twice, which is better than chance alone would do."""
    targets = iter(np.random.default_rng(seed).permutation(variables))
    return lambda posterior: f"v{next(targets)}"


def compare(kind: str, seed: int, variables: int) -> dict[str, int]:
    run = functools.partial(rounds, *system(kind, seed, variables), seed=seed, most=variables)
    return {"suggest": run(suggested), "random": run(at_random(seed + 1, variables))}


def table(seeds: range = range(100, 130), variables: int = 8) -> pd.DataFrame:
    """The mean rounds, and the systems whose graph was never reached."""
    rows = {}
    for kind in KINDS:
        found = pd.DataFrame(compare(kind, seed, variables) for seed in seeds)
        rows[kind] = pd.concat([found.mean(), (found == variables).sum().add_suffix(", never")])
    return pd.DataFrame(rows).T
