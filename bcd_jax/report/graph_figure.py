"""The selected graph on matplotlib axes. It has the layout and the marks of the page's drawing."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.patheffects import Normal, Stroke

from bcd_jax.discovery.result import Result
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.report.drawing import (
    COLOURS,
    FONT_SIZE,
    LABEL_FONT_SIZE,
    MEANINGS,
    SIGN_MEANINGS,
    SIGN_RADIUS,
    Arrow,
    Drawing,
    Sign,
    draw_result,
)
from bcd_jax.report.style import Style, new_figure, save_figure, use_small_font

_STEM = "selected_graph"  # not "graph", which is what people call their own drawing of graph.dot
GRAPH_FIGURES = tuple(f"{_STEM}.{form}" for form in ("png", "pdf", "svg"))
_POINTS = 0.7  # for each pixel of the drawing, which sets names in 9 points
_LEAST_WIDTH, _LEGEND_ROW = 4.0, 0.17  # inches
# Signs are strokes, since a PDF takes longer to embed one more font than to draw all else.
_WAVE = np.linspace(-1, 1, 13)
_STROKES: Style = {
    "+": "+",
    "−": "_",
    "~": Path(np.column_stack([_WAVE, -0.35 * np.sin(np.pi * _WAVE)])),
}


def write_graph_figures(result: Result, folder: FilePath) -> None:
    figure = plot_graph(result, None, legend=True, pyplot=False).figure
    assert isinstance(figure, Figure)
    use_small_font(figure)
    save_figure(figure, folder / _STEM, svg=True)


def plot_graph(result: Result, axes: Axes | None, legend: bool, pyplot: bool = True) -> Axes:
    drawing = draw_result(result)
    keys = list(_keys(drawing)) if legend else []
    below = _LEGEND_ROW * 72 / _POINTS * (-(-len(keys) // 2) + 0.6 * bool(keys))
    width = max(drawing.width, _LEAST_WIDTH * 72 / _POINTS * bool(keys)) + 8
    height = drawing.height + below + 8
    if axes is None:
        with new_figure(width * _POINTS / 72, height * _POINTS / 72, pyplot) as figure:
            figure.set_layout_engine("none")
            axes = figure.add_axes((0, 0, 1, 1))

    # Text and lines shrink with the drawing where the axes are too small for it.
    room = np.array(axes.get_window_extent().size) * 72 / axes.figure.dpi
    scale = min(room[0] / width, room[1] / height, 1.3 * _POINTS)
    middle, reach = drawing.width / 2, room[0] / scale / 2
    axes.set(xlim=(middle - reach, middle + reach), ylim=(room[1] / scale - 4, -4), aspect="equal")
    axes.set_axis_off()

    _draw_tiers(axes, drawing, scale)
    for arrow in reversed(drawing.arrows):
        _draw_arrow(axes, arrow, scale)
    _draw_signs(axes, drawing, scale)
    _draw_boxes(axes, drawing, scale)
    if keys:
        place: Style = {
            "bbox_to_anchor": (middle, drawing.height + 4),
            "bbox_transform": axes.transData,
        }
        size = LABEL_FONT_SIZE * scale
        axes.legend(
            handles=keys, loc="upper center", ncols=2, frameon=False, fontsize=size, **place
        )
    return axes


def _write(axes: Axes, x: float, y: float, text: str, size: float, **style: Any) -> None:
    style = {"ha": "center", "va": "center_baseline", "parse_math": False, "usetex": False, **style}
    axes.text(x, y, text, fontsize=size, **style)


def _draw_tiers(axes: Axes, drawing: Drawing, scale: float) -> None:
    for band in drawing.bands:
        size = drawing.width, band.bottom - band.top
        axes.add_artist(Rectangle((0, band.top), *size, color="#f4f1e8", linewidth=0, zorder=0))
        _write(axes, 4, band.top + 9, band.label, 10 * scale, ha="left", color="#6b6446")


def _draw_boxes(axes: Axes, drawing: Drawing, scale: float) -> None:
    for box in drawing.boxes:
        fill, outline, ink = (
            ("#f3f5f7", "#56626e", "#1c1c1c") if box.linked else ("w", "#bbb", "#666")
        )
        corner = box.x - box.width / 2, box.y - drawing.box_height / 2
        look: Style = {"facecolor": fill, "edgecolor": outline, "linewidth": scale, "zorder": 3}
        shape = "round,pad=0,rounding_size=6"
        axes.add_artist(FancyBboxPatch(corner, box.width, drawing.box_height, shape, **look))
        for index, line in enumerate(box.lines):
            y = box.y + FONT_SIZE * (index - (len(box.lines) - 1) / 2)
            _write(axes, box.x, y, line, 0.92 * FONT_SIZE * scale, color=ink, zorder=4)


def _draw_arrow(axes: Axes, arrow: Arrow, scale: float) -> None:
    kind, colour = arrow.edge.kind, COLOURS[arrow.edge.kind]
    codes = [Path.MOVETO] + [Path.CURVE4] * (len(arrow.curve) - 1)
    look: Style = {"edgecolor": colour, "alpha": arrow.marks.opacity}
    line = _line_style(kind, arrow.marks.width * scale, scale)
    axes.add_artist(PathPatch(Path(arrow.curve, codes), fill=False, **look, **line))

    ends: Style = {"linewidth": 1.3 * scale, "zorder": 2, **look}
    for x, y in arrow.rings:
        axes.add_artist(Circle((x, y), 3.8, facecolor="white", **ends))
    if not arrow.rings:
        fill = "white" if kind == "variance" else colour
        axes.add_artist(Polygon(arrow.head, facecolor=fill, **ends))
    if arrow.marks.chance:
        x, y = arrow.label_at + np.array([arrow.marks.chance_offset, 0])
        backing = {"facecolor": "white", "linewidth": 0, "boxstyle": "round,pad=0.1"}
        _write(axes, x, y, arrow.marks.chance, LABEL_FONT_SIZE * scale, color=colour, bbox=backing)


def _draw_signs(axes: Axes, drawing: Drawing, scale: float) -> None:
    centres = defaultdict[Sign, list[np.ndarray]](list)
    for arrow in drawing.arrows:
        for sign in arrow.marks.signs:
            centres[sign._replace(offset=0)].append(arrow.label_at + np.array([sign.offset, 0]))
    for sign, points in centres.items():
        ground, ink = ("white", sign.colour) if sign.is_hollow else (sign.colour, "white")
        x, y = np.transpose(points)
        look: Style = {"linestyle": "", "mec": ink, "zorder": 3.5}
        disc = Line2D(
            x, y, marker="o", ms=2 * SIGN_RADIUS * scale, mfc=ground, mew=0.8 * scale, **look
        )
        stroke = Line2D(
            x, y, marker=_STROKES[sign.symbol], ms=7 * scale, mfc="none", mew=1.3 * scale, **look
        )
        axes.add_artist(disc)
        axes.add_artist(stroke)


def _line_style(kind: str, width: float, scale: float) -> Style:
    if kind == "both":
        double = [Normal(), Stroke(linewidth=1.6 * scale, foreground="white", alpha=1)]
        return {"linewidth": width + 2.6 * scale, "path_effects": double}
    dashes = (0, (5 * scale / width, 3 * scale / width))
    return {"linewidth": width, "linestyle": dashes if kind == "variance" else "-"}


def _keys(drawing: Drawing) -> Iterator[Line2D]:
    """Only for what the drawing has."""
    edges = [arrow.edge for arrow in drawing.arrows]
    shares = any(one.level for edge in edges for one in edge.shown_influences)
    meanings = MEANINGS | ({"mean": "moves the mean or shares"} if shares else {})
    kinds = {edge.kind for edge in edges}
    kinds |= set(MOMENTS) if "both" in kinds else set()  # whose colours its signs have
    for kind, colour in COLOURS.items():
        if kind in kinds:
            style = _line_style(kind, 1.2, _POINTS)
            yield Line2D([], [], color=colour, label=meanings[kind], **style)
    grey: Style = {"color": COLOURS["any"], "linewidth": 1.2}
    if any(edge.is_open for edge in edges):
        yield Line2D([], [], marker="o", mfc="white", ms=4, label="direction open", **grey)
    if any(arrow.marks.opacity < 1 for arrow in drawing.arrows):
        yield Line2D([], [], alpha=0.5, label="probability below 0.9", **grey)
    if any(edge.influences for edge in edges):
        yield Line2D([], [], color=COLOURS["any"], linewidth=2.4, label="wider is stronger")
    symbols = {sign.symbol for arrow in drawing.arrows for sign in arrow.marks.signs}
    for symbol, meaning in SIGN_MEANINGS.items():
        if symbol in symbols:
            marker: Style = {"marker": _STROKES[symbol], "ms": 6, "mfc": "none"}
            yield Line2D([], [], linestyle="", label=meaning, **marker, **grey)
