"""How commands print: results on stdout, as tables or JSON, and all else on stderr."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from forgebuild.system.events import Emit
    from forgebuild.system.stop import Stop


def say(text: str) -> None:
    """Tell the user something that is not the command's result."""
    click.echo(text, err=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        click.echo("  ".join(cells).rstrip())


def print_json(record: object) -> None:
    from forgebuild.system.files import record_text

    click.echo(record_text(record, indent=2), nl=False)


@contextmanager
def watching(time_limit: float | None = None) -> Iterator[tuple[Emit, Stop]]:
    """Show a long run's events, and turn signals and the time limit into a request to stop."""
    from forgebuild.cli.display import display
    from forgebuild.cli.signals import stop_on_signals

    stop = stop_on_signals(time_limit)
    with display() as emit:
        yield emit, stop
