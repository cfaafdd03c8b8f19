"""Draws the headline ratios as an SVG bar chart."""

import math
from collections.abc import Sequence
from xml.sax.saxutils import escape

from harness import Figure

WIDTH, LEFT, RIGHT, TOP = 760, 280, 660, 62
ROW, BAR, GROUP_GAP = 22, 14, 8
# An image cannot see the page behind it, so each colour has enough contrast with both white and near-black.
INK, MET, MISSED = "#767d86", "#2f81f7", "#d9730d"
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, attributes: str) -> str:
    return f'<path d="M{x:.1f} {top:.0f}V{bottom:.0f}" stroke="{INK}" {attributes}/>'


def rounded_down(ratio: float) -> str:
    """So that a miss never reads as its target."""
    digits = 2 if ratio < 2 else 1 if ratio < 20 else 0
    return f"{math.floor(round(ratio * 10**digits, 6)) / 10**digits:.{digits}f}×"


def draw(headlines: Sequence[Figure]) -> str:
    """The scale is logarithmic and bars start at 1, so a bar to the left means that the peer is faster."""
    ratios = [1, 2, *(ratio for figure in headlines for ratio in (figure.measured, figure.target))]
    low, high = min(ratios), max(ratios)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    rows, y = [], TOP
    for work in dict.fromkeys(figure.work for figure in headlines):
        rows.append(text(0, y + 15, work, 'font-weight="600"'))
        y += ROW
        for figure in (figure for figure in headlines if figure.work == work):
            start, end = sorted([x_of(1), x_of(figure.measured)])
            colour = MET if figure.met else MISSED
            label = rounded_down(figure.measured) + ("" if figure.met else ", short")
            rows += [
                text(14, y + 15, figure.peer),
                f'<rect x="{start:.1f}" y="{y + (ROW - BAR) // 2}" width="{max(end - start, 1):.1f}"'
                f' height="{BAR}" rx="2" fill="{colour}"/>',
                upright(x_of(figure.target), y + 1, y + ROW - 1, 'stroke-width="2"'),
                text(max(end, x_of(figure.target)) + 7, y + 15, label, f'font-weight="600" fill="{colour}"'),
            ]
            y += ROW
        y += GROUP_GAP

    grid = []
    for tick in (tick for tick in TICKS if low <= tick <= high):
        grid.append(upright(x_of(tick), TOP, y, f'opacity="{1 if tick == 1 else 0.2}"'))
        grid.append(text(x_of(tick), y + 16, f"{tick:g}×", 'text-anchor="middle"'))
    title = "How many times as fast Calve is"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-10 0 {WIDTH} {y + 26}" width="{WIDTH}" role="img"'
        f' font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        text(0, 22, title, 'font-size="17" font-weight="600"'),
        text(0, 43, "The same cores, input and codec. The scale is logarithmic; a tick marks each target."),
        *grid,
        *rows,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
