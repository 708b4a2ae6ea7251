"""What every figure shares: users' text stays text, fits, and is saved as text.

No function here touches pyplot's global state.
"""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .errors import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

COLOURS = tuple(f"C{k}" for k in range(8))
"""One for each scenario, in the same order in every figure."""

MOST_VECTORS = 5_000
"""More marks than this are drawn as one picture, even in a vector file."""

SMALL = 9
"""The size in points of ticks and legends."""

LINE = 0.17
"""The inches that a line of such text takes."""

_TITLE = 10.5
_DOTS_PER_INCH = 150
_WIDE = 1.15  # the width in ems that is left for a letter that the default font lacks
_MISSING = r"Glyph (\d+) .*missing from|Matplotlib currently does not support"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class FontWarning(UserWarning):
    """No installed font has some letters of a figure."""


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of this many inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def panel(title: str = "", width: float = 4.0, height: float = 3.3) -> tuple[Figure, Axes]:
    """A small figure with one set of plain axes, as reports tile them. A long title adds height."""
    title = wrapped(title, width - 0.3, _TITLE)
    figure = new_figure(width, height + 0.2 * title.count("\n"))
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=SMALL)
    if title:
        figure.suptitle(title, fontsize=_TITLE, **literal(title))
    return figure, axes


def literal(*texts: object) -> dict[str, Any]:
    """matplotlib's keywords for showing these as written, in installed fonts that have them."""
    from matplotlib import rcParams

    lacking = {letter for text in texts for letter in str(text) if _width(letter) is None}
    fonts = dict.fromkeys(filter(None, map(_font_with, sorted(lacking - {"\n"}))))
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *fonts]}


def wrapped(text: object, inches: float, points: float = SMALL) -> str:
    """Text in lines no wider than this. A word is split only if it is too long for any line."""

    def fits(line: str) -> bool:
        return sum(_width(letter) or _WIDE for letter in line) * points <= 72 * inches

    lines = [""]
    for word in str(text).split():
        if fits(joined := f"{lines[-1]} {word}".lstrip()):
            lines[-1] = joined
            continue
        lines += [""] * bool(lines[-1])
        for letter in word:
            lines += [""] * (not fits(lines[-1] + letter))
            lines[-1] += letter
    return "\n".join(lines)


def fitted(axes: Axes, text: object) -> dict[str, Any]:
    """The keywords of ``set_title`` for users' text, wrapped to the width of these axes."""
    inches = axes.get_position(original=True).width * figure_of(axes).get_figwidth()
    return {"label": wrapped(text, inches, _TITLE), "fontsize": _TITLE, **literal(text)}


def heading(figure: Figure, text: object) -> None:
    """Put users' text over a figure."""
    figure.suptitle(wrapped(text, figure.get_figwidth() - 0.4, 12), fontsize=12, **literal(text))


def figure_of(axes: Axes) -> Figure:
    """The whole figure that holds these axes."""
    return cast("Figure", axes.get_figure(root=True))


def literal_legend(
    owner: Axes | Figure, marks: Sequence[Any], labels: Sequence[object], **options: Any
) -> Legend:
    """A legend whose labels stay text. matplotlib would hide "_a", and typeset "$a$"."""
    legend = owner.legend(marks, ["."] * len(marks), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **literal(label))
    return legend


def legend_below(
    figure: Figure, marks: Sequence[Any], labels: Sequence[object], **options: Any
) -> None:
    """A legend under a figure, which grows to hold it. It covers no data, whatever its names."""
    width = figure.get_figwidth()
    choices = range(min(len(labels), 4), 1, -1)
    roomy = (n for n in choices if not any("\n" in wrapped(s, width / n - 0.7) for s in labels))
    across = next(roomy, 1)
    names = [wrapped(label, width / across - 0.7) for label in labels]
    rows = -(-len(names) // across)
    more = sum(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + 0.21 * rows + LINE * more)
    place = {"loc": "outside lower center", "ncols": across, "frameon": False, "fontsize": SMALL}
    literal_legend(figure, marks, names, **place, **options)


def short_ticks(axis: Axis) -> None:
    """Label an axis with plain short numbers, such as 0.01, 250 and 10k, and few enough to fit."""
    if axis.get_scale() == "linear":
        is_fine = max(map(abs, axis.get_view_interval())) < 0.1
        locator: Any = axis.get_major_locator()
        locator.set_params(nbins=3 if is_fine else 4)
    elif axis.get_scale() == "log":
        from matplotlib.ticker import LogLocator

        low, high = sorted(axis.get_view_interval())
        steps = range(1, 10) if high < 3 * low else (1, 2, 5) if high < 100 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=4 if len(steps) == 1 else 30))
    axis.set_major_formatter(_short)
    axis.set_minor_formatter("")


def as_svg(figure: Figure) -> str:
    """A figure as SVG, whose text stays text, so that whatever shows it chooses the font."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    svg, canvas, dpi = io.StringIO(), figure.canvas, figure.dpi
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "-"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING)
        try:  # savefig would draw it twice, the first time only to lay it out.
            figure.dpi = _DOTS_PER_INCH
            drawing: Any = FigureCanvasSVG(figure)
            drawing.print_svg(svg, metadata={"Date": None})
        finally:
            figure.set_canvas(canvas)
            figure.dpi = dpi
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", svg.getvalue())


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the file's name asks for."""
    from matplotlib.text import Text

    if path.suffix.lower() == ".svg":
        path.write_text(as_svg(figure), encoding="utf-8")
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING)
        figure.savefig(path, dpi=_DOTS_PER_INCH)
    letters = dict.fromkeys(c for text in figure.findobj(Text) for c in text.get_text())
    if lacking := [c for c in letters if c != "\n" and _width(c) is None and not _font_with(c)]:
        warn(
            f"No installed font has {''.join(lacking[:10])}, so {path.name} shows boxes for them. "
            "Save it as .svg, which keeps the text, or install a font that has them.",
            FontWarning,
        )


def _short(value: float, _: object = None) -> str:
    units = ((1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "k"))
    unit, sign = next(((u, s) for least, u, s in units if abs(value) >= least), (1, ""))
    return f"{value / unit:z,.10f}".rstrip("0").rstrip(".").replace("-", "\N{MINUS SIGN}") + sign


@cache
def _width(letter: str) -> float | None:
    """A letter's width in ems, if matplotlib's own font has it."""
    from matplotlib import font_manager, ft2font

    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not font.get_char_index(ord(letter)):
        return None
    font.set_size(10, 72)
    advance = font.load_char(ord(letter), ft2font.LoadFlags.NO_HINTING).linearHoriAdvance
    return max(advance / 65536 / 10, 1e-3)


@cache
def _font_with(letter: str) -> str | None:
    """The family of an installed font that has a letter."""
    from matplotlib import font_manager, ft2font

    for font in font_manager.fontManager.ttflist:
        is_plain = font.style == "normal" and font.weight == 400 and Path(font.fname).exists()
        is_boxes = "lastresort" in font.name.lower().replace(" ", "")
        if is_plain and not is_boxes and ft2font.FT2Font(font.fname).get_char_index(ord(letter)):
            return font.name
    return None
