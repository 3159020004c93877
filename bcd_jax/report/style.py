"""The look of all figures. Nothing here leaves a global setting changed."""

import atexit
import contextlib
import functools
import io
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

# Okabe and Ito's colours, which stay apart under colour blindness. Markers repeat the distinction.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
Style = dict[str, Any]  # keyword arguments of matplotlib
GUIDE: Style = {"color": "0.55", "linewidth": 0.7, "linestyle": ":", "zorder": 0}

_MOST_PIXELS = 5000  # along a side
_LEAST_DPI = 10  # FreeType refuses letters that are smaller than a pixel
_PNG = {"compress_level": 3}  # the highest of zlib's fast ones
_NO_GLYPH = "Glyph .* missing from font"

_FONT = "DejaVuSans.ttf"
_LETTERS = frozenset(map(chr, range(ord(" "), ord("~") + 1))) | frozenset("−→Δγεθλσℓ₁₂")
# These serve formulas, ligatures and other scripts. The font has its kerning in `kern` too.
_UNUSED_TABLES = ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]

_RC: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.title_fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # so that names stay text
    "svg.hashsalt": "bcd_jax",  # in place of random identifiers
}


class _StyledFigure(Figure):
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(_RC):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        return _png_bytes(self, dpi=120)


@contextlib.contextmanager
def new_figure(
    width: float = 7.0,
    height: float = 3.0,
    pyplot: bool = False,
    layout: str | None = "constrained",
) -> Iterator[Figure]:
    """A figure to draw on inside the block. The default width, in inches, is a page's text.

    Only with `pyplot` is it one that `pyplot.show` and `pyplot.savefig` know of.
    """
    make: Any = _StyledFigure
    if pyplot:
        import matplotlib.pyplot as plt

        plt.get_backend()  # A notebook's is set up now, or leaving the block would undo that.
        make = functools.partial(plt.figure, FigureClass=_StyledFigure)
    with mpl.rc_context(_RC):
        yield make(figsize=(width, height), layout=layout)


def ordered_colours(count: int) -> np.ndarray:
    """Dark to light, for series that have an order."""
    return mpl.colormaps["viridis"](np.linspace(0, 0.85, count))


def _png_bytes(figure: Figure, dpi: int) -> bytes:
    """In one drawing, where `savefig` makes another for the layout."""
    own_canvas, own_dpi, content = figure.canvas, figure.dpi, io.BytesIO()
    try:
        canvas = FigureCanvasAgg(figure)
        figure.set_dpi(dpi)
        with mpl.rc_context(_RC):
            canvas.print_png(content, metadata={"Software": None}, pil_kwargs=_PNG)
        return content.getvalue()
    finally:
        figure.set_dpi(own_dpi)
        figure.set_canvas(own_canvas)


def save_figure(figure: Figure, stem: Path, svg: bool = False) -> None:
    """Write `stem.png` and `stem.pdf`, without dates, so that equal results give equal files."""
    dpi = int(np.clip(_MOST_PIXELS / figure.get_size_inches().max(), _LEAST_DPI, 300))
    with warnings.catch_warnings(record=True) as raised:
        warnings.filterwarnings("always", _NO_GLYPH)
        stem.with_suffix(".png").write_bytes(_png_bytes(figure, dpi))
        # The layout is done. Even the engine "none" would have each file drawn twice.
        with mpl.rc_context(_RC):
            figure.set_layout_engine(None)
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None})
        if svg:
            figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    # matplotlib warns once for each letter and file.
    lacking = (
        f"matplotlib's font lacks some letters of the names, so {stem.stem}.png and .pdf show "
        "boxes for them: name another font as font.family in a matplotlibrc file"
    )
    messages = (lacking if re.match(_NO_GLYPH, str(one.message)) else one.message for one in raised)
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=2)


def use_small_font(figure: Figure) -> None:
    """Set texts in a copy of matplotlib's font that has only the usual letters, where they suffice.

    For a PDF, matplotlib reads a whole font to embed a few of its letters. With DejaVu Sans that
    takes longer than drawing the figure.
    """
    for text in figure.findobj(Text):
        usual = text.get_fontproperties()
        file = str(findfont(usual))
        if file.endswith(_FONT) and _LETTERS.issuperset(text.get_text().replace("\n", "")):
            small = usual.copy()  # `findfont` keeps the usual ones as a key of its cache
            small.set_file(_small_font(file))
            text.set_fontproperties(small)


@functools.cache
def _small_font(file: str) -> Path:
    from fontTools import subset

    options = subset.Options(glyph_names=True, recommended_glyphs=True, legacy_kern=True)
    options.drop_tables += _UNUSED_TABLES
    folder = tempfile.mkdtemp(prefix="bcd_jax-")
    # It has to last as long as matplotlib's cache of open fonts.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    small = Path(folder, "small.ttf")
    with subset.load_font(file, options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(_LETTERS))
        subsetter.subset(font)
        font.save(small)
    return small
