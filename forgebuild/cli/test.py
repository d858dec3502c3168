import textwrap
from collections.abc import Iterator
from typing import Any

import click

from forgebuild.cli.build import JobCommand
from forgebuild.cli.completion import complete_stage
from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_built_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.cli.text import json_option, parse_duration, print_json, print_table
from forgebuild.engine.options import BuildOptions
from forgebuild.evidence.suites.run import TestOptions, run_suites
from forgebuild.evidence.suites.submit import run_as_job
from forgebuild.prefix.manifest import SuiteRecord
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import duration

_MOST_SHOWN = 20
_DURATION = "90s|45m|3h|HH:MM:SS"


@click.command("test", cls=JobCommand)
@takes_built_stack
@click.argument("stages", nargs=-1, metavar="[STAGE]...", shell_complete=complete_stage)
@click.option("--full", is_flag=True, help="Run every test, and not only the quick tier.")
@click.option("--failed", is_flag=True, help="Keep the last run's results for files that passed.")
@click.option("--prefix", metavar="DIR", help="The build to test.  [default: install/<stack>]")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Test files at once.  [default: what cores and memory allow]",
)
@click.option(
    "--time-limit",
    type=parse_duration,
    metavar=_DURATION,
    help="Stop after this long, with exit status 75.",
)
@click.option(
    "--timeout",
    type=parse_duration,
    metavar=_DURATION,
    help="A test file that takes longer has hung.  [default: the suite's]",
)
@click.option("--mirror", metavar="DIR", help="Take sources from what `fetch --mirror` filled.")
@click.option("--offline", is_flag=True, help="Use only sources on this machine.")
@click.option("--local-disk", metavar="DIR", help="Put the copy here. $NAME is expanded.")
@click.option("--as-job", hidden=True, help="The script of the submission's chain that runs this.")
@json_option
def command(
    request: Request,
    stages: tuple[str, ...],
    full: bool,
    failed: bool,
    timeout: float | None,
    as_job: str | None,
    as_json: bool,
    **as_in_build: Any,
) -> None:
    """Run the packages' own test suites against a moved copy of STACK's prefix.

    Without STAGE, it runs the suite of every stage that has one.
    """
    options = TestOptions(BuildOptions(**as_in_build), stages, full, failed, timeout)
    stop = stop_on_signals(options.common.time_limit)
    with display() as emit:

        def run() -> None:
            _show(run_suites(request, options, emit, stop), as_json)

        if as_job:
            run_as_job(as_job, run, emit, stop)
        else:
            run()


def _show(records: list[SuiteRecord], as_json: bool) -> None:
    failed = [record for record in records if record.failed]
    if as_json:
        print_json({"ok": not failed, "suites": records})
    else:
        for line in (line for record in records for line in _details(record)):
            click.echo(line)
        rows = [
            (r.name, *map(str, (r.passed, r.failed, r.known, r.skipped)), duration(r.seconds))
            for r in records
        ]
        print_table([("suite", "passed", "failed", "known", "skipped", "time"), *rows])
    if failed:
        raise ForgeError(
            f"tests failed in: {', '.join(record.name for record in failed)}",
            "Fix the cause, or add it to the suite's known failures. "
            "Then --failed runs only the files that failed.",
        )


def _details(record: SuiteRecord) -> Iterator[str]:
    for failure in record.failures[:_MOST_SHOWN]:
        yield f"FAILED {record.name}: {failure.test}"
        lines = [line[:200] for line in failure.message.splitlines() if line.strip()]
        yield textwrap.indent("\n".join(lines[:4]), "  | ")
        if failure.log:
            yield f"  log: {failure.log}"
    if more := len(record.failures[_MOST_SHOWN:]):
        yield f"FAILED {record.name}: {more} more; --json lists them"
    for test in record.now_passing:
        yield f"NOW PASSES {record.name}: {test} is listed as a known failure"
    if record.left_out:
        yield f"LEFT OUT {record.name}: {', '.join(record.left_out)}, known to crash"
