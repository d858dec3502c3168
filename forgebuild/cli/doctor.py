from typing import Any

import click

from forgebuild.cli import resources
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.text import json_option, print_json
from forgebuild.engine.batch.doctor_job import TIME_LIMIT, submit_doctor
from forgebuild.host.examination import examine, report_path
from forgebuild.system.errors import InputError


@click.command("doctor")
@takes_stack
@json_option
@click.option("-o", "--output", metavar="FILE", help="Also write a file for a bug report.")
@click.option("--submit", is_flag=True, help="Examine a compute node, in a job of ten minutes.")
@resources.resource_options
def command(
    request: Request, as_json: bool, output: str | None, submit: bool, **given: Any
) -> None:
    """Report all that would keep STACK from building here, each with its remedy.

    With --submit, the default FILE is doctor-STACK.txt.
    """
    name = request.plan.name
    if submit:
        file = report_path(output or f"doctor-{name}.txt")
        batch, _ = resources.batch_with(request.plan.profile, given | {"time_limit": TIME_LIMIT})
        job = submit_doctor(request, batch, file)
        if as_json:
            print_json({"stack": name, "job": job, "output": str(file)})
        else:
            click.echo(job)
        click.echo(f"{name}: queued; the job will write {file}", err=True)
        return
    if any(value not in (None, ()) for value in given.values()):
        raise InputError("the options for a job have no use without --submit", "Add --submit.")
    subject = (request.plan, request.machine, request.compiler, request.home)
    found = examine(*subject, report_path(output) if output else None, request.arguments)
    if as_json:
        print_json({"stack": name, "ok": not found.errors, "problems": found.problems})
    else:
        click.echo(found)
    click.get_current_context().exit(1 if found.errors else 0)
