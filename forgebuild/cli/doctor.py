import shutil
from collections.abc import Iterator

import click

from forgebuild.checks import doctor
from forgebuild.checks.doctor import Problem
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.text import json_option, print_json
from forgebuild.host.probe import Host, probe_environment, probe_requirements, require_crossable
from forgebuild.system.errors import ForgeError
from forgebuild.toolchain.compiler import Compiler


@click.command("doctor")
@takes_stack
@json_option
def command(request: Request, as_json: bool) -> None:
    """Report all that would keep STACK from building here, each with its remedy."""
    problems = list(_problems(request))
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json({"stack": request.plan.name, "ok": not errors, "problems": problems})
    else:
        for problem in problems:
            click.echo(f"{problem.severity}: {problem}")
        verdict = f"{errors} to mend before it can be built" if errors else "it can be built here"
        click.echo(f"{request.plan.name}: {verdict}")
    click.get_current_context().exit(1 if errors else 0)


def _problems(request: Request) -> Iterator[Problem]:
    plan, profile, compiler = request.plan, request.plan.profile, request.compiler
    stages, host = list(plan.stages.values()), None
    try:
        require_crossable(profile, stages)
    except ForgeError as error:
        yield Problem.of("cross-compiling", error)
    try:
        host = request.ledger().host
    except ForgeError as error:
        yield Problem.of("compiler", error)
    if host:
        yield from doctor.failing_compilers(profile, host, stages)
    elif isinstance(compiler, Compiler):  # Only its flags failed, so the rest can still be probed.
        findings = probe_requirements(stages, probe_environment(profile, compiler))
        host = Host(request.machine, compiler, False, findings)
    if host:
        yield from doctor.unmet_requirements(host, stages)
        yield from doctor.failing_trials(profile, host)
    else:
        yield from _without_compiler(request)
    variables = {"arch": request.machine.arch, **(host.compiler.variables if host else {})}
    yield from doctor.broken_rules(plan, stages, variables | doctor.probe_facts(profile))
    yield from doctor.unfit_state_folder(request.home.root)
    yield from doctor.short_resources(profile, stages, request.home.root)


def _without_compiler(request: Request) -> Iterator[Problem]:
    """Programs can be looked for. Headers and libraries cannot."""
    needs = {need for stage in request.plan.stages.values() for need in stage.requires}
    for need in sorted(needs, key=lambda need: need.name):
        if need.program and not shutil.which(need.program):
            yield Problem(need.name, f"{need.program} is not on PATH", need.hint)
    if unprobed := sorted({need.name for need in needs if not need.program}):
        yield Problem("requirements", ", ".join(unprobed), "They need the compiler.", "not checked")
