import itertools
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from msgspec.structs import asdict

from forgebuild.cli.signals import stop_on_signals
from forgebuild.cli.text import json_option, print_json
from forgebuild.evidence.numerics import judge
from forgebuild.evidence.verify import Differences, Finding, Runner, compare_files, host_findings
from forgebuild.prefix.manifest import Manifest, whole_manifest
from forgebuild.prefix.python import second_versions
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import real_path

_MOST_NAMES = 20


@click.command("verify")
@click.argument("prefix")
@click.option("--files-only", is_flag=True, help="Compare the files, and run nothing.")
@json_option
def command(prefix: str, files_only: bool, as_json: bool) -> None:
    """Compare PREFIX with its manifest, run its checks again, and measure how it computes."""
    manifest = whole_manifest(root := real_path(prefix))
    differences, findings = compare_files(root, manifest), []
    measured: dict[str, Any] = {}
    files = _files(differences, manifest)
    behaviour = () if files_only else _behaviour(root, manifest, measured)
    for finding in itertools.chain(files, _developed(manifest), behaviour):
        findings.append(finding)
        if not as_json:
            click.echo(f"{finding.verdict:<12}{finding.topic}: {finding.text}")
    faults = [finding.topic for finding in findings if finding.verdict == "fault"]
    if as_json:
        print_json(
            {"ok": not faults, **asdict(differences), "measured": measured, "findings": findings}
        )
    if faults:
        again = "To repair its files, build it again, or copy it again from a tree that verifies."
        raise ForgeError(
            f"faults in: {', '.join(dict.fromkeys(faults))}", again * ("files" in faults)
        )


def _files(differences: Differences, manifest: Manifest) -> Iterator[Finding]:
    for what, names in (("changed", differences.changed), ("missing", differences.missing)):
        yield from (Finding("files", "fault", f"{what}: {name}") for name in names[:_MOST_NAMES])
        if rest := len(names[_MOST_NAMES:]):
            yield Finding("files", "fault", f"{rest} more are {what}; --json lists them")
    if not (differences.changed or differences.missing):
        yield Finding("files", "ok", f"all {len(manifest.files)} are as they were built")
    for folder in second_versions(manifest.files, differences.added):
        text = f"{folder} is a second version of a package. Copy or unpack into an empty folder."
        yield Finding("packages", "fault", text)
    if added := differences.added:
        more = f" and {len(added) - 5} more" if added[5:] else ""
        yield Finding("files", "note", f"added by a user: {', '.join(added[:5])}{more}")


def _developed(manifest: Manifest) -> Iterator[Finding]:
    for name in manifest.developed:
        yield Finding(name, "note", "it came from --develop, and may differ from a clean build")


def _behaviour(root: Path, manifest: Manifest, measured: dict[str, Any]) -> Iterator[Finding]:
    """Fills `measured` on the way."""
    yield from (on_host := list(host_findings(root, manifest)))
    if any(finding.verdict == "fault" for finding in on_host):
        yield Finding("checks", "not checked", "its programs cannot run on this machine")
        return
    with TemporaryDirectory(prefix="forgebuild-") as scratch:
        runner = Runner(root, manifest, real_path(scratch), stop_on_signals())
        for stage in manifest.stages:
            yield from (runner.check(stage, check) for check in stage.checks)
        for stage, text in ((s, text) for s in manifest.stages for text in s.measure):
            if isinstance(result := runner.measure(stage, text), Finding):
                yield result
            else:
                measured |= result
    yield from judge(measured, manifest)
