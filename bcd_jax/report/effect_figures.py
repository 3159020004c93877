"""An effect's figures: the outcome along the cause with its change, and its robustness."""

import textwrap
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bcd_jax.effects.answer import Answer, Mode
from bcd_jax.effects.measures import Estimate, interval
from bcd_jax.effects.treatment import shown
from bcd_jax.report.labels import shortened
from bcd_jax.report.style import COLOURS, GUIDE, MARKERS, Style, new_figure

_BINS = 30
_MOST_CONFOUNDERS = 4
_LONGEST_NAME, _LONGEST_LEVEL = 20, 12


class _Panel(NamedTuple):
    label: str
    title: str
    series: list[tuple[str, np.ndarray]]  # each has a name and draws [draws, points]


def effect_figure(answer: Answer) -> Figure:
    if answer.steps:
        return _response_figure(answer)
    panels = _panels(answer)
    size = 2.5 * len(panels) + 2.5, 3.0 if answer.humps or not answer.outcome.has_order else 2.7
    with new_figure(*size) as figure, mpl.rc_context({"text.parse_math": False}):
        *curves, last = figure.subplots(1, len(panels) + 1)
        for axes, panel in zip(curves, panels, strict=True):
            _draw_curves(axes, panel, answer)
            if not answer.outcome.has_order and axes is not curves[0]:
                axes.sharey(curves[0])
                axes.autoscale(axis="y")
        _draw_change(last, answer)
        handles, labels = curves[0].get_legend_handles_labels()
        if len(handles) > 1:
            figure.legend(handles, labels, loc="outside upper center", ncols=len(handles))
    return figure


def _response_figure(answer: Answer) -> Figure:
    """The change at each step: of the mean and the spread, or of the shares that move most."""
    steps, name = answer.steps, shortened(answer.outcome.name, _LONGEST_NAME)
    panels: list[tuple[str, list[Estimate | None], float]] = [
        (f"change of the mean\nof {name}", [one.mean_change for one in steps], 0),
        (f"ratio of standard deviations\nof {name}", [one.sd_ratio for one in steps], 1),
    ]
    if answer.outcome.has_only_shares:
        panels = []
        for place in [1] if answer.outcome.has_order else _most_moved(answer)[:2]:
            label = f"change of the share\nof {_level(answer, place)} in {name}"
            panels.append((label, [list(one.share_changes.values())[place] for one in steps], 0))
    with new_figure(3.4 * len(panels), 2.7) as figure, mpl.rc_context({"text.parse_math": False}):
        each = zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, COLOURS, strict=False)
        for axes, (label, figures, nothing), colour in each:
            middle, low, high = np.array(figures, float).T
            axes.fill_between(range(len(steps)), low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(middle, color=colour, marker="o", markersize=2.5)
            axes.axhline(nothing, **GUIDE)
            axes.locator_params(axis="x", integer=True)
            cause = shortened(answer.cause.name, _LONGEST_NAME)
            axes.set(xlabel=f"steps since {cause} went from A to B", ylabel=label)
    return figure


def _panels(answer: Answer) -> list[_Panel]:
    outcome, name = answer.outcome, shortened(answer.outcome.name, _LONGEST_NAME)
    if not outcome.has_order:
        return [
            _Panel(f"share of each level\nof {name}", _named(mode), _level_series(answer, mode))
            for mode in answer.modes
        ]
    curves = [(_named(mode), mode.curve.each(outcome)) for mode in answer.modes]
    if outcome.has_only_shares:
        label = f"share of {_level(answer, 1)}\nin {name}"
        return [_Panel(label, "", [(words, each[-1].draws) for words, each in curves])]
    return [
        _Panel(f"{measure}\nof {name}", "", [(words, each[index].draws) for words, each in curves])
        for index, measure in enumerate(["mean", "standard deviation"])
        if answer.change[index]
    ]


def _level_series(answer: Answer, mode: Mode) -> list[tuple[str, np.ndarray]]:
    each = mode.curve.each(answer.outcome)
    places = sorted(_most_moved(answer)[: len(COLOURS)])
    return [(_level(answer, place), each[place].draws) for place in places]


def _most_moved(answer: Answer) -> list[int]:
    """The places of the outcome's levels, by how far their shares change in any mode."""
    sizes = [[abs(one.estimate) for one in c.change.share_changes.values()] for c in answer.modes]
    return np.argsort(-np.max(sizes, axis=0), kind="stable").tolist()


def _level(answer: Answer, place: int) -> str:
    return shortened(list(answer.change.share_changes)[place], _LONGEST_LEVEL)


def _named(mode: Mode) -> str:
    return f"if {shortened(mode.condition, 48)} ({mode.probability:.0%})" if mode.condition else ""


def _draw_curves(axes: Axes, panel: _Panel, answer: Answer) -> None:
    cause, points = answer.cause, answer.points
    is_number = not cause.levels or (bool(cause.amounts) and len(points) > 2)
    x = cause.as_numbers(points) if is_number else np.arange(len(points))
    for index, (name, draws) in enumerate(panel.series):
        (middle, low, high), colour = interval(draws), COLOURS[index]
        style: Style = {"color": colour, "marker": MARKERS[index], "label": name or None}
        if is_number:
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(x, middle, markersize=2.5, **style)
        else:
            beside = x + 0.12 * (index - (len(panel.series) - 1) / 2)
            axes.errorbar(beside, middle, [middle - low, high - middle], linestyle="", **style)

    compared = [x[points.tolist().index(value)] for value in answer.values]
    for place in compared:
        axes.axvline(place, **GUIDE)
    above = axes.secondary_xaxis("top")
    above.set_xticks(compared, ["A", "B"])
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)
    if is_number:
        _shade_outside(axes, cause.as_numbers(answer.seen))
    else:
        labels = [shortened(str(shown(cause, point)), _LONGEST_LEVEL) for point in points]
        crowded = len(labels) * max(map(len, labels)) > 24
        turned: Style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(x, labels, **(turned if crowded else {}))
        axes.set_xlim(-0.5, len(points) - 0.5)
    axes.set(xlabel=f"{shortened(cause.name, _LONGEST_NAME)} set to", ylabel=panel.label)
    axes.set_title(textwrap.fill(panel.title, 28))


