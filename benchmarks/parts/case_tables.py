"""Fresh tables that break the model in one known way each, and clean ones to compare with."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.parts.mixed_tables import mixed_table

ROWS = 460
Random = np.random.Generator
Columns = dict[str, np.ndarray]
Edges = list[tuple[str, str]]
Drawn = tuple[Columns, Edges]

_PAIR = [("a", "b")]
_CHAIN = [("a", "b"), ("b", "c")]


class CaseTable(NamedTuple):
    table: pd.DataFrame
    truth: Edges


def case_table(kind: str, seed: int) -> CaseTable:
    """A table of a kind in `BROKEN` or `CLEAN`, with its columns in random order."""
    random = np.random.default_rng([seed, *kind.encode()])
    columns, truth = (BROKEN | CLEAN)[kind](random)
    table = pd.DataFrame(columns).round(3)
    return CaseTable(table.iloc[:, random.permutation(len(columns))], truth)


def _noise(random: Random) -> np.ndarray:
    return random.normal(size=ROWS)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def _effect(random: Random, cause: np.ndarray) -> np.ndarray:
    """A bent response with normal noise, whose direction the data can tell."""
    bent = np.tanh(random.uniform(1.2, 2) * _standard(cause))
    return random.choice([-1, 1]) * random.uniform(1.2, 2) * bent + 0.5 * _noise(random)


def _chain(random: Random) -> Columns:
    a = _noise(random)
    b = _effect(random, a)
    return {"a": a, "b": b, "c": _effect(random, b)}


def _unrelated(count: int, draw: Callable[[], np.ndarray]) -> Columns:
    return {name: draw() for name in "abcd"[:count]}


def uniform_pair(random: Random) -> Drawn:
    a = random.random(ROWS)
    return {"a": a, "b": random.uniform(1, 3) * a + random.random(ROWS)}, _PAIR


def capped_effect(random: Random) -> Drawn:
    a = _noise(random)
    b = a + random.uniform(0.4, 0.7) * _noise(random)
    return {"a": a, "b": np.minimum(b, np.quantile(b, random.uniform(0.85, 0.98)))}, _PAIR


def ratio_with_noise(random: Random) -> Drawn:
    height = random.normal(170, random.uniform(7, 11), ROWS)
    mass = 72 + random.uniform(0.6, 1) * (height - 170) + random.uniform(7, 11) * _noise(random)
    index = mass / (height / 100) ** 2 * (1 + random.uniform(0, 0.01) * _noise(random))
    columns = {"height": height.round(1), "mass": mass.round(1), "bmi": index.round(1)}
    return columns, [("height", "mass"), ("height", "bmi"), ("mass", "bmi")]


def designed_grid(random: Random) -> Drawn:
    levels = [random.integers(1, 7) * np.arange(1, random.integers(3, 5) + 1) for _ in "abc"]
    grid = np.array(list(itertools.product(*levels)), float)
    factors = grid[random.permutation(ROWS) % len(grid)].T
    total = sum(random.uniform(0.7, 1.3) * _standard(factor) for factor in factors)
    response = 2 * np.tanh(total / 1.5) + random.uniform(0.2, 0.5) * _noise(random)
    return dict(zip("abc", factors, strict=True)) | {"y": response}, [(f, "y") for f in "abc"]


def coded_outcome(random: Random) -> Drawn:
    a = _noise(random)
    outcome = random.uniform(1.5, 2.5) * a + random.logistic(size=ROWS) > 0
    return {"a": a, "b": outcome.astype(int), "c": _noise(random)}, _PAIR


def log_normal(random: Random) -> Drawn:
    logarithms = [_noise(random)]
    for slope in random.uniform(0.7, 0.9, 2):
        logarithms.append(slope * logarithms[-1] + np.sqrt(1 - slope**2) * _noise(random))
    amounts = np.exp(random.uniform(1.5, 3) + random.uniform(0.8, 1.2) * np.array(logarithms))
    return dict(zip("abc", amounts, strict=True)), _CHAIN


def log_link(random: Random) -> Drawn:
    a = _noise(random)
    b = np.exp(random.uniform(0.6, 1) * a + random.uniform(0.5, 0.7) * _noise(random))
    return {"a": a, "b": b}, _PAIR


def time_series(random: Random) -> Drawn:
    def series() -> np.ndarray:
        memory = random.uniform(0.9, 0.99)
        return np.convolve(_noise(random), memory ** np.arange(ROWS))[:ROWS]

    return _unrelated(4, series), []


def missing_code(random: Random) -> Drawn:
    code = random.choice([-999, -99, -1, 99, 999, 9999])
    share = random.uniform(0.005, 0.08)
    columns = _chain(random) | {"d": _noise(random)}
    return {
        name: np.where(random.random(ROWS) < share, code, 20 + values)
        for name, values in columns.items()
    }, _CHAIN


def mean_filled(random: Random) -> Drawn:
    columns = _chain(random)
    lost = random.random(ROWS) < random.uniform(0.05, 0.3)
    centre = np.mean if random.random() < 0.7 else np.median
    columns["b"][lost] = centre(columns["b"][~lost])
    return columns, _CHAIN


def repeated_groups(random: Random) -> Drawn:
    """The column of subjects is there in half of the tables."""
    subject = np.arange(ROWS) // random.choice([10, 20, 23])
    within = random.uniform(0.3, 0.6)
    columns = _unrelated(3, lambda: _noise(random)[subject] + within * _noise(random))
    return columns | ({} if random.random() < 0.5 else {"subject": 101 + subject}), []


def shared_trend(random: Random) -> Drawn:
    time = np.linspace(0, 1, ROWS)
    return _unrelated(3, lambda: random.uniform(2.5, 5) * time + _noise(random)), []


def repeated_rows(random: Random) -> Drawn:
    picked = random.integers(random.integers(60, 200), size=ROWS)
    return _unrelated(4, lambda: _noise(random)[picked]), []


def hidden_cause(random: Random) -> Drawn:
    """A skewed cause that nobody measured acts on both columns."""
    hidden = random.exponential(size=ROWS)
    return _unrelated(2, lambda: random.uniform(0.8, 1.2) * hidden + random.gamma(1, 0.5, ROWS)), []


def count_column(random: Random) -> Drawn:
    """A row for each pattern of a chain of labels, with its count among ten times the rows."""
    labels = [random.integers(3, size=10 * ROWS)]
    for _ in range(3):
        follows = random.random(10 * ROWS) < random.uniform(0.4, 0.7)
        free = random.integers(3, size=10 * ROWS)
        labels.append(np.where(follows, random.permutation(3)[labels[-1]], free))
    patterns, counts = np.unique(np.array(labels), axis=1, return_counts=True)
    name = str(random.choice(["count", "n", "cases"]))
    return dict(zip("abcd", patterns, strict=True)) | {name: counts}, [*_CHAIN, ("c", "d")]


def one_hot(random: Random) -> Drawn:
    """The reference level has a column in half of the tables."""
    levels = random.integers(3, 6)
    label = random.choice(levels, ROWS, p=random.dirichlet(np.full(levels, 8)))
    a = random.permutation(np.linspace(-2, 2, levels))[label] + 0.7 * _noise(random)
    dummies = {f"is_{i}": (label == i).astype(int) for i in range(random.integers(2), levels)}
    return dummies | {"a": a, "b": _effect(random, a)}, [*((name, "a") for name in dummies), *_PAIR]


def nominal_codes(random: Random) -> Drawn:
    a = _noise(random)
    slopes, means = (random.permutation(np.linspace(-2, 2, 5)) for _ in range(2))
    label = (a[:, None] * slopes + random.gumbel(size=(ROWS, 5))).argmax(axis=1)
    return {"a": a, "b": label + 1, "c": means[label] + 0.7 * _noise(random)}, _CHAIN


def bounded_share(random: Random) -> Drawn:
    """A chain of lines, which ends on the logit scale. Half of the tables hold percentages."""
    a = _noise(random)
    b = _standard(a + random.uniform(0.6, 1.1) * _noise(random))
    logit = random.uniform(-1.5, 1.5) + random.uniform(1, 1.7) * (b + _noise(random) / 3)
    return {
        "a": 50 + 12 * a,
        "b": 5 + b,
        "c": random.choice([1, 100]) * special.expit(logit),
    }, _CHAIN


def zero_spend(random: Random) -> Drawn:
    """A coupon makes people buy more often, and spend less when they do."""
    income, coupon = _noise(random), random.integers(2, size=ROWS)
    odds = (
        random.uniform(-1.3, 0)
        + random.uniform(0.5, 1) * income
        + random.uniform(0.7, 1.5) * coupon
    )
    amount = 3.7 + 0.5 * income - random.uniform(0.5, 1) * coupon + 0.4 * _noise(random)
    spend = (random.logistic(size=ROWS) < odds) * np.exp(amount)
    truth = [("income", "spend"), ("coupon", "spend")]
    return {"income": income, "coupon": coupon, "spend": spend}, truth


def price_demand(random: Random) -> Drawn:
    quality = _noise(random)
    log_price = random.uniform(0.2, 0.4) * quality + 0.25 * _noise(random)
    log_units = 3 + 0.7 * quality - random.uniform(0.9, 1.5) * log_price + 0.3 * _noise(random)
    columns = {"quality": quality, "price": 7 * np.exp(log_price)}
    truth = [("quality", "price"), ("quality", "units"), ("price", "units")]
    return columns | {"units": random.poisson(np.exp(log_units))}, truth


def step(random: Random) -> Drawn:
    x, z = _noise(random), _noise(random)
    jump = random.uniform(1.5, 2.5) * (x > random.uniform(-0.5, 0.5))
    return {"x": x, "z": z, "y": jump + (z + _noise(random)) / 2}, [("x", "y"), ("z", "y")]


def tariff(random: Random) -> Drawn:
    """Two to four steps, up or down."""
    use, steps = random.uniform(0, 100, ROWS), random.integers(2, 5)
    cuts = np.linspace(0, 100, steps + 2)[1:-1] + random.uniform(-5, 5, steps)
    bill = (use[:, None] > cuts) @ random.choice([-4, 3, 4], steps) + _noise(random)
    return {"use": use, "bill": bill}, [("use", "bill")]


def exposure(random: Random) -> Drawn:
    """Cases in regions of many sizes, with or without noise beyond that of counting."""
    people, poverty = np.exp(9 + random.uniform(0.5, 1.3) * _noise(random)), _noise(random)
    shape, risk = random.choice([3, 20, 1e4]), 10 ** random.uniform(-4, -2)
    rates = people * risk * np.exp(poverty / 4) * random.gamma(shape, 1 / shape, ROWS)
    columns = {"people": people.round(), "poverty": poverty, "cases": random.poisson(rates)}
    return columns, [("people", "cases"), ("poverty", "cases")]


def pension(random: Random) -> Drawn:
    age = random.uniform(50, 80, ROWS)
    rise = random.uniform(300, 900) * (age > random.uniform(60, 70))
    return {"age": age, "income": 1000 + rise + 100 * _noise(random)}, [("age", "income")]


def case_control(random: Random) -> Drawn:
    """Sixty cases and sixty controls in each band of age and sex."""
    risks = random.normal(size=(2, 20_000))
    ill = random.uniform(0.5, 1, 2) @ risks - 3 > random.logistic(size=20_000)
    disease, band, sex = np.array(list(itertools.product(range(2), range(3), range(2)))).T.repeat(
        60, 1
    )
    picked = np.concatenate([np.flatnonzero(ill == case)[:360] for case in (False, True)])
    columns = dict(zip(("smoking", "bmi"), risks[:, picked], strict=True))
    order = random.permutation(len(disease))
    columns |= {"disease": disease, "band": band, "sex": sex}
    return {name: columns[name][order] for name in columns}, [
        (risk, "disease") for risk in ("smoking", "bmi")
    ]


def composition(random: Random) -> Drawn:
    """Percentages of unrelated amounts, as they are or rounded."""
    parts = random.integers(4, 9)
    amounts = np.exp(random.normal(0, 0.7, (parts, 1)) + 0.5 * random.normal(size=(parts, ROWS)))
    shares = (100 * amounts / amounts.sum(axis=0)).round(random.choice([1, 3]))
    return {f"part_{index}": share for index, share in enumerate(shares)}, []


def _copied(random: Random, codes: np.ndarray, share: float) -> np.ndarray:
    return np.where(random.random(len(codes)) < share, codes, random.integers(3, size=len(codes)))


def _as_labels(columns: Columns) -> Columns:
    return {name: np.array(["ash", "elm", "oak"])[codes] for name, codes in columns.items()}


def labels_noisy(random: Random) -> Drawn:
    """A long table, in which the label between two causes and their effect is often misread."""
    x, z = random.integers(3, size=(2, 12_000))
    middle = _copied(random, np.where(random.random(len(x)) < 0.5, x, z), 0.95)
    columns = {"x": x, "z": z, "m": _copied(random, middle, random.uniform(0.85, 0.95))}
    truth = [("x", "m"), ("z", "m"), ("m", "y")]
    return _as_labels(columns | {"y": _copied(random, middle, 0.75)}), truth


def labels_in_time(random: Random) -> Drawn:
    def series() -> np.ndarray:
        return random.integers(3, size=1500)[np.cumsum(random.random(1500) < 0.03)]

    return _as_labels({name: series() for name in "abcde"}), []


def continuous(random: Random) -> Drawn:
    columns = {"x0": _noise(random)}
    truth = []
    for name in (f"x{i}" for i in range(1, 6)):
        causes = random.permutation(list(columns))[: random.integers(3)].tolist()
        effects = [_effect(random, columns[cause]) for cause in causes]
        columns[name] = np.sum(effects, axis=0) if causes else _noise(random)
        truth += [(cause, name) for cause in causes]
    return columns, truth


def mixed(random: Random) -> Drawn:
    table, truth = mixed_table(int(random.integers(2**31)), ROWS)
    return {name: table[name].to_numpy() for name in table}, truth


def rounded(random: Random) -> Drawn:
    """Positive measurements with 20 to 100 different values each."""
    columns, truth = continuous(random)
    return {
        name: (random.uniform(4, 20) * (_standard(values) + 6)).round() / random.choice([1, 10])
        for name, values in columns.items()
    }, truth


def counts_and_ratings(random: Random) -> Drawn:
    a, c = _noise(random), _noise(random)
    visits = random.poisson(np.exp(random.uniform(-0.5, 1.5) + 0.6 * a))
    cuts = np.linspace(-1.5, 1.5, random.choice([4, 6])) + random.uniform(-0.7, 0.7)
    rating = 1 + np.digitize(_standard(a + c + _noise(random)), cuts)
    truth = [("a", "visits"), ("a", "rating"), ("c", "rating")]
    return {"a": a, "c": c, "visits": visits, "rating": rating}, truth


def _by_name(*kinds: Callable[[Random], Drawn]) -> dict[str, Callable[[Random], Drawn]]:
    return {kind.__name__.replace("_", "-"): kind for kind in kinds}


BROKEN = _by_name(
    uniform_pair,
    capped_effect,
    ratio_with_noise,
    designed_grid,
    coded_outcome,
    log_normal,
    log_link,
    time_series,
    missing_code,
    mean_filled,
    repeated_groups,
    shared_trend,
    repeated_rows,
    hidden_cause,
    count_column,
    one_hot,
    nominal_codes,
    bounded_share,
    zero_spend,
    price_demand,
    step,
    tariff,
    exposure,
    pension,
    case_control,
    composition,
    labels_noisy,
    labels_in_time,
)
CLEAN = _by_name(continuous, mixed, rounded, counts_and_ratings)
