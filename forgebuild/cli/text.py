"""Durations, tables and JSON, as the commands read and print them."""

from collections.abc import Sequence

import click

from forgebuild.system.files import record_text
from forgebuild.system.units import seconds_in

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def parse_duration(text: str) -> float:
    if (found := seconds_in(text)) is None:
        raise click.BadParameter(f"{text!r} is not a duration such as 90s, 45m, 3h or 02:30:00.")
    return found


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(c.ljust(width) for c, width in zip(row, widths, strict=True)).rstrip())


def print_json(record: object) -> None:
    click.echo(record_text(record, indent=2), nl=False)
