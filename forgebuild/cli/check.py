"""Getting evidence about a finished prefix: its tests, its files, its needs and its report."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from forgebuild.cli.groups import JobCommand
from forgebuild.cli.options import (
    DURATION,
    as_job_option,
    json_option,
    parse_duration,
    parse_path,
    prefix_argument,
    source_options,
    stages_argument,
    takes_built_stack,
)
from forgebuild.cli.output import print_json, print_table, watching
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import duration

if TYPE_CHECKING:
    from pathlib import Path

    from forgebuild.engine.request import Request
    from forgebuild.evidence.numerics import Finding
    from forgebuild.prefix.manifest import SuiteRecord
    from forgebuild.prefix.needs import Needs
    from forgebuild.prefix.relocate.traces import Trace

commands = click.Group()

_MOST_FAILURES_SHOWN = 20


@commands.command(cls=JobCommand)
@takes_built_stack
@stages_argument
@click.option("--full", is_flag=True, help="Run every test, and not only the quick tier.")
@click.option("--failed", is_flag=True, help="Keep the last run's results for files that passed.")
@click.option("--prefix", metavar="DIR", help="The build to test.  [default: the stack's last]")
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
    metavar=DURATION,
    help="Stop after this long, with exit status 75.",
)
@click.option(
    "--timeout",
    type=parse_duration,
    metavar=DURATION,
    help="A test file that takes longer has hung.  [default: the suite's]",
)
@source_options
@click.option("--local-disk", metavar="DIR", help="Put the copy here. $NAME is expanded.")
@as_job_option
@json_option
def test(
    request: Request,
    stages: tuple[str, ...],
    full: bool,
    failed: bool,
    timeout: float | None,
    as_job: str | None,
    as_json: bool,
    **as_in_build: Any,
) -> None:
    """Run the packages' own test suites on a moved copy of the prefix.

    Without STAGE, it runs the suite of every stage that has one.
    """
    from forgebuild.engine.options import BuildOptions
    from forgebuild.evidence.suites.run import TestOptions, run_suites
    from forgebuild.evidence.suites.submit import run_as_job

    options = TestOptions(BuildOptions(**as_in_build), stages, full, failed, timeout)
    with watching(options.common.time_limit) as (emit, stop):

        def run() -> None:
            _show_results(run_suites(request, options, emit, stop), as_json)

        if as_job:
            run_as_job(as_job, run, emit, stop)
        else:
            run()


def _show_results(records: list[SuiteRecord], as_json: bool) -> None:
    failed = [record.name for record in records if record.failed]
    if as_json:
        print_json({"ok": not failed, "suites": records})
    else:
        rows = [("suite", "passed", "failed", "known", "skipped", "time")]
        for record in records:
            _print_surprises(record)
            counts = (record.passed, record.failed, record.known, record.skipped)
            passed, failures, known, skipped = map(str, counts)
            rows.append((record.name, passed, failures, known, skipped, duration(record.seconds)))
        print_table(rows)
    if failed:
        raise ForgeError(
            f"tests failed in: {', '.join(failed)}",
            "Fix the cause, or add it to the suite's known failures. "
            "Then --failed runs only the files that failed.",
        )


def _print_surprises(record: SuiteRecord) -> None:
    for failure in record.failures[:_MOST_FAILURES_SHOWN]:
        click.echo(f"FAILED {record.name}: {failure.test}")
        lines = [line[:200] for line in failure.message.splitlines() if line.strip()]
        click.echo(textwrap.indent("\n".join(lines[:4]), "  | "))
        if failure.log:
            click.echo(f"  log: {failure.log}")
    if more := len(record.failures[_MOST_FAILURES_SHOWN:]):
        click.echo(f"FAILED {record.name}: {more} more; --json lists them")
    for name in record.now_passing:
        click.echo(f"NOW PASSES {record.name}: {name} is listed as a known failure")
    if record.left_out:
        click.echo(f"LEFT OUT {record.name}: {', '.join(record.left_out)}, known to crash")


@commands.command()
@prefix_argument
@click.option("--files-only", is_flag=True, help="Compare the files, and run nothing.")
@json_option
def verify(prefix: Path, files_only: bool, as_json: bool) -> None:
    """Check that a prefix is whole, and that it works here.

    It compares the files with the manifest, runs the recipes' checks again, and measures how the
    programs compute.
    """
    from forgebuild.cli.signals import stop_on_signals
    from forgebuild.evidence.verify import verify_prefix

    def show(finding: Finding) -> None:
        if not as_json:
            click.echo(f"{finding.verdict:<12}{finding.topic}: {finding.text}")

    verification = verify_prefix(prefix, show, stop_on_signals(), files_only=files_only)
    if as_json:
        print_json(verification)
    verification.require_ok()


@commands.command("audit")
@prefix_argument
@json_option
def audit_prefix(prefix: Path, as_json: bool) -> None:
    """List traces of build paths, and what the host must supply."""

    from forgebuild.prefix.audit import audit

    found = audit(prefix)
    if as_json:
        print_json(found.as_record())
    else:
        _print_traces(found.traces)
        click.echo(f"\nIt needs this CPU: {found.runtime.cpu or f'any {found.runtime.arch}'}")
        _print_needs(found.needs)
    found.require_ok()


def _print_traces(traces: list[Trace]) -> None:
    groups = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (not trace.breaks_a_copy, trace.kind)):
        if trace.breaks_a_copy:
            verdict = "BREAKS A COPY"
        elif trace.allowed_because:
            verdict = f"allowed: {trace.allowed_because}"
        else:
            verdict = "harmless"
        groups[trace.kind, verdict].append(trace)
    click.echo("Traces of build paths:" if traces else "There is no trace of a build path.")
    for (kind, verdict), group in groups.items():
        click.echo(f"  {kind} ({verdict})")
        for trace in group:
            click.echo(f"    {trace.file}: {trace.text}")


def _print_needs(needs: Needs) -> None:
    from forgebuild.system.linkage import DRIVER_LIBRARIES

    for family, version in needs.versions.items():
        click.echo(f"It needs {family.lower()} {version} or newer")
    if needs.folders:
        click.echo(f"It looks for libraries in {', '.join(needs.folders)}")
    rows = []
    for library, (first, *others) in needs.libraries.items():
        users = f"for {first} and {len(others)} more" if others else f"for {first}"
        remark = "(the GPU's driver)" if DRIVER_LIBRARIES.match(library) else ""
        rows.append((f"  {library}", users, remark))
    click.echo("It needs these libraries from its host:" if rows else "It needs no library.")
    print_table(rows)


@commands.command()
@prefix_argument
@click.option("--diff", "old", metavar="OLD", help="List what changed from this prefix to PREFIX.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "html", "cyclonedx"]),
    help="How to write it.  [default: by the output's suffix, or markdown]",
)
@click.option(
    "-o", "--output", type=parse_path, metavar="FILE", help="Write it here, and not to stdout."
)
@json_option
def report(
    prefix: Path, old: str | None, form: str | None, output: Path | None, as_json: bool
) -> None:
    """Write a prefix's release notes, or its bill of materials."""
    from forgebuild.engine.last_build import find_prefix
    from forgebuild.evidence.report.report import form_for, report_changes, report_prefix
    from forgebuild.system.files import write_durably

    form = "json" if as_json else form or form_for(output)
    text = report_changes(find_prefix(old), prefix, form) if old else report_prefix(prefix, form)
    if output:
        write_durably(output, text)
    else:
        click.echo(text, nl=False)
