from typing import Any

import click
import msgspec

from forgebuild.cli.request import Request, takes_built_stack
from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.engine.batch.submission import Submission
from forgebuild.engine.status import stage_statuses, times, unknown_status
from forgebuild.host.resources import usable_cores
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import duration


@click.command("status")
@takes_built_stack
@json_option
def command(request: Request, as_json: bool) -> None:
    """Show each stage of STACK: its state and step, the time spent and the time left."""
    rows, submission = _rows(request), _submission(request)
    if as_json:
        print_json({"stack": request.plan.name, "stages": rows, "submission": submission})
        return
    heading = ("STAGE", "VERSION", "STATE", "SPENT", "LEFT", "")
    print_table([heading, *map(_cells, rows)])
    if submission:
        click.echo(f"\nSubmitted to {submission['scheduler']}: {submission['state']}")
        print_table([(f"  job {job['id']}", job["state"]) for job in submission["jobs"]])
        click.echo(f"  logs: {submission['logs']}")
        if submission["state"] in ("ran out", "failed", "cancelled"):
            click.echo(f"  to continue: {submission['command']}")


def _submission(request: Request) -> dict[str, Any] | None:
    """The latest."""
    if not (found := Submission.all(request.home, request.plan.name)):
        return None
    latest, otherwise = found[-1], "ended"
    try:
        active = latest.active_jobs()
    except ForgeError:
        active, otherwise = {}, "unknown"
    ids = [job for chain in latest.record.chains for job in chain]
    unfinished = "active" if active else "ran out" if otherwise == "ended" else otherwise
    return {
        "scheduler": latest.record.scheduler,
        "state": latest.outcome or unfinished,
        "jobs": [{"id": job, "state": active.get(job, otherwise)} for job in ids],
        "logs": str(latest.folder),
        "command": latest.record.command,
    }


def _rows(request: Request) -> list[dict[str, Any]]:
    stages, state = request.plan.stages, request.known_state()
    jobs = usable_cores()
    rows = []
    unknown = dict.fromkeys(stages, unknown_status(request.compiler))
    for name, standing in (stage_statuses(state) if state else unknown).items():
        spent, left = times(state, stages[name], jobs) if state else (0, None)
        row = {"name": name, "version": stages[name].version, **msgspec.to_builtins(standing)}
        rows.append(row | {"seconds_spent": spent, "seconds_left": left})
    return rows


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    spent = duration(row["seconds_spent"]) if row["seconds_spent"] else ""
    left = f"~{duration(row['seconds_left'])}" if row["seconds_left"] else ""
    return row["name"], row["version"], row["state"], spent, left, row["detail"]
