from pathlib import Path
from typing import IO

import click

from forgebuild.cli.text import json_option, print_json
from forgebuild.prefix.diagnosis import diagnose
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.issues import known_issues


@click.command("diagnose")
@click.argument("log", type=click.File("rb"))
@json_option
def command(log: IO[bytes], as_json: bool) -> None:
    """Look for known issues in LOG, a build's or a job's. With -, read stdin."""
    found = diagnose(log, known_issues(Catalog((Path.cwd(),))))
    if as_json:
        print_json({"issues": found})
    else:
        click.echo("\n".join(map(str, found)) or "It shows no known issue.")
