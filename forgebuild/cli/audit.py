from collections import defaultdict

import click
from msgspec.structs import asdict

from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.prefix.audit import Audit, audit
from forgebuild.prefix.manifest import whole_manifest
from forgebuild.prefix.relocate.traces import Trace
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import real_path
from forgebuild.system.linkage import DRIVER_LIBRARIES


@click.command("audit")
@click.argument("prefix")
@json_option
def command(prefix: str, as_json: bool) -> None:
    """List every trace of a build path in PREFIX, and what it needs from its host."""
    manifest = whole_manifest(root := real_path(prefix))
    found, runtime = audit(root, manifest), manifest.runtime
    faults = [trace for trace in found.traces if trace.breaks_a_copy]
    if as_json:
        traces = [asdict(t) | {"breaks_a_copy": t.breaks_a_copy} for t in found.traces]
        cpu = {"arch": runtime.arch, "cpu": runtime.cpu, "cpu_features": runtime.cpu_features}
        print_json({"ok": not faults, "traces": traces, **cpu, **asdict(found.needs)})
    else:
        _print_traces(found.traces)
        click.echo(f"\nIt needs this CPU: {runtime.cpu or f'any {runtime.arch}'}")
        _print_needs(found)
    if faults:
        raise ForgeError(
            f"{len(faults)} of the traces would break a plain copy, first in {faults[0].file}",
            "Restore the missing libraries, or install them on this machine."
            if faults[0].kind == "library"
            else "Have those files find the prefix from their own location.",
        )


def _print_traces(traces: list[Trace]) -> None:
    groups = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (not trace.breaks_a_copy, trace.kind)):
        verdict = f"allowed: {trace.allowed_because}" if trace.allowed_because else "harmless"
        groups[trace.kind, "BREAKS A COPY" if trace.breaks_a_copy else verdict].append(trace)
    click.echo("Traces of build paths:" if traces else "There is no trace of a build path.")
    for (kind, verdict), group in groups.items():
        click.echo(f"  {kind} ({verdict})")
        for trace in group:
            click.echo(f"    {trace.file}: {trace.text}")


def _print_needs(found: Audit) -> None:
    for family, version in found.needs.versions.items():
        click.echo(f"It needs {family.lower()} {version} or newer")
    if found.needs.folders:
        click.echo(f"It looks for libraries in {', '.join(found.needs.folders)}")
    rows = [
        (
            f"  {library}",
            f"for {users[0]}" + (f" and {len(users) - 1} more" if users[1:] else ""),
            "(the GPU's driver)" if DRIVER_LIBRARIES.match(library) else "",
        )
        for library, users in found.needs.libraries.items()
    ]
    click.echo("It needs these libraries from its host:" if rows else "It needs no library.")
    print_table(rows)
