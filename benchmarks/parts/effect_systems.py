"""Simulated studies with a known effect: a wide mix of them, and kinds that are hard to get right.

Each system is a function of random numbers, a number of rows and a value to which the cause is set.
So the true effect comes from running it, on the same noise, at both values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bcd_jax import Knowledge

Random = np.random.Generator
System = Callable[[Random, int, Any], dict[str, np.ndarray]]

_POPULATION = 400_000
_CURVES = (lambda x: x, lambda x: x, np.tanh, lambda x: np.logaddexp(0, 2 * x) / 2, np.sin)
OUTCOMES = ("normal", "heavy", "skewed", "log-normal", "count", "many zeros", "yes or no")


class Study(NamedTuple):
    kind: str
    table: pd.DataFrame
    arguments: dict[str, Any]  # of `discover`
    cause: str
    outcome: str
    values: tuple[Any, Any]
    mean_change: float
    sd_ratio: float


def _study(
    kind: str,
    system: System,
    seed: int,
    rows: int,
    question: tuple[str, str, tuple[Any, Any]],
    tiers: list[list[str]],
    forbidden: tuple[tuple[str, str], ...] = (),
) -> Study:
    (_, outcome, values), knowledge = question, Knowledge(tiers=tiers, forbidden=forbidden)
    first, second = (system(np.random.default_rng(0), _POPULATION, x)[outcome] for x in values)
    table = pd.DataFrame(system(np.random.default_rng([seed, 1]), rows, None))
    truth = second.mean() - first.mean(), second.std() / first.std()
    return Study(kind, table, {"knowledge": knowledge}, *question, *truth)


def _set(natural: np.ndarray, value: Any) -> np.ndarray:
    return natural if value is None else np.full(len(natural), value)


def assorted(seed: int) -> Study:
    """A cause with two values or many, up to six confounders, and any of the `OUTCOMES`."""
    choose = np.random.default_rng(seed)
    kind, is_binary = OUTCOMES[seed % len(OUTCOMES)], choose.random() < 0.5
    count, rows = int(choose.choice([0, 1, 3, 6])), int(choose.choice([200, 500, 1000, 3000]))
    pulls = choose.normal(0, 0.6 / np.sqrt(count or 1), (2, count)) * [
        [choose.uniform(0, 1.5)],
        [1],
    ]
    curves = [_CURVES[one] for one in choose.integers(len(_CURVES), size=2 * count + 1)]
    size, bend, product, widening = choose.normal(0, [0.4, 0.2, 0.2, 0.25]) * (
        choose.random(4) < 0.6
    )
    skew = choose.uniform(0.3, 0.8)

    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        earlier, (a, b), u = (
            random.normal(size=(count, rows)),
            random.normal(size=(2, rows)),
            random.random(rows),
        )
        bent = np.reshape(
            [f(x) for f, x in zip(curves[:-1], [*earlier, *earlier], strict=True)], (2, count, rows)
        )
        drive, level = np.einsum("kc,kcr->kr", pulls, bent)
        x = _set(1.0 * (drive + a > 0.3) if is_binary else drive + a, value)
        mean = level + size * curves[-1](x)
        if count:
            mean = mean + bend * np.tanh(x) * earlier[0] + product * earlier[0] * earlier[-1]
        spread = np.exp(widening * np.tanh(x))
        outcomes = {
            "normal": lambda: mean + spread * b,
            "heavy": lambda: mean + spread * special.stdtrit(5, u),
            "skewed": lambda: mean - spread * np.log(u),
            "log-normal": lambda: np.exp(skew * (0.7 * mean + spread * b)),
            "count": lambda: random.poisson(np.exp(0.7 + np.tanh(mean / 2) + 0.3 * b)),
            "many zeros": lambda: (u < special.expit(mean)) * np.exp(0.3 * mean + 0.5 * b),
            "yes or no": lambda: 1.0 * (u < special.expit(1.5 * mean - 0.7)),
        }
        return {f"w{i}": own for i, own in enumerate(earlier)} | {"x": x, "y": outcomes[kind]()}

    values = (0, 1) if is_binary else [(-0.7, 0.7), (0, 0.3), (-1.3, 0)][choose.integers(3)]
    tiers = [[f"w{index}" for index in range(count)], ["x"], ["y"]]
    return _study(kind, system, seed, rows, ("x", "y", values), tiers[not count :])


def rare_costs(seed: int) -> Study:
    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        treated = _set(random.integers(2, size=rows), value)
        ruinous = random.random(rows) < 0.005 + 0.015 * treated
        cost = random.lognormal(0, 0.5, rows) + ruinous * random.lognormal(3.3, 0.6, rows)
        return {"treated": treated, "cost": cost}

    question = "treated", "cost", (0, 1)
    return _study("rare costs", system, seed, 3000, question, [["treated"], ["cost"]])


def pension(seed: int) -> Study:
    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        age = _set(random.uniform(50, 80, rows), value)
        return {"age": age, "income": 1000 + 800 * (age >= 65) + random.normal(0, 150, rows)}

    return _study("pension", system, seed, 600, ("age", "income", (66, 70)), [["age"], ["income"]])


def instrument(seed: int) -> Study:
    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        voucher, talent, a, b = random.normal(size=(4, rows))
        schooling = _set(12 + voucher + talent + 0.7 * a, value)
        return {
            "voucher": voucher,
            "schooling": schooling,
            "wage": schooling / 2 + 1.5 * talent + b,
        }

    question, tiers = ("schooling", "wage", (11, 13)), [["voucher"], ["schooling"], ["wage"]]
    return _study("instrument", system, seed, 600, question, tiers, (("voucher", "wage"),))


def non_compliance(seed: int) -> Study:
    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        invited, (keen, a, b) = random.integers(2, size=rows), random.normal(size=(3, rows))
        attended = _set(invited * (keen + a / 2 > -0.2), value)
        return {"invited": invited, "attended": attended, "score": attended + keen + b}

    question, tiers = ("attended", "score", (0, 1)), [["invited"], ["attended"], ["score"]]
    return _study("non-compliance", system, seed, 600, question, tiers)


def front_door(seed: int) -> Study:
    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        season, a, b, c = random.normal(size=(4, rows))
        ads = _set(season + a, value)
        visits = 0.8 * ads + b
        return {"ads": ads, "visits": visits, "sales": 0.6 * visits + 1.5 * season + c}

    question, tiers = ("ads", "sales", (-1, 1)), [["ads"], ["visits"], ["sales"]]
    return _study("front door", system, seed, 600, question, tiers, (("ads", "sales"),))


def survey(seed: int) -> Study:
    """The country is oversampled, and insurance does most there. The table does not say where."""

    def system(random: Random, rows: int, value: Any) -> dict[str, np.ndarray]:
        is_rural = random.random(rows) < (0.6 if value is None else 0.15)
        age, a, b = random.normal(size=(3, rows))
        insured = _set(1 * (age / 2 + a > 0), value)
        health = insured * (0.3 + 2 * is_rural) - age / 2 + b
        weight = np.where(is_rural, 24, 204)
        return {"weight": weight, "age": age, "insured": insured, "health": health}

    question, tiers = ("insured", "health", (0, 1)), [["age"], ["insured"], ["health"]]
    found = _study("survey", system, seed, 600, question, tiers)
    return found._replace(arguments=found.arguments | {"sampling_weights": "weight"})


HARD = (rare_costs, pension, instrument, non_compliance, front_door, survey)
