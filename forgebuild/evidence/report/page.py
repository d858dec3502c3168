"""Release notes as one HTML page that loads nothing and runs nothing."""

import re
from html import escape

from forgebuild.evidence.report.notes import Notes, Section
from forgebuild.evidence.report.timeline import Span

_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; }
nav a { margin-right: 1rem; white-space: nowrap; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; }
tr { border-bottom: 1px solid #8884; }
td:first-child { white-space: nowrap; }
.prose td:first-child { white-space: normal; }
code { display: block; width: 32ch; font-size: 11px; word-break: break-all; }
.track { width: 45%; min-width: 12rem; vertical-align: middle; }
.bar { height: .8rem; min-width: 2px; background: #8899aa; }
.critical { background: #d9730d; }
</style>
"""


def as_html(notes: Notes) -> str:
    sections = list(enumerate(notes.sections))
    links = " ".join(f'<a href="#s{number}">{escape(s.title)}</a>' for number, s in sections)
    parts = [
        f"{_HEAD}<title>{escape(notes.title)}</title>",
        f"<h1>{escape(notes.title)}</h1>\n<p>{escape(notes.summary)}</p>\n<nav>{links}</nav>",
    ]
    for number, section in sections:
        parts.append(f'<h2 id="s{number}">{escape(section.title)}</h2>')
        parts += [f"<p>{escape(section.text)}</p>"] if section.text else []
        parts += [_table(section)] if section.rows else []
    return "\n".join([*parts, "</html>\n"])


def _table(section: Section) -> str:
    length = max((span.start + span.seconds for span in section.spans), default=0) or 1
    bars = [_bar(span, length) for span in section.spans] or [""] * len(section.rows)
    heading = "".join(f"<th>{escape(cell)}</th>" for cell in section.heading)
    rows = (
        f"<tr>{''.join(map(_cell, row))}{bar}</tr>\n"
        for row, bar in zip(section.rows, bars, strict=True)
    )
    kind = "scroll prose" if max(len(row[0]) for row in section.rows) > 40 else "scroll"
    return f'<div class="{kind}"><table>\n<tr>{heading}</tr>\n{"".join(rows)}</table></div>'


def _cell(text: str) -> str:
    is_digest = re.fullmatch(r"[0-9a-f]{40,64}", text)
    return f"<td><code>{text}</code></td>" if is_digest else f"<td>{escape(text)}</td>"


def _bar(span: Span, length: float) -> str:
    style = f"margin-left: {span.start / length:.2%}; width: {span.seconds / length:.2%}"
    kind = "bar critical" if span.is_critical else "bar"
    return f'<td class="track"><div class="{kind}" style="{style}"></div></td>'
