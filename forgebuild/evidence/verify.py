"""Verifying a tree by what it holds, with no state folder and no recipes."""

import itertools
import json
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from msgspec.structs import asdict

from forgebuild.evidence.numerics import Finding, judge
from forgebuild.host.emulation import compile_preload, has_preload, with_preload, write_emulator
from forgebuild.host.environment import COMPILERS, with_usable_tmpdir, without_builders_libraries
from forgebuild.host.toolchain import is_in_a_toolchain
from forgebuild.host.tools import tool
from forgebuild.plan.builders.environment import FLUSH_FLAG
from forgebuild.prefix.checks import run_check
from forgebuild.prefix.inventory import files_in
from forgebuild.prefix.manifest import Manifest, StageRecord, whole_manifest
from forgebuild.prefix.needs import linkages, needs_of
from forgebuild.prefix.python import second_versions
from forgebuild.spec.stage import Check
from forgebuild.system.copying import in_parallel
from forgebuild.system.errors import CommandFailed, ForgeError
from forgebuild.system.files import real_path
from forgebuild.system.home import Home
from forgebuild.system.proc import cpu_features
from forgebuild.system.process import Supervisor
from forgebuild.system.secrets import WITHHELD
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of, holds
from forgebuild.system.units import numbers, some_of
from forgebuild.system.variables import assign

_MOST_NAMES = 20
_KEPT = ("PATH", "LD_LIBRARY_PATH", "USER", "LOGNAME", "TMPDIR", "FORGEBUILD_MPI")
_KEPT_FAMILIES = ("PJM_", "PLE_", "CUDA_", "ROCR_", "HIP_")  # A job's share of the machine.


class Differences(msgspec.Struct, frozen=True):
    changed: list[str]
    missing: list[str]
    added: list[str]


class Verification(Differences, frozen=True):
    ok: bool
    measured: dict[str, Any]
    findings: list[Finding]

    def require_ok(self) -> None:
        faults = dict.fromkeys(each.topic for each in self.findings if each.verdict == "fault")
        repair = "To repair its files, build it again, or copy it again from a tree that verifies."
        if faults:
            raise ForgeError(f"faults in: {', '.join(faults)}", repair if "files" in faults else "")


def verify_prefix(
    root: Path, on_finding: Callable[[Finding], None], stop: Stop, *, files_only: bool
) -> Verification:
    """Compare the files with the manifest, then run the checks and the measurements."""
    manifest = whole_manifest(root)
    differences = compare_files(root, manifest)
    measured: dict[str, Any] = {}
    behaviour = () if files_only else _behaviour_findings(root, manifest, measured, stop)
    findings = []
    for finding in itertools.chain(_file_findings(differences, manifest), behaviour):
        findings.append(finding)
        on_finding(finding)
    is_ok = all(finding.verdict != "fault" for finding in findings)
    return Verification(**asdict(differences), ok=is_ok, measured=measured, findings=findings)


def _file_findings(differences: Differences, manifest: Manifest) -> Iterator[Finding]:
    for what, names in (("changed", differences.changed), ("missing", differences.missing)):
        for name in names[:_MOST_NAMES]:
            yield Finding("files", "fault", f"{what}: {name}")
        if rest := len(names[_MOST_NAMES:]):
            yield Finding("files", "fault", f"{rest} more are {what}; --json lists them")
    if not (differences.changed or differences.missing):
        yield Finding("files", "ok", f"all {len(manifest.files)} are as they were built")
    for folder in second_versions(manifest.files, differences.added):
        text = f"{folder} is a second version of a package. Copy or unpack into an empty folder."
        yield Finding("packages", "fault", text)
    if differences.added:
        yield Finding("files", "note", f"added by a user: {some_of(differences.added)}")
    for name in manifest.developed:
        yield Finding(name, "note", "it came from --develop, and may differ from a clean build")


