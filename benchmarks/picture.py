"""Draws a prefix's timeline for the README: python benchmarks/picture.py PREFIX > docs/build.svg"""

import json
import subprocess
import sys

LEFT, WIDTH, ROW = 110, 560, 20

argv = [sys.executable, "-m", "forgebuild", "report", sys.argv[1], "--json"]
spans = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)["timeline"]
scale = WIDTH / max(span["start"] + span["seconds"] for span in spans)
size = f'width="{LEFT + WIDTH + 60}" height="{ROW * len(spans) + 10}"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
print(f'<rect {size} fill="white"/>')
for number, span in enumerate(spans):
    x, y, width = LEFT + span["start"] * scale, 6 + number * ROW, max(2, span["seconds"] * scale)
    colour = "#d9730d" if span["is_critical"] else "#8899aa"
    print(f'<text x="8" y="{y + 11}">{span["name"]}</text>')
    print(f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="13" fill="{colour}"/>')
    print(f'<text x="{x + width + 5:.0f}" y="{y + 11}">{span["seconds"]:.0f} s</text>')
print("</svg>")