def _shade_outside(axes: Axes, seen: np.ndarray) -> None:
    left, right = limits = axes.get_xlim()
    for start, stop in (left, seen[0]), (seen[1], right):
        if stop - start > 0.06 * (right - left):  # more than the margin of the axes
            axes.axvspan(start, stop, color="0.92", linewidth=0, zorder=-1)
    axes.set_xlim(limits)


def _draw_change(axes: Axes, answer: Answer) -> None:
    """Of the mean or, if the outcome has only shares, of the share that moves most."""
    index, what = 0, "mean"
    if answer.outcome.has_only_shares:
        place = 1 if answer.outcome.has_order else _most_moved(answer)[0]
        index, what = place - len(answer.outcome.levels), f"share of {_level(answer, place)}"
    modes = [mode.changes.each(answer.outcome)[index].draws for mode in answer.modes]
    everything = np.concatenate(modes)
    low, high = np.quantile(everything, [0.004, 0.996])
    step = (max(high, 0) - min(low, 0)) / _BINS or 0.01
    # Zero is the middle of a bin, since an effect that the knowledge rules out is exactly that.
    edges = step * (np.arange(np.floor(min(low, 0) / step) - 1, max(high, 0) / step + 2) + 0.5)
    colours = COLOURS[: len(modes)] if answer.outcome.has_order else ("0.35", "0.7")[: len(modes)]
    weights = [np.full(len(draws), 1 / len(everything)) for draws in modes]
    axes.hist(modes, edges.tolist(), weights=weights, stacked=True, color=colours, alpha=0.75)

    middle, *ends = interval(everything)
    axes.set_ylim(top=1.12 * axes.get_ylim()[1])
    on_top: Style = {"color": "black", "transform": axes.get_xaxis_transform()}
    axes.plot(ends, [0.96, 0.96], linewidth=1.2, **on_top)
    axes.plot(middle, 0.96, "o", **on_top)
    axes.axvline(0, **GUIDE)
    axes.set(xlabel=f"change from A to B\nof the {what}", ylabel="probability")


def robustness_figure(answer: Answer) -> Figure:
    """A hidden cause above a line is strong enough for what that line is called."""
    assert answer.robustness is not None
    (value, for_interval, _), measured = answer.robustness, answer.confounders[:_MOST_CONFOUNDERS]
    reach = min(1.25 * max(2 * value, 0.02, *(max(one[1:]) for one in measured)), 1)
    x = np.linspace(0, reach, 400)[1:]
    with new_figure(4.4, 3.6) as figure, mpl.rc_context({"text.parse_math": False}):
        axes = figure.subplots()
        lines = {"explains it away": value, "makes it unclear": for_interval}
        for index, (label, share) in enumerate(lines.items()):
            if share:
                y = share**2 / max(1 - share, 1e-9) * (1 - x) / x
                axes.plot(x, y, color=COLOURS[index], linestyle=["-", "--"][index], label=label)
        for place, (name, *shares) in enumerate(measured):
            label = f" {shortened(name, _LONGEST_NAME)}"  # or one that starts with _ is left out
            style: Style = {"marker": MARKERS[place], "color": "0.2", "label": label}
            axes.plot(*shares, linestyle="", fillstyle="none", clip_on=False, **style)
        axes.set(xlim=(0, reach), ylim=(0, reach))
        for axis, column in (axes.xaxis, answer.cause), (axes.yaxis, answer.outcome):
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
            axis.set_label_text(f"share of the variance of {shortened(column.name, _LONGEST_NAME)}")
        if axes.lines:
            figure.legend(loc="outside upper center", ncols=3)
    return figure
