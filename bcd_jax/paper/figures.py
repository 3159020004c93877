"""The paper's figures, drawn from our results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bcd_jax import biases
from bcd_jax.paper.bias_samples import shares_by_case
from bcd_jax.paper.design import FIXED_LAM, MODELS, Results, shift_sweep
from bcd_jax.report.curves import draw_mean, draw_runs, label_belief, label_x
from bcd_jax.report.style import COLOURS, GUIDE, MARKERS, new_figure, ordered_colours

_MODEL_TITLES = {"mm": "Marginal model (MM)", "cm": "Conditional model (CM)"}
_CASE_LABELS = {
    1: "1: on X₁, from coupled",
    2: "2: on X₁, from independent",
    3: "3: on X₂, from coupled",
    4: "4: on X₂, from independent",
}
_SCATTERED_LAM = (0, 0.2, 0.4, 0.6, 0.8, 1)
_SCATTERED_POINTS = 600


class PaperFigure(NamedTuple):
    title: str
    caption: str  # formatted with the fields of `Size`
    draw: Callable[[Results], Figure]


def _biases(results: Results) -> Figure:
    with new_figure(height=3.1) as figure:
        left, right = figure.subplots(1, 2)
        _draw_bias(left, results.entropy, "epsilon", biases.expected_entropy_asymmetry)
        left.set(title="(a) Entropy asymmetry", ylabel="ΔH = H(X₁) − H(X₂)  [nats]")
        _draw_bias(right, results.shifts["kl"], "lam", biases.expected_shift_asymmetry)
        right.set(title="(b) Shift asymmetry, ε = 1", ylabel="ΔS = S₁ − S₂  [nats]")
        _mark_balance(right)
        figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _cross_entropy(results: Results) -> Figure:
    with new_figure(4.6, 3.3) as figure:
        axes = figure.subplots()
        shifts = results.shifts
        _draw_bias(axes, shifts["cross_entropy"], "lam", None)
        kl = shifts["kl"].mean(["run", "step"])
        axes.plot(kl["lam"], kl, "--", color=COLOURS[1], label="Mean by KL (Figure 3b)")
        axes.set(ylabel="ΔS by cross-entropy  [nats]")
        axes.legend()
    return figure


def _draw_bias(
    axes: Axes, values: xr.DataArray, x: str, expected: Callable[[float], float] | None
) -> None:
    draws = [name for name in values.dims if name != x]
    quartiles = values.quantile([0.25, 0.75], draws)
    axes.fill_between(
        values[x], *quartiles, color=COLOURS[0], alpha=0.15, lw=0, label="Middle half of the draws"
    )
    by_run = values.mean("step") if "step" in values.dims else values
    draw_mean(axes, by_run, x, COLOURS[0], marker="o", label="Mean, 95% interval")
    if expected:
        curve = [expected(value) for value in values[x].values]
        axes.plot(values[x], curve, "k--", linewidth=0.8, label="Expected value")
    axes.axhline(0, **GUIDE)
    label_x(axes, x)


def _mark_balance(axes: Axes) -> None:
    balance = biases.lam_for(0)
    axes.axvline(balance, **GUIDE)
    axes.annotate(
        f"ΔS = 0 at λ = {balance:.2f}",
        (balance, 0.87),
        xycoords=axes.get_xaxis_transform(),
        xytext=(3, 0),
        textcoords="offset points",
        fontsize=8,
        color="0.3",
    )


def _beliefs(results: Results, sweep: Callable[[str], str], x: str) -> Figure:
    with new_figure(height=3.1) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, model, colour, marker in zip(panels, MODELS, COLOURS, MARKERS, strict=False):
            final = results.final[sweep(model)]
            draw_runs(axes, final, x, colour)
            draw_mean(axes, final, x, colour, marker=marker)
            _label_model(axes, model, x, results)
        key = [
            Line2D([], [], color="0.3", marker="o", label=f"Mean of {results.size.runs} runs"),
            Patch(color="0.3", alpha=0.25, lw=0, label="95% interval of the mean"),
            Line2D([], [], color="0.5", marker=".", markersize=2, lw=0, label="One run"),
        ]
        figure.legend(handles=key, loc="outside lower center", ncols=3)
    return figure


def _batch_counts(results: Results) -> Figure:
    counts = results.size.batch_counts
    with new_figure(height=3.3) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, model in zip(panels, MODELS, strict=True):
            final = results.by_batches(model)
            for count, colour, marker in zip(
                counts, ordered_colours(len(counts)), MARKERS, strict=False
            ):
                draw_mean(axes, final.sel(batches=count), "lam", colour, marker=marker, label=count)
            _label_model(axes, model, "lam", results)
        figure.legend(
            *panels[0].get_legend_handles_labels(),
            title="Batches between interventions",
            loc="outside lower center",
            ncols=len(counts),
        )
    return figure


def _label_model(axes: Axes, model: str, x: str, results: Results) -> None:
    label_x(axes, x)
    label_belief(axes, f"c₁ after {results.size.epochs} epochs")
    axes.set_title(_MODEL_TITLES[model])
    axes.label_outer()
    if x == "lam":
        axes.axvline(biases.lam_for(0), **GUIDE)


def _case_shares(results: Results) -> Figure:
    shares = shares_by_case(results.shifts)
    fine = np.linspace(0, 1, 101)
    with new_figure(4.6, 3.5) as figure:
        axes = figure.subplots()
        axes.plot(fine, [biases.case_shares(lam) for lam in fine], color="0.6", linewidth=0.8)
        for (case, label), colour, marker in zip(
            _CASE_LABELS.items(), COLOURS, MARKERS, strict=False
        ):
            # Cases 2 and 3 coincide, so case 2 gets a larger, hollow marker.
            hollow = {"markersize": 8, "markerfacecolor": "none"} if case == 2 else {}
            one = shares.sel(case=case)
            draw_mean(axes, one, "lam", colour, marker=marker, linewidth=0, label=label, **hollow)
        label_x(axes, "lam")
        axes.set_ylabel("Share of interventions")
        axes.legend(title="Case", loc="upper center")
    return figure


def _scatter(results: Results, x: str, y: str, labels: tuple[str, str]) -> Figure:
    shown = results.shifts.sel(lam=list(_SCATTERED_LAM), method="nearest")
    shown = shown.stack(draw=("step", "run")).isel(draw=slice(_SCATTERED_POINTS))
    reach = 1.04 * max(float(shown[x].max()), float(shown[y].max()))
    with new_figure(height=5.4) as figure:
        panels = figure.subplots(2, 3, sharex=True, sharey=True)
        for axes, lam in zip(panels.flat, shown["lam"].values, strict=True):
            draws = shown.sel(lam=lam)
            for (case, label), colour, marker in zip(
                _CASE_LABELS.items(), COLOURS, MARKERS, strict=False
            ):
                one = draws.isel(draw=draws["case"] == case)
                style = {"color": colour, "marker": marker, "label": f"Case {label}"}
                axes.scatter(one[x], one[y], s=7, alpha=0.6, lw=0, **style)
            axes.axline((0, 0), slope=1, **GUIDE)
            limits = (-0.04 * reach, reach)
            axes.set(title=f"λ = {lam:g}", xlim=limits, ylim=limits)
            axes.set(xlabel=f"{labels[0]}  [nats]", ylabel=f"{labels[1]}  [nats]")
            axes.label_outer()
        handles = panels[0, 0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=2, markerscale=2)
    return figure


_RUNS = "c₁ is the model's belief in the true direction, X₁ → X₂; {runs} runs a point."
_CHAINS = "{chains:,} chains of {interventions} interventions at each λ, with ε = 1."
_SCATTER = (
    f"{_SCATTERED_POINTS} interventions a panel, with ε = 1. The diagonal marks equal shifts."
)
_BALANCE = "The vertical line marks the λ at which the expected shifts balance."

FIGURES = {
    3: PaperFigure(
        "ε and λ control the two biases", "(a) {pairs:,} pairs at each ε. (b) " + _CHAINS, _biases
    ),
    4: PaperFigure(
        "Entropy asymmetry, without interventions",
        _RUNS,
        lambda results: _beliefs(results, "{}_observational".format, "epsilon"),
    ),
    5: PaperFigure(
        f"Entropy asymmetry, with interventions at λ = {FIXED_LAM}",
        _RUNS,
        lambda results: _beliefs(results, "{}_interventional".format, "epsilon"),
    ),
    6: PaperFigure(
        "Shift asymmetry, at ε = 1",
        f"{_RUNS} {_BALANCE}",
        lambda results: _beliefs(results, shift_sweep, "lam"),
    ),
    11: PaperFigure(
        "Shift asymmetry by cross-entropy",
        f"{_CHAINS} There the two measures have the same expected value.",
        _cross_entropy,
    ),
    12: PaperFigure(
        "How often each intervention case occurs",
        f"{_CHAINS} Lines are the exact shares. The 95% intervals are smaller than the markers.",
        _case_shares,
    ),
    13: PaperFigure(
        "Shifts of the marginals",
        _SCATTER,
        lambda results: _scatter(results, "s1", "s2", ("KL shift of P(X₁)", "KL shift of P(X₂)")),
    ),
    14: PaperFigure(
        "Shifts of the conditionals",
        _SCATTER,
        lambda results: _scatter(
            results,
            "s1_given_2",
            "s2_given_1",
            ("KL shift of P(X₁ | X₂)", "KL shift of P(X₂ | X₁)"),
        ),
    ),
    15: PaperFigure(
        "Fast and slow interventions, at ε = 1",
        f"{_RUNS} Bands are 95% intervals of the mean. {_BALANCE}",
        _batch_counts,
    ),
}
