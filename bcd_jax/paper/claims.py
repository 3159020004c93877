"""The paper's statements about each figure, in our words, each as a test on the results."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bcd_jax.paper.bias_samples import shares_by_case
from bcd_jax.paper.design import MODELS, Results, shift_sweep
from bcd_jax.paper.evidence import (
    Estimate,
    Ruling,
    correlation,
    crossing,
    estimate,
    largest,
    slope,
    smallest,
)

_CONVERGED = 0.1  # how near to 0 or 1 a mean has to be to count as converging there
_ROUNDING = 1e-5  # nats: a smaller shift is float32 noise


class Claim(NamedTuple):
    section: str
    text: str
    quantity: str
    ruling: Ruling


def check_claims(results: Results, figures: Iterable[int]) -> pd.DataFrame:
    """The rows of `claims.csv`."""
    return pd.DataFrame(
        {
            "figure": figure,
            "claim": text,
            "measured": f"{quantity}: {ruling.estimate}",
            "reproduced": ruling.verdict == "supported",
            "verdict": ruling.verdict,
            "criterion": ruling.criterion,
            "estimate": ruling.estimate.value,
            "sem": ruling.estimate.sem,
            "section": section,
        }
        for figure in figures
        for section, text, quantity, ruling in _CLAIMS[figure](results)
    )


def _biases(results: Results) -> Iterator[Claim]:
    entropy, epsilon = results.entropy, results.size.epsilon
    at_one = estimate(entropy.sel(epsilon=1))
    yield Claim("5.1", "At ε = 1 the entropies are equal on average", "mean ΔH", at_one.equals(0))
    low, high = (
        estimate(entropy[:, epsilon < 1], largest),
        estimate(entropy[:, epsilon > 1], smallest),
    )
    yield Claim("5.1", "For ε < 1, X1 has the lower entropy", "largest mean ΔH", low.below(0))
    yield Claim("5.1", "For ε > 1, X2 has the lower entropy", "smallest mean ΔH", high.above(0))
    shift = results.shifts["kl"].mean("step", skipna=False)
    yield _falls("5.2", "ΔS falls strictly as λ grows", shift)
    balance = estimate(shift, lambda mean: crossing(results.size.lam, mean, 0))
    text = "The shifts balance only with more interventions on X1 than on X2"
    yield Claim("5.2", text, "λ at ΔS = 0", balance.below(0.5))


def _falls(section: str, text: str, by_run: xr.DataArray) -> Claim:
    step = estimate(by_run, lambda mean: largest(np.diff(mean, axis=0)))
    return Claim(section, text, "largest change from one λ to the next", step.below(0))


def _observational(results: Results) -> Iterator[Claim]:
    epsilon = results.size.epsilon
    finals = [results.final(f"{model}_observational") for model in MODELS]
    for name, final in zip(map(str.upper, MODELS), finals, strict=True):
        low, high = estimate(final[:, epsilon < 1]), estimate(final[:, epsilon > 1])
        text = f"{name} prefers to predict the variable of lower entropy"
        yield Claim("5.1", f"{text}: X1 for ε < 1", "mean c1", low.below(0.5))
        yield Claim("5.1", f"{text}: X2 for ε > 1", "mean c1", high.above(0.5))
        text = f"For small ε, {name} converges to c1 = 0"
        yield Claim("5.1", text, "mean c1 at ε = 0.1", estimate(final[:, 0]).near(0, _CONVERGED))
        level = final.sel(epsilon=1)
        text = f"At ε = 1, {name} prefers neither direction on average"
        yield Claim("5.1", text, "mean c1", estimate(level).equals(0.5))
        decided = estimate(abs(level - 0.5) > 0.5 - _CONVERGED)
        text = f"At ε = 1, single runs of {name} do not converge to a direction"
        yield Claim("5.1", text, "share of runs with c1 outside 0.1 to 0.9", decided.below(0.5))
    mm, cm = (final[:, -1] - final[:, 0] for final in finals)
    text = "MM exploits entropy asymmetry more than CM does"
    yield Claim("5.2", text, "rise of c1 over ε, MM less CM", estimate(mm - cm).above(0))


def _interventional(results: Results) -> Iterator[Claim]:
    decades = np.log10(results.size.epsilon)
    for model in MODELS:
        name, final = model.upper(), results.final(f"{model}_interventional")
        trend = estimate(final > 0.5, lambda share: slope(decades, share))
        text = f"More runs of {name} choose X1 → X2 as ε grows"
        yield Claim("5.1", text, "rise of their share per tenfold ε", trend.above(0))
        text = f"Entropy asymmetry reverses {name} despite interventions"
        low, high = estimate(final[:, decades < 0]), estimate(final[:, decades > 0])
        yield Claim("5.1", f"{text}: X2 → X1 for ε < 1", "mean c1", low.below(0.5))
        yield Claim("5.1", f"{text}: X1 → X2 for ε > 1", "mean c1", high.above(0.5))


def _shifts(results: Results) -> Iterator[Claim]:
    lam = results.size.lam
    expected = [results.size.expected_shift(value) for value in lam]
    finals = [results.final(shift_sweep(model)) for model in MODELS]
    for name, final in zip(map(str.upper, MODELS), finals, strict=True):
        start, end = estimate(final[:, 0]), estimate(final[:, -1])
        text = f"Shift asymmetry alone reverses {name}"
        yield Claim("5.2", f"{text}: X1 → X2 at λ = 0", "mean c1", start.above(0.5))
        yield Claim("5.2", f"{text}: X2 → X1 at λ = 1", "mean c1", end.below(0.5))
        text = f"For low λ, {name} consistently converges to c1 ≈ 1"
        yield Claim("5.2", text, "mean c1 at λ = 0", start.near(1, _CONVERGED))
        text = f"For high λ, {name} converges to c1 ≈ 0"
        yield Claim("5.2", text, "mean c1 at λ = 1", end.near(0, _CONVERGED))
        flip = estimate(final, lambda mean: crossing(lam, mean, 0.5))
        text = f"{name} takes the variable that shifts more for the cause, so flips where ΔS = 0"
        yield Claim("5.2", text, "λ at c1 = 0.5", flip.near(results.size.balance, 0.05))
        together = estimate(final, lambda mean: correlation(expected, mean))
        text = f"The mean c1 of {name} closely follows ΔS"
        yield Claim("5.2", text, "correlation over λ", together.above(0.9))
    mm, cm = (final[:, 0] - final[:, -1] for final in finals)
    text = "CM's curve is flatter than MM's"
    yield Claim("5.2", text, "fall of c1 over λ, MM less CM", estimate(mm - cm).above(0))


def _meta_shifts(results: Results) -> Iterator[Claim]:
    expected = [results.size.expected_shift(value) for value in results.size.lam]
    lead = results.sweeps["meta_adaptation"]["log_likelihood_difference"].sum("adaptation_step")
    together = estimate(lead, lambda mean: correlation(expected, mean))
    text = "The true factorisation's lead in adaptation is correlated with ΔS"
    yield Claim("5.3", text, "correlation over λ", together.above(0))
    final = results.final("meta_shift")
    text = "Shift asymmetry reverses meta-transfer"
    yield Claim("5.3", f"{text}: X1 → X2 at λ = 0", "mean σ(γ)", estimate(final[:, 0]).above(0.5))
    yield Claim("5.3", f"{text}: X2 → X1 at λ = 1", "mean σ(γ)", estimate(final[:, -1]).below(0.5))
    together = estimate(final, lambda mean: correlation(expected, mean))
    text = "The mean σ(γ) closely follows ΔS, as c1 does in Figure 6"
    yield Claim("5.3", text, "correlation over λ", together.above(0.9))
    flip = estimate(final, lambda mean: crossing(results.size.lam, mean, 0.5))
    text = "Meta-transfer flips where ΔS = 0, as MM and CM do"
    yield Claim("5.3", text, "λ at σ(γ) = 0.5", flip.near(results.size.balance, 0.05))


def _meta_entropy(results: Results) -> Iterator[Claim]:
    final, decades = results.final("meta_entropy"), np.log10(results.size.epsilon)
    trend = estimate(final, lambda mean: slope(decades, mean))
    yield Claim("5.3", "Meta-transfer's σ(γ) rises with ε", "change per tenfold ε", trend.above(0))
    span = estimate(final, lambda mean: abs(mean[-1] - mean[0]))
    text = "Meta-transfer is susceptible to entropy asymmetry"
    yield Claim("5.3", text, "size of the change from ε = 0.1 to 10", span.above(_CONVERGED))
    level = estimate(final.sel(epsilon=1))
    text = "At λ = 0.5 the interventions favour neither direction"
    yield Claim("5.3", text, "mean σ(γ) at ε = 1", level.equals(0.5))
    highest = estimate(final, largest)
    text = "At λ = 0.5, σ(γ) never comes near 1"
    yield Claim("5.3", text, "largest mean σ(γ)", highest.below(1 - _CONVERGED))


def _enco_shifts(results: Results) -> Iterator[Claim]:
    exists, points = (results.final("enco_shift", name) for name in ("belief", "orientation"))
    text = "ENCO is sure of the edge at λ = 0"
    yield Claim("5.3", text, "mean σ(γ12)", estimate(exists[:, 0]).near(1, _CONVERGED))
    yield _falls("5.3", "ENCO's σ(γ12) declines as λ grows", exists)
    steepest = estimate(exists, lambda mean: largest(-np.diff(mean, axis=0)) / (mean[0] - mean[-1]))
    text = "ENCO's σ(γ12) declines slowly, with no step of λ taking half of the fall"
    yield Claim("5.3", text, "share of the largest step", steepest.below(0.5))
    lowest = estimate(exists[:, :-1], smallest)
    text = "ENCO finds the edge for every λ < 1"
    yield Claim("5.3", text, "smallest mean σ(γ12)", lowest.above(0.5))
    text = "At λ = 1, ENCO's σ(γ12) is 0.5"
    yield Claim("5.3", text, "share of exceptions", estimate(exists[:, -1] != 0.5).never())
    text = "ENCO's σ(θ12) stays near 1 for every λ"
    yield Claim("5.3", text, "smallest mean", estimate(points, smallest).near(1, _CONVERGED))


def _enco_entropy(results: Results) -> Iterator[Claim]:
    for variable, symbol in (("belief", "σ(γ12)"), ("orientation", "σ(θ12)")):
        lowest = estimate(results.final("enco_entropy", variable), smallest)
        text = f"ENCO's {symbol} is robust to entropy asymmetry"
        yield Claim("5.3", text, "smallest mean over ε", lowest.near(1, _CONVERGED))


def _cross_entropy(results: Results) -> Iterator[Claim]:
    cross, kl = (
        results.shifts[name].mean("step", skipna=False) for name in ("cross_entropy", "kl")
    )
    yield _falls("5.2", "ΔS by cross-entropy falls with λ too", cross)
    gap = estimate(cross - kl, lambda mean: largest(abs(mean)))
    yield Claim(
        "A.3", "ΔS by cross-entropy is very like ΔS by KL", "largest gap in nats", gap.near(0, 0.05)
    )
    flatter = estimate(cross - kl, lambda mean: slope(results.size.lam, mean))
    text = "ΔS by cross-entropy is slightly flatter than ΔS by KL"
    yield Claim("A.3", text, "slope over λ, cross-entropy less KL", flatter.above(0))
    shifts = results.shifts
    first = _mean_in_case(shifts, 1, shifts["cross_entropy"])
    text = "Without entropy asymmetry, Theorem 1 holds for cross-entropy too, on average"
    yield Claim("A.3", text, "mean ΔS in case 1", first.above(0))


def _cases(results: Results) -> Iterator[Claim]:
    lam, shares = results.size.lam, shares_by_case(results.shifts)
    coupled = shares.sel(case=[1, 2]).sum("case")
    off_line = estimate(coupled, lambda mean: largest(abs(mean - (1 - lam)[:, None])))
    text = "The share of cases 1 and 2, which leave the pair coupled, falls linearly with λ"
    yield Claim("A.4", text, "largest distance from 1 − λ", off_line.near(0, 0.01))
    mixed = shares.sel(case=[2, 3]).sum("case")
    step = estimate(mixed, lambda mean: smallest(np.diff(mean, axis=0)))
    text = "Cases 2 and 3 become more frequent as λ grows"
    yield Claim("5.2", text, "smallest change from one λ to the next", step.above(0))


def _marginals(results: Results) -> Iterator[Claim]:
    shifts = results.shifts
    s1, s2 = shifts["s1"], shifts["s2"]
    yield _always(shifts, "A.2", 1, "P(X2) shifts no more than P(X1) (Theorem 1)", s2 - s1)
    yield _always(shifts, "A.4", 1, "P(X1) shifts less than P(X2)", s1 - s2)
    yield _either_way(shifts, 2, "either marginal can shift more", s1 - s2)
    for case in (3, 4):
        yield _always(shifts, "3.2", case, "P(X1) does not change", abs(s1))


def _conditionals(results: Results) -> Iterator[Claim]:
    shifts = results.shifts
    backward, forward = shifts["s1_given_2"], shifts["s2_given_1"]
    yield _always(shifts, "3.2", 1, "P(X2 | X1) does not change", abs(forward))
    yield _either_way(shifts, 2, "either conditional can shift more", forward - backward)
    yield _always(shifts, "3.2", 3, "P(X2 | X1) shifts more than P(X1 | X2)", backward - forward)
    yield _always(shifts, "3.2", 4, "P(X1 | X2) does not change", abs(backward))


def _mean_in_case(shifts: xr.Dataset, case: int, values: xr.DataArray) -> Estimate:
    inside = shifts["case"].values == case
    totals = [(values.values * inside).sum(axis=(1, 2)), np.count_nonzero(inside, axis=(1, 2))]
    return estimate(np.stack(totals, axis=1), lambda mean: mean[0] / mean[1])


def _always(shifts: xr.Dataset, section: str, case: int, text: str, excess: xr.DataArray) -> Claim:
    exceptions = _mean_in_case(shifts, case, excess > _ROUNDING)
    return Claim(section, f"In case {case}, {text}", "share of exceptions", exceptions.never())


def _either_way(shifts: xr.Dataset, case: int, text: str, gap: xr.DataArray) -> Claim:
    rarer = min(_mean_in_case(shifts, case, sign * gap > _ROUNDING) for sign in (1, -1))
    return Claim("3.2", f"In case {case}, {text}", "share of the rarer order", rarer.above(0))


def _batch_counts(results: Results) -> Iterator[Claim]:
    doublings = np.log2(results.size.batch_counts)

    def trend(means: np.ndarray) -> np.ndarray:
        return slope(doublings, crossing(results.size.lam, means.swapaxes(0, 1), 0.5))

    for model in MODELS:
        text = f"With more batches between interventions, {model.upper()} flips at a smaller λ"
        quantity = "change of that λ per doubling"
        yield Claim("A.6", text, quantity, estimate(results.by_batches(model), trend).below(0))


_CLAIMS: dict[int, Callable[[Results], Iterator[Claim]]] = {
    3: _biases,
    4: _observational,
    5: _interventional,
    6: _shifts,
    7: _meta_shifts,
    8: _meta_entropy,
    9: _enco_shifts,
    10: _enco_entropy,
    11: _cross_entropy,
    12: _cases,
    13: _marginals,
    14: _conditionals,
    15: _batch_counts,
}
