"""Results as a Markdown table and a bar chart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

HEADER = (
    "| Work | Threads | Milliner | ONNX Runtime | OpenVINO | Speed | Error | Compile |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|"
)
_COLOURS = ("#9ecae1", "#3182bd")
_LEFT, _UNIT, _LONGEST, _BAR = 190, 150, 3, 12


@dataclass
class Result:
    title: str
    threads: int
    seconds: dict[str, float]  # Milliner's first.
    error: float
    compile_cost: tuple[float, float]

    @property
    def speed(self) -> float:
        ours, *peers = self.seconds.values()
        return min(peers) / ours

    def row(self) -> str:
        times = (
            f"{1e3 * each:.{0 if each >= 0.1 else 1 if each >= 0.001 else 3}f}"
            for each in self.seconds.values()
        )
        cost = "{:.0f} s, {:.0f} MB".format(*self.compile_cost)
        cells = self.title, self.threads, *times, f"{self.speed:.2f}x", f"{self.error:.0e}", cost
        return "| " + " | ".join(map(str, cells)) + " |"


def write(page: Path, text: str, results: Sequence[Result]) -> None:
    """Replace the generated part of `page`, and draw the chart beside it."""
    generated = re.compile(r"(?<=<!-- generated -->\n).*(?=\n<!-- end -->)", re.DOTALL)
    page.write_text(generated.sub(lambda _: text, page.read_text()))
    page.with_suffix(".svg").write_text(_chart(results))


def _chart(results: Sequence[Result]) -> str:
    counts = sorted({result.threads for result in results})
    marks, y, title = [], 30, None
    for result in results:
        if result.title != title:
            y, title = y + 8, result.title
            marks.append(
                f'<text x="{_LEFT - 8}" y="{y + 16}" text-anchor="end">{escape(title)}</text>'
            )
        length = round(_UNIT * min(result.speed, _LONGEST))
        colour = _COLOURS[counts.index(result.threads) % len(_COLOURS)]
        marks.append(
            f'<rect x="{_LEFT}" y="{y}" width="{length}" height="{_BAR - 1}" fill="{colour}"/>'
        )
        marks.append(
            f'<text x="{_LEFT + length + 4}" y="{y + 10}" font-size="10">{result.speed:.2f}x</text>'
        )
        y += _BAR
    legend = "; ".join(f"{shade}: {n}" for shade, n in zip(("light", "dark"), counts, strict=False))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _UNIT * _LONGEST + 50}" '
            f'height="{y + 10}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="{_LEFT}" y="18">The line is the faster peer. Threads, {legend}</text>',
            *marks,
            f'<path d="M{_LEFT + _UNIT} 30V{y + 4}" stroke="#444" stroke-dasharray="3"/>',
            "</svg>\n",
        ]
    )