def _behaviour_findings(
    root: Path, manifest: Manifest, measured: dict[str, Any], stop: Stop
) -> Iterator[Finding]:
    """Run the tree's programs, if this machine can, and put what they measure in `measured`."""
    on_host = list(host_findings(root, manifest))
    yield from on_host
    if any(finding.verdict == "fault" for finding in on_host):
        yield Finding("checks", "not checked", "its programs cannot run on this machine")
        return
    with TemporaryDirectory(prefix="forgebuild-") as scratch:
        runner = Runner(root, manifest, real_path(scratch), stop)
        for stage in manifest.stages:
            for check in stage.checks:
                yield runner.check(stage, check)
        for stage in manifest.stages:
            for text in stage.measure:
                result = runner.measure(stage, text)
                if isinstance(result, Finding):
                    yield result
                else:
                    measured |= result
    yield from judge(measured, manifest)


def compare_files(root: Path, manifest: Manifest) -> Differences:
    """Compare the tree with its manifest. Every file is read: a size or a time is no evidence."""
    listed, present = manifest.files, files_in(root)

    def is_right(name: str) -> bool:
        try:
            return holds(f"{root}/{name}", listed[name])
        except OSError:
            return False

    both = [name for name in listed if name in present]
    filled, own_folders = folders_of(present), folders_of(listed)
    return Differences(
        changed=[n for n, ok in zip(both, in_parallel(is_right, both), strict=True) if not ok],
        missing=[
            name
            for name, entry in listed.items()
            if name not in present and not (entry.kind == "folder" and name in filled)
        ],
        added=[name for name in present if name not in listed and name not in own_folders],
    )


def host_findings(root: Path, manifest: Manifest) -> Iterator[Finding]:
    runtime, names = manifest.runtime, manifest.files
    linked = linkages(root, files_in(root))
    for name, linkage in linked.items():
        for folder in filter(is_in_a_toolchain, linkage.entries):
            yield Finding("search path", "fault", f"{name} looks for libraries in {folder}")
    if runtime.arch != platform.machine():
        text = f"it is built for {runtime.cpu or runtime.arch}, and this is {platform.machine()}"
        if _can_emulate(manifest):
            yield Finding("cpu", "note", f"{text}; emulating")
        else:
            yield Finding("cpu", "fault", text)
        return
    if lacking := sorted(set(runtime.cpu_features) - set(cpu_features())):
        yield Finding("cpu", "fault", f"for {runtime.cpu}, this CPU lacks {', '.join(lacking)}")
    else:
        yield Finding("cpu", "ok", f"this one runs code for {runtime.cpu or runtime.arch}")
    needs = needs_of(root, names, {name: each for name, each in linked.items() if name in names})
    here = platform.libc_ver()[1]
    if wanted := needs.versions.get("GLIBC"):
        is_enough = numbers(here) >= numbers(wanted)
        yield Finding("glibc", "ok" if is_enough else "fault", f"it needs {wanted}; this is {here}")
    if runtime.compiler_root and not os.path.isdir(runtime.compiler_root):
        yield Finding(
            "compiler", "fault", f"its libraries were in {runtime.compiler_root}, now gone"
        )
    if gone := [folder for folder in runtime.site_folders if not os.path.isdir(folder)]:
        yield Finding("site", "fault", f"it needs {', '.join(gone)}, now gone")


def _toolchain_programs(manifest: Manifest) -> Path | None:
    """Return the bin folder of the toolchain that built the tree, if this user has it."""
    if not manifest.toolchain:
        return None
    folder = Home.locate().toolchains / manifest.toolchain / "bin"
    return folder if folder.is_dir() else None


def _can_emulate(manifest: Manifest) -> bool:
    if not manifest.emulator:
        return False
    if manifest.toolchain:  # Only its own emulator knows where the target's C library is.
        return bool(_toolchain_programs(manifest))
    return bool(shutil.which(manifest.emulator[0]))


