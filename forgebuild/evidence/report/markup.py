"""Release notes as Markdown, or as one HTML page that loads nothing and runs nothing."""

import re
from html import escape
from pathlib import Path

from forgebuild.evidence.report.notes import Notes, Row, Section, Span


def as_markdown(notes: Notes) -> str:
    blocks = [f"# {_markdown_text(notes.title)}", _markdown_text(notes.summary)]
    for section in notes.sections:
        blocks += [f"## {section.title}", _markdown_text(section.text)]
        if section.rows:
            lines = [_markdown_row(section.heading), "|" + "---|" * len(section.heading)]
            blocks.append("\n".join([*lines, *map(_markdown_row, section.rows)]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_row(cells: Row) -> str:
    return f"| {' | '.join(map(_markdown_text, cells))} |"


def _markdown_text(text: str) -> str:
    """Put the text on one line, and escape what a renderer would take for markup."""
    text = re.sub(
        r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+]", r"\\\g<0>", " ".join(text.split())
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_html(notes: Notes) -> str:
    sections = list(enumerate(notes.sections))
    links = " ".join(f'<a href="#s{number}">{escape(s.title)}</a>' for number, s in sections)
    head = Path(__file__).with_name("page_head.html").read_text()
    parts = [
        f"{head}<title>{escape(notes.title)}</title>",
        f"<h1>{escape(notes.title)}</h1>\n<p>{escape(notes.summary)}</p>\n<nav>{links}</nav>",
    ]
    for number, section in sections:
        parts.append(f'<h2 id="s{number}">{escape(section.title)}</h2>')
        if section.text:
            parts.append(f"<p>{escape(section.text)}</p>")
        if section.rows:
            parts.append(_html_table(section))
    return "\n".join([*parts, "</html>\n"])


def _html_table(section: Section) -> str:
    length = max((span.start + span.seconds for span in section.spans), default=0) or 1
    bars = [_html_bar(span, length) for span in section.spans] or [""] * len(section.rows)
    heading = "".join(f"<th>{escape(cell)}</th>" for cell in section.heading)
    rows = (
        f"<tr>{''.join(map(_html_cell, row))}{bar}</tr>\n"
        for row, bar in zip(section.rows, bars, strict=True)
    )
    kind = "scroll prose" if max(len(row[0]) for row in section.rows) > 40 else "scroll"
    return f'<div class="{kind}"><table>\n<tr>{heading}</tr>\n{"".join(rows)}</table></div>'


def _html_cell(text: str) -> str:
    is_digest = re.fullmatch(r"[0-9a-f]{40,64}", text)
    return f"<td><code>{text}</code></td>" if is_digest else f"<td>{escape(text)}</td>"


def _html_bar(span: Span, length: float) -> str:
    style = f"margin-left: {span.start / length:.2%}; width: {span.seconds / length:.2%}"
    kind = "bar critical" if span.is_critical else "bar"
    return f'<td class="track"><div class="{kind}" style="{style}"></div></td>'
