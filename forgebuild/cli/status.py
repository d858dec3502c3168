import click
import msgspec

from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.engine.survey import Standing, survey
from forgebuild.system.errors import ForgeError


@click.command("status")
@takes_stack
@json_option
def command(request: Request, as_json: bool) -> None:
    """Show how far each stage of STACK has come."""
    stages, found = request.plan.stages, standings(request)
    if as_json:
        rows = [
            {"name": name, "version": stages[name].version, **msgspec.to_builtins(standing)}
            for name, standing in found.items()
        ]
        print_json({"stack": request.plan.name, "stages": rows})
        return
    print_table([(name, stages[name].version, s.state, s.detail) for name, s in found.items()])


def standings(request: Request) -> dict[str, Standing]:
    if isinstance(request.compiler, ForgeError):
        detail = f"compiler not probed: {request.compiler.message}"
        return dict.fromkeys(request.plan.stages, Standing("unknown", detail))
    return survey(request.ledger())