class Runner:
    """Runs a tree's own checks and measurements in it."""

    def __init__(self, root: Path, manifest: Manifest, scratch: Path, stop: Stop) -> None:
        self._root, self._manifest, self._scratch, self._stop = root, manifest, scratch, stop

    def check(self, stage: StageRecord, check: Check) -> Finding:
        env = check_environment(self._root, self._manifest, stage, self._scratch)
        for name in COMPILERS:
            program = env.get(name, "").partition(" ")[0]
            is_used = re.search(rf"\$\{{?{name}\b", check.run)
            if is_used and not shutil.which(program, path=env["PATH"]):
                return Finding(f"check of {stage.name}", "not checked", f"it needs {program}")
        lines: list[str] = []
        try:
            self._run(check, without_builders_libraries(env, self._scratch / "compilers"), lines)
        except CommandFailed as failure:
            lacks_preload = is_emulated(self._manifest) and not has_preload(self._scratch)
            if lacks_preload and re.search("Exec format|cannot execute binary", "\n".join(lines)):
                why = f"it needs cc and {env['CC'].split()[0]}, to emulate a program's children"
                return Finding(f"check of {stage.name}", "not checked", why)
            said = "".join(f"\n    | {line}" for line in list(filter(None, lines))[-8:])
            return Finding(f"check of {stage.name}", "fault", failure.message + said)
        printed = f", and printed {check.expect!r}" if check.expect else ""
        return Finding(f"check of {stage.name}", "ok", f"passed{printed}")

    def measure(self, stage: StageRecord, text: str) -> dict[str, Any] | Finding:
        lines: list[str] = []
        try:
            self._run(
                Check(text, None, {}),
                check_environment(self._root, self._manifest, stage, self._scratch),
                lines,
            )
            return dict(json.loads([line for line in lines if line.startswith("{")][-1]))
        except (CommandFailed, IndexError, ValueError):
            said = "".join(list(filter(None, lines))[-1:])
            return Finding(f"measuring with {stage.name}", "fault", f"it gave no result: {said}")

    def _run(self, check: Check, env: dict[str, str], lines: list[str]) -> None:
        supervisor = Supervisor(str(self._scratch), self._scratch / "log", self._stop, lines.append)
        run_check(check, self._scratch / "check", with_preload(env, self._scratch), supervisor)


def is_emulated(manifest: Manifest) -> bool:
    """Tell whether its programs need the emulator here, as they do not on the target itself."""
    return bool(manifest.emulator) and manifest.runtime.arch != platform.machine()


def check_environment(
    root: Path, manifest: Manifest, stage: StageRecord, scratch: Path
) -> dict[str, str]:
    """Return the environment of the build's own checks, with a link for a prefix with spaces."""
    link = scratch / "prefix"
    if is_first := not link.exists():
        link.symlink_to(root)
    kept = {n: v for n, v in os.environ.items() if n in _KEPT or n.startswith(_KEPT_FAMILIES)}
    if programs := _toolchain_programs(manifest):
        kept["PATH"] = f"{programs}:{kept['PATH']}"
    places = dict.fromkeys(("HOME", "FORGE_WORK", "FORGE_TOOLS"), str(scratch))
    start = kept | places | {"PREFIX": str(link), "JOBS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    # A secret of the build is not in the manifest. Whoever verifies may have one of their own.
    settings = ((n, os.environ.get(n, "") if WITHHELD in v else v) for n, v in stage.check_env)
    env = assign(with_usable_tmpdir(start), settings)
    env["LDFLAGS"] = re.sub(rf"{FLUSH_FLAG}\S+", "", env.get("LDFLAGS", ""))
    if is_emulated(manifest) and is_first:
        write_emulator(scratch, manifest.emulator)
        with suppress(ForgeError):  # Without compilers, a check can still start bin/'s programs.
            compile_preload(scratch, manifest.runtime.arch, env["CC"], env)
    elif manifest.emulator and not is_emulated(manifest):  # A cross build, now on its target.
        compilers = {name: env.get(f"FORGE_TARGET_{name}", env[name]) for name in ("CC", "CXX")}
        env |= {"EMULATOR": "", **compilers}
    return env | {"PATH": f"{env['PATH']}:{tool('cmake').parent}:{tool('ninja').parent}"}
