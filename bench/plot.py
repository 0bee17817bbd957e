#!/usr/bin/env python3
"""Draws the ratios and targets in the tables of docs/performance.md, as SVG on standard output.

`make plot` writes docs/performance.svg, and `make lint` fails if that is out of date.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
RATIO = re.compile(r"([\d.]+)× (faster|smaller|slower|larger)")

WIDTH, LINE, TOP = 890, 20, 50
PARITY_X, DECADE = 590, 125
MET, MISSED, UNTARGETED = "#2a7f62", "#c8552d", "#8a939b"


@dataclass
class Bar:
    """A gain is the peer's figure over bsse's."""

    label: str
    gain: float
    target: float | None


def gain(cell: str) -> float | None:
    found = RATIO.match(cell)
    if not found:
        return None
    return float(found[1]) if found[2] in ("faster", "smaller") else 1 / float(found[1])


def lines(page: str) -> Iterator[str | Bar]:
    """The title of each table that has targets, and a bar for each of its rows."""
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *rows = (
            [cell.strip().replace("`", "") for cell in row.strip("|").split("|")]
            for row in table.splitlines()
        )
        if "Ratio" in header and "Target" in header:
            yield f"{header[0]}, beside {header[1]}"
            for row in rows:
                if ratio := gain(row[header.index("Ratio")]):
                    yield Bar(row[0], ratio, gain(row[header.index("Target")]))


def x_of(ratio: float) -> int:
    return round(PARITY_X + DECADE * math.log10(ratio))


def draw(content: list[str | Bar]) -> Iterator[str]:
    height = TOP + LINE * len(content) + LINE
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">'
    yield f'<rect width="{WIDTH}" height="{height}" fill="white"/>'
    yield f'<text x="{PARITY_X}" y="16" text-anchor="middle">← bsse is worse · bsse is better →</text>'
    for power in range(-2, 3):
        x = x_of(10.0**power)
        yield f'<path d="M{x} {TOP - 8}V{height - LINE}" stroke="{"#ddd" if power else "black"}"/>'
        yield f'<text x="{x}" y="{TOP - 14}" text-anchor="middle">{10 ** abs(power)}×</text>'
    for number, line in enumerate(content):
        y = TOP + LINE * number
        if isinstance(line, str):
            yield f'<text x="8" y="{y + 13}" font-weight="bold">{escape(line)}</text>'
            continue
        colour = UNTARGETED if line.target is None else MET if line.gain >= line.target else MISSED
        yield f'<text x="20" y="{y + 13}">{escape(line.label)}</text>'
        yield f'<path d="M{PARITY_X} {y + 9}H{x_of(line.gain)}" stroke="{colour}" stroke-width="12"/>'
        if line.target:
            yield f'<path d="M{x_of(line.target)} {y}v18" stroke="black" stroke-width="2"/>'
    yield "</svg>"


if __name__ == "__main__":
    print(*draw(list(lines(PAGE.read_text(encoding="utf-8")))), sep="\n")
