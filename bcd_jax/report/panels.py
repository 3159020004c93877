"""Grids of panels within fixed margins, for figures whose labels are known beforehand.

matplotlib's own layouts measure every label several times, which takes longer than the drawing.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from bcd_jax.report.style import new_figure

# All lengths are in inches.
_EDGE = 0.04  # left blank beyond the outermost labels
_LINE = 0.13  # of an axis's label
_UNDER_X = 0.44  # for the ticks and the label of x


class Margins(NamedTuple):
    left: float = 0.54  # of each labelled panel, with room for ticks such as 0.5
    right: float = 0.06
    top: float = 0.23  # of each panel, with room for a title
    legend: float = 0.27  # below the labels of x


@contextlib.contextmanager
def new_panels(
    size: tuple[float, float],
    margins: Margins,
    columns: int = 1,
    rows: int = 1,
    shared: bool = False,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure and its panels, row by row. `shared` ones have labels only on the outside."""
    width, height = size
    beside = 0.1 + (0 if shared else margins.left)
    between = 0.08 + margins.top + (0 if shared else _UNDER_X)
    bottom = _UNDER_X + margins.legend
    across = (width - margins.left - margins.right - (columns - 1) * beside) / columns
    up = (height - bottom - margins.top - (rows - 1) * between) / rows
    grid = {
        "left": margins.left / width,
        "right": 1 - margins.right / width,
        "bottom": bottom / height,
        "top": 1 - margins.top / height,
        "wspace": beside / across,
        "hspace": between / up,
    }
    with new_figure(width, height, layout=None) as figure:
        panels = figure.subplots(rows, columns, squeeze=False, gridspec_kw=grid).ravel().tolist()
        for axes in panels:
            axes.xaxis.set_label_coords(0.5, (_EDGE + _LINE - _UNDER_X) / up)
            axes.yaxis.set_label_coords((_EDGE + _LINE - margins.left) / across, 0.5)
        yield figure, panels
        for axes in panels:
            # Or each drawing would look for labels that the title has to avoid.
            axes.set_title(axes.get_title(), y=1)
            _fix_ticks(axes.xaxis)
            _fix_ticks(axes.yaxis)
            if shared:
                axes.label_outer()


def _fix_ticks(axis: Axis) -> None:
    """Find the ticks once. A logarithmic axis would also build a decade of them beyond each end."""
    low, high = axis.get_view_interval()
    major, minor = (
        [place for place in places if low <= place <= high]
        for places in (axis.get_majorticklocs(), axis.get_minorticklocs())
    )
    axis.set_major_locator(FixedLocator(major))
    if minor:
        axis.set_minor_locator(FixedLocator(minor))
