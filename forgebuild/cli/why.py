import click

from forgebuild.cli.request import Request, takes_built_stack
from forgebuild.cli.text import json_option, print_json
from forgebuild.engine.status import explain, stage_statuses


@click.command("why")
@takes_built_stack
@json_option
def command(request: Request, as_json: bool) -> None:
    """Say why each stage of STACK would be built: which input changed since its last build."""
    stages = request.plan.stages
    if state := request.known_state():
        found = {
            n: (s.state, explain(state, stages[n], s)) for n, s in stage_statuses(state).items()
        }
    else:
        found = {name: ("unknown", ["compiler not probed"]) for name in stages}
    if as_json:
        rows = [{"name": n, "state": state, "reasons": why} for n, (state, why) in found.items()]
        print_json({"stack": request.plan.name, "stages": rows})
        return
    for name, (_, why) in found.items():
        click.echo(f"{name}: " + "\n  ".join(why or ["up to date"]))
