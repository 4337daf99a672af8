"""One look for every figure, and Matplotlib's drawings as SVG. This module is slow to import."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY = "#1c2128", "#6b737d"
PART_COLOURS = ("#332288", "#44AA99", "#AA4499", "#999933")  # Paul Tol's, likewise
WIDTH_INCHES = 9.6
POINTS_PER_INCH = 72

Draw = Callable[[Figure], None]

_YARDSTICKS = (
    (ORANGE, (0, (5, 2))),
    (GREEN, (0, (1.5, 1.5))),
    (PINK, (0, (5, 2, 1, 2))),
    (SKY, (0, (9, 2))),
    (VERMILION, (0, (3, 1))),
    (GREY, (0, (1, 3))),
)
_LEGEND_COLUMNS, _LEGEND_CHARS, _HANDLE_CHARS = 7, 150, 8
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "svg.hashsalt": "sciproctor",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # or Matplotlib measures every tick again to place it
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
}


def yardstick_style(position: int) -> dict[str, Any]:
    """Lines differ in their dashes too, so that they survive printing in grey."""
    colour, dashes = _YARDSTICKS[position % len(_YARDSTICKS)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.3}


def draw_svg(draw: Draw, height_inches: float) -> str:
    return _drawn(draw, height_inches, "svg", ("Creator", "Date", "Format", "Type")).decode()


def draw_pdf(draw: Draw, height_inches: float) -> bytes:
    return _drawn(draw, height_inches, "pdf", ("CreationDate",))


def _drawn(draw: Draw, height_inches: float, kind: str, unstamped: Sequence[str]) -> bytes:
    """What `draw` puts on a figure, under one legend for all its axes. The user's own style is ignored."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(WIDTH_INCHES, height_inches), dpi=POINTS_PER_INCH, layout="constrained")
        draw(figure)
        figure.align_ylabels()
        keys: dict[str, Any] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            keys |= zip(labels, handles, strict=True)
        if keys:
            fitting = _LEGEND_CHARS // (_HANDLE_CHARS + max(map(len, keys)))
            columns = min(_LEGEND_COLUMNS, max(1, fitting))
            figure.legend(keys.values(), keys, loc="outside upper left", ncols=columns)
        # Left to `savefig`, the layout would cost a second drawing of everything.
        FigureCanvasSVG(figure)
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        output = io.BytesIO()
        figure.savefig(output, format=kind, metadata=dict.fromkeys(unstamped))
    return output.getvalue()
