from typing import Any

import click
import msgspec

from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.text import duration, json_option, print_json, print_table
from forgebuild.engine.survey import Standing, survey, times
from forgebuild.host.resources import default_jobs
from forgebuild.system.errors import ForgeError


@click.command("status")
@takes_stack
@json_option
def command(request: Request, as_json: bool) -> None:
    """Show each stage of STACK: its state and step, the time spent and the time left."""
    rows = _rows(request)
    if as_json:
        print_json({"stack": request.plan.name, "stages": rows})
        return
    heading = ("STAGE", "VERSION", "STATE", "SPENT", "LEFT", "")
    print_table([heading, *map(_cells, rows)])


def standings(request: Request) -> dict[str, Standing]:
    if isinstance(request.compiler, ForgeError):
        detail = f"compiler not probed: {request.compiler.message}"
        return dict.fromkeys(request.plan.stages, Standing("unknown", detail))
    return survey(request.ledger())


def _rows(request: Request) -> list[dict[str, Any]]:
    stages = request.plan.stages
    ledger = None if isinstance(request.compiler, ForgeError) else request.ledger()
    jobs = default_jobs(stages.values())
    rows = []
    for name, standing in (survey(ledger) if ledger else standings(request)).items():
        spent, left = times(ledger, stages[name], jobs) if ledger else (0, None)
        row = {"name": name, "version": stages[name].version, **msgspec.to_builtins(standing)}
        rows.append(row | {"seconds_spent": spent, "seconds_left": left})
    return rows


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    spent = duration(row["seconds_spent"]) if row["seconds_spent"] else ""
    left = f"~{duration(row['seconds_left'])}" if row["seconds_left"] else ""
    return row["name"], row["version"], row["state"], spent, left, row["detail"]
