"""The paper's figures, drawn from our results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bcd_jax import biases
from bcd_jax.paper.bias_samples import shares_by_case
from bcd_jax.paper.design import EVEN_LAM, FIXED_LAM, MODELS, Results, shift_sweep
from bcd_jax.report.curves import draw_mean, draw_runs, draw_series, label_belief, label_x
from bcd_jax.report.panels import Margins, new_panels
from bcd_jax.report.style import COLOURS, GUIDE, MARKERS, Style, ordered_colours

_MODEL_TITLES = {"mm": "Marginal model (MM)", "cm": "Conditional model (CM)"}
_CASE_LABELS = {
    1: "1: on X₁, from coupled",
    2: "2: on X₁, from independent",
    3: "3: on X₂, from coupled",
    4: "4: on X₂, from independent",
}
_SHOWN_LAM = (0, 0.2, 0.4, 0.6, 0.8, 1)
_SCATTERED_POINTS = 600
_LANES, _NO_SHIFT = {3: -0.02, 4: -0.05}, 1e-5
_SHORT_TICKS: Style = {"nbins": 7, "steps": [1, 2, 5, 10]}  # none like 0.25, to fit the margins
_BELOW: Style = {"loc": "lower center", "borderaxespad": 0.3}


class PaperFigure(NamedTuple):
    title: str
    caption: str  # formatted with the fields of `Size`
    draw: Callable[[Results], Figure]


def _biases(results: Results) -> Figure:
    with new_panels((7.0, 3.1), Margins(left=0.7), columns=2) as (figure, (left, right)):
        _draw_bias(left, results.entropy, "epsilon", results.size.expected_entropy)
        left.set(title="(a) Entropy asymmetry", ylabel="ΔH = H(X₁) − H(X₂)  [nats]")
        _draw_bias(right, results.shifts["kl"], "lam", results.size.expected_shift)
        right.set(title="(b) Shift asymmetry, ε = 1", ylabel="ΔS = S₁ − S₂  [nats]")
        _mark_balance(right, results.size.balance)
        figure.legend(*left.get_legend_handles_labels(), **_BELOW, ncols=3)
    return figure


def _cross_entropy(results: Results) -> Figure:
    with new_panels((4.6, 3.3), Margins(left=0.7, top=0.06, legend=0)) as (figure, (axes,)):
        shifts = results.shifts
        _draw_bias(axes, shifts["cross_entropy"], "lam", None)
        kl = shifts["kl"].mean(["run", "step"])
        axes.plot(kl["lam"], kl, "--", color=COLOURS[1], label="Mean by KL (Figure 3b)")
        axes.set(ylabel="ΔS by cross-entropy  [nats]")
        axes.legend(loc="upper right")
    return figure


def _draw_bias(
    axes: Axes, values: xr.DataArray, x: str, expected: Callable[[float], float] | None
) -> None:
    draws = values.transpose(x, ...).values.reshape(values.sizes[x], -1)
    quartiles = np.quantile(
        np.sort(draws), [0.25, 0.75], axis=1
    )  # NumPy sorts faster than it selects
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


def _mark_balance(axes: Axes, balance: float) -> None:
    axes.axvline(balance, **GUIDE)
    axes.annotate(
        f"ΔS = 0 at\nλ = {balance:.2f}",
        (balance, 0.08),
        xycoords=axes.get_xaxis_transform(),
        xytext=(-3, 0),
        ha="right",
        textcoords="offset points",
        fontsize=8,
        color="0.3",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1},
    )


class _Panel(NamedTuple):
    title: str
    label: str
    final: xr.DataArray


def _finals(results: Results, panels: list[_Panel], x: str) -> Figure:
    """Final beliefs over ε or λ: every run, and their mean."""
    size = (7.0 if len(panels) > 1 else 4.8, 3.1)
    with new_panels(size, Margins(), columns=len(panels)) as (figure, row):
        for axes, panel, colour, marker in zip(row, panels, COLOURS, MARKERS, strict=False):
            draw_runs(axes, panel.final, x, colour)
            draw_mean(axes, panel.final, x, colour, marker=marker)
            _label_panel(results, axes, panel.title, panel.label, x)
        key = [
            Line2D([], [], color="0.3", marker="o", label=f"Mean of {len(panels[0].final)} runs"),
            Patch(color="0.3", alpha=0.25, lw=0, label="95% interval of the mean"),
            Line2D([], [], color="0.5", marker=".", markersize=2, lw=0, label="One run"),
        ]
        figure.legend(handles=key, **_BELOW, ncols=3)
    return figure


def _beliefs(results: Results, sweep: Callable[[str], str], x: str, data: str) -> Figure:
    label = f"c₁ after {results.size.epochs} epochs"
    panels = [_Panel(f"{_MODEL_TITLES[m]}, {data}", label, results.final(sweep(m))) for m in MODELS]
    return _finals(results, panels, x)


def _adaptation(results: Results) -> Figure:
    steps = results.sweeps["meta_adaptation"]["log_likelihood_difference"]
    shown: dict[str, Any] = {"lam": list(_SHOWN_LAM), "method": "nearest"}
    # After few steps the lead is small, and its ticks are as long as −0.15.
    margins = Margins(
        left=0.6 if steps.sizes["adaptation_step"] > 10 else 0.72, right=0.58, legend=0
    )
    with new_panels((7.0, 3.0), margins, columns=2) as (figure, (left, right)):
        draw_series(left, steps.cumsum("adaptation_step").sel(**shown), "adaptation_step", "lam")
        left.legend().remove()
        left.axhline(0, **GUIDE)
        left.locator_params("y", **_SHORT_TICKS)
        left.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        left.set(
            title="(a) Which factorisation adapts faster",
            xlabel="Adaptation steps s",
            ylabel="Sum of ℓ(X₁ → X₂) − ℓ(X₂ → X₁)  [nats]",
        )
        draw_series(right, results.sweeps["meta_shift"]["belief"].sel(**shown), "epoch", "lam")
        label_belief(right, "σ(γ)")
        right.set(title="(b) Belief in X₁ → X₂", xlabel="Episode")
    return figure


def _meta_entropy(results: Results) -> Figure:
    label = f"σ(γ) after {results.size.episodes} episodes"
    panel = _Panel(f"Meta-transfer, λ = {EVEN_LAM}", label, results.final("meta_entropy"))
    return _finals(results, [panel], "epsilon")


def _enco(results: Results, sweep: str, x: str) -> Figure:
    exists = _Panel("(a) ENCO: the edge exists", "σ(γ₁₂)", results.final(sweep))
    points = _Panel("(b) ENCO: it points X₁ → X₂", "σ(θ₁₂)", results.final(sweep, "orientation"))
    return _finals(results, [exists, points], x)


def _batch_counts(results: Results) -> Figure:
    counts = results.size.batch_counts
    with new_panels((7.0, 3.3), Margins(legend=0.43), columns=2) as (figure, panels):
        for axes, model in zip(panels, MODELS, strict=True):
            final = results.by_batches(model)
            for count, colour, marker in zip(
                counts, ordered_colours(len(counts)), MARKERS, strict=False
            ):
                draw_mean(axes, final.sel(batches=count), "lam", colour, marker=marker, label=count)
            _label_panel(
                results, axes, _MODEL_TITLES[model], f"c₁ after {results.size.epochs} epochs", "lam"
            )
        figure.legend(
            *panels[0].get_legend_handles_labels(),
            title="Batches between interventions",
            **_BELOW,
            ncols=len(counts),
        )
    return figure


def _label_panel(results: Results, axes: Axes, title: str, label: str, x: str) -> None:
    label_x(axes, x)
    label_belief(axes, label)
    axes.set_title(title)
    if x == "lam":
        _mark_balance(axes, results.size.balance)


def _case_shares(results: Results) -> Figure:
    shares = shares_by_case(results.shifts)
    fine = np.linspace(0, 1, 101)
    with new_panels((4.6, 3.5), Margins(top=0.06, legend=0)) as (figure, (axes,)):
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
    shown = results.shifts.sel(lam=list(_SHOWN_LAM), method="nearest")
    cases, across, up = (
        shown[name]
        .transpose("lam", "step", "run")
        .values.reshape(len(_SHOWN_LAM), -1)[:, :_SCATTERED_POINTS]
        for name in ("case", x, y)
    )
    reach = 1.04 * max(across.max(), up.max())
    margins = Margins(left=0.5, legend=0.43)
    with new_panels((7.0, 5.4), margins, columns=3, rows=2, shared=True) as (figure, panels):
        for row, (axes, lam) in enumerate(zip(panels, shown["lam"].values, strict=True)):
            for (case, label), colour, marker in zip(
                _CASE_LABELS.items(), COLOURS, MARKERS, strict=False
            ):
                one = row, cases[row] == case
                style: Style = {"color": colour, "marker": marker, "label": f"Case {label}"}
                # Cases 3 and 4 may both lie on the vertical axis, so they get a lane each.
                lane = _LANES.get(case, 0) * reach * (across[one] < _NO_SHIFT)
                axes.scatter(across[one] + lane, up[one], s=7, alpha=0.6, lw=0, **style)
            axes.axline((0, 0), slope=1, **GUIDE, label="Equal shifts")
            limits = (-0.08 * reach, reach)
            axes.set(title=f"λ = {lam:g}", xlim=limits, ylim=limits)
            axes.locator_params(**_SHORT_TICKS)
            axes.set(xlabel=f"{labels[0]}  [nats]", ylabel=f"{labels[1]}  [nats]")
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, **_BELOW, ncols=3, markerscale=2)
    return figure


_RUNS = "c₁ is the model's belief in the true direction, X₁ → X₂; {runs} runs a point."
_CHAINS = "{chains:,} chains of {interventions} interventions at each λ, with ε = 1."
_SCATTER = (
    f"{_SCATTERED_POINTS} interventions a panel, with ε = 1. Points of cases 3 and 4 that are at 0 "
    "on the horizontal axis are drawn just left of it, so that neither hides the other."
)
_ENCO = "After 3 epochs of 200 distribution steps and 100 graph steps; {runs} runs a point."

FIGURES = {
    3: PaperFigure(
        "ε and λ control the two biases", "(a) {pairs:,} pairs at each ε. (b) " + _CHAINS, _biases
    ),
    4: PaperFigure(
        "Entropy asymmetry, without interventions",
        _RUNS,
        lambda results: _beliefs(results, "{}_observational".format, "epsilon", "observational"),
    ),
    5: PaperFigure(
        f"Entropy asymmetry, with interventions at λ = {FIXED_LAM}",
        _RUNS,
        lambda results: _beliefs(results, "{}_interventional".format, "epsilon", "interventional"),
    ),
    6: PaperFigure(
        "Shift asymmetry, at ε = 1",
        _RUNS,
        lambda results: _beliefs(results, shift_sweep, "lam", "ε = 1"),
    ),
    7: PaperFigure(
        "Meta-transfer under shift asymmetry, at ε = 1",
        "Means of {runs} runs with 95% intervals. (a) Log-likelihoods of batches of 10 rows, "
        "averaged over {episodes} episodes; above 0, the true factorisation adapts faster. "
        "(b) With two adaptation steps an episode.",
        _adaptation,
    ),
    8: PaperFigure(
        f"Meta-transfer under entropy asymmetry, at λ = {EVEN_LAM}",
        "σ(γ) is the belief in the true direction; {runs} runs a point.",
        _meta_entropy,
    ),
    9: PaperFigure(
        "ENCO under shift asymmetry, at ε = 1",
        _ENCO,
        lambda results: _enco(results, "enco_shift", "lam"),
    ),
    10: PaperFigure(
        f"ENCO under entropy asymmetry, at λ = {EVEN_LAM}",
        _ENCO,
        lambda results: _enco(results, "enco_entropy", "epsilon"),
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
        f"{_RUNS} Bands are 95% intervals of the mean.",
        _batch_counts,
    ),
}
