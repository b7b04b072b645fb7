"""Draws docs/benchmarks.svg from the tables of tuned and tile kernels in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
SECTIONS = {"Tuned kernels": "#2563eb", "Tile kernels": "#0d9488"}

# A bar starts at a ratio of 1, which lies at EVEN.
EVEN, PER_UNIT, LINE, WIDTH = 400, 1000, 22, 720


def ratios(page: str, section: str) -> list[tuple[str, float]]:
    """Each row's work and peer, and our ratio to that peer."""
    table = page.split(f"### {section}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| `(.+?)`.*\| `([^`]+)` [\d,]+ \| ([\d.]+)x \|$", table, re.MULTILINE)
    return [(f"{work} / {peer}", float(ratio)) for work, peer, ratio in rows]


def main() -> None:
    page, shapes, y = (DOCS / "benchmarks.md").read_text(encoding="utf-8"), [], 0
    for section, colour in SECTIONS.items():
        y += LINE + 8
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{section}</text>')
        for label, ratio in ratios(page, section):
            y += LINE
            start, end = sorted((EVEN, round(EVEN + (ratio - 1) * PER_UNIT)))
            fill = colour if ratio >= 1 else "#dc2626"
            shapes += [
                f'<text x="12" y="{y}">{label}</text>',
                f'<path d="M{start} {y - 12}H{end}v15H{start}z" fill="{fill}"/>',
                f'<text x="{end + 6}" y="{y}">{ratio:.2f}x</text>',
            ]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"',
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{EVEN}" y="{LINE}" text-anchor="middle">as fast as the peer</text>',
        f'<path d="M{EVEN} {LINE + 8}V{y + 8}" stroke="#555"/>',
        *shapes,
        "</svg>",
    ]
    (DOCS / "benchmarks.svg").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
