"""Release notes as Markdown."""

import re

from forgebuild.evidence.report.notes import Notes


def as_markdown(notes: Notes) -> str:
    blocks = [f"# {_text(notes.title)}", _text(notes.summary)]
    for section in notes.sections:
        blocks += [f"## {section.title}", _text(section.text)]
        if section.rows:
            lines = [_row(section.heading), "|" + "---|" * len(section.heading)]
            blocks.append("\n".join([*lines, *map(_row, section.rows)]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(cells: tuple[str, ...]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    """On one line, and with nothing that a renderer would take for markup."""
    text = re.sub(
        r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+]", r"\\\g<0>", " ".join(text.split())
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
