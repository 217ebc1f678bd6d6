"""What the plots share."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..families.family import headlines
from ..inference.intervals import Interval
from .blocks import Plot

#: In inches: the page's width, one that a phone can still show, and one at which two plots stand side by
#: side.
WIDTH, NARROW, HALF = 8.0, 5.5, 4.0
DPI = 150
#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX"
#: Every plot's file name, by which one that is left from an earlier page is known.
PLOT_FILES = re.compile(
    r"(scores|predictions|confusion|selection|effects|brain|weights|path|training|layers"
    r"|roc|calibration|sites|survival|signed_effects|distributions|sizes"
    rf"|threshold|key_\d+|{'|'.join(headlines())})\.(png|svg)"
)


@contextmanager
def style() -> Iterator[None]:
    """Draw with the report's matplotlib settings, and without its warnings, such as of a missing glyph."""
    settings: Any = {
        "text.parse_math": False,  # a name with a $ in it is text
        "svg.fonttype": "none",  # so that labels can be edited
        "svg.hashsalt": "sparsinv",  # so that the same plot gives the same file
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        yield


def canvas(
    height: float, columns: int = 1, rows: int = 1, width: float = WIDTH, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure of this size in inches, and a flat list of its axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def finished(figure: Figure, name: str, title: str, caption: str) -> Plot:
    """A figure as PNG and SVG, with its words. `name` must be one of PLOT_FILES."""
    assert PLOT_FILES.fullmatch(f"{name}.png")
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    figure.set_layout_engine(None)  # the layout stands, and takes most of the time
    figure.savefig(svg, format="svg", dpi=DPI, metadata={"Date": None})
    return Plot(name, title, caption, png.getvalue(), svg.getvalue(), figure.get_figwidth())


def whiskers(intervals: Sequence[Interval]) -> list[list[float]]:
    """The lengths of the error bars that show these intervals."""
    return [[each.value - each.low for each in intervals], [each.high - each.value for each in intervals]]


def look(place: int) -> dict[str, Any]:
    """The colour and marker of the series at this place in a legend."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": MARKERS[(place + place // len(COLOURS)) % len(MARKERS)],
        "markersize": 4,
    }


def short(text: str, most: int = 32) -> str:
    """A label cut to `most` characters: in the middle, or before a feature's id in brackets at its end."""
    if text.startswith("_"):
        text = " " + text  # matplotlib leaves a label that starts with an underscore out of the legend
    if len(text) <= most:
        return text
    bracketed = re.search(rf" \([^()]{{1,{most // 2}}}\)$", text)
    end = bracketed[0] if bracketed else text[1 - most // 2 :]
    return text[: most - len(end) - 1] + "…" + end


def name_ticks(axes: Any, names: Sequence[str], room: int = 45) -> None:
    """Label the x axis with at most 20 of these names, slanted if they need more than `room` characters."""
    places = range(0, len(names), -(-len(names) // 20))
    shown = [short(names[at], 18) for at in places]
    slanted = len(shown) * (1 + max(map(len, shown))) > room
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(places, shown, **slant)


def name_rows(axes: Any, names: Sequence[str], most: int = 32) -> None:
    """Label the y axis with these names, the first at the top."""
    axes.set_yticks(range(len(names)), [short(name, most) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def log_x(axes: Any) -> None:
    """Make the x axis logarithmic, with plain numbers at its ticks."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def legend(figure: Figure, axes: Any, title: str | None = None) -> None:
    """Put the legend of `axes` to the right of the whole figure."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", title=title)
