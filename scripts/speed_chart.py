"""A bar chart of ratios, as SVG: bars grow left or right from 1, on a logarithmic axis."""

import math
from html import escape

LABELS, PLOT, MARGIN, ROW, TOP = 400, 380, 90, 22, 56
STYLE = """<style>
text { font: 12px sans-serif; fill: #24292f }
.title { font-size: 14px; font-weight: bold }
.good { fill: #2a78c8 } .bad { fill: #d9730d }
line { stroke: #d8dee4 } .one { stroke: #57606a }
</style>"""


def ratio_chart(title: str, bars: list[tuple[str, float, bool]]) -> str:
    """Each bar is a label, a positive ratio, and whether that meets its target."""
    low = min(0, math.floor(min(math.log2(ratio) for _, ratio, _ in bars)))
    high = max(1, math.ceil(max(math.log2(ratio) for _, ratio, _ in bars)))
    width, height = LABELS + PLOT + 2 * MARGIN, TOP + ROW * len(bars) + 12

    def x_of(ratio: float) -> float:
        return LABELS + MARGIN + PLOT * (math.log2(ratio) - low) / (high - low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        f' role="img"><title>{escape(title)}</title>',
        STYLE,
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text class="title" x="12" y="22">{escape(title)}</text>',
    ]
    for power in range(low, high + 1):
        x, kind = x_of(2.0**power), "one" if power == 0 else "grid"
        parts.append(
            f'<line class="{kind}" x1="{x:.1f}" x2="{x:.1f}" y1="{TOP - 6}" y2="{height - 8}"/>'
            f'<text x="{x:.1f}" y="{TOP - 12}" text-anchor="middle">{2.0**power:g}</text>'
        )
    for row, (label, ratio, good) in enumerate(bars):
        y = TOP + ROW * row
        left, right = sorted([x_of(1), x_of(ratio)])
        parts.append(
            f'<text x="12" y="{y + 13}">{escape(label)}</text>'
            f'<rect class="{"good" if good else "bad"}" x="{left:.1f}" y="{y + 2}"'
            f' width="{max(right - left, 1):.1f}" height="14"/>'
            f'<text x="{right + 5:.1f}" y="{y + 13}">{ratio:.2f}{"" if good else " (short)"}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])
