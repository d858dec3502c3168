"""Durations, tables and JSON, as the commands read and print them."""

import re
from collections.abc import Sequence

import click

from forgebuild.system.files import record_text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def parse_duration(text: str) -> float:
    if found := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        return int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3])
    if found := re.fullmatch(r"(\d+(?:\.\d+)?)([smh])", text):
        return float(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]]
    raise click.BadParameter(f"{text!r} is not a duration such as 90s, 45m, 3h or 02:30:00.")


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    hours, rest = divmod(round(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(c.ljust(width) for c, width in zip(row, widths, strict=True)).rstrip())


def print_json(record: object) -> None:
    click.echo(record_text(record, indent=2), nl=False)
