"""Probing for what recipes need from the host."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from forgebuild.host.identity import compiler_identity, program_identity
from forgebuild.host.memo import Memo
from forgebuild.plan.plan import Plan
from forgebuild.spec.recipe import Requirement
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.programs import run_program

_PROBE_SECONDS = 60
_INCLUDE = re.compile(rb'(?m)^\s*#\s*include\s*[<"]([^>"\n]+)[>"]')


class ProbeResult(msgspec.Struct, frozen=True):
    met: bool
    detail: str  # If met, what identifies the host's copy; if not, what is wrong.
    content: str = ""  # What identifies its program, and the headers and archives that builds copy.
    files: tuple[str, ...] = ()  # The header and the library, where they were found.
    version: str = ""  # As its header gives it, if the requirement says how.


def probe(requirement: Requirement, memo: Memo) -> ProbeResult:
    findings = []
    for subject, test in (
        (requirement.program, _program),
        (requirement.header, _header),
        (requirement.library, _library),
        (requirement.probe, _script),
    ):
        if subject:
            if not (finding := test(subject, memo)).met:
                return finding
            findings.append(finding)
    content = " ".join(finding.content for finding in findings if finding.content)
    return ProbeResult(
        met=True,
        detail=" ".join(finding.detail for finding in findings if finding.detail),
        content=content,
        files=tuple(file for finding in findings for file in finding.files),
        version=_version(requirement, content, memo),
    )


def host_versions(plan: Plan, findings: Mapping[Requirement, ProbeResult]) -> dict[str, str]:
    """Return the version of each recipe that is taken from the host, if its header gives one."""
    versions = {}
    for name in set(plan.from_host) & set(plan.catalog.files("recipe")):
        need = plan.catalog.recipe(name, "from_host")[0].host
        if need and need in findings and findings[need].version:
            versions[name] = findings[need].version
    return versions


def run_probe(text: str, env: Mapping[str, str], stdin: str, *arguments: str) -> ProbeResult:
    """Run shell text in an empty folder of its own."""
    argv = ["bash", "-euo", "pipefail", "-c", text, "probe", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        done = run_program(argv, env=env, cwd=folder, stdin=stdin, timeout=_PROBE_SECONDS)
    if done.timed_out:
        return ProbeResult(False, f"its probe did not end within {_PROBE_SECONDS} s")
    if done.status:
        return ProbeResult(False, done.stderr.strip().rpartition("\n")[2] or "its probe failed")
    return ProbeResult(True, done.stdout.strip())


def _program(name: str, memo: Memo) -> ProbeResult:
    identity = program_identity(name, memo)
    return (
        ProbeResult(True, "", identity)
        if identity
        else ProbeResult(False, f"{name} is not on PATH")
    )


def _header(name: str, memo: Memo) -> ProbeResult:
    def look() -> tuple[ProbeResult, list[str] | None]:
        # A C++ header fails as C, but only after the preprocessor has said where it is.
        said = run_probe("$CC $CFLAGS -E -x c - || true", memo.env, f"#include <{name}>\n").detail
        entered = re.findall(r'(?m)^#(?:line)? 1 "(/.*)"', said)
        if not (path := next((path for path in entered if path.endswith(f"/{name}")), None)):
            return ProbeResult(False, f"the header {name} was not found"), None
        family = _header_family(Path(path), name, memo.driver.include_folders)
        content = data_digest([file_digest(file) for file in family])[:12]
        rivals = [f"{folder}/{name}" for folder in memo.driver.include_folders]
        return ProbeResult(True, "", content, (path,)), [*map(str, family), *rivals]

    return memo.recall(["header", name], ProbeResult, look)


def _version(requirement: Requirement, content: str, memo: Memo) -> str:
    """Expand the header's version macros. A library's file name gives only its ABI's number."""
    if not (requirement.header and requirement.version_macros):
        return ""
    text = f"#include <{requirement.header}>\nforge_version {requirement.version_macros}\n"

    def look() -> tuple[str, list[str]]:
        expand = "cat > v.h; $CC $CFLAGS -E -x c v.h || $CXX $CXXFLAGS -E -x c++ v.h"
        said = re.sub(r"(?m)^#.*", "", run_probe(expand, memo.env, text).detail)
        expanded = said.rpartition("forge_version")[2] if "forge_version" in said else ""
        # Each macro is one number, or one is a text such as "OpenSSL 3.0.2 15 Mar 2022".
        if dotted := re.search(r"\d+(\.\d+)+", expanded):
            return dotted[0], []
        return ".".join(re.findall(r"\b\d+", expanded)), []

    return memo.recall(["version", text, content], str, look)


def _header_family(header: Path, name: str, searched: tuple[str, ...]) -> list[Path]:
    """List a header, and the others of its package that it includes.

    Those of the C library and the kernel stay out, or each update of theirs would rebuild all.
    """
    root = header.parents[name.count("/")]
    is_shared = str(root.resolve()).startswith(("/usr/include", "/usr/lib/")) or any(
        (root / file).exists() for file in ("stdio.h", "stddef.h")
    )
    package = re.split(r"[/._-]", name)[0]
    family = [header]

    def included(file: Path) -> Iterator[Path]:
        for match in _INCLUDE.finditer(file.read_bytes()):
            other = os.fsdecode(match[1])
            if match[0].endswith(b'"') or other.startswith(package) or not is_shared:
                is_own = other.startswith(package)
                places = (file.parent, root, *(map(Path, searched) if is_own else ()))
                if found := next((p / other for p in places if (p / other).is_file()), None):
                    yield found

    seen = {header.resolve()}
    for file in family:
        for other in included(file):
            if other.resolve() not in seen:
                seen.add(other.resolve())
                family.append(other)
    return family


def _library(name: str, memo: Memo) -> ProbeResult:
    def look() -> tuple[ProbeResult, list[str] | None]:
        # --trace would not name an archive of which nothing is used, before binutils 2.32.
        link = '$CC -shared -nostdlib -Wl,--verbose -x c /dev/null $LDFLAGS -l"$1" -o probe.so 2>&1'
        linked = run_probe(link, memo.env, "", name)
        if not linked.met:
            return ProbeResult(False, f"the library lib{name} was not found"), None
        opened = re.sub(r"(?m)^.* failed$", "", linked.detail)
        if not (found := re.search(rf"/[^\s(]*lib{re.escape(name)}\.(so|a)\b", opened)):
            return ProbeResult(True, ""), None
        # The real file's name carries the version, as in libdnnl.so.2.6.
        version = Path(os.path.realpath(found[0])).name
        content = file_digest(found[0])[:12] if found[1] == "a" else ""
        rivals = re.findall(r"(?m)open (/\S+) failed$", linked.detail)
        return ProbeResult(True, version, content, (found[0],)), [found[0], *rivals]

    return memo.recall(["library", name], ProbeResult, look)


def _script(text: str, memo: Memo) -> ProbeResult:
    """Run a recipe's own probe. It is never remembered, since nothing says what it reads."""
    finding = run_probe(text, memo.env, "")
    used = dict.fromkeys(re.findall(r"\$\{?(FC|MPICC|MPICXX)\b", text)) if finding.met else {}
    compilers = (compiler_identity(name, memo) for name in used)
    return msgspec.structs.replace(finding, content=" ".join(filter(None, compilers)))
